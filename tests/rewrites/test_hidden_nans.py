"""Rules that stand next to a NaN, on real kernels."""

from itertools import product

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import ops, run
from tests.rewrites.test_traps import graph_and_feeds, noise

VALUES = [0, 1, -200, 1e-30, np.inf, -np.inf, np.nan]
ROWS = np.float32(list(product(VALUES, repeat=3)))


def rewritten(function, *values):
    """The ops of a result that has each NaN of its original, and is finite where that is."""
    graph, feeds = graph_and_feeds(function, *values)
    result = eqsat.optimize(graph, outputs=["y"], verify=False).graph_def
    want, got = (np.asarray(run(model, ["y:0"], feeds)) for model in (graph, result))
    assert np.isnan(want).any() and np.isnan(got[np.isnan(want)]).all()
    assert np.isfinite(got[np.isfinite(want)]).all()
    return ops(result)


def test_softmax_is_still_simplified():
    assert rewritten(lambda x: tf.math.log(tf.nn.softmax(x)), ROWS)["LogSoftmax"]
    assert not rewritten(lambda x: tf.nn.softmax(x + 1e-9), ROWS)["AddV2"]


@pytest.mark.parametrize(("epsilon", "products"), [(1e-12, 2), (1e-40, 3)])
def test_a_layer_norm_centres_first_unless_its_deviation_may_vanish(epsilon, products):
    def norm(x):
        mean = tf.reduce_mean(x, [-1], keepdims=True)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), [1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, [1.0, 2, 3], [3.0, 4, 5], epsilon)

    assert rewritten(norm, ROWS)["Mul"] == products


@pytest.mark.parametrize(("padding", "depthwise"), [("SAME", 0), ("VALID", 1)])
def test_a_fed_weight_meets_the_padding_as_before(padding, depthwise):
    """XLA multiplies the padding, and oneDNN's depthwise kernel skips it."""
    w = noise(3, 3, 1, 4)
    w[0, 0] = np.nan
    convolve = tf.function(lambda x, w: tf.nn.conv2d(x, w, 1, padding), jit_compile=True)
    found = rewritten(convolve, noise(1, 4, 4, 4), w)
    assert found["DepthwiseConv2dNative"] == depthwise
