"""The user's share of a ranker's work is done once, with the same results and the same failures."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.requests.repeats import repeating_inputs
from eqsat.requests.request import Request
from tests.graph_making import (
    assert_same,
    graph_of,
    ops,
    ops_in,
    optimized,
    run,
    run_served,
    saved_graph,
    serving_loader,
    x_of,
)

RNG = np.random.default_rng(0)
ROWS, CANDIDATES = 300, 64


def weights(*shape):
    return RNG.normal(0, 0.2, shape).astype(np.float32)


def dense(x, width):
    return tf.nn.relu(tf.nn.bias_add(x @ weights(x.shape[-1], width), weights(width)))


def ids(name, *shape):
    return x_of(*shape, dtype=tf.int32, name=name)


def embedded(x, width=16):
    return tf.reshape(tf.gather(weights(ROWS, width), x), [-1, x.shape[1] * width])


def request(candidates=CANDIDATES, users=1, **changed):
    feeds = {"user": RNG.integers(ROWS, size=(users, 12)), "item": np.arange(candidates)[:, None]}
    return {f"{name}:0": np.int32(value) for name, value in (feeds | changed).items()}


def tuned(graph, feeds):
    return optimized(graph, ["y:0"], feeds, example_inputs=feeds).graph_def


def assert_agree(graph, result, feeds):
    served = run_served(result, **{name[:-2]: value for name, value in feeds.items()})
    assert_same(run(graph, ["y:0"], feeds), [served], exact=False)


def multiplications(graph, feeds):
    """Of its matrix products, for that request."""
    products = [node for node in graph.node if "MatMul" in node.op]
    names = [name for node in products for name in (*node.input[:2], node.name)]
    found = run(graph, [name if ":" in name else f"{name}:0" for name in names], feeds)
    turned = (n.attr["transpose_a" if n.op == "MatMul" else "adj_x"].b for n in products)
    pairs = zip(found[::3], found[2::3], turned, strict=True)
    return sum(out.size * a.shape[-1 - is_turned] for a, out, is_turned in pairs)


def ranker(body, repeat=lambda x, count: tf.tile(x, [count, 1])):
    def model():
        user, item = ids("user", 1, 12), ids("item", None, 1)
        return body(repeat(user, tf.shape(item)[0]), item)

    return graph_of(model)


def scattered(user, item):
    x = tf.concat([embedded(user[:, :5]), embedded(item), embedded(user[:, 5:])], 1)
    return dense(x, 64)


def assert_done_once(graph, share):
    result = tuned(graph, feeds := request())
    assert multiplications(result, feeds) < share * multiplications(graph, feeds)
    bad = np.full((1, 12), ROWS)
    for other in (request(1), request(0), request(0, user=bad)):
        assert_agree(graph, result, other)
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        run(result, ["y:0"], request(user=bad))
    return result


SPELLINGS = {
    "broadcast": lambda x, count: tf.broadcast_to(x, [count, 12]),
    "repeat": lambda x, count: tf.repeat(x, count, 0),
    "counts": lambda x, count: tf.ensure_shape(tf.repeat(x, [count], 0), [None, 12]),
    "gather": lambda x, count: tf.gather(x, tf.zeros([count], tf.int32)),
    "ones": lambda x, count: x * tf.ones([count, 1], tf.int32),
}


@pytest.mark.parametrize("repeat", SPELLINGS.values(), ids=list(SPELLINGS))
def test_scattered_columns_cost_two_products(repeat):
    result = assert_done_once(ranker(scattered, repeat), 0.15)
    assert ops(result)["MatMul"] == 2


def behind_a_batch_norm(user, item):
    x = tf.concat([embedded(item), embedded(user)], 1)
    x = tf.nn.batch_normalization(x, *(1 + weights(208) for _ in range(4)), 1e-3)
    return dense(x, 64) + tf.reduce_max(x, 1, keepdims=True)


def attention(user, item):
    keys, query = tf.gather(weights(ROWS, 32), user), tf.gather(weights(ROWS, 32), item)
    shares = tf.nn.softmax(tf.einsum("bqd,bkd->bqk", query, dense(keys, 32)))
    return tf.einsum("bqk,bkd->bqd", shares, dense(keys, 32))


def interest(user, item):
    keys = tf.gather(weights(ROWS, 16), user)
    queries = tf.reshape(tf.tile(embedded(item), [1, 12]), [-1, 12, 16])
    return dense(tf.concat([queries, keys, queries - keys, queries * keys], -1), 32)


@pytest.mark.parametrize(
    ("body", "share"), [(behind_a_batch_norm, 0.15), (attention, 0.1), (interest, 0.3)]
)
def test_the_shared_work_moves_out_of(body, share):
    assert_done_once(ranker(body), share)


def test_each_user_may_have_a_count_of_candidates():
    def model():
        repeated = tf.repeat(ids("user", 4, 12), ids("counts", 4), 0)
        return scattered(tf.ensure_shape(repeated, [None, 12]), ids("item", None, 1))

    graph, feeds = graph_of(model), request(users=4, counts=[30, 0, 4, 30])
    result = tuned(graph, feeds)
    assert multiplications(result, feeds) < 0.2 * multiplications(graph, feeds)
    feeds["user:0"][1] = -1
    assert_agree(graph, result, feeds)


def test_a_difference_stays_where_its_operands_would_cancel():
    def model():
        item = x_of(None, 64, name="item")
        user = tf.tile(x_of(1, 64, name="user"), [tf.shape(item)[0], 1])
        w = weights(192, 64) * np.float32([1e-6] * 128 + [1] * 64)[:, None]
        return tf.concat([user, item, user - item], 1) @ w

    user = 1e4 + weights(1, 64)
    tuned(graph_of(model), {"user:0": user, "item:0": user + weights(CANDIDATES, 64)})


def sent(owners):
    """Users 0 and 1 differ only in a number, 2 has NaN, and 3 and 4 have the two zeros."""
    numbers = np.float32([1, 2, np.nan, 0.0, -0.0])[owners, None]
    words = np.array(["a", "a", "b", "", ""], object)[owners]
    user = (np.arange(12) + np.array([[0], [0], [1], [2], [2]]))[owners]
    return request(len(owners), user=user) | {"number:0": numbers, "word:0": words}


def test_the_rows_that_a_client_repeats_are_worked_on_once():
    def model():
        word = tf.strings.to_hash_bucket_fast(x_of(None, dtype=tf.string, name="word"), ROWS)
        number = tf.tanh(1 / x_of(None, 1, name="number"))
        user = tf.concat([embedded(ids("user", None, 12), 64), embedded(word[:, None]), number], 1)
        return dense(tf.concat([dense(user, 512), embedded(ids("item", None, 1))], 1), 64)

    graph = graph_of(model)
    result = tuned(graph, feeds := sent([0] * CANDIDATES))
    assert multiplications(result, feeds) < 0.05 * multiplications(graph, feeds)
    for owners in ([], [2], [0, 1, 2, 3, 4], [3, 3, 4, 2, 2, 3, 0]):
        assert_agree(graph, result, sent(owners))
    feeds["user:0"][-1, 0] = ROWS
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        run(result, ["y:0"], feeds)


def test_repeated_rows_are_found_in_a_method_too(tmp_path):
    module, table, w = tf.Module(), weights(ROWS, 64), weights(13 * 64, 256)

    def serve(user, item):
        parts = [tf.reshape(tf.gather(table, x), [-1, 64 * x.shape[1]]) for x in (user, item)]
        return {"y": tf.concat(parts, 1) @ w}

    specs = [tf.TensorSpec([None, n], tf.int32, name) for name, n in (("user", 12), ("item", 1))]
    module.serve = tf.function(serve, specs, autograph=False)
    tf.saved_model.save(module, tmp_path / "in", module.serve)
    feeds = {name: sent([0] * CANDIDATES)[f"{name}:0"] for name in ("user", "item")}
    eqsat.optimize_file(tmp_path / "in", tmp_path / "out", example_inputs=feeds, verify=False)
    assert ops_in(saved_graph(tmp_path / "out"))["UniqueV2"]
    want, got = (serving_loader(tmp_path / k)["serving_default"](**feeds) for k in ("in", "out"))
    assert_same([want["y"]], [got["y"]], exact=False)


@pytest.mark.parametrize(
    ("inputs", "repeating"),
    [
        ({"user": [7] * 8, "item": range(8)}, ["user"]),
        ({"user": [np.nan] * 8, "item": [0.0, -0.0] * 4}, ["user"]),
        ({"user": [7] * 8, "item": [7] * 8}, []),
        ({"user": [7] * 3, "item": range(3)}, []),
    ],
)
def test_which_inputs_repeat(inputs, repeating):
    given = Request("", {key: np.array(rows) for key, rows in inputs.items()})
    assert repeating_inputs([given]) == repeating
