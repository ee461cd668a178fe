"""Small graphs to check against each other."""

import numpy as np
import tensorflow as tf

from eqsat.checking.verify import verify
from eqsat.files import Model
from eqsat.options import Options
from eqsat.running.requests import with_requests
from tests.graph_making import graph_of, v1


def graph(body, **inputs):
    """`y = body(*inputs)`; an input is given as a shape, or as a dtype and a shape."""
    specs = {
        n: spec if isinstance(spec, tuple) else (tf.float32, spec) for n, spec in inputs.items()
    }
    return graph_of(lambda: body(*[v1.placeholder(*spec, name) for name, spec in specs.items()]))


def run_both(a, b, **options):
    options, _ = with_requests(Model(a), Options.of(**{"outputs": ["y"], **options}))
    return verify(Model(a), Model(b), options).verdict


def weights(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, shape[0] ** -0.5, shape).astype("float32")


def tower(x, scaled=None):
    """Four dense layers, of which one may have its weights off by a hundredth."""
    for layer in range(4):
        with tf.name_scope(f"layer{layer}"):
            kernel = weights(8, 8, seed=layer) * np.float32(1.01 if layer == scaled else 1)
            x = tf.tanh(tf.matmul(x, tf.constant(kernel, name="kernel")) + 0.1)
    return x
