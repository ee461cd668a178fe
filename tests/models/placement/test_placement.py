"""Wherever its weights live, a result answers alike under every loader."""

import gc
import pickle
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.costs import weights as prices
from eqsat.errors import InputError
from eqsat.files import checkpoints, read_model, write_model
from eqsat.graphs.specialize import constant
from eqsat.models import splitting
from eqsat.ops.constants import Constant
from eqsat.ops.store import tensor_of, value_of
from eqsat.options import Options
from eqsat.rewriting import rewrite
from eqsat.stages.preparing import freeze, inline
from rewrites.language import DType
from tests.graph_making import (
    graph_of,
    ops_in,
    python_loader,
    save_module,
    saved_graph,
    serving_loader,
    v1,
    x_of,
)
from tests.models.c_loader import c_loader

RNG = np.random.default_rng(0)
WIDTH, WORDS = 264, 300
IDS = np.int32([3, 299, 7])
X = RNG.normal(size=(2, WIDTH)).astype("f")
ROW = tf.TensorSpec([None, WIDTH], name="x")


def drawn(*shape):
    return RNG.normal(0, 0.05, shape).astype("f")


def optimized(source, out, **options):
    return eqsat.optimize_file(source, out, **{"verify": False} | options)


def constants(folder):
    """The shapes of the large ones."""
    graph = saved_graph(folder)
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    values = (tf.make_ndarray(node.attr["value"].tensor) for node in nodes if node.op == "Const")
    return Counter(value.shape for value in values if value.nbytes >= prices.LEAST_BYTES)


def variables(folder):
    stored = tf.train.list_variables(str(folder / "variables" / "variables"))
    return Counter(tuple(shape) for _, shape in stored if shape)


def assert_answers_alike(source, out, loaders=(serving_loader, python_loader), **feeds):
    originals = serving_loader(source)
    for load in loaders:
        for key, function in load(out).items():
            given = {k: v.astype("int64") if "64" in key else v for k, v in feeds.items()}
            wanted = originals[key](**given)["y"]
            np.testing.assert_allclose(function(**given)["y"], wanted, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module", params=["signatures", "methods"])
def encoder(request, tmp_path_factory):
    """A table and a layer whose weights are rewritten, for two kinds of id."""
    m = tf.Module()
    m.table, m.w = tf.Variable(drawn(WORDS, WIDTH)), tf.Variable(drawn(WIDTH, WIDTH))

    def encode(ids):
        rows = tf.gather(m.table, tf.cast(ids, tf.int32))
        hidden = tf.tanh(tf.cumsum(rows))
        return {"y": tf.nn.bias_add(hidden @ (m.w * 3), X[0])}

    specs = [tf.TensorSpec([None], dtype, "ids") for dtype in ("int32", "int64")]
    functions = {"serving_default": (encode, specs[0]), "int64": (encode, specs[1])}
    methods = {"serve": tf.function(encode, specs[:1], autograph=False)}
    if request.param == "signatures":
        functions["int64"], methods = (lambda ids: encode(tf.abs(ids)), specs[1]), {}
    return save_module(tmp_path_factory.mktemp("encoder"), functions, inner=m, **methods)


@pytest.mark.parametrize(
    ("weights", "stored"),
    [
        ("auto", [(WORDS, WIDTH)]),
        ("variables", [(WORDS, WIDTH), (WIDTH, WIDTH)]),
        ("constants", []),
    ],
)
def test_each_weight_is_stored_once_where_it_belongs(encoder, tmp_path, weights, stored):
    out = tmp_path / "out"
    optimized(encoder, out, weights=weights)
    assert constants(out) + Counter(stored) == {(WORDS, WIDTH): 1, (WIDTH, WIDTH): 1}
    assert not stored or variables(out) == Counter(stored)
    assert not ops_in(saved_graph(out))["Mul"]
    assert_answers_alike(encoder, out, (serving_loader, python_loader, c_loader), ids=IDS)


def test_a_result_with_variables_is_a_layer_and_can_be_converted_and_optimized(encoder, tmp_path):
    once, twice = tmp_path / "once", tmp_path / "twice"
    optimized(encoder, once, weights="variables")
    wanted = serving_loader(encoder)["serving_default"](ids=IDS)["y"]
    layer = keras.layers.TFSMLayer(str(once), "serving_default")
    np.testing.assert_allclose(layer(IDS)["y"], wanted, atol=1e-5)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(once), ["serving_default"])
    lite = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    np.testing.assert_allclose(lite(ids=IDS)["y"], wanted, atol=1e-5)
    assert optimized(once, twice, weights="variables", verify=True).report.verified
    assert variables(twice) == variables(once)
    assert_answers_alike(encoder, twice, [serving_loader], ids=IDS)


def test_a_result_owns_its_variables(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SHARD_BYTES", 1)
    monkeypatch.setattr(splitting, "FROZEN_BYTES", 0)  # They need no room in the graph.
    result = optimized(encoder, None, weights="variables")
    copy, folder = pickle.loads(pickle.dumps(result)), result._model.checkpoint.parent
    del result
    gc.collect()
    assert not folder.exists()
    copy.save(tmp_path / "out")
    assert not ops_in(saved_graph(tmp_path / "out"))["Mul"]
    assert len([*(tmp_path / "out" / "variables").glob("variables.data-*")]) > 1
    assert_answers_alike(encoder, tmp_path / "out", [serving_loader], ids=IDS)


@pytest.mark.parametrize("options", [{"target": "tflite"}, {"weights": "constants", "level": 1}])
def test_constants_are_whole_where_they_are_wanted(encoder, tmp_path, options):
    optimized(encoder, tmp_path / "out", **options)
    assert not ops_in(saved_graph(tmp_path / "out"))["VarHandleOp"]
    assert_answers_alike(encoder, tmp_path / "out", [serving_loader], ids=IDS)


@pytest.mark.parametrize("level", [1, 2])
def test_weights_of_branches_and_loops_join_a_variable_that_is_written(tmp_path, level):
    a, b, c = (tf.Variable(drawn(WIDTH, WIDTH)) for _ in range(3))
    calls = tf.Variable(5.0)

    def answer(x):
        x = tf.cond(x[0, 0] > 0, lambda: x @ a, lambda: x + b[0] * tf.reduce_sum(b * x[:1]))
        x = tf.while_loop(lambda h: tf.reduce_sum(h * h) > 9, lambda h: [h @ c * 0.5], [x])[0]
        return {"y": x + calls.assign_add(0.0)}

    source = save_module(tmp_path / "in", {"f": (answer, ROW)}, held=[a, b, c, calls])
    optimized(source, out := tmp_path / "out", weights="variables", level=level)
    assert not constants(out) and variables(out) == {(WIDTH, WIDTH): 3}
    for x in (X, -X):
        assert_answers_alike(source, out, x=x)


def test_a_model_without_a_checkpoint_gets_one(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        ids = v1.placeholder(tf.int32, [None])
        y = tf.gather(drawn(WORDS, WIDTH), ids)
        v1.saved_model.simple_save(session, str(tmp_path / "in"), {"ids": ids}, {"y": y})
    optimized(tmp_path / "in", out := tmp_path / "out")
    assert variables(out) == {(WORDS, WIDTH): 1}
    assert_answers_alike(tmp_path / "in", out, (serving_loader, python_loader, c_loader), ids=IDS)


def test_without_room_only_filters_stay_constant(tmp_path, monkeypatch):
    kernel, w, v = (tf.Variable(drawn(*s)) for s in ([3, 3, 24, 24], [24, WIDTH], [WIDTH, WIDTH]))

    def answer(x):
        x = tf.reduce_max(tf.nn.conv2d(x, kernel, 1, "SAME"), [1, 2])
        return {"y": tf.nn.bias_add(tf.tanh(tf.nn.bias_add(x @ w, X[0])) @ v, X[1])}

    spec, x = tf.TensorSpec([None, 4, 4, 24], name="x"), drawn(2, 4, 4, 24)
    functions = dict.fromkeys("fg", (answer, spec))
    source = save_module(tmp_path / "in", functions, held=[kernel, w, v])
    monkeypatch.setattr(prices, "BYTES_A_NODE", 0)
    for room, moved in ((0, 2), (50_000, 1)):
        monkeypatch.setattr(prices, "FREE_BYTES", room)
        optimized(source, out := tmp_path / str(room))
        assert constants(out)[3, 3, 24, 24] == 1 and variables(out).total() == moved
        assert_answers_alike(source, out, x=x)
    assert "hundreds of times" in optimized(source, None, weights="variables").notes[-1]


@pytest.mark.parametrize(("stride", "padding"), [(1, "SAME"), (2, "SAME"), (2, "VALID")])
def test_a_heavy_filter_on_a_small_image_becomes_a_variable(tmp_path, monkeypatch, stride, padding):
    kernel = tf.Variable(drawn(3, 3, 64, 48))

    def answer(x):
        return {"y": tf.nn.relu(tf.nn.conv2d(x, kernel, stride, padding))}

    spec = tf.TensorSpec([None, 4, 5, 64], name="x")
    source = save_module(tmp_path / "in", {"f": (answer, spec)}, held=[kernel])
    optimized(source, tmp_path / "roomy")
    assert constants(tmp_path / "roomy") == {(3, 3, 64, 48): 1}
    monkeypatch.setattr(prices, "BYTES_A_NODE", 0)
    monkeypatch.setattr(prices, "FREE_BYTES", 0)
    optimized(source, out := tmp_path / "out")
    assert variables(out) == {(576, 48): 1}
    assert_answers_alike(source, out, x=drawn(2, 4, 5, 64))


def test_explain_runs_the_rules_that_optimize_would(tmp_path, monkeypatch, eqsat_command):
    kernel = tf.Variable(drawn(3, 3, 64, 48))
    spec = tf.TensorSpec([None, 4, 5, 64], name="x")
    answer = {"f": (lambda x: {"y": tf.nn.conv2d(x, kernel, 1, "SAME")}, spec)}
    source = save_module(tmp_path / "in", answer, held=[kernel])
    asked = ("explain", source, "--rule", "convolution_as_product")
    roomy = " ".join(eqsat_command(*asked)[1].split())
    assert "--enable convolution_as_product" in roomy and "--only" not in roomy
    monkeypatch.setattr(prices, "BYTES_A_NODE", 0)
    monkeypatch.setattr(prices, "FREE_BYTES", 0)
    assert "Used at 1 place" in eqsat_command(*asked)[1]


def test_a_method_keeps_its_arguments_and_its_gradient(tmp_path):
    m = tf.Module()
    m.w = tf.Variable(drawn(WIDTH, WIDTH))
    specs = [tf.TensorSpec([None, WIDTH])] * 2
    m.one = tf.function(lambda a, b: tf.tanh(a @ m.w) - b, specs, autograph=False)
    m.other = tf.function(lambda b, a: tf.tanh(a @ m.w) - b, specs, autograph=False)
    tf.saved_model.save(m, str(tmp_path / "in"), {})
    result = optimized(tmp_path / "in", tmp_path / "out", weights="variables")
    assert len(result.report.parts) == 1
    found, x = [], tf.constant(X)
    for model in (m, tf.saved_model.load(str(tmp_path / "out"))):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model.one(x, x * x)
        found.append([y, model.other(x, x * x), tape.gradient(y, x)])
    np.testing.assert_allclose(found[1], found[0], atol=1e-5)


def test_a_signature_that_only_converts_its_ids_shares_the_work(tmp_path):
    def scale(ids):
        ids = tf.cast(ids, tf.int32)
        tf.debugging.assert_less(ids, WORDS, f"too large: {ids}")
        return {"y": tf.cast(ids, tf.float32) * 2}

    keys = {"serving_default": "int32", "int64": "int64"}
    functions = {key: (scale, tf.TensorSpec([None], dtype, "ids")) for key, dtype in keys.items()}
    source = save_module(tmp_path / "in", functions)
    assert len(optimized(source, tmp_path / "out").report.parts) == 1
    assert_answers_alike(source, tmp_path / "out", ids=IDS)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        serving_loader(tmp_path / "out")["int64"](ids=np.int64([WORDS]))


@pytest.mark.parametrize("dtype", ["qint8", "bfloat16"])
def test_a_stage_can_read_a_stored_weight_and_add_a_smaller_one(encoder, tmp_path, dtype):
    kind, seen = tf.as_dtype(dtype), []

    def lower(graph, context):
        node = next(
            n
            for n in graph.nodes.values()
            if n.op == "Const" and value_of(n).shape == (WORDS, WIDTH)
        )
        seen.append(node.ByteSize())
        lowered = (value_of(node) * 100).astype("int8").astype(kind.as_numpy_dtype)
        added = constant(
            f"{node.name}/lowered", tensor_of(Constant.of_array(lowered, DType(dtype)))
        )
        types = {"SrcT": added.attr["dtype"], "DstT": node.attr["dtype"]}
        cast = type(node)(name=node.name, op="Cast", input=[added.name], attr=types)
        graph.nodes = {added.name: added} | graph.nodes | {cast.name: cast}

    options = Options(weights="variables")
    result = rewrite(read_model(encoder), options, (), stages=(freeze, inline, lower)).model
    write_model(result, out := tmp_path / "out")
    stored = tf.train.load_checkpoint(str(out / "variables" / "variables"))
    assert kind in stored.get_variable_to_dtype_map().values() and max(seen) < 1000
    found, again = (
        load(out)["serving_default"](ids=IDS) for load in (serving_loader, python_loader)
    )
    np.testing.assert_allclose(found["y"], again["y"], atol=1e-5)


def test_a_graph_has_no_place_for_variables():
    with pytest.raises(InputError, match="is for a SavedModel"):
        eqsat.optimize(graph_of(lambda: x_of(2) + 1), weights="variables")
