"""Ops on weights, which are computed only on demand."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.ops import folding
from eqsat.ops.constants import LARGE, Constant
from eqsat.ops.facts import Facts
from eqsat.ops.inference import Inference
from eqsat.ops.literals import as_constant
from eqsat.ops.operations import Operations
from eqsat.ops.store import storing


def folded(op, *inputs):
    constants = [x if isinstance(x, Constant) else as_constant(x, None) for x in inputs]
    operation = Operations().applied(op, {}, [constant.dtype for constant in constants], "")
    return Inference().outputs(operation, list(map(Facts.of, constants)), 0, 2**24)[0].constant


@pytest.fixture
def kernels(monkeypatch):
    """The ops that have been run."""
    ran, run_op = [], folding.run_op
    monkeypatch.setattr(folding, "run_op", lambda n, *rest: ran.append(n.op) or run_op(n, *rest))
    return ran


W = np.random.default_rng(0).standard_normal((40, 40), np.float32)
DEFERRED = {
    "Mul": (tf.multiply, W, W[0]),
    "AddV2": (tf.add, W, 3.0),
    "MatMul": (tf.matmul, W, W),
    "Relu": (tf.nn.relu, W),
    "Pad": (tf.pad, W, [[1, 0], [0, 16]]),
    "Transpose": (tf.transpose, W, [1, 0]),
    "Pack": (lambda *parts: tf.stack(parts), W, 2 * W),
    "ConcatV2": (lambda a, b, axis: tf.concat([a, b], axis), W, 2 * W, 1),
}


@pytest.mark.parametrize("op", DEFERRED)
def test_a_weight_is_bounded_at_once_and_computed_on_demand(op, kernels):
    function, *inputs = DEFERRED[op]
    constant, expected = folded(op, *inputs), function(*inputs).numpy()
    assert np.abs(expected).max() <= constant.magnitude * (1 + 1e-6) < 1e3
    assert constant.shape == expected.shape and not kernels
    np.testing.assert_array_equal(constant.array, expected)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Mul", [W, W[0, :7]]),
        ("Pad", [W, [[0, 0], [0, -1]]]),
        ("Pad", [W, [[0, 1]]]),
        ("Pad", [W.reshape(*[1] * 8, -1), [[0, 0]] * 8 + [[0, 1]]]),
        ("Reshape", [W, [41, 41]]),
        ("ConcatV2", [W, W[:, :7], 0]),
        ("FloorDiv", [[1, 2], [1, 0]]),
    ],
)
def test_what_the_kernel_refuses_is_not_folded(op, inputs):
    assert folded(op, *inputs) is None


def test_an_overflow_shows_in_the_magnitude():
    assert folded("Mul", W * 1e30, 1e30).magnitude == np.inf


def test_a_weight_that_each_step_reads_twice_is_not_computed_exponentially_often(kernels):
    start = np.arange(LARGE + 1, dtype=np.float32)
    with storing():
        weight = start
        for _ in range(12):
            weight = folded("AddV2", weight, weight)
        np.testing.assert_array_equal(weight.array, start * 2**12)
    assert len(kernels) < 2**9
