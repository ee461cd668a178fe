import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.files.warmup import WARMUP
from tests.graph_making import save_module
from tests.models.c_loader import c_loader
from tests.requests import making
from tests.requests.making import field, spec

X, K = tf.TensorSpec([None], name="x"), tf.TensorSpec([], name="k")


def predict(key, **inputs):
    return making.predict(key, **{name: np.float32(value) for name, value in inputs.items()})


SHORT, LONG = predict("", x=[1], k=2), predict("serving_default", k=2, x=[1, 2])
OTHER, CLASSIFY = predict("other", x=[1, 2]), field(2, field(1, spec("other"), field(2, b"")))
MULTI = field(4, field(1, field(1, spec("other"))))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    functions = {"serving_default": (lambda x, k: {"y": x * k}, X, K), "other": (tf.sin, X)}
    folder = save_module(tmp_path_factory.mktemp("warm") / "model", functions)
    (folder / WARMUP).parent.mkdir()
    with tf.io.TFRecordWriter(str(folder / WARMUP)) as writer:
        for record in (SHORT, LONG, OTHER, CLASSIFY, MULTI):
            writer.write(record)
    return folder


@pytest.mark.parametrize(
    ("options", "kept", "notes"),
    [
        ({}, [SHORT, LONG, OTHER, CLASSIFY, MULTI], []),
        ({"signatures": "serving_default"}, [SHORT, LONG], ["3 of 5 warm-up requests are dropped"]),
        ({"input_shapes": {"x": [2]}}, [LONG, OTHER], ["3 of 5 warm-up requests are dropped"]),
        (
            {"pin": {"k": 2}},
            [predict("", x=[1]), predict("serving_default", x=[1, 2]), OTHER, CLASSIFY, MULTI],
            ["2 of 5 warm-up requests no longer send"],
        ),
        ({"signatures": "serving_default", "input_shapes": {"x": [3]}}, None, ["5 of 5"]),
    ],
)
def test_only_requests_that_the_result_answers_are_left(model, tmp_path, options, kept, notes):
    result = eqsat.optimize_file(model, tmp_path / "out", verify=False, **options)
    file = tmp_path / "out" / WARMUP
    found = list(tf.data.TFRecordDataset(file).as_numpy_iterator()) if file.exists() else None
    assert found == kept
    assert all(note.startswith(start) for note, start in zip(result.notes, notes, strict=True))
    assert "serving_default" in c_loader(tmp_path / "out")
