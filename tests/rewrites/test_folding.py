"""Folding on whole graphs: what is left, and that the values stay."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import build, ops, optimized, run, v1

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7 - 1


def of_x(function, shape=(None, 3, 4), dtype=tf.float32):
    return build(lambda: tf.identity(function(v1.placeholder(dtype, shape, "x")), "y"))


def work(result):
    return {
        op: count
        for op, count in ops(result.graph_def).items()
        if op not in ("Const", "Placeholder", "Identity")
    }


def left(function, level, x=X, shape=(None, 3, 4)):
    graph = of_x(function, shape, tf.as_dtype(x.dtype))
    return work(optimized(graph, ["y:0"], {"x:0": x}, level=level))


@pytest.mark.parametrize("rows", [2, 0])
def test_a_shape_chain_becomes_a_constant(rows):
    def regrouped(x):
        flat = tf.reshape(tf.exp(x), [tf.reduce_prod(tf.shape(x)[:2]), 4])
        return tf.reshape(flat, [tf.shape(flat)[0], -1, 2])

    assert left(regrouped, 1, X[:rows]) == {"Exp": 1, "Reshape": 1}


def test_an_empty_batch_keeps_the_size_that_the_kernel_infers():
    assert "Shape" in left(lambda x: tf.reshape(x, [tf.shape(x)[0] * 3, -1]), 1, X[:0])


def test_two_unknown_sizes_are_read_once():
    def twice(x):
        for _ in range(3):
            shape = tf.shape(x := tf.tanh(x))
            x = tf.reshape(tf.reshape(x, [-1, 4]) @ np.tri(4, dtype="f"), [shape[0], shape[1], 4])
        return x

    result = optimized(of_x(twice, (None, None, 4)), ["y:0"], {"x:0": X}, level=1)
    assert work(result)["Shape"] == 1


def test_only_neighbouring_constants_of_a_concat_merge():
    def joined(x):
        parts = [[1.0], x, [2.0], [3.0, 4.0], x, tf.zeros(0), [5.0]]
        return tf.concat(parts, 0)

    result = optimized(of_x(joined, [None]), ["y:0"], {"x:0": X[0, 0]}, level=1)
    assert [len(node.input) - 1 for node in result.graph_def.node if node.op == "ConcatV2"] == [5]


@pytest.mark.parametrize(
    "one", [lambda x: 1.0, tf.ones_like, lambda x: tf.cast(tf.fill(tf.shape(x), True), tf.float32)]
)
@pytest.mark.parametrize("shape", [(None, 3, 4), None])
def test_ones_go_however_they_are_spelled(one, shape):
    assert left(lambda x: tf.exp(x * one(x)), 2, shape=shape) == {"Exp": 1}


@pytest.mark.parametrize(
    ("function", "level"),
    [
        (lambda x: x + 0.0, 2),
        (lambda x: x * 1.0, 2),
        (lambda x: (x + 2.0) + 3.0, 2),
        (lambda x: x * 3.0 / 7.0, 2),
        (lambda x: (x + 1.0) + 1e-3, 3),
    ],
)
def test_a_rewrite_waits_for_the_level_that_admits_it(function, level):
    def count(level):
        return sum(left(lambda x: tf.exp(function(x)), level).values())

    assert count(level) == count(level - 1) - 1


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (lambda x: 3 - (x + 1), "Sub"),
        (lambda x: 3 - (1 - x), "AddV2"),
        (lambda x: 2 / (x * 3), "RealDiv"),
    ],
)
def test_a_chain_may_end_with_its_constant_first(function, kept):
    assert left(function, 2) == {kept: 1}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 1.0,
        lambda x: x / -1.0,
        lambda x: x - 0.0,
        lambda x: x**1.0,
        lambda x: x * tf.ones([64, 3]),
        lambda x: tf.cast(tf.cast(x, tf.float64), tf.float32),
    ],
)
def test_a_denormal_is_still_flushed_at_level_1(function):
    graph, feeds = of_x(function, [3]), {"x:0": np.full(3, 1e-40, np.float32)}
    result = eqsat.optimize(graph, outputs="y", level=1, verify=False).graph_def
    assert not np.any(run(result, ["y:0"], feeds))


def test_a_thousand_additions_become_one():
    def chain(x):
        for step in range(1000):
            x = step - x if step % 3 else x + step
        return x

    assert sum(left(chain, 1, np.arange(4, dtype=np.int32), [None]).values()) == 1


@pytest.mark.parametrize(
    "dropped",
    [
        lambda x, keep: x / keep * tf.floor(keep + (tf.random.uniform(tf.shape(x)) * 1.0 + 0.0)),
        lambda x, keep: v1.nn.dropout(x, rate=1 - keep),
    ],
)
def test_dropout_that_keeps_everything_goes(dropped):
    graph = of_x(lambda x: tf.exp(dropped(x, v1.placeholder(tf.float32, [], "keep"))))
    result = eqsat.optimize(graph, outputs=["y"], pin={"keep": 1}, verify=False)
    assert work(result) == {"Exp": 1}
    np.testing.assert_allclose(run(result.graph_def, ["y:0"], {"x:0": X})[0], np.exp(X), 1e-6)


@pytest.mark.usefixtures("v1_control_flow")
def test_a_cond_goes_when_only_a_rule_can_decide_it():
    def branched(x):
        return v1.cond(tf.shape(x)[0] >= 0, lambda: tf.exp(x), lambda: tf.sin(x))

    assert left(branched, 1) == {"Exp": 1}


@pytest.mark.usefixtures("v1_control_flow")
def test_asserts_that_cannot_fail_go():
    def checked(x):
        checks = [
            v1.assert_equal(tf.shape(x), tf.shape(tf.exp(x))),
            v1.assert_less(tf.argmax(x) % 3, np.int64(3)),
            v1.assert_rank(x, 3),
        ]
        with tf.control_dependencies(checks):
            return -x

    assert left(checked, 1) == {"Neg": 1}


@pytest.mark.usefixtures("v1_control_flow")
def test_an_assert_leaves_its_cond_and_still_fails():
    def checked(x):
        with tf.control_dependencies([v1.assert_less(x, 5.0, message="too large")]):
            return -x

    result = optimized(of_x(checked), ["y:0"], {"x:0": X}, level=1)
    assert "Switch" not in work(result)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        run(result.graph_def, ["y:0"], {"x:0": X + 9})


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("ids", [[[2], [-1], [0], [-5]], [[2, 1], [-1, -1], [-5, 0]], [[-1]]])
def test_a_feature_column_needs_no_filled_rows(ids, combiner):
    def column(x):
        at = tf.where(tf.not_equal(x, -1))
        sparse = tf.SparseTensor(at, tf.gather_nd(x, at), tf.shape(x, out_type=tf.int64))
        return tf.nn.safe_embedding_lookup_sparse(tf.constant(X[0]), sparse, combiner=combiner)

    ids = np.array(ids)
    graph = of_x(column, (None, ids.shape[1]), tf.int64)
    result = optimized(graph, ["y:0"], {"x:0": ids})
    assert not {"SparseFillEmptyRows", "SparseReshape", "Unique"} & work(result).keys()
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(result.graph_def, ["y:0"], {"x:0": np.full_like(ids, 3)})
