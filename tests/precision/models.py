"""Small models with layers that are worth lowering, and the error of their results."""

import numpy as np
import tensorflow as tf

import eqsat
from tests.graph_making import build, v1

CONV, PRODUCT, PACKED = "_FusedQuantizedConv2D", "_QuantizedMatMul", "_MklNativeFusedMatMul"
VNNI = {"cpu_features": ["avx_vnni"], "verify": False}
"""With named features nothing is timed, so a busy machine changes no choice.

Without AVX-512 among them, all hosts take the same kernels.
"""


def weights(seed, *shape):
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return values / np.float32(np.sqrt(np.prod(shape[:-1])))


def dense(x, seed, width):
    return tf.matmul(x, weights(seed, x.shape[-1], width)) + weights(seed, 4, width)[0]


def perceptron():
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        tf.identity(dense(tf.nn.relu(dense(tf.nn.relu(dense(x, 1, 256)), 2, 256)), 3, 256), "y")

    return build(nodes)


def requests(count=12, shape=(64, 256), seed=0, key="x"):
    rng = np.random.default_rng(seed)
    return [{key: rng.standard_normal(shape, np.float32)} for _ in range(count)]


def int8(graph, calibration=None, **settings):
    settings = {"precision": "int8", **VNNI, **settings}
    return eqsat.optimize(graph, calibration=calibration or requests(), **settings)


def error(want, got):
    assert want.shape == got.shape
    return float(np.sqrt(np.mean(np.square(got - want)) / np.mean(np.square(want))))
