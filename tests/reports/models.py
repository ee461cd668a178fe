"""Small models whose changes are known."""

import numpy as np
import tensorflow as tf

from tests.graph_making import build, v1


def blocks(count=3):
    """Each block has a needless pair of negations, between ops that stay."""

    def graph():
        x = v1.placeholder(tf.float32, [None, 4], "x")
        for block in range(count):
            x = tf.sin(tf.negative(tf.negative(x), f"block{block}/twice"), f"block{block}/sin")
        tf.cos(x, "y")

    return build(graph)


def scaled_layers(count=3):
    """All layers read one constant, which folds into their weights."""

    def graph():
        x, scale = v1.placeholder(tf.float32, [None, 64], "x"), tf.constant(3.0)
        for layer in range(count):
            weights = np.random.default_rng(layer).normal(0, 0.04, (64, 64)).astype(np.float32)
            x = tf.sin(tf.multiply(tf.matmul(x, weights), scale, f"scaled{layer}"))
        tf.cos(x, "y")

    return build(graph)
