"""One side of a claim: a term, run on tensors of formulas."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from eqsat.checking.solving.kernels import operation_named
from eqsat.checking.solving.tensors import Machine, Step, Tensor
from eqsat.egraph.terms.enodes import AFTER, Call, Term
from eqsat.graphs.order import reached
from rewrites.language import Declined, require
from rewrites.language.dims import is_static
from rewrites.language.scans import ENDS, FINAL, ITEM, LOOP, STACK, STATE, STEP
from rewrites.meanings.scalars import Scalar
from rewrites.ops import MERGES, SWITCHES

DEAD, DONE = Tensor("dead", None), Tensor("done", None)
"""The value in a branch that is not taken, and that of an op without outputs."""


@dataclass
class Side:
    value: Tensor = DEAD
    failures: dict[Scalar, bool] = field(default_factory=dict)
    """Each condition under which it fails, and whether that is a check."""
    failed: Step | None = None
    """An op that fails whatever the values are."""
    sums: bool = False
    """Some op adds in an order of its own."""
    met_empty: bool = False
    unmeant: set[str] = field(default_factory=set)
    estimates: set[Scalar] = field(default_factory=set)


class _Failed(Exception):
    pass


def run(machine: Machine, term: Term, given: Mapping[Term, Tensor]) -> Side:
    """Raises `Declined` if the term cannot be followed."""
    side = Side()
    try:
        side.value = _Run(machine, side, given).value(term)
    except _Failed as failed:
        side.failed = failed.args[0]
    return side


class _Run:
    def __init__(self, machine: Machine, side: Side, given: Mapping[Term, Tensor]) -> None:
        self._machine, self._side, self._given = machine, side, given
        self._outputs: dict[Call, list[Tensor] | None] = {}

    def value(self, term: Term) -> Tensor:
        needed = reached([term], lambda x: [] if x in self._given else _reads(x.call))
        for call in sorted({x.call for x in needed if x not in self._given}, key=lambda c: c.id):
            if call not in self._outputs:
                self._outputs[call] = self._run(call)
        return self._read(term)

    def _read(self, term: Term) -> Tensor:
        if term in self._given:
            return self._given[term]
        outputs = self._outputs[term.call]
        return DEAD if outputs is None else outputs[term.port] if term.port >= 0 else DONE

    def _run(self, call: Call) -> list[Tensor] | None:
        machine, operation = self._machine, call.operation
        read = [self._read(x) for x in _reads(call)]
        inputs = read[: len(call.inputs)]
        if operation.constant:
            return [machine.known(operation.constant.array, operation.constant.dtype)]
        if call.op in MERGES:
            at = next((at for at, x in enumerate(inputs) if x is not DEAD), None)
            place = machine.known(np.array(at or 0, np.int32), "int32")
            return None if at is None else [inputs[at], place]
        if DEAD in read:
            return None
        if call.op in SWITCHES:
            data, predicate = inputs
            if predicate.shape:
                raise _Failed(Step(always_fails=True))
            require(predicate.value is not None, "a branch depends on a computed value")
            return [DEAD, data] if predicate.value else [data, DEAD]
        if call.op in (AFTER, "NoOp"):
            return inputs[:1]
        if call.op in ENDS or call.op in (STEP, ITEM, STATE, LOOP):
            return [self._scanned(call, inputs)]
        require(operation.definition, f"TensorFlow knows no op {call.op!r}")
        if call.op == "_UnaryOpsComposition":
            for name in operation.attrs["op_names"]:
                inputs = self._apply(call, inputs, name)
            return inputs
        return self._apply(call, inputs)

    def _apply(self, call: Call, inputs: list[Tensor], part: str | None = None) -> list[Tensor]:
        side, operation = self._side, call.operation
        if part:
            operation = operation_named(part, [inputs[0].dtype])
        is_sized = all(x.shape is not None and is_static(x.shape) for x in call.outputs)
        draw = call if operation.definition and operation.definition.is_stateful else None
        draw = None if call.op == "Assert" else draw
        step = self._machine.apply(operation, inputs, is_sized=is_sized, draw=draw)
        side.met_empty |= any(0 in (x.shape or ()) for x in inputs)
        if step.always_fails:
            raise _Failed(step)
        side.failures |= dict.fromkeys(step.failures, step.is_check)
        side.sums |= step.sums
        side.estimates |= step.estimates
        side.unmeant |= {operation.op} if step.lacks_meaning else set()
        return step.outputs

    def _scanned(self, call: Call, inputs: list[Tensor]) -> Tensor:
        """The step must be given. A state by itself may hold anything."""
        machine = self._machine
        if call.op == STATE:
            return machine.input(call.id, inputs[0].dtype, inputs[0].shape or ())
        if call.op == ITEM:
            rows, step = inputs
            count = self._count(call.inputs[1].call)
            if step.value is None or (rows.shape or ())[:1] != (count,):
                raise _Failed(Step(always_fails=True))
            return machine.tensor(rows.elements[step.value], rows.dtype)
        require(call.op in ENDS, "it lies within a loop")
        opening, *pairs = call.inputs[1].call.inputs
        states = {state: self.value(state.call.inputs[0]) for state in pairs[::2]}
        rounds, count = [], self._count(opening.call)
        for at in range(count):
            step = machine.known(np.array(at, np.int32), "int32")
            now = _Run(machine, self._side, {**self._given, **states, opening: step})
            rounds.append(now.value(call.inputs[0]))
            before, states = states, dict(zip(states, map(now.value, pairs[1::2]), strict=True))
            if any(states[state].shape != before[state].shape for state in states):
                raise _Failed(Step(always_fails=True))
        if call.op == STACK:
            return machine.tensor(np.stack([x.elements for x in rounds]), rounds[0].dtype)
        return states[call.inputs[0]] if call.op == FINAL else rounds[-1]

    def _count(self, step: Call) -> int:
        count = self.value(step.inputs[0]).value if step.op == STEP else None
        if count is None:
            raise Declined("the number of rounds is not known")
        if count.shape or count < 1:
            raise _Failed(Step(always_fails=True))
        return int(count)


def _reads(call: Call) -> list[Term]:
    """The end of a loop runs the body itself."""
    return [] if call.op in ENDS else [*call.inputs, *call.controls]
