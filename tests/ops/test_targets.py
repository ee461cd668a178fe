"""What a converter or compiler took before, it takes after, and gives the same values."""

import re
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import eqsat
from eqsat.ops.targets import TOOLS, lacking_ops

MANUAL = (Path(__file__).parents[2] / "docs/targets.md").read_text()

pytestmark = pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")


def by_tflite(folder, feeds, monkeypatch):
    content = tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()
    return tf.lite.Interpreter(model_content=content).get_signature_runner("serving_default")(
        **feeds
    )


def by_xla(folder, feeds, monkeypatch):
    loaded = tf.saved_model.load(str(folder))
    serve = tf.function(lambda xs: loaded.signatures["serving_default"](**xs), jit_compile=True)
    return serve(tf.nest.map_structure(tf.constant, feeds))


def by_onnx(folder, feeds, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tf2onnx import convert

    file = f"{folder}.onnx"
    flags = ["--saved-model", str(folder), "--signature_def", "serving_default", "--output", file]
    monkeypatch.setattr(sys, "argv", ["tf2onnx", *flags])
    convert.main()
    session = onnxruntime.InferenceSession(file)
    keys = [output.name for output in session.get_outputs()]
    return dict(zip(keys, session.run(keys, feeds), strict=True))


def by_openvino(folder, feeds, monkeypatch):
    monkeypatch.setenv("OPENVINO_TELEMETRY_OPTOUT", "1")  # Importing it already sends an event.
    import openvino

    model = openvino.convert_model(str(folder))
    found = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feeds)
    return {name: value for port, value in found.items() for name in port.names}


RUN = {"tflite": by_tflite, "xla": by_xla, "onnx": by_onnx, "openvino": by_openvino}


@pytest.fixture
def check(tmp_path, monkeypatch):
    def check(exported, feeds, target):
        loaded = tf.saved_model.load(str(exported))
        wanted = loaded.signatures["serving_default"](**tf.nest.map_structure(tf.constant, feeds))
        eqsat.optimize_file(exported, tmp_path / "optimized", target=target, verify=False)
        got = RUN[target](tmp_path / "optimized", feeds, monkeypatch)
        for key, value in wanted.items():
            np.testing.assert_allclose(got[key], value, rtol=1e-4, atol=1e-5)

    return check


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def traced(function, feeds):
    specs = {key: tf.TensorSpec(value.shape, value.dtype, key) for key, value in feeds.items()}
    return tf.function(function, autograph=False).get_concrete_function(**specs)


def saved(function, feeds, folder):
    tf.saved_model.save(tf.Module(), str(folder / "exported"), traced(function, feeds))
    return folder / "exported"


FEEDS = {"series": normal(2, 6, 16)} | {f"id{at}": np.int32([at, 49 - at]) for at in range(6)}


@pytest.fixture(scope="module")
def keras_export(tmp_path_factory):
    """Its fastest form on TensorFlow has BlockLSTMV2, and integer kernels that TFLite lacks."""
    keras.utils.set_random_seed(0)
    series = keras.Input((6, 16), batch_size=2, name="series")
    ids = [keras.Input((), 2, "int32", name=f"id{at}") for at in range(6)]
    features = [layers.Dense(8, "relu")(layers.Embedding(50, 8)(one)) for one in ids]
    padded = layers.Conv1D(16, 3, padding="causal")(series)
    joined = layers.Concatenate()([layers.LSTM(16)(padded), *features])
    model = keras.Model([series, *ids], layers.Dense(3)(joined))
    folder = tmp_path_factory.mktemp("keras") / "exported"
    specs = [tf.TensorSpec(value.shape, value.dtype, key) for key, value in FEEDS.items()]
    model.export(str(folder), input_signature=[specs], verbose=False)
    return folder


@pytest.mark.parametrize("target", TOOLS)
def test_a_keras_export_converts(keras_export, check, target):
    check(keras_export, FEEDS, target)


def test_the_manuals_example_keeps_gelus_whole_for_tflite(tmp_path, monkeypatch):
    x = keras.Input((8,), name="x")
    towers = [layers.Dense(8, "gelu")(layers.Dense(8, "gelu")(x)) for _ in range(4)]
    model = keras.Model(x, layers.Dense(2)(layers.Concatenate()(towers)))
    monkeypatch.chdir(tmp_path)
    model.export("exported")

    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], {})

    run = tf.lite.Interpreter("model.tflite").get_signature_runner("serving_default")
    (got,) = run(x=normal(2, 8)).values()
    np.testing.assert_allclose(got, model(normal(2, 8)), rtol=1e-4, atol=1e-5)


def repeated(x, n):
    step = lambda i, h: (i + 1, tf.tanh(h @ normal(8, 8) + tf.exp(x)))  # noqa: E731
    return tf.while_loop(lambda i, h: i < n, step, (0, x))[1]


def imputed(x):
    columns = [tf.where(tf.math.is_nan(column), 0.0, column) for column in tf.split(x, 8, 1)]
    return tf.concat([column * (at + 2.0) for at, column in enumerate(columns)], 1)


def multiplied(ids):
    rows = tf.TensorArray(tf.int64, 4, element_shape=[3]).unstack(ids)
    return tf.while_loop(lambda i, _: i < 4, lambda i, p: (i + 1, p * rows.read(i)), (0, ids[0]))[1]


def summed(x, a, b, c):
    return {"sum": a + b + c, "log": tf.math.log(1 + tf.exp(x)), "exp": tf.exp(x) - 1}


def columns(x):
    return [tf.nn.relu(column) for column in tf.unstack(x, axis=1)]


X = {"x": normal(2, 8)}
LOOPED = X | {"n": np.array(3, np.int32)}
SUMMED = X | {key: np.int32([at, 7]) for at, key in enumerate("abc")}


@pytest.mark.parametrize(
    ("function", "feeds", "target"),
    [
        *((repeated, LOOPED, target) for target in TOOLS),
        (imputed, {"x": np.where(X["x"] > 0, np.nan, X["x"])}, "onnx"),
        (summed, SUMMED, "onnx"),
        (multiplied, {"ids": np.arange(12, dtype=np.int64).reshape(4, 3)}, "tflite"),
        (columns, X, "openvino"),
    ],
)
def test_what_a_tool_lacks_stays_out(function, feeds, target, check, tmp_path):
    check(saved(function, feeds, tmp_path), feeds, target)


def before_and_after(function, feeds, **settings):
    concrete = traced(function, feeds)
    graph, outputs = concrete.graph.as_graph_def(), [y.name for y in concrete.outputs]
    return [graph], [eqsat.optimize(graph, outputs=outputs, verify=False, **settings).graph_def]


def test_gained_ops_are_named_with_what_is_lacking_about_them():
    before, after = before_and_after(summed, SUMMED)
    assert "AddN (int32)" in lacking_ops(before, after)["tf2onnx"]
    assert lacking_ops(after, after) == {}


def last_round(x):
    """As Keras keeps the output of a recurrent layer: in a list of one."""
    step = lambda i, h, out: (i + 1, tf.tanh(h + x), out.write(0, h * 2))  # noqa: E731
    start = (0, x, tf.TensorArray(tf.float32, 1, element_shape=x.shape))
    return tf.while_loop(lambda i, *_: i < 2000, step, start)[2].stack()[-1]


@pytest.mark.parametrize(
    ("function", "feeds", "level"), [(repeated, LOOPED, 2), (last_round, X, 1), (last_round, X, 2)]
)
def test_tf2onnx_gets_the_default_targets_loops_right(function, feeds, level, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tf2onnx import convert

    _, (graph,) = before_and_after(function, feeds, level=level)
    for node in graph.node:  # As when it freezes a model. It refuses some lowered loops.
        node.attr.pop("_lower_using_switch_merge", None)
    fed = {f"{key}:0": value for key, value in feeds.items()}
    model, _ = convert.from_graph_def(graph, input_names=[*fed], output_names=["Identity:0"])
    (got,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, fed)
    wanted = traced(function, feeds)(**tf.nest.map_structure(tf.constant, feeds)).numpy()
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_ops_are_found_in_functions():
    graph = tf.compat.v1.GraphDef()
    graph.library.function.add().node_def.add(op="BlockLSTMV2")
    assert lacking_ops([], [graph]) == {tool.name: ["BlockLSTMV2"] for tool in TOOLS.values()}
