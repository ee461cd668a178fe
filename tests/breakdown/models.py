"""Models whose kernels are known."""

import numpy as np
import tensorflow as tf

from eqsat.files import read_model
from eqsat.options import Options
from eqsat.running.sources import subject_of
from tests.graph_making import build, v1

WIDTH = 32


def weights(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape or (WIDTH, WIDTH)).astype(np.float32)


def subject(source):
    return subject_of(read_model(source, Options()), Options())


def layers():
    """The runtime fuses the dense layer, and names it after the activation."""

    def graph():
        x = v1.placeholder(tf.float32, [None, WIDTH], "x")
        with tf.name_scope("tower/dense"):
            x = tf.nn.bias_add(x @ weights(), weights(WIDTH))
        x = tf.nn.relu(x, "tower/activation/Relu")
        x = tf.pad(tf.negative(tf.negative(x)), [[0, 0], [1, 1]], name="padding/Pad")
        tf.sin(x, "y")

    return build(graph)


def save_calls_and_loops(path):
    """Each product lies in another kind of function."""
    module = tf.Module()
    module.w = tf.Variable(weights())

    def step(x):
        return tf.tanh(x @ module.w)

    def loop(x, rounds):
        return tf.while_loop(lambda i, _: i < rounds, lambda i, x: (i + 1, step(x)), (0, x))[1]

    def closed_loop(x):
        y = loop(x, 7)
        [node] = (
            op for op in y.graph.get_operations() if "While" in op.type and "closed" in op.name
        )
        node._clear_attr("_lower_using_switch_merge")
        return y

    kept = tf.function(step, experimental_attributes={"_noinline": True})
    stages = {
        "inlined": tf.function(step),
        "compiled": tf.function(step, jit_compile=True),
        "first": kept,
        "second": kept,
        "loop": lambda x: loop(x, 10),
        "closed": closed_loop,
        "branch": lambda x: tf.cond(tf.reduce_max(x) < 2, lambda: step(x), lambda: tf.exp(x)),
    }

    @tf.function(input_signature=[tf.TensorSpec([4, WIDTH])])
    def serve(x):
        for name, stage in stages.items():
            with tf.name_scope(name):
                x = stage(x)
        return x

    tf.saved_model.save(module, path, signatures=serve)
    return path
