"""What the lower forms must keep of a model, beyond its error on ordinary requests."""

import pytest
import tensorflow as tf

from eqsat.precision.forms.recipes import Form
from tests.precision.forms.test_forms import conv, lowered, needs, normal
from tests.precision.models import dense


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
