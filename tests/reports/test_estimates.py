"""Estimates count what loops, branches and calls run."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import build, v1

COSTS = {"Sin": 1000, "Cos": 1000, "Neg": 1000}


def work(x):
    """Of its three dear ops, one stays."""
    return tf.sin(tf.negative(tf.negative(x)))


def checked(x):
    """No scan holds a check."""
    return tf.debugging.check_numerics(work(x), "")


def loop(x, condition, body=checked, start=0, step=1):
    return tf.while_loop(condition, lambda i, x: (i + step, body(x)), [start, x])[1]


def dear_ops(model, **settings):
    """How many of them a request is estimated to run, before and after."""

    def graph():
        x, n = v1.placeholder(tf.float32, [None, 4], "x"), v1.placeholder(tf.int32, [], "n")
        tf.identity(model(x, n), "y")

    examples = {"x": np.ones((5, 4), np.float32), "n": np.int32(7)}
    settings |= {"example_inputs": examples, "op_costs": COSTS, "verify": False}
    speed = eqsat.optimize(build(graph), outputs="y", **settings).report.speed
    return pytest.approx((speed.before * 1e3, speed.after * 1e3), rel=0.03)


LOOPS = {
    "constant": (lambda x, n: loop(x, lambda i, x: i < 100), 100),
    "down": (lambda x, n: loop(x, lambda i, x: i >= 0, start=20, step=-2), 11),
    "fed": (lambda x, n: loop(x, lambda i, x: i < 2 * n), 14),
    "rows": (lambda x, n: loop(x, lambda i, y: i < tf.shape(x)[0]), 5),
    "at most": (lambda x, n: loop(x, lambda i, x: (i < 50) & (x[0, 0] < 9)), 50),
    "safeguard": (lambda x, n: loop(x, lambda i, x: (i < 10**9) & (x[0, 0] < 9)), 32),
    "nested": (
        lambda x, n: loop(x, lambda i, x: i < 3, lambda x: loop(x, lambda i, x: i < 4)),
        12,
    ),
    "twice": (lambda x, n: loop(loop(x, lambda i, x: i < 6), lambda i, x: i < 6), 12),
    "unrolled scan": (lambda x, n: loop(x, lambda i, x: i < 6, work), 6),
    "rolled scan": (lambda x, n: loop(x, lambda i, x: i < 2000, work), 2000),
}


@pytest.mark.parametrize("case", LOOPS)
@pytest.mark.parametrize("is_v1", [False, True])
def test_a_loop_counts_each_round(request, case, is_v1):
    if is_v1:
        request.getfixturevalue("v1_control_flow")
    model, rounds = LOOPS[case]
    assert dear_ops(model) == (3 * rounds, rounds)


def test_branches_count_alike():
    assert dear_ops(lambda x, n: tf.cond(n > 0, lambda: work(x), lambda: tf.cos(x))) == (2, 1)


def test_a_function_that_stays_counts_for_each_call():
    call = tf.function(work, autograph=False, experimental_attributes={"_noinline": True})
    assert dear_ops(lambda x, n: call(call(x))) == (6, 2)
