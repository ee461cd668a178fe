import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.models import splitting
from tests.graph_making import (
    ops_in,
    python_loader,
    run_served,
    save_module,
    saved_graph,
    serving_loader,
    v1,
    x_of,
)

X = np.float32([[1, -2, 3]])
ROW = tf.TensorSpec([None, 3], name="x")
WEIGHTS = np.random.default_rng(0).normal(size=(3, 3)).astype("f")
both_loaders = pytest.mark.parametrize("load", [serving_loader, python_loader])


def optimized(source, tmp_path, **options):
    eqsat.optimize_file(source, tmp_path / "out", verify=False, **options)
    return tmp_path / "out"


def float_variables(folder):
    """TensorFlow keeps the path of an asset in a variable too."""
    handles = [node for node in saved_graph(folder).node if node.op == "VarHandleOp"]
    return sum(node.attr["dtype"].type == tf.float32 for node in handles)


def assert_same(before, after, **feeds):
    wanted, found = before(**feeds), after(**feeds)
    assert wanted.keys() == found.keys()
    for key in wanted:
        np.testing.assert_allclose(found[key], wanted[key], rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def ranker(tmp_path_factory):
    """Weights read through a call, a branch and a loop; a table from an asset; a counter."""
    folder = tmp_path_factory.mktemp("ranker")
    (folder / "words.txt").write_text("a\nb\nc\n")
    words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
    table = tf.lookup.StaticHashTable(words, 0)
    weights, rows, count = tf.Variable(WEIGHTS), tf.Variable(WEIGHTS * 2), tf.Variable(10.0)
    dense = tf.function(lambda x: tf.tanh(x @ weights))

    def score(x, word):
        x = tf.cond(tf.reduce_sum(x) > 0, lambda: dense(x), lambda: x + tf.gather(rows, 0))
        x = tf.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, dense(h)), [0, x])[1]
        return {"score": x + tf.gather(rows, table.lookup(word))}

    functions = {
        "serving_default": (score, ROW, tf.TensorSpec([None], tf.string, name="word")),
        "tick": (lambda x: {"count": count.assign_add(tf.reduce_sum(x))}, ROW),
        "peek": (lambda x: {"count": x * count}, ROW),
    }
    model = save_module(folder / "model", functions, table=table, v=weights, r=rows, c=count)
    (model / "assets.extra").mkdir()
    (model / "assets.extra" / "tf_serving_warmup_requests").write_bytes(b"warm")
    (folder / "words.txt").unlink()
    return model


@pytest.fixture(scope="module")
def moved(ranker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moved")
    return optimized(ranker, folder).rename(folder / "elsewhere é")


@both_loaders
def test_every_signature_gives_the_same_sequence_after_a_move(ranker, moved, load):
    before, after = load(ranker), load(moved)
    assert before.keys() == after.keys()
    for x in (X, -X, X):
        assert_same(before["serving_default"], after["serving_default"], x=x, word=["c"])
        assert_same(before["tick"], after["tick"], x=x * x)
        assert_same(before["peek"], after["peek"], x=x)


def test_only_the_written_variable_is_left(moved):
    assert float_variables(moved) == 1
    assert len(tf.train.list_variables(str(moved / "variables" / "variables"))) == 1
    assert (moved / "assets.extra" / "tf_serving_warmup_requests").read_bytes() == b"warm"
    assert tf.saved_model.experimental.read_fingerprint(str(moved)).checkpoint_hash


def test_the_same_input_gives_the_same_bytes(ranker, moved, tmp_path):
    again = optimized(ranker, tmp_path)
    for file in filter(lambda path: path.is_file(), moved.rglob("*")):
        assert file.read_bytes() == (again / file.relative_to(moved)).read_bytes()


def test_a_variable_freezes_once_no_kept_signature_writes_it(ranker, tmp_path):
    out = optimized(ranker, tmp_path, signatures="peek")
    assert float_variables(out) == 0
    signatures = python_loader(out)
    assert list(signatures) == ["peek"]
    np.testing.assert_array_equal(signatures["peek"](x=X)["count"], X * 10)


def test_no_freeze_keeps_every_variable(ranker, tmp_path):
    out = optimized(ranker, tmp_path, freeze=False)
    assert float_variables(out) == 3
    before, after = (serving_loader(folder)["serving_default"] for folder in (ranker, out))
    assert_same(before, after, x=X, word=["b"])


def test_a_pinned_input_leaves_the_signature_and_a_shape_restricts_it(ranker, tmp_path):
    options = {"pin": {"word": ["b"]}, "input_shapes": {"x": [1, 3]}}
    out = optimized(ranker, tmp_path, signatures="serving_default", **options)
    loaded = tf.saved_model.load(str(out))
    function = loaded.signatures["serving_default"]
    assert {k: s.shape for k, s in function.structured_input_signature[1].items()} == {"x": [1, 3]}
    wanted = serving_loader(ranker)["serving_default"](x=X, word=["b"])["score"]
    np.testing.assert_allclose(function(x=tf.constant(X))["score"], wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"signatures": "nope"}, "no signature 'nope'; there is 'serving_default', 'peek', 'tick'"),
        ({"tags": "train"}, "no MetaGraph has the tags 'train'; there is 'serve'"),
        ({"example_inputs": {"wrd": ["a"]}}, "did you mean 'word'"),
        ({"outputs": "y"}, "use --signature instead"),
    ],
)
def test_an_unknown_name_lists_what_is_there(ranker, tmp_path, options, cause):
    with pytest.raises(eqsat.EqsatError, match=cause):
        optimized(ranker, tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_weights_that_do_not_fit_keep_their_large_table_as_a_variable(tmp_path, monkeypatch):
    table, weights = tf.Variable(np.arange(300_000, dtype="f").reshape(-1, 3)), tf.Variable(WEIGHTS)
    serve = (lambda i: {"y": tf.gather(table, i) @ weights}, tf.TensorSpec([None], tf.int32, "i"))
    source = save_module(tmp_path / "in", {"f": serve}, table=table, weights=weights)
    monkeypatch.setattr(splitting, "FROZEN_BYTES", 1_000_000)
    out = optimized(source, tmp_path, weights="constants")
    stored = tf.train.list_variables(str(out / "variables" / "variables"))
    assert [shape for _, shape in stored] == [[100_000, 3]]
    assert_same(serving_loader(source)["f"], serving_loader(out)["f"], i=[7])


@pytest.mark.parametrize("spell", [tf.constant, tf.identity])
@pytest.mark.parametrize("options", [{"only": "identity_removal"}, {"level": 1}, {"level": 0}])
def test_a_frozen_layer_norm_keeps_its_epsilon_under_the_runtimes_fusions(tmp_path, options, spell):
    scale, offset = tf.Variable(WEIGHTS[0]), tf.Variable(WEIGHTS[1])

    def normalize(x):
        mean = tf.reduce_mean(x, spell(1), keepdims=True)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), 1, keepdims=True)
        y = tf.nn.batch_normalization(x, mean, variance, offset, scale, spell(1e-12))
        return {"y": tf.sin(y)}

    source = save_module(tmp_path / "in", {"norm": (normalize, ROW)}, s=scale, o=offset)
    out = optimized(source, tmp_path, **options)
    assert float_variables(out) == 0
    assert_same(serving_loader(source)["norm"], serving_loader(out)["norm"], x=X / 100)


def test_twin_signatures_are_stored_once_and_keep_their_tensor_names(tmp_path):
    weights = tf.Variable(np.random.default_rng(0).normal(size=(3, 20_000)).astype("f"))
    twins = {key: (lambda x: {"y": tf.nn.relu(x @ weights)}, ROW) for key in ("a", "b")}
    source = save_module(tmp_path / "in", twins, weights=weights)
    out = optimized(source, tmp_path)
    graph = saved_graph(out)
    assert ops_in(graph)["MatMul"] == 1 and graph.ByteSize() < 250_000
    wanted = serving_loader(source)["b"](x=X)["y"]
    np.testing.assert_allclose(
        run_served(graph, "StatefulPartitionedCall_1:0", b_x=X), wanted, atol=1e-5
    )


@both_loaders
def test_a_mutable_table_is_still_restored(tmp_path, load):
    table, scale = (
        tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0),
        tf.Variable(3.0),
    )
    table.insert(["a"], [2.0])
    serve = (lambda k: {"y": table.lookup(k) * scale}, tf.TensorSpec([None], tf.string, "k"))
    out = optimized(save_module(tmp_path / "in", {"f": serve}, t=table, s=scale), tmp_path)
    assert load(out)["f"](k=["a", "b"])["y"].tolist() == [6, 0]


@pytest.fixture(scope="module", params=[False, True], ids=["references", "resources"])
def tf1(request, tmp_path_factory):
    """Text format, two MetaGraphs, a partitioned variable, v1 control flow and an inner feed."""
    folder = tmp_path_factory.mktemp("tf1")
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        with v1.variable_scope("", use_resource=request.param):
            rows = v1.get_variable("rows", [4, 3], partitioner=v1.fixed_size_partitioner(2))
            weights = v1.get_variable("weights", initializer=WEIGHTS)
            count = v1.get_variable("count", initializer=5.0)
        text = x_of(None, 3, dtype=tf.string, name="text")
        x = tf.strings.to_number(text, name="x")
        h = tf.cond(tf.reduce_sum(x) > 0, lambda: x @ weights, lambda: x)
        step = lambda i, h: (i + 1, h + tf.gather(weights, i))  # noqa: E731
        h = tf.while_loop(lambda i, _: i < 2, step, [0, h])[1]
        y = tf.add(h, tf.nn.embedding_lookup(rows, [3]), name="y")
        ticked = tf.identity(count.assign_add(1.0), name="ticked")
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def
        serving = {
            "raw": signature({"text": text}, {"y": y}),
            "parsed": signature({"x": x}, {"y": y}),
        }
        builder = v1.saved_model.Builder(str(folder / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], serving)
        builder.add_meta_graph(["count"], {"tick": signature({"x": x}, {"count": ticked})})
        builder.save(as_text=True)
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
    v1.enable_control_flow_v2()
    return folder


def test_a_tf1_model_keeps_every_meta_graph_and_signature(tf1, tmp_path):
    out = optimized(tf1 / "model", tmp_path)
    assert not {"VarHandleOp", "VariableV2"} & set(ops_in(saved_graph(out)))
    before = serving_loader(tf1 / "model")
    for load in (serving_loader, python_loader):
        after = load(out)
        assert_same(before["parsed"], after["parsed"], x=X)
        assert_same(before["raw"], after["raw"], text=[["1", "-2", "-3"]])
    tick = serving_loader(out, ["count"])["tick"]
    assert [tick(x=X)["count"] for _ in range(2)] == [6, 7]


def test_a_meta_graph_freezes_from_a_checkpoint(tf1, tmp_path):
    options = {"inputs": "x", "checkpoint": tf1 / "model.ckpt", "verify": False}
    eqsat.optimize_file(tf1 / "model.ckpt.meta", tmp_path / "out.pb", outputs="y", **options)
    graph = v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
    wanted = serving_loader(tf1 / "model")["parsed"](x=X)["y"]
    np.testing.assert_allclose(run_served(graph, x=X), wanted, rtol=1e-5)
    with pytest.raises(eqsat.EqsatError, match="cannot freeze 'count'"):
        eqsat.optimize_file(tf1 / "model.ckpt.meta", tmp_path / "o.pb", outputs="ticked", **options)
