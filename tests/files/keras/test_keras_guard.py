"""A Keras file from anyone runs nothing, imports nothing and reads no other file."""

import importlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from eqsat.errors import InputError
from eqsat.files import read_model
from eqsat.files.keras import loading
from eqsat.options import Options

X = np.float32([[1, -2, 3, 0.5], [0, 1, -1, 2]])
ON_X = [["x", 0, 0, {}]]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("planted.py").write_text("open('written', 'w').close()")
    Path("private").write_text("one\ntwo\n")
    yield
    assert not Path("written").exists() and "planted" not in sys.modules


@pytest.fixture(params=["2.15.0", "3.10.0"])
def version(request):
    return request.param


@pytest.fixture
def _unseen_by_keras(monkeypatch):
    """Whatever this version of Keras would do with the file, another may not refuse it."""
    monkeypatch.setattr(loading.keras, "load", lambda *_: pytest.fail("Keras was given the file"))


def layer(kind, call=ON_X, outer=None, **settings):
    config = {"name": "odd", **settings}
    own = {"class_name": kind, "name": "odd", "config": config, "inbound_nodes": [call]}
    return own | (outer or {})


def function(module, name, registered=None):
    return {
        "class_name": "function",
        "module": module,
        "config": name,
        "registered_name": registered,
    }


def write(odd, version="2.15.0", name="m.h5"):
    x = {"class_name": "InputLayer", "name": "x", "inbound_nodes": []}
    x["config"] = {"name": "x", "batch_input_shape": [None, 4]}
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [["odd", 0, 0]]}
    config = {"class_name": "Functional", "config": {"name": "m", "layers": [x, odd], **ends}}
    with h5py.File("m.h5", "w") as file:
        file.attrs.update(model_config=json.dumps(config), keras_version=version)
        file.create_group("model_weights").attrs["layer_names"] = []
    with zipfile.ZipFile("m.keras", "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": version}))
        archive.writestr("config.json", json.dumps(config))
        archive.write("m.h5", "model.weights.h5")
    return name


WRITING = ["_CONSTANT_VALUE", -1, "written", {"contents": "text"}]
CALLS = {
    "io.write_file": layer("TFOpLambda", WRITING, function="io.write_file"),
    "io.gfile.mkdir": layer("SlicingOpLambda", WRITING, function="io.gfile.mkdir"),
    "raw_ops.ReadFile": layer("TFOpLambda", function="raw_ops.ReadFile"),
    "io.decode_proto": layer("TFOpLambda", function="io.decode_proto"),
    "random.set_seed": layer("TFOpLambda", function="random.set_seed"),
    "keras.layers.deserialize": layer("TFOpLambda", function="keras.layers.deserialize"),
    "WriteFile": layer("TensorFlowOpLayer", node_def={"op": "WriteFile"}),
    "io.TFRecordWriter.mro": layer(
        "ClassMethod", cls_symbol="io.TFRecordWriter", method_name="mro"
    ),
    "numpy": layer("InstanceMethod", attr_name="numpy"),
    "graph": layer("InstanceProperty", attr_name="graph"),
}


@pytest.mark.usefixtures("_unseen_by_keras")
@pytest.mark.parametrize("called", CALLS)
def test_a_layer_of_keras_2_calls_only_what_computes(called):
    for name in ("m.h5", "m.keras"):
        with pytest.raises(InputError, match=f"^{name}: the layer 'odd' calls '{called}'"):
            read_model(write(CALLS[called], name=name))


def lambda_of(target):
    return layer("Lambda", function=target, function_type="function")


PLANTED = {"class_name": "Dense", "module": "planted", "config": {}, "registered_name": "Other"}
SPEC = PLANTED | {"class_name": "__typespec__", "spec_name": "Spec", "config": []}
NAMELESS = {"class_name": "function", "module": "planted", "registered_name": "relu"}
LOOKUP = layer("StringLookup", vocabulary="private")
REFUSED = {
    "a module": (layer("Dense", kernel_initializer=PLANTED), "needs 'Dense'"),
    "a spec's module": (layer("InputLayer", type_spec=SPEC), "needs 'Spec'"),
    "a loss's module": (layer("Sequential", outer={"compile_config": PLANTED}), "needs 'Dense'"),
    "a package": (layer("Own", outer={"module": "keras_hub.layers"}), "needs 'Own'"),
    "a built-in": (lambda_of(function("builtins", "none", "exec")), "needs 'none'"),
    "a nameless function": (layer("Dense", units=1, activation=NAMELESS), "malformed name"),
    "a download": (lambda_of(function("keras.utils", "get_file")), "names 'get_file'"),
    "an import of Keras's": (
        lambda_of(function("keras.src.utils.io_utils", "sys.exit")),
        "needs 'sys.exit'",
    ),
    "bytecode": (layer("Lambda", function=["", None, None]), "bytecode"),
    "constants": (layer("Dense", ["_CONSTANT_VALUE", -1, [[1.0]], {}]), "on constants alone"),
    "a vocabulary": (LOOKUP, "reads 'private'"),
    "a wrapped one": (layer("TimeDistributed", layer=LOOKUP), "reads 'private'"),
    "a column's": (layer("VocabularyFileCategoricalColumn", vocabulary_file="private"), "reads"),
    "a checkpoint": (layer("EmbeddingColumn", ckpt_to_load_from="private"), "reads 'private'"),
}


@pytest.mark.usefixtures("_unseen_by_keras")
@pytest.mark.parametrize("case", REFUSED)
def test_no_module_function_or_path_is_followed(case, version):
    odd, cause = REFUSED[case]
    for name in ("m.h5", "m.keras"):
        with pytest.raises(InputError, match=f"^{name}: the layer 'odd' .*{cause}"):
            read_model(write(odd, version, name))


@pytest.mark.usefixtures("_unseen_by_keras")
@pytest.mark.parametrize("kind", ["TFSMLayer", "TorchModuleWrapper", "JaxLayer"])
def test_a_layer_that_wraps_another_model_is_refused(kind):
    with pytest.raises(InputError, match=f"names '{kind}'"):
        read_model(write(layer(kind, outer={"module": "keras.layers"}), "3.10.0"))


def test_custom_layers_lend_a_file_only_their_own_names(version):
    Path("own.py").write_text("from os import mkdir\nclass Own: pass")
    borrowed = layer("Own", outer={"module": "planted", "registered_name": "Other"})
    for odd, name in (
        (borrowed, "m.keras"),
        (layer("mkdir") | {"config": {"path": "written"}}, "m.h5"),
    ):
        with pytest.raises(InputError, match=r"needs '(Own|mkdir)"):
            read_model(write(odd, version, name), Options.of(custom_layers="own.py"))


def test_a_file_of_keras_2_takes_no_layer_of_keras_3():
    Path("own.py").write_text("import keras\nclass Own(keras.Layer): pass")
    with pytest.raises(InputError, match="built on tf_keras"):
        read_model(write(layer("Own")), Options.of(custom_layers="own.py"))


def linked(group, name):
    group[name] = h5py.ExternalLink("other.h5", "x")


def stored_outside(group, name):
    group.create_dataset(name, (8,), "uint8", external=[("private", 0, 8)])


def virtual(group, name):
    layout = h5py.VirtualLayout((2,), "float32")
    layout[:] = h5py.VirtualSource("other.h5", "x", (2,))
    group.create_virtual_dataset(name, layout)


@pytest.mark.usefixtures("_unseen_by_keras")
@pytest.mark.parametrize("add", [linked, stored_outside, virtual])
def test_weights_lie_within_the_file(add, version):
    write(layer("Dense", units=2), version)
    with h5py.File("m.h5", "a") as file:
        add(file.create_group("model_weights/odd"), "bias")
    shutil.unpack_archive("m.keras", "folder", "zip")
    shutil.copy("m.h5", "folder/model.weights.h5")
    for name in ("m.h5", "folder", shutil.make_archive("zipped", "zip", "folder")):
        with pytest.raises(InputError, match="'model_weights/odd/bias' are kept in another file"):
            read_model(name)


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_an_unzipped_model_is_read_unless_it_links_to_another_file(package):
    k = importlib.import_module(package)
    lookup = k.layers.StringLookup()
    lookup.adapt(["a", "a", "b"])
    k.Sequential([k.Input((1,), dtype="string"), lookup]).save("m.keras")
    shutil.unpack_archive("m.keras", "folder.keras", "zip")
    exported = read_model("folder.keras")
    loaded = tf.saved_model.load(str(exported.path))
    assert loaded.serve(tf.constant([["b"], ["c"]])).numpy().tolist() == [[2], [0]]
    (words,) = Path("folder.keras").rglob("vocabulary.txt")
    words.unlink()
    words.symlink_to(Path("private").absolute())
    with pytest.raises(InputError, match=r"vocabulary\.txt is a link that leads out"):
        read_model("folder.keras")


def test_an_archive_is_not_unpacked_to_any_size(monkeypatch):
    monkeypatch.setattr("eqsat.files.keras.stored._SMALL_BYTES", 2**20)
    with zipfile.ZipFile(write(layer("Flatten"), name="m.keras"), "a") as archive:
        archive.writestr("assets/zeros", bytes(2**22), zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="would unpack to"):
        read_model("m.keras")


def with_tensorflows_functions():
    x = tf_keras.Input((4,))
    y = tf.concat([x[:, 1:3] * 2 - 1, tf.nn.gelu(x), -tf_keras.backend.sqrt(abs(x))], -1)
    y = tf_keras.layers.Dense(3, tf.nn.relu6, kernel_initializer=tf.random_normal_initializer())(y)
    y = tf.reshape(y, [tf.shape(x)[0], 3]) + tf.cast(tf.argmax(x, 1)[:, None], "float32")
    return tf_keras.Model(x, tf.RaggedTensor.from_tensor(y).to_tensor())


def with_the_functions_of_keras_3():
    x = keras.Input((4,))
    inner = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    inner.compile("adam", keras.losses.huber, metrics=[keras.metrics.MeanAbsoluteError()])
    y = keras.layers.Lambda(keras.activations.tanh)(inner(keras.activations.relu(x)))
    return keras.Model(x, keras.ops.concatenate([y[:, :2] * 2, x], -1))


@pytest.mark.parametrize(
    ("build", "name"),
    [(with_tensorflows_functions, "m.h5"), (with_the_functions_of_keras_3, "m.keras")],
)
def test_functions_that_compute_are_read(build, name):
    (model := build()).save(name)
    exported = read_model(name)
    loaded = tf.saved_model.load(str(exported.path))
    (served,) = loaded.signatures["serving_default"](tf.constant(X)).values()
    np.testing.assert_allclose(served, model(X), rtol=1e-5, atol=1e-6)


def test_an_op_as_early_releases_stored_it_is_read():
    node = {"name": "odd", "op": "Neg", "input": ["x"], "attr": {"T": {"type": "DT_FLOAT"}}}
    odd = layer("TensorFlowOpLayer", node_def=node, constants={})
    exported = read_model(write(odd))
    loaded = tf.saved_model.load(str(exported.path))
    np.testing.assert_array_equal(loaded.serve(X), -X)
