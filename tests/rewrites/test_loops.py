import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tests.graph_making import assert_same, build, ops, optimized, run, v1

RANDOM = np.random.default_rng(0)
LOOPS = {"Enter", "While", "StatelessWhile"}


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def frozen(layer, shape, *, frames):
    layer.build(shape)
    for weight in layer.weights:
        weight.assign(floats(*weight.shape) / 2)
    function = tf.function(lambda x: layer(x), input_signature=[tf.TensorSpec(shape, name="x")])
    traced = convert_variables_to_constants_v2(function.get_concrete_function(), frames)
    return traced.graph.as_graph_def(), [tensor.name for tensor in traced.outputs]


@pytest.mark.parametrize("frames", [True, False])
@pytest.mark.parametrize("steps", [12, None])
@pytest.mark.parametrize("sequences", [True, False])
def test_an_lstm_loop_becomes_one_op(frames, steps, sequences):
    layer = tf.keras.layers.LSTM(8, return_sequences=sequences, return_state=True)
    graph, outputs = frozen(layer, (None, steps, 5), frames=frames)
    result = optimized(graph, outputs, {"x:0": floats(3, 12, 5)}, batch_size=1).graph_def
    assert ops(result)["BlockLSTMV2"] == 1
    assert LOOPS.isdisjoint(ops(result))
    other = {"x:0": floats(1, steps or 1, 5)}
    assert_same(run(graph, outputs, other), run(result, outputs, other), exact=False)


def test_an_unrolled_lstm_becomes_one_op():
    layer = tf.keras.layers.LSTM(8, return_sequences=True, unroll=True)
    graph, outputs = frozen(layer, (None, 6, 5), frames=False)
    result = optimized(graph, outputs, {"x:0": floats(3, 6, 5)}, batch_size=1).graph_def
    assert ops(result)["BlockLSTMV2"] == 1


def test_both_directions_of_a_bidirectional_lstm_are_fused():
    layer = tf.keras.layers.Bidirectional(tf.keras.layers.LSTM(4, return_sequences=True))
    graph, outputs = frozen(layer, (None, 7, 5), frames=True)
    result = optimized(graph, outputs, {"x:0": floats(2, 7, 5)}, batch_size=1).graph_def
    assert ops(result)["BlockLSTMV2"] == 2


@pytest.mark.parametrize("frames", [True, False])
@pytest.mark.parametrize("steps", [6, None])
def test_another_cell_has_its_projection_hoisted_and_is_unrolled_if_short(frames, steps):
    layer = tf.keras.layers.GRU(32, return_sequences=True, return_state=True)
    graph, outputs = frozen(layer, (None, steps, 64), frames=frames)
    result = optimized(graph, outputs, {"x:0": floats(2, 6, 64)}, batch_size=1)
    assert "hoist_projection" in result.report.rules
    assert LOOPS.isdisjoint(ops(result.graph_def)) == bool(steps)


def test_a_cell_that_only_looks_like_an_lstm_is_not_fused():
    layer = tf.keras.layers.LSTM(8, activation="relu")
    graph, outputs = frozen(layer, (None, 5, 3), frames=True)
    assert "BlockLSTMV2" not in ops(optimized(graph, outputs, {"x:0": floats(2, 5, 3)}).graph_def)


def counted(step, rounds=None):
    def graph():
        x = v1.placeholder(tf.float32, [None, 3], "x")
        limit = tf.shape(x)[0] if rounds is None else rounds
        start = (0, tf.ones([3]))
        tf.identity(
            tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, step(x, i, y)), start)[1],
            "y",
        )

    return build(graph)


def test_an_invariant_leaves_a_long_loop():
    graph = counted(lambda x, i, y: tf.tanh(y) + tf.reduce_sum(tf.exp(x), 0), 5000)
    result = optimized(graph, ["y:0"], {"x:0": floats(2, 3)}).graph_def
    assert ops(result)["Exp"] == ops(result)["StatelessWhile"] == 1


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_a_loop_may_have_no_round(rows):
    graph = counted(lambda x, i, y: y * 0.5 + tf.cast(i, tf.float32))
    optimized(graph, ["y:0"], {"x:0": floats(rows, 3)})


def test_what_can_fail_stays_in_its_loop():
    graph = counted(lambda x, i, y: y + x[0])
    optimized(graph, ["y:0"], {"x:0": floats(0, 3)})


def test_an_assert_before_the_loop_still_fails():
    def graph():
        x = v1.placeholder(tf.float32, [3], "x")
        with tf.control_dependencies([tf.Assert(x[0] > 0, ["negative"])]):
            idle = tf.identity(0)
        start = (0, x, idle)
        goes_on = lambda i, _, z: i < 3 + 0 * z  # noqa: E731
        y = tf.while_loop(goes_on, lambda i, y, z: (i + 1, y * y, z), start)[1]
        tf.identity(y, "y")

    result = optimized(build(graph), ["y:0"], {"x:0": [1, 2, 3]}).graph_def
    assert LOOPS.isdisjoint(ops(result))
    for each in (build(graph), result):
        with pytest.raises(tf.errors.InvalidArgumentError, match="negative"):
            run(each, ["y:0"], {"x:0": [-1, 2, 3]})


def test_a_state_that_grows_is_not_taken_for_one_of_fixed_shape():
    def graph():
        x = v1.placeholder(tf.float32, [1], "x")
        shapes = (tf.TensorShape([]), tf.TensorShape([None]))
        grow = lambda i, y: (i + 1, tf.concat([y, [tf.cast(tf.size(y), tf.float32)]], 0))  # noqa: E731
        tf.identity(tf.while_loop(lambda i, _: i < 3, grow, (0, x), shapes)[1], "y")

    optimized(build(graph), ["y:0"], {"x:0": [5]})


@pytest.mark.parametrize("settings", [{"level": 1}, {"disable": ["loops"]}])
def test_loops_can_be_left_alone(settings):
    graph = counted(lambda x, i, y: y * y, 3)
    result = optimized(graph, ["y:0"], {"x:0": floats(1, 3)}, **settings).graph_def
    assert not LOOPS.isdisjoint(ops(result))
