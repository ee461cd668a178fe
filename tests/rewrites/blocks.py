"""Layers as exporters spell them, and optimizing a block of them."""

import numpy as np
import tensorflow as tf

from tests.graph_making import assert_same, build, optimized, v1

nn = tf.nn
IMAGE = (2, 16, 16, 8)


def weights(*shape, low=-0.5, high=0.5):
    rng = np.random.default_rng([*shape, int(100 * high)])
    return tf.constant(rng.uniform(low, high, shape).astype(np.float32))


def gammas(x):
    return weights(x.shape[-1], low=0.5, high=1.5)


def conv(x, size, channels, stride=1, padding="SAME"):
    return nn.conv2d(x, weights(size, size, x.shape[-1], channels), stride, padding)


def depthwise(x, stride=1, padding="SAME", multiplier=1):
    filters = weights(3, 3, x.shape[-1], multiplier)
    return nn.depthwise_conv2d(x, filters, [1, stride, stride, 1], padding)


def dense(x, width):
    return nn.bias_add(tf.tensordot(x, weights(x.shape[-1], width), 1), weights(width))


def plain_norm(x):
    shift = weights(x.shape[-1])
    return nn.batch_normalization(x, shift, gammas(x), shift * 2, gammas(x), 1e-3)


def fused_norm(x):
    shift = weights(x.shape[-1])
    return v1.nn.fused_batch_norm(x, gammas(x), shift, shift, gammas(x), is_training=False)[0]


def layer_norm(x):
    mean, variance = nn.moments(x, [x.shape.rank - 1], keepdims=True)
    return nn.batch_normalization(x, mean, variance, weights(x.shape[-1]), gammas(x), 1e-12)


def pad(x, before, after):
    return tf.pad(x, [[0, 0], [before, after], [before, after], [0, 0]])


def in_default_runtime(graph, feeds):
    """The result, and the ops that the runtime fused."""
    options, seen = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph, name="")
        values = session.run(["y:0"], feeds, options, seen)
    nodes = [node for node in seen.partition_graphs[0].node if "fused_ops" in node.attr]
    return values, [name.decode() for node in nodes for name in node.attr["fused_ops"].list.s]


def rewritten(block, shape=IMAGE, declared=None, **settings):
    """The optimized graph, which must agree with the original under the runtime's fusions too."""
    declared = declared or (None, *shape[1:])
    graph = build(lambda: tf.identity(block(v1.placeholder("float32", declared, "x")), "y"))
    feeds = {"x:0": np.random.default_rng(0).normal(size=shape).astype(np.float32)}
    result = optimized(graph, ["y:0"], feeds, example_inputs=feeds, **settings).graph_def
    (want, _), (got, _) = (in_default_runtime(g, feeds) for g in (graph, result))
    assert_same(want, got, exact=False)
    return result
