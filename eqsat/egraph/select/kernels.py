"""Calls as the cost model sees them."""

from collections.abc import Hashable, Mapping
from math import prod

from eqsat.costs import Kernel, Operand
from eqsat.costs.kernels import TYPICAL_ROUNDS
from eqsat.egraph.terms.enodes import Call, EClass
from eqsat.ops.facts import Facts

DEEPEST = 2
"""Further levels of loops would make a node dearer than one that is forbidden."""

MANY_LAYERS = 8
"""More than the forms that rules offer of any one layer."""


class Kernels:
    """It remembers each class's facts, so it serves only while the e-graph stands still."""

    def __init__(self) -> None:
        self._operands: dict[EClass, Operand] = {}

    def of(self, call: Call) -> Kernel:
        operation, outputs = call.operation, tuple(map(_operand, call.outputs))
        return Kernel(call.op, operation.all_attrs, self._inputs(call), outputs, operation.device)

    def likeness(self, call: Call) -> Hashable:
        """The same for calls of equal kernels, in any graph."""
        operation = call.operation
        if constant := operation.constant:
            return operation.device, constant.dtype, constant.shape, call.outputs[0].items
        return operation.digest, self._inputs(call), *map(_operand, call.outputs)

    def _inputs(self, call: Call) -> tuple[Operand, ...]:
        known = self._operands
        return tuple([known.get(x.eclass) or self._learn(x.eclass) for x in call.inputs])

    def _learn(self, eclass: EClass) -> Operand:
        operand = _operand(eclass.facts)
        if operand.is_const and len(eclass.readers) >= MANY_LAYERS:
            layers = {call.inputs[0].eclass for call in eclass.readers if call.op == "MatMul"}
            operand = operand._replace(is_shared=len(layers) >= MANY_LAYERS)
        return self._operands.setdefault(eclass, operand)


def rounds_of(call: Call, frames: Mapping[str, int] | None = None) -> int:
    """How often it runs for one request. Only estimates give the rounds of v1 `frames`."""
    frame = call.inputs[0].eclass.frame if call.inputs else ()
    rounds = TYPICAL_ROUNDS ** min(len(frame), DEEPEST)
    if frames:
        rounds = prod(frames.get(name, TYPICAL_ROUNDS) for name in frame)
    if (loop := call.loop) is None:
        return rounds
    (steps,) = _operand(loop.inputs[0].eclass.facts).ints or [None]
    return rounds * (steps if isinstance(steps, int) and steps > 0 else TYPICAL_ROUNDS)


def _operand(facts: Facts) -> Operand:
    ints = facts.as_example().items if facts.items and not facts.constant else facts.items
    return Operand(facts.dtype, facts.example, facts.constant is not None, ints)
