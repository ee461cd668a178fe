"""A check that feeds only what a loop or a branch ignores does not run, nor does it afterwards."""

import numpy as np
import pytest
import tensorflow as tf

from tests.graph_making import assert_served_alike, graph_of, optimized, run_served, x_of

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def in_a_loop(x, picked, n):
    def body(at, y, z):
        return at + 1, tf.sin(y), z + y

    return tf.while_loop(lambda at, *_: at < n, body, (0, x, x + picked))[1:]


def in_a_branch(x, picked, n):
    return tf.cond(n > 1, lambda: (tf.sin(x), x + picked), lambda: (-x, x * picked))


def in_a_branch_of_a_loop(x, picked, n):
    def body(at, y, z):
        return at + 1, *in_a_branch(y, z, at)

    return tf.while_loop(lambda at, *_: at < n, body, (0, x, x + picked))[1:]


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize("flow", [in_a_loop, in_a_branch, in_a_branch_of_a_loop])
def test_a_bad_index_fails_only_if_its_value_is_read(flow, is_read):
    def function():
        n, row = x_of(dtype=tf.int32, name="n"), x_of(dtype=tf.int32, name="row")

        def body(at, y):
            first, second = flow(y, tf.gather(y, row + at), n)
            return at + 1, first + second if is_read else first

        return tf.while_loop(lambda at, _: at < n, body, (0, x_of(None, 3)))[1]

    graph = graph_of(function)
    result = optimized(graph, ["y:0"], {"x:0": X, "n:0": 2, "row:0": 0}).graph_def
    if not is_read:
        assert_served_alike(graph, result, x=X, n=3, row=7)
    for each in (graph, result) * is_read:
        with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
            run_served(each, x=X, n=3, row=7)


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("flow", [in_a_loop, in_a_branch])
def test_an_assertion_before_an_ignored_input_does_not_begin_to_run(flow, level):
    def function():
        x, n = x_of(None, 3), x_of(dtype=tf.int32, name="n")
        with tf.control_dependencies([tf.Assert(n < 3, ["too many"])]):
            checked = tf.identity(x)
        return flow(x, checked, n)[0]

    graph = graph_of(function)
    result = optimized(graph, ["y:0"], {"x:0": X, "n:0": 2}, level=level).graph_def
    assert_served_alike(graph, result, x=X, n=3)
