"""What the lower forms must keep of a model, beyond its error on ordinary requests."""

import os
import subprocess
import sys

import pytest
import tensorflow as tf

import eqsat
from eqsat.precision.forms.recipes import Form
from tests.graph_making import ops
from tests.precision.forms.test_forms import conv, lowered, needs, normal
from tests.precision.models import PACKED, dense, perceptron, requests


@needs("avx512_bf16")
def test_a_packed_convolution_never_gets_a_shared_summand():
    """Concurrent requests would get each other's sums, or end the process."""

    def block(x):
        x = tf.nn.relu(conv(x, 1, 3, 16))
        return conv(tf.nn.relu(conv(x, 2, 3, 16) + x), 3, 1, 8)

    found = lowered(block, [None, 8, 8, 16], [normal(4, 8, 8, 16)], Form.BFLOAT16, is_native=True)
    assert (found["DeepCopy"], found["AddV2"], found["AddN"]) == (1, 0, 0)


@pytest.mark.parametrize(
    "floored", [lambda x: tf.nn.relu(x) + 1e-6, lambda x: tf.maximum(x, 1e-7)], ids=["sum", "max"]
)
@pytest.mark.parametrize("form", [Form.INT8, Form.BFLOAT16])
def test_an_activation_keeps_the_epsilon_that_guards_a_logarithm(floored, form):
    def logarithm(x):
        return tf.math.log(floored(dense(x, 1, 32)))

    lowered(logarithm, [None, 32], [normal(200, 32)], form, most=0.2)


SERVER = """
import sys, numpy as np, tensorflow as tf
tf.compat.v1.disable_eager_execution()
tf.import_graph_def(tf.compat.v1.GraphDef.FromString(sys.stdin.buffer.read()), name="")
try:
    tf.compat.v1.Session().run("y:0", {"x:0": np.ones((4, 256))})
except tf.errors.AbortedError:
    print("refused")
"""


@needs("avx512_bf16")
def test_packed_products_fail_a_request_on_an_older_cpu_and_leave_the_server_running():
    settings = {"precision": "bfloat16", "cpu_features": ["avx512_bf16"], "verify": False}
    graph = eqsat.optimize(perceptron(), calibration=requests(), **settings).graph_def
    assert ops(graph)[PACKED]
    older = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2", "TF_ENABLE_ONEDNN_OPTS": "1"}
    command, given = [sys.executable, "-c", SERVER], graph.SerializeToString()
    served = subprocess.run(command, input=given, env=older, capture_output=True, check=True)
    assert served.stdout.split() == [b"refused"]
