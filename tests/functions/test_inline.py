import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.function import Defun

import eqsat
from tests.graph_making import (
    assert_served_alike,
    calls_in,
    graph_of,
    ops_in,
    run_served,
    session_of,
    v1,
    x_of,
)

X = np.float32([1, -2, 3])


def function(body=None, **options):
    return tf.function(body, autograph=False, **options)


def optimized(graph, outputs="y", **options):
    return eqsat.optimize(graph, outputs=outputs, verify=False, **options).graph_def


@pytest.fixture
def v1_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def test_nested_and_direct_calls_are_inlined_and_their_functions_go():
    inner = function(lambda a: (tf.tanh(a), a))
    outer = function(lambda a: tf.multiply(*inner(a)) + inner(a * 2)[0])
    direct = Defun(tf.float32, func_name="Direct")(lambda a: tf.sin(a))
    before = graph_of(lambda: direct(outer(x_of(3))))
    after = optimized(before)
    assert not after.library.function
    assert not any(text.startswith("^") for node in after.node for text in node.input)
    assert_served_alike(before, after, x=X)


def test_a_fetched_call_keeps_its_name_and_its_ports():
    before = graph_of(lambda: function(lambda a: (a + 1, a * 2))(x_of(3))[0])
    after = optimized(before, outputs="PartitionedCall:1")
    assert calls_in(after) == 0
    np.testing.assert_array_equal(run_served(after, "PartitionedCall:1", x=X), X * 2)


def test_a_fed_call_is_not_looked_through():
    before = graph_of(lambda: function(lambda a: a * 0 + 1)(x_of(3)) * 2)
    after = optimized(before, inputs="PartitionedCall:0")
    np.testing.assert_array_equal(run_served(after, PartitionedCall=X), X * 2)


def test_effects_keep_their_order_across_calls():
    def build():
        total = tf.Variable(1.0, name="total")
        double = function(lambda: total.assign(total * 2))
        add = function(lambda a: total.assign_add(a))
        return function(lambda a: (double(), add(a), double(), total + 0)[-1])(x_of())

    after = optimized(graph_of(build), outputs=["y", "total/Assign"])
    assert calls_in(after) == 0
    with session_of(after) as session:
        session.run("total/Assign")
        assert [session.run("y:0", {"x:0": 3}) for _ in range(3)] == [10, 46, 190]


def test_an_assert_guards_a_result_that_does_not_read_what_it_checks():
    def checked(a):
        tf.debugging.Assert(tf.reduce_all(a > 0), ["negative"])
        return a

    first = function(lambda a, b: a * 2)
    after = optimized(graph_of(lambda: first(tf.ones(3), function(checked)(x_of(3)))))
    assert calls_in(after) == 0
    np.testing.assert_array_equal(run_served(after, x=abs(X)), [2, 2, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="negative"):
        run_served(after, x=X)


def test_a_call_stays_inside_its_v1_branch_and_loop(v1_control_flow):
    pick = function(lambda table, at: tf.gather(table, at) + 1)
    seven = function(lambda: tf.constant(7.0))

    def build():
        x, at = x_of(3), x_of(dtype=tf.int32, name="at")
        picked = tf.cond(at < 3, lambda: pick(x, at), seven)
        step = lambda i, total: (i + 1, total + pick(x, i) + seven())  # noqa: E731
        return tf.while_loop(lambda i, _: i < 3, step, [0, picked])[1]

    before = graph_of(build)
    after = optimized(before)
    assert ops_in(before)["Enter"] and calls_in(after) == 0
    for at in (1, 9):
        assert_served_alike(before, after, x=X, at=at)


def on_two_devices(a):
    with tf.device("/job:localhost/device:CPU:0"):
        a = tf.sin(a)
    with tf.device("/device:CPU:0"):
        return tf.cos(a)


@pytest.mark.parametrize(
    ("kind", "callee"),
    [
        ("noinline", function(tf.sin, experimental_attributes={"_noinline": True})),
        ("api_implements", function(tf.sin, experimental_attributes={"api_implements": "sin"})),
        ("multi_device", function(on_two_devices)),
        ("xla", function(tf.sin, jit_compile=True)),
    ],
)
def test_some_calls_stay_unless_an_option_lifts_them(kind, callee):
    before = graph_of(lambda: callee(x_of(3)))
    kept, lifted = optimized(before), optimized(before, inline=kind)
    assert (calls_in(kept), calls_in(lifted)) == (1, 0)
    assert_served_alike(before, kept, x=X)
    assert_served_alike(before, lifted, x=X)


@pytest.mark.parametrize(
    ("choice", "device"), [("caller", "/device:GPU:0"), ("body", "/device:CPU:0")]
)
def test_the_device_of_an_inlined_body(choice, device):
    def on_cpu(a):
        with tf.device("/device:CPU:0"):
            return tf.sin(a)

    before = graph_of(lambda: function(on_cpu)(x_of(3)))
    next(node for node in before.node if node.op == "PartitionedCall").device = "/device:GPU:0"
    after = optimized(before, inline="multi_device", inline_device=choice)
    assert [node.device for node in after.node if node.op == "Sin"] == [device]


def test_recursion_is_left_alone():
    before = graph_of(lambda: function(lambda a: function(tf.sin)(a))(x_of(3)))
    outer = next(f for f in before.library.function if "lambda" in f.signature.name)
    next(node for node in outer.node_def if "f" in node.attr).attr[
        "f"
    ].func.name = outer.signature.name
    assert list(optimized(before).library.function) == [outer]


def test_two_calls_go_on_sharing_one_seeded_sequence():
    draw = function(lambda: tf.raw_ops.RandomUniform(shape=[4], dtype=tf.float32, seed=1, seed2=2))
    assert calls_in(optimized(graph_of(lambda: draw() - draw()))) == 2


def test_level_1_keeps_a_call_whose_own_settings_fuse_its_arithmetic():
    weights = np.random.default_rng(0).normal(size=(3, 3)).astype("f")
    before = graph_of(lambda: function(lambda a: tf.nn.bias_add(a @ weights, X))(x_of(1, 3)))
    after = optimized(before, level=1)
    assert calls_in(after) == 1
    np.testing.assert_array_equal(run_served(after, x=[X]), run_served(before, x=[X]))
