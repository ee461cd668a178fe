"""Levels 0 and 1 move no op between oneDNN's kernels and TensorFlow's own."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.function import Defun

import eqsat
from tests.graph_making import assert_same, build, ops, run, v1

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 3, (2, 3, 5, 8)).astype("float32")
WEIGHTS = RANDOM.uniform(0.1, 2, (8, 8)).astype("float32")
ROUNDED = {"mode": "SCALED", "round_mode": "HALF_TO_EVEN"}


def layers(x):
    x = tf.reshape(x, X.shape)
    norm = v1.nn.fused_batch_norm(x, *WEIGHTS[:4], is_training=False)[0]
    steps = tf.quantization.quantize(x, -9.1, 9.3, tf.qint8, **ROUNDED)[0]
    restored = tf.quantization.dequantize(steps, -9.1, 9.3, mode="SCALED")
    return tf.stack([norm, tf.nn.softmax(x), x @ WEIGHTS, restored])


def branch(predicate, x, is_lowered=False):
    y = tf.cond(predicate, lambda: layers(x), lambda: tf.stack([x] * 4))
    y.op.inputs[0].op._set_attr("_lower_using_switch_merge", v1.AttrValue(b=is_lowered))
    return y


PLACES = {
    "constant": lambda x: layers(tf.constant(X)),
    "branch that is always taken": lambda x: branch(tf.constant(True), x),
    "constant in a branch": lambda x: branch(tf.reduce_max(x) > 0, tf.constant(X)),
    "direct call": lambda x: Defun(tf.float32)(layers)(x),
}


def same_bits(place, level):
    graph = build(lambda: tf.identity(place(v1.placeholder("float32", X.shape, "x")), "y"))
    result = eqsat.optimize(graph, inputs="x", outputs="y", level=level, verify=False).graph_def
    assert_same(run(graph, ["y:0"], {"x:0": X}), run(result, ["y:0"], {"x:0": X}), exact=True)
    return result


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("place", PLACES)
def test_no_bit_changes(place, level):
    same_bits(PLACES[place], level)


def test_a_branch_that_tensorflow_inlines_is_taken():
    result = same_bits(lambda x: branch(tf.constant(True), x, is_lowered=True), 1)
    assert ops(result)["Softmax"] == 1 and not result.library.function


def test_a_copy_of_a_constant_is_not_dequantized_as_a_constant():
    def restored(x):
        steps = tf.constant(np.arange(-127, 128, dtype="int8"), tf.qint8)
        return tf.quantization.dequantize(tf.identity(steps), -9.1, 9.3, mode="SCALED")

    same_bits(restored, 1)
