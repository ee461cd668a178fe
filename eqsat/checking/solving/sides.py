"""One side of a claim: a term, run on tensors of formulas."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.checking.solving.kernels import Failed, operation_named
from eqsat.checking.solving.tensors import Machine, Tensor
from eqsat.checking.solving.walk import Walk
from eqsat.egraph.terms.enodes import Call, Term
from eqsat.ops.operations import Operation
from rewrites.language import require
from rewrites.language.dims import is_static
from rewrites.language.scans import SCANS, STATE
from rewrites.meanings.scalars import Scalar

DEAD = Tensor("dead", None)
"""The value in a branch that is not taken."""


class Side:
    """The symbolic domain of a walk. Raises `Declined` if the term cannot be followed."""

    def __init__(self, machine: Machine, term: Term, given: Mapping[Term, Tensor]) -> None:
        self._machine, self.value = machine, DEAD
        self.failures: dict[Scalar, bool] = {}
        """Each condition under which it fails, and whether that is a check."""
        self.failed: Failed | None = None
        """Of an op that fails whatever the values are."""
        self.sums = False
        """Some op adds in an order of its own."""
        self.met_empty = False
        self.unmeant: set[str] = set()
        self.estimates: set[Scalar] = set()
        try:
            self.value = Walk(self, given).value(term) or DEAD
        except Failed as failed:
            self.failed = failed

    def known(self, array: np.ndarray, dtype: str) -> Tensor:
        return self._machine.known(array, dtype)

    def content(self, value: Tensor) -> np.ndarray | None:
        return value.value

    def arranged(self, move: Callable[..., Any], values: Sequence[Tensor]) -> Tensor:
        return self._machine.tensor(move(*(x.elements for x in values)), values[0].dtype)

    def apply(self, call: Call, inputs: list[Tensor]) -> list[Tensor]:
        """A loop's step must be given. A state by itself may hold anything."""
        operation = call.operation
        if operation.constant:
            return [self.known(operation.constant.array, operation.constant.dtype)]
        if call.op == STATE:
            return [self._machine.input(call.id, inputs[0].dtype, inputs[0].shape or ())]
        require(call.op not in SCANS, "it lies within a loop")
        require(operation.definition, f"TensorFlow knows no op {call.op!r}")
        if call.op != "_UnaryOpsComposition":
            return self._step(call, operation, inputs)
        for name in operation.attrs["op_names"]:
            inputs = self._step(call, operation_named(name, [inputs[0].dtype]), inputs)
        return inputs

    def _step(self, call: Call, operation: Operation, inputs: list[Tensor]) -> list[Tensor]:
        is_sized = all(x.shape is not None and is_static(x.shape) for x in call.outputs)
        draws = operation.definition and operation.definition.is_stateful and call.op != "Assert"
        self.met_empty |= any(0 in (x.shape or ()) for x in inputs)
        step = self._machine.apply(
            operation, inputs, is_sized=is_sized, draw=call if draws else None
        )
        self.failures |= dict.fromkeys(step.failures, step.is_check)
        self.sums |= step.sums
        self.estimates |= step.estimates
        self.unmeant |= {operation.op} if step.lacks_meaning else set()
        return step.outputs
