"""The best few scores are the same ones in the same order, whatever the scores."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import ops_in, saved_graph, serving_loader, session_of, v1

SIZE = 9000


def requests(size):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(3, size)).astype(np.float32)
    yield from (plain, plain[:0], np.sort(plain), np.round(plain), plain * 0)
    yield np.where(plain > 3.7, plain, -np.inf)
    yield np.where(plain > 3, np.inf, np.where(plain < -3, -np.inf, plain))
    for places in ([0], [1, size // 2], [size - 1], slice(None, None, 7), slice(None)):
        spoiled = plain.copy()
        spoiled[1, places] = np.nan
        yield spoiled


def sessions(choose, shape):
    with tf.Graph().as_default() as graph:
        x, k = v1.placeholder(tf.float32, shape, "x"), v1.placeholder(tf.int32, [], "k")
        fetches = [tf.identity(y).name for y in choose(x, k)]
    original = graph.as_graph_def()
    examples = {"x": np.zeros([2, shape[-1] or SIZE], np.float32), "k": np.int32(5)}
    result = eqsat.optimize(
        original, inputs=["x", "k"], outputs=fetches, example_inputs=examples, verify=False
    ).graph_def
    assert ops_in(result)["Max"] == 1
    pair = [session_of(original), session_of(result)]
    return [lambda x, k=5, s=s: s.run(fetches, {"x:0": x, "k:0": k}) for s in pair]


def assert_same_bits(wanted, found):
    for want, got in zip(wanted, found, strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


@pytest.mark.parametrize(
    ("choose", "size"),
    [
        (lambda x, _: tf.math.top_k(x, 10), SIZE),
        (lambda x, _: tf.math.top_k(x, 10), 9001),
        (lambda x, _: tf.math.top_k(tf.sigmoid(x * 9), 10), SIZE),
        (lambda x, _: [tf.argsort(x, direction="DESCENDING")[:, :10]], SIZE),
        (lambda x, _: [tf.argsort(x)[:, 2:10]], SIZE),
        (lambda x, _: [tf.sort(x, direction="DESCENDING")[..., :10]], SIZE),
    ],
)
def test_ties_infinities_and_nans_give_the_same_places(choose, size):
    original, result = sessions(choose, [None, size])
    for x in requests(size):
        assert_same_bits(original(x), result(x))


def test_a_request_may_choose_how_many_there_are_and_how_many_it_gets():
    original, result = sessions(tf.math.top_k, [None, None])
    for size in (3, 1001):
        for x in requests(size):
            for k in (0, 1, 2, size // 3, size):
                assert_same_bits(original(x, k), result(x, k))
        for k in (-1, size + 1):
            with pytest.raises(tf.errors.InvalidArgumentError):
                result(x, k)


def test_the_candidates_of_a_retrieval_model_are_stored_once(tmp_path):
    module, rng = tf.Module(), np.random.default_rng(0)
    module.candidates = tf.Variable(rng.normal(size=(60_001, 32)).astype(np.float32))
    module.names = tf.Variable(tf.as_string(tf.range(60_001)))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)], autograph=False)
    def similar(x):
        scores = tf.matmul(tf.gather(module.candidates, x), module.candidates, transpose_b=True)
        return {"names": tf.gather(module.names, tf.math.top_k(scores, 20).indices)}

    module.similar = similar
    source, result = tmp_path / "model", tmp_path / "out"
    tf.saved_model.save(module, str(source), similar)
    eqsat.optimize_file(source, result, verify=False)
    assert ops_in(saved_graph(result))["Max"] == 1
    before, after = (sum(f.stat().st_size for f in x.rglob("*.*")) for x in (source, result))
    assert after < 1.05 * before
    want, got = (serving_loader(x)["serving_default"](x=np.int32([7, 8])) for x in (source, result))
    np.testing.assert_array_equal(got["names"], want["names"])
