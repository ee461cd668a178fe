"""Whatever inference call worked on the loaded original works on the loaded result."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import eqsat
from eqsat.files import read_model
from eqsat.rules import EXACT, op, rule
from tests.graph_making import ops_in, saved_graph, serving_loader
from tests.models.c_loader import c_loader

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 24)).astype("f")
ROW = tf.TensorSpec([None, 24], name="x")


def assert_alike(wanted, found):
    tf.nest.assert_same_structure(wanted, found, expand_composites=True)
    for a, b in zip(*(tf.nest.flatten(x, True) for x in (wanted, found)), strict=True):
        np.testing.assert_allclose(b, a, rtol=1e-4, atol=1e-5, strict=True)


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def optimized(source, out, **options):
    result = eqsat.optimize_file(source, out, **{"verify": False} | options)
    assert size_of(out) <= size_of(source)
    return result, tf.saved_model.load(str(out))


def exported(module, folder, signatures=None):
    tf.saved_model.save(module, str(folder), signatures or {})
    return folder


def traced(*specs, **options):
    return tf.function(input_signature=specs or None, autograph=False, **options)


def weights():
    return tf.Variable(RNG.normal(0, 0.2, (24, 24)).astype("f"))


@pytest.mark.parametrize("kind", ["tensor", "list", "dict"])
def test_a_keras_export_is_a_drop_in(tmp_path, kind):
    a, b = keras.Input((24,), name="z"), keras.Input((24,), name="b")
    hidden = layers.Dense(24, "relu")(a if kind == "tensor" else a - b)
    ends = [layers.Dense(3)(hidden) * scale for scale in range(1, 2 if kind == "tensor" else 3)]
    inputs, outputs, given = {
        "tensor": (a, ends[0], X),
        "list": ([a, b], [*ends, *(hidden + n for n in range(10))], [X, X * X]),
        "dict": ({"z": a, "b": b}, {"q": ends[0], "p": ends[-1]}, {"z": X, "b": X * X}),
    }[kind]
    model = keras.Model(inputs, outputs)
    source, out = tmp_path / "in", tmp_path / "out"
    model.export(str(source), verbose=False)
    result, loaded = optimized(source, out)

    before = tf.saved_model.load(source)
    wanted = before.serve(given)
    assert_alike(wanted, loaded.serve(given))
    layer = keras.layers.TFSMLayer(str(out))
    assert_alike(wanted, layer(given))
    assert keras.Model(inputs, layer(inputs)).output_shape == model.output_shape
    feeds = {"z": X} if kind == "tensor" else {"z": X, "b": X * X}
    for key, original in serving_loader(source).items():
        assert_alike(original(**feeds), c_loader(out)[key](**feeds))
        in_python = loaded.signatures[key](**tf.nest.map_structure(tf.constant, feeds))
        assert_alike(original(**feeds), in_python)
    ops = ops_in(saved_graph(out))
    assert 0 < ops["MatMul"] <= 1 + len(ends) and not ops["VarHandleOp"]
    assert len([run for run in result.report.runs if not run.origin.is_rerun]) == 1


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """No signature; a training flag, inner objects, state, a table, an asset and a ragged input."""
    folder = tmp_path_factory.mktemp("hub")
    (folder / "words.txt").write_text("a\nb\nc\n")
    words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
    m = tf.Module()
    m.w, m.table, m.parts = weights(), tf.lookup.StaticHashTable(words, 0), [tf.Module()]
    m.vocabulary = tf.saved_model.Asset(str(folder / "words.txt"))
    m.lowers, m.parts[0].count = tf.Variable(True, trainable=False), tf.Variable(5.0)
    m.seen = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0)
    m.seen.insert([2], [7.0])

    @traced()
    def call(x, training=False):
        y = tf.tanh(tf.negative(-x) @ m.w)
        return tf.nn.dropout(y, 0.5) if training else y

    @traced(ROW)
    def fit(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(x @ m.w)
        return m.w.assign_sub(tape.gradient(loss, m.w))

    @traced(tf.RaggedTensorSpec([None, None], tf.string))
    def embed(text):
        ids = m.table.lookup(text)
        return {"rows": tf.gather(m.w, ids), "seen": (m.seen.lookup(ids.flat_values),)}

    for spec, training in ((tf.TensorSpec([1, 24]), False), (ROW, False), (ROW, True)):
        call.get_concrete_function(spec, training)
    m.__call__, m.fit, m.embed = call, fit, embed
    m.tick = traced(ROW)(lambda x: m.parts[0].count.assign_add(1.0) * x)
    m.reset = tf.function(lambda: (m.parts[0].count.assign(0.0), None)[1], [], autograph=False)
    m.parts[0].project = traced(ROW, jit_compile=True)(lambda x: x @ m.w)
    m.bare = traced()(lambda x, y: x - y).get_concrete_function(ROW, tf.TensorSpec([], name="y"))
    m.old = tf.compat.v1.wrap_function(lambda x: tf.sin(x, "y"), [ROW]).prune("x:0", "y:0")
    return exported(m, folder / "model")


@pytest.mark.parametrize("options", [{}, {"level": 0}, {"freeze": False}], ids=str)
def test_methods_without_a_signature_work_as_before(hub, tmp_path, options):
    result, after = optimized(hub, tmp_path / "out", **options)
    before = tf.saved_model.load(str(hub))
    for use in (
        lambda m: m(X),
        lambda m: m(x=X[:1], training=False),
        lambda m: m.embed(tf.ragged.constant([["c", "b"], []])),
        lambda m: [m.tick(X), m.tick(X), m.reset(), m.tick(X)][::3],
        lambda m: m.parts[0].project(X),
        lambda m: m.bare(tf.constant(X), y=tf.constant(2.0)),
        lambda m: m.old(tf.constant(X)),
        lambda m: tf.cast(m.lowers, tf.float32),
    ):
        assert_alike(use(before), use(after))
    assert tf.io.read_file(after.vocabulary.asset_path) == b"a\nb\nc\n"
    assert "for training: __call__(float32[?,24], True), fit(" in result.notes[0]
    assert not hasattr(after, "fit") and c_loader(tmp_path / "out") == {}
    if not options:
        stored = tf.train.list_variables(str(tmp_path / "out/variables/variables"))
        assert [24, 24] not in [shape for _, shape in stored]
        graph = saved_graph(tmp_path / "out")
        assert (ops_in(graph)["Neg"], ops_in(graph)["Tanh"]) == (0, 1)
        assert "not frozen, since written by" in result.notes[1] and "w" in result.notes[2]


def test_methods_are_verified(tmp_path):
    @rule(EXACT)
    def wrong(x):
        return op.Tanh(op.MatMul(x, x)).to(x)

    m = tf.Module()
    m.w = weights()
    m.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0, 1], [3, 4]), 2)
    m.f = traced(ROW)(lambda x: tf.tanh(x @ x) + m.w)
    m.g = traced(tf.TensorSpec([None], tf.int32))(lambda i: tf.gather(m.w, m.table.lookup(i)))
    source = exported(m, tmp_path / "in")
    options = {"verify": True, "strict": True, "rules": [wrong], "input_shapes": {"x": [24, 24]}}
    result, _ = optimized(source, tmp_path / "out", **options)
    assert result.report.verified and result.report.left_out == ("wrong",)


def test_level_1_keeps_the_bits_of_a_method_and_of_its_signature(tmp_path):
    """Given constants, the runtime would divide by multiplying."""
    m = tf.Module()
    m.w = tf.Variable(X[0])
    m.serve = traced(ROW)(lambda x: x / m.w * m.w[0] * m.w[1])
    source = exported(m, tmp_path / "in", m.serve)
    _, loaded = optimized(source, tmp_path / "out", level=1, verify=True, strict=True)
    assert "VarHandleOp" not in ops_in(saved_graph(tmp_path / "out"))
    np.testing.assert_array_equal(loaded.serve(X), m.serve(X))


def test_inspect_lists_the_methods(hub, eqsat_command):
    status, out, _ = eqsat_command("inspect", hub)
    assert status == 0 and "Method parts.0.project(float32[?,24])" in out


def test_an_inner_method_goes_if_it_would_store_the_weights_again(tmp_path):
    m = tf.Module()
    m.inner, m.w = tf.Module(), tf.Variable(RNG.normal(size=(24, 2000)).astype("f"))
    m.inner.project = traced(ROW)(lambda x: x @ m.w)
    m.serve = traced(ROW)(lambda x: x @ (m.w * 2))
    result, loaded = optimized(exported(m, tmp_path / "in"), tmp_path / "out")
    assert_alike(m.serve(X), loaded.serve(X))
    assert "would grow by its weights: inner.project(" in result.notes[0]


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    m = tf.Module()
    m.w, m.count = weights(), tf.Variable(1.0)
    m.serve = traced(ROW, tf.TensorSpec([], name="k"))(lambda x, k: {"y": x @ m.w * k})
    m.tick = traced(ROW)(lambda x: {"y": x * m.count.assign_add(1.0)})
    folder = tmp_path_factory.mktemp("scorer") / "model"
    return exported(m, folder, {"serving_default": m.serve, "tick": m.tick})


def test_state_is_restored_for_serving_and_shared_in_python(scorer, tmp_path):
    _, loaded = optimized(scorer, tmp_path / "out")
    for load in (c_loader, serving_loader):
        tick = load(tmp_path / "out")["tick"]
        assert_alike([{"y": X * 2}, {"y": X * 3}], [tick(x=X), tick(x=X)])
    loaded.tick(X)
    assert_alike({"y": X * 3}, loaded.signatures["tick"](tf.constant(X)))


def test_a_result_can_be_optimized_and_saved_again(scorer, tmp_path):
    _, loaded = optimized(scorer, tmp_path / "once")
    eqsat.optimize_file(tmp_path / "once", tmp_path / "twice", strict=True)
    exported(loaded, tmp_path / "saved", loaded.signatures)
    for name in ("twice", "saved"):
        again = tf.saved_model.load(tmp_path / name)
        assert_alike(loaded.serve(X, 2.0), again.serve(X, 2.0))


def test_the_bytes_repeat_and_the_fingerprint_is_the_results(scorer, tmp_path):
    first, second = (tmp_path / name for name in "ab")
    optimized(scorer, first), optimized(scorer, second)
    for file in filter(lambda path: path.is_file(), first.rglob("*")):
        assert file.read_bytes() == (second / file.relative_to(first)).read_bytes()
    new, old = map(tf.saved_model.experimental.read_fingerprint, map(str, (first, scorer)))
    assert new.saved_model_checksum != old.saved_model_checksum
    assert new.saved_object_graph_hash and new.checkpoint_hash


def test_choosing_a_signature_keeps_its_method_and_names_the_others(scorer, tmp_path):
    result, loaded = optimized(scorer, tmp_path / "out", signatures="serving_default")
    before = tf.saved_model.load(scorer)
    assert_alike(before.serve(X, 2.0), loaded.serve(X, 2.0))
    assert not hasattr(loaded, "tick") and "chosen: tick(float32[?,24])" in result.notes[0]


def test_a_pin_costs_the_methods_that_take_it_and_a_shape_restricts_the_rest(scorer, tmp_path):
    options = {"pin": {"k": 3}, "input_shapes": {"x": [2, 24]}, "verify": True, "strict": True}
    result, loaded = optimized(scorer, tmp_path / "out", **options)
    before = tf.saved_model.load(scorer)
    wanted = before.serve(X, 3.0)
    assert_alike(wanted, loaded.signatures["serving_default"](x=tf.constant(X)))
    assert_alike(wanted, c_loader(tmp_path / "out")["serving_default"](x=X))
    assert "'k', which is pinned: serve(" in result.notes[0]
    assert_alike({"y": X * 2}, loaded.tick(X))
    with pytest.raises(ValueError, match="matching concrete function"):
        loaded.tick(X[:1])


def test_a_file_whose_signatures_were_edited_keeps_those_and_names_its_methods(scorer, tmp_path):
    model = read_model(scorer)
    signatures = model.meta_graphs[0].signature_def
    signatures["renamed"].CopyFrom(signatures["serving_default"])
    eqsat.files.write_model(model, tmp_path / "in")
    result, loaded = optimized(tmp_path / "in", tmp_path / "out")
    assert "renamed" in loaded.signatures and "serve(" in result.notes[0]


def test_the_body_of_a_batch_function_is_frozen_and_optimized_for_any_batch(tmp_path):
    m = tf.Module()
    m.w = weights()
    spec = tf.TensorSpec([1, 24], name="x")
    body = traced()(lambda x: tf.negative(-x) @ m.w * tf.cast(tf.shape(x)[0], "float32"))
    body = body.get_concrete_function(ROW)

    @traced(spec)
    def serve(x):
        sizes = {"max_batch_size": 4, "allowed_batch_sizes": [4], "batch_timeout_micros": 10}
        tensors = {"in_tensors": [x], "captured_tensors": body.captured_inputs}
        return tf.raw_ops.BatchFunction(
            f=body, num_batch_threads=1, Tout=[tf.float32], **sizes, **tensors
        )[0]

    m.serve = serve
    source = exported(m, tmp_path / "in", serve)
    result, loaded = optimized(source, tmp_path / "out", verify=True)
    ops = ops_in(saved_graph(tmp_path / "out"))
    assert (ops["BatchFunction"], ops["Neg"], ops["VarHandleOp"]) == (1, 0, 0)
    wanted = X[:1] @ m.w * 4
    assert_alike(wanted, loaded.serve(X[:1]))
    assert_alike({"output_0": wanted}, c_loader(tmp_path / "out")["serving_default"](x=X[:1]))
    assert result.report.verified
