"""With the target `cpu`, filters are variables and are packed once."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import ops, serving_loader
from tests.precision.models import weights

PACKED = "_MklNativeFusedConv2D"


def saved(folder, last):
    model = tf.Module()
    model.filters = [tf.Variable(weights(seed, 3, 3, 32, 32)) for seed in range(3)]

    def serve(x):
        a, b, c = model.filters
        y = tf.nn.relu(tf.nn.conv2d(x, a, 1, "SAME") + 0.1)
        y = tf.nn.relu(tf.add_n([tf.nn.conv2d(y, b, 1, "SAME") - 0.2, x]))
        return {"y": last(tf.nn.conv2d(y, c, 2, [[0, 0], [1, 0], [2, 1], [0, 0]]))}

    function = tf.function(serve, [tf.TensorSpec([None, None, 8, 32])])
    tf.saved_model.save(model, folder, function)
    return serve


@pytest.mark.parametrize(("last", "count"), [(tf.tanh, 3), (tf.floor, 2)])
def test_filters_are_packed_unless_their_rounding_matters(tmp_path, last, count):
    serve = saved(tmp_path / "model", last)
    x = weights(5, 2, 9, 8, 32) * 12
    settings = {
        "target": "cpu",
        "weights": "variables",
        "example_inputs": {"x": x},
        "verify": False,
    }
    result = eqsat.optimize_file(tmp_path / "model", tmp_path / "out", **settings)
    assert ops(result.graph_def)[PACKED] == count
    assert any("filters" in note for note in result.notes) == (count < 3)
    served = serving_loader(tmp_path / "out")["serving_default"]
    assert np.isclose(served(x=x)["y"], serve(x)["y"], atol=1e-5).mean() > 0.999
    x[0, 0, 0, 0] = np.nan
    assert np.isnan(served(x=x)["y"][0, 0, 0]).all()
    assert count < 3 or served(x=x[:, :1])["y"].shape == (2, 0, 5, 32)


def test_packed_filters_pass_verification(tmp_path):
    saved(tmp_path / "model", tf.tanh)
    settings = {"target": "cpu", "weights": "variables", "input_shapes": {"x": [None, 9, 8, 32]}}
    result = eqsat.optimize_file(tmp_path / "model", None, **settings)
    assert ops(result.graph_def)[PACKED] == 3 and result.report.verified
