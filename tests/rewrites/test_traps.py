"""Small graphs on which a plausible rewrite is wrong."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import build, ops, optimized, run, v1

RANDOM = np.random.default_rng(0)
MULTIPLES = np.float32([41, 82, 47, 55] * 5000)
"""Times a rounded 1/41, the first two fall short of a whole number."""


def noise(*shape):
    return RANDOM.uniform(-1, 1, shape).astype("float32")


def graph_and_feeds(function, *values, open_batch=False):
    def make():
        shapes = [(None, *v.shape[1:]) if open_batch else v.shape for v in values]
        xs = [v1.placeholder(v.dtype, shapes[k], name=f"x{k}") for k, v in enumerate(values)]
        tf.identity(function(*xs), name="y")

    return build(make), {f"x{k}:0": value for k, value in enumerate(values)}


def checked(function, *values, level=2, open_batch=False):
    graph, feeds = graph_and_feeds(function, *values, open_batch=open_batch)
    return optimized(graph, ["y:0"], feeds, level=level).graph_def


def padded(x, before, after):
    return tf.pad(x, [[0, 0], [before, after], [before, after], [0, 0]])


@pytest.mark.parametrize(("size", "taps", "margin"), [(2, 3, 2), (1, 2, 1), (1, 5, 3), (3, 5, 4)])
def test_every_tap_of_a_full_convolution_reaches_the_image(size, taps, margin):
    w = noise(taps, taps, 2, 2)
    checked(
        lambda x: tf.nn.conv2d(padded(x, margin, margin), w, 1, "VALID"), noise(1, size, size, 2)
    )


def test_a_vector_takes_no_bias_add():
    def layer(x):
        return tf.reshape(tf.nn.relu(x * [1.0, 2, 3, 4] + noise(4)), [1, 4]) @ noise(4, 2)

    checked(layer, noise(4))


def test_a_lenient_comparison_of_misfits_is_a_scalar():
    def shape(x):
        return tf.shape(tf.raw_ops.Equal(x=x, y=noise(3), incompatible_shape_error=False))

    checked(shape, noise(2), level=1, open_batch=True)


def test_padding_is_the_maximum_of_a_window_of_nan():
    nans = np.full((1, 4, 4, 1), np.nan, "float32")
    checked(lambda x: tf.nn.max_pool(padded(tf.nn.relu(x), 0, 1), 3, 2, "VALID"), nans)


def test_the_filler_of_a_max_pool_is_not_scaled():
    def net(x):
        pooled = tf.nn.max_pool(x * 1e-3, 2, 2, "VALID")
        return tf.nn.conv2d(pooled, noise(1, 1, 4, 4) * 1e-3, 1, "SAME")

    checked(net, np.full((1, 8, 8, 4), -np.inf, "float32"))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (
            lambda x: tf.reduce_mean(tf.nn.bias_add(x, [-1e5, -1e5]), [1, 2], keepdims=True),
            noise(1, 16, 16, 2) + 1e5,
        ),
        (
            lambda x: tf.reduce_mean((x - 1e5) * 0.002, [1, 2]) @ noise(2, 2),
            noise(1, 16, 16, 2) + 1e5,
        ),
        (lambda x: (x - 30) @ noise(64, 2), noise(200, 64) * 1e-3 + 30),
    ],
)
def test_centring_stays_before_a_sum(function, x):
    checked(function, x)


def test_half_precision_factors_do_not_meet():
    x = np.float16([300])
    checked(lambda a, b: (a * 0.01) * (b * 0.01), x, x, level=3)


def in_later_round(x):
    def body(i, h, _):
        return i + 1, h / 41, tf.floor(h)

    return tf.while_loop(lambda i, *_: i < 2, body, [0, x, x])[2]


def in_later_round_of_many(x):
    def body(i, h, _):
        return i + 1, h / 41, tf.floor(h)

    rounds = tf.cast(x[0] > 0, tf.int32) + 1
    return tf.while_loop(lambda i, *_: i < rounds, body, [0, x, x])[2]


def in_later_round_of_a_frame(x):
    v1.disable_control_flow_v2()
    try:
        return in_later_round_of_many(x)
    finally:
        v1.enable_control_flow_v2()


def within_a_branch(x):
    scaled = x / 41
    return tf.cond(tf.size(tf.where(tf.math.is_nan(x))) < 1, lambda: tf.floor(scaled), lambda: x)


def after_a_branch(x):
    return tf.floor(tf.cond(tf.size(tf.where(tf.math.is_nan(x))) < 1, lambda: x / 41, lambda: x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.floor(tf.debugging.check_numerics(x / 41, "")),
        lambda x: tf.floor(tf.reduce_sum(x[:, None] / 41, 1)),
        lambda x: tf.argmax(tf.stack([x / 41, tf.ones_like(x)], 1), 1),
        lambda x: tf.math.divide_no_nan(1.0, x / 41 - 1),
        in_later_round,
        in_later_round_of_many,
        in_later_round_of_a_frame,
        within_a_branch,
        after_a_branch,
    ],
)
def test_rounding_stays_where_it_would_be_amplified(function):
    checked(function, MULTIPLES)


def test_rounding_changes_where_nothing_amplifies_it():
    assert "RealDiv" not in ops(checked(lambda x: x / 41, MULTIPLES))


def test_an_assert_on_sizes_outlives_the_pack_that_demands_the_same():
    def first(a, b):
        fits = tf.debugging.Assert(tf.equal(tf.shape(a)[0], tf.shape(b)[0]), ["sizes differ"])
        with tf.control_dependencies([fits]):
            return tf.stack([a, b])[0]

    graph, feeds = graph_and_feeds(first, noise(2, 3), noise(3, 3), open_batch=True)
    result = eqsat.optimize(graph, outputs="y", verify=False).graph_def
    with pytest.raises(tf.errors.InvalidArgumentError, match="sizes differ"):
        run(result, ["y:0"], feeds)


def grouped(x):
    return tf.nn.conv2d(x, noise(3, 3, 2, 4), 1, "SAME")


def biased_channels_first(x):
    turned = tf.transpose(grouped(x), [0, 3, 1, 2])
    return tf.transpose(tf.nn.bias_add(turned, noise(4), "NCHW"), [0, 2, 3, 1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.relu(tf.nn.bias_add(tf.reshape(grouped(x), [-1, 36, 4]), noise(4))),
        lambda x: tf.nn.bias_add(grouped(x) + np.float32([1, 2, 3, 4]), [1.0, 2, 1, 2]),
        biased_channels_first,
        lambda x: tf.nn.relu(x[0, 0, :, :0] @ noise(0, 3) + noise(3)),
    ],
)
def test_no_bias_add_comes_to_a_layer_that_the_fused_kernel_gets_wrong(function):
    nodes = {node.name: node for node in checked(function, noise(1, 6, 6, 4)).node}
    biased = {nodes[node.input[0]].op for node in nodes.values() if node.op == "BiasAdd"}
    assert biased.isdisjoint({"Conv2D", "MatMul"})


def test_batch_norms_around_a_max_pool_pass_verification():
    def net(x):
        for _ in range(3):
            x = tf.nn.conv2d(x, noise(3, 3, 8, 8), 1, "SAME")
            statistics = noise(8), noise(8), noise(8), noise(8) + 30
            x = v1.nn.fused_batch_norm(x, *statistics, is_training=False)[0]
            x = tf.nn.max_pool(tf.nn.relu(x), 2, 2, "SAME")
        return x

    result = eqsat.optimize(graph_and_feeds(net, noise(1, 32, 32, 8))[0], outputs="y")
    assert result.report.verdict.status == "tested" and not result.report.left_out
    assert ops(result.graph_def)["BiasAdd"] == 3


@pytest.mark.parametrize(
    "use", [lambda rows: rows @ noise(0, 2), lambda rows: tf.reduce_sum(rows, 1)]
)
def test_an_id_that_no_gather_checked_does_not_come_to_fail(use):
    checked(lambda ids: use(tf.gather(noise(4, 0), ids)), np.int32([1, 9]), open_batch=True)


def test_a_negative_multiple_of_an_open_size_fails_when_run_and_not_when_optimized():
    graph, feeds = graph_and_feeds(
        lambda x: tf.where(tf.tile(x > 0, [1, 1])), noise(3, 1), open_batch=True
    )
    multiples = next(node for node in graph.node if node.name == "Tile/multiples")
    multiples.attr["value"].tensor.CopyFrom(tf.make_tensor_proto([-1, 1]))
    result = eqsat.optimize(graph, outputs=["y"], verify=False).graph_def
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
        run(result, ["y:0"], feeds)
