"""Keras files and objects, from both Kerases, wherever a model goes."""

import gc
import importlib
import json
import pickle
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.config import read_config
from eqsat.errors import InputError
from eqsat.files import read_model
from eqsat.options import Options
from eqsat.testing import assert_equivalent, save_reference

X = np.float32([[1, -2, 3, 0.5], [0, 1, -1, 2]])
LAYERS = """
import {package} as keras

class Shifted(keras.layers.Layer):
    def call(self, x):
        return x + 1.5

class Own(keras.Model):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.dense = keras.layers.Dense(2)

    def call(self, x):
        return {{"y": self.dense(x["a"] - x["b"])}}
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["keras", "tf_keras"])
def k(request):
    return importlib.import_module(request.param)


def own_layers(k):
    Path("layers.py").write_text(LAYERS.format(package=k.__name__))
    defined = {"__name__": "layers"}
    exec(Path("layers.py").read_text(), defined)
    return defined


def dense(k, *layers, **settings):
    return k.Sequential([k.Input((4,)), k.layers.Dense(3, **settings), *layers])


def assert_serves(folder, model, given):
    loaded = tf.saved_model.load(str(folder))
    served, expected = loaded.serve(given), model(given)
    tf.nest.assert_same_structure(served, expected)
    for ours, theirs in zip(tf.nest.flatten(served), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_file_with_custom_layers_becomes_a_drop_in(k, suffix):
    model = dense(k, own_layers(k)["Shifted"](name="shift"), k.layers.BatchNormalization())
    model.compile("adam", lambda y, predicted: (y - predicted) ** 2)
    model.save(f"m{suffix}")
    with pytest.raises(InputError, match=r"^m\.\w+: .*'shift' needs 'Shifted'.*--custom-layers"):
        eqsat.optimize_file(f"m{suffix}", "out")
    Path(f"m{suffix}").rename("model.bin")
    result = eqsat.optimize_file("model.bin", "out", custom_layers="layers.py", verify=False)
    assert result.report.source == "model.bin"
    assert_serves("out", model, X)


def test_a_vocabulary_survives(k):
    text = k.layers.TextVectorization(output_sequence_length=3)
    text.adapt(["red green", "green blue"])
    model = k.Sequential([k.Input((1,), dtype="string"), text, k.layers.Embedding(6, 2)])
    model.save("m.keras")
    eqsat.optimize("m.keras", verify=False).save("out")
    assert_serves("out", model, tf.constant([["blue pink red"]]))


def test_a_subclassed_model_is_left_as_it_is(k):
    model, given = own_layers(k)["Own"](), {"a": X, "b": X[::-1]}
    with pytest.raises(InputError, match=r"^the Keras model 'own.*call it once"):
        eqsat.optimize(model)
    before = model(given)["y"].numpy()
    model.save("m.keras")
    eqsat.optimize_file(model, "out", verify=False)
    np.testing.assert_array_equal(model(given)["y"], before)
    assert_serves("out", model, given)
    loaded = read_model("m.keras", Options.of(custom_layers="layers.py"))
    assert_serves(loaded.path, model, given)
    assert set(loaded.signatures[0].inputs) == set(read_model("out").signatures[0].inputs)


def test_a_built_model_needs_no_call_but_all_its_weights():
    class Built(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.flatten = keras.layers.Dense(2), keras.layers.Flatten()

        def build(self, shape):
            pass

        def call(self, x):
            return self.flatten(self.dense(x))

    model = Built()
    model.build((None, 4))
    with pytest.raises(InputError, match="no weights yet"):
        read_model(model)
    assert not model.weights
    model.dense.build((None, 4))
    exported = read_model(model)
    assert_serves(exported.path, model, X)


def test_a_file_equals_its_objects_export_though_inputs_are_numbered_anew():
    a, b = keras.Input((4,)), keras.Input((4,))
    model = keras.Model([b, a], [keras.layers.Dense(2)(a - b), a * 2])
    model.save("m.keras")
    model.export("exported")
    assert_equivalent("m.keras", "exported")
    save_reference(model, "answers.npz")
    assert_equivalent("answers.npz", "m.keras")
    model.set_weights([weight + 1 for weight in model.get_weights()])
    assert eqsat.check_equivalence(model, "m.keras").status == "different"


def test_the_manual_runs_and_so_do_the_other_commands(eqsat_command):
    dense(keras, own_layers(keras)["Shifted"]()).save("model.keras")
    page = (Path(__file__).parents[3] / "docs/keras.md").read_text()
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], {})
    flag = "model.keras --custom-layers layers.py"
    others = [
        f"inspect {flag}",
        f"explain {flag}",
        f"bench {flag} optimized --seconds 0 --sessions 2",
    ]
    for line in [*re.findall(r"(?m)^eqsat (.*)", page), *others]:
        status, out, errors = eqsat_command(*line.split())
        assert status == 0, errors
        assert "eqsat-" not in out
    for line, cause in (
        (f"check {flag} optimized --signature x", "model.keras: no signature 'x'"),
        (f"optimize {flag} -o new --signature x", "model.keras: "),
        (f"optimize {flag} -o new.keras", "is a folder"),
        (f"optimize {flag} -o layers.py --force", "would replace a file of custom layers"),
        ("inspect model.keras --custom-layers gone.py", "gone.py do not load"),
    ):
        status, _, errors = eqsat_command(*line.split())
        assert status == 2 and cause in errors and "eqsat-" not in errors, errors


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_bytecode_is_never_run(k, suffix):
    dense(k, k.layers.Lambda(lambda x: (open("ran", "w").close(), x)[1], name="f")).save(  # noqa: PTH123
        f"m{suffix}"
    )
    Path("ran").unlink()
    with pytest.raises(InputError, match=r"'f' holds a Python lambda .* safe mode"):
        read_model(f"m{suffix}")
    assert not Path("ran").exists()


def test_no_module_is_imported_for_a_file_that_names_it(monkeypatch):
    k = importlib.import_module("tf_keras")
    dense(k, own_layers(k)["Shifted"]()).save("m.keras")
    Path("layers.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(InputError, match="needs 'Shifted'"):
        read_model("m.keras")
    assert not Path("ran").exists()


def test_files_that_hold_no_whole_model_are_named(k):
    model = dense(k)
    model.save_weights("m.weights.h5")
    for suffix in (".keras", ".h5"):
        model.save(f"m{suffix}")
        Path(f"cut{suffix}").write_bytes(Path(f"m{suffix}").read_bytes()[:-2000])
    with h5py.File("data.h5", "w") as file:
        file["x"] = X
    with zipfile.ZipFile("m.keras") as whole, zipfile.ZipFile("part.keras", "w") as part:
        for name in ("metadata.json", "config.json"):
            part.writestr(name, whole.read(name))
    for name, cause in {
        "m.weights.h5": "only a Keras model's weights",
        "cut.keras": "cut off or damaged",
        "cut.h5": "cut off or damaged",
        "data.h5": "holds no Keras model",
        "part.keras": "lacks model.weights.h5",
    }.items():
        with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
            read_model(name)


def test_an_h5_file_that_lost_its_vocabulary_is_refused():
    text = keras.layers.TextVectorization(name="words")
    text.adapt(["red green"])
    keras.Sequential([keras.Input((1,), dtype="string"), text]).save("m.h5")
    with pytest.raises(InputError, match="lacks the vocabulary of the layer 'words'"):
        read_model("m.h5")


def test_a_result_can_be_sent_elsewhere_and_leaves_no_folder(monkeypatch, tmp_path):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    (model := dense(keras)).save("unzipped", zipped=False)
    sent = pickle.dumps(eqsat.optimize("unzipped", freeze=False, verify=False))
    gc.collect()
    assert not list(Path("scratch").glob("eqsat-*"))
    pickle.loads(sent).save("out")
    assert_serves("out", model, X)


def test_a_config_tells_files_from_modules():
    Path("sub").mkdir()
    Path("sub/c.json").write_text(json.dumps({"custom_layers": ["own.py", "package.layers"]}))
    settings = read_config(Path("sub/c.json")).settings
    assert settings["custom_layers"] == (Path("sub/own.py"), "package.layers")


def test_a_batch_takes_every_keras_file():
    model = dense(keras, own_layers(keras)["Shifted"]())
    Path("models").mkdir()
    model.save("models/m.keras")
    model.save("models/m.h5")
    model.save_weights("models/w.weights.h5")
    shutil.copy("models/m.keras", "models/n.keras")

    def run():
        batch = eqsat.optimize_batch("models", "out", jobs=1, custom_layers="layers", verify=False)
        return {outcome.name: outcome.status for outcome in batch.models}

    done = dict.fromkeys(("m_h5", "m_keras", "n"), "optimized")
    assert run() == done | {"w.weights": "failed"}
    assert_serves("out/n", model, X)
    dense(keras).save("models/n.keras")
    assert run() == dict.fromkeys(done, "skipped") | {"n": "optimized", "w.weights": "failed"}
