"""Both domains follow branches and loops alike, and as numpy does."""

import numpy as np
import pytest

from eqsat.authoring.soundness.evaluation import Evaluation
from eqsat.checking.solving.kernels import Failed
from eqsat.checking.solving.sides import DEAD, Side
from eqsat.checking.solving.tensors import Machine
from eqsat.egraph.lift.graph import lift
from eqsat.graphs.interface import resolve_interface
from eqsat.options import Options
from eqsat.rules import f32, op
from rewrites.language import Op
from rewrites.language.scans import FINAL, ITEM, LAST, LOOP, STACK, STATE, STEP
from tests.examples import graph_of

ROWS = np.arange(6, dtype="float32").reshape(3, 2)


def outcomes(build):
    """On arrays and on formulas: an array, None for a branch not taken, or the failure."""
    example = graph_of([build(f32[3, 2])])
    interface = resolve_interface(example.graph, example.inputs, example.outputs)
    lifted, machine = lift(example.graph, interface, Options(), {}), Machine(is_exact=True)
    (root,), (fed,) = lifted.fetches.values(), interface.feeds
    side = Side(machine, root, {lifted.calls[fed.node].terms[0]: machine.known(ROWS, "float32")})
    symbolic = side.failed or (None if side.value is DEAD else side.value.value)
    return Evaluation({fed.node: ROWS}).value(root), symbolic


def running_sum(end, count=3):
    def build(rows):
        step = Op(STEP, count, attrs={"loop": "loop"})
        state = Op(STATE, op.GatherV2(rows, 0, 0), step, attrs={"slot": 0})
        total = state + Op(ITEM, rows, step)
        loop = Op(LOOP, step, state, total)
        return Op(end, state if end == FINAL else total, loop, *[count] * (end == STACK))

    return build


def merged(x):
    switch = op.Switch(x, True)
    return op.Merge(-switch[0], switch[1] * 2.0)


@pytest.mark.parametrize(
    ("build", "wanted"),
    [
        (running_sum(STACK), ROWS.cumsum(0) + ROWS[0]),
        (running_sum(LAST), ROWS.sum(0) + ROWS[0]),
        (running_sum(FINAL), ROWS.sum(0) + ROWS[0]),
        (merged, ROWS * 2),
        (lambda x: -op.Switch(x, False)[1], None),
    ],
)
def test_a_value(build, wanted):
    assert all(np.array_equal(found, wanted) for found in outcomes(build))


@pytest.mark.parametrize(
    ("build", "message", "is_check"),
    [
        (running_sum(LAST, count=2), "it is no row", False),
        (running_sum(LAST, count=0), "there is no round", False),
        (lambda x: op.GatherV2(x, [3], 0), "GatherV2: indices[0] = 3 is not in [0, 3)", True),
    ],
)
def test_a_failure(build, message, is_check):
    for found in outcomes(build):
        assert isinstance(found, Failed) and (found.message, found.is_check) == (message, is_check)
