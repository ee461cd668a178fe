"""Running terms op by op, through branches and loops, whatever a value is."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from eqsat.checking.solving.kernels import Failed
from eqsat.egraph.terms.enodes import AFTER, Call, Term
from eqsat.graphs.order import reached
from rewrites.language import Declined
from rewrites.language.scans import ENDS, FINAL, ITEM, LOOP, STACK, STEP
from rewrites.ops import MERGES, SWITCHES

Value = TypeVar("Value", bound=Any)
"""An array, or a tensor of formulas. Either has a `shape`."""


class Domain(Protocol[Value]):
    def known(self, array: np.ndarray, dtype: str) -> Value: ...

    def content(self, value: Value) -> np.ndarray | None: ...

    def arranged(self, move: Callable[..., Any], values: Sequence[Value]) -> Value:
        """What a function makes of their arrays of elements, which it only moves."""

    def apply(self, call: Call, inputs: list[Value]) -> list[Value]:
        """Of a source, an op with a kernel, or a loop's step or state that is read by itself."""


class Walk(Generic[Value]):
    """One run, in which some terms have given values."""

    def __init__(self, domain: Domain[Value], given: Mapping[Term, Value]) -> None:
        self._domain, self._given = domain, given
        self._outputs: dict[Call, list[Any] | None] = {}

    def value(self, term: Term) -> Value | None:
        """None in a branch that is not taken. Raises `Failed`, or `Declined` if it cannot tell."""
        needed = reached(self._pending([term]), lambda call: self._pending(_reads(call)))
        for call in sorted(needed, key=lambda call: call.id):
            self._outputs[call] = self._run(call)
        return self._read(term)

    def _pending(self, terms: Sequence[Term]) -> list[Call]:
        return [x.call for x in terms if x not in self._given and x.call not in self._outputs]

    def _read(self, term: Term) -> Value | None:
        if term in self._given:
            return self._given[term]
        if (outputs := self._outputs[term.call]) is None:
            return None
        return outputs[term.port] if term.port >= 0 else self._domain.known(np.zeros(0), "float64")

    def _run(self, call: Call) -> list[Any] | None:
        read: list[Any] = list(map(self._read, _reads(call)))
        inputs = read[: len(call.inputs)]
        if call.op in MERGES:
            live = ([x, self._index(at)] for at, x in enumerate(inputs) if x is not None)
            return next(live, None)
        if any(x is None for x in read):
            return None
        if call.op in SWITCHES:
            is_true = self._number(call.inputs[1], "a branch's predicate")
            return [None, inputs[0]] if is_true else [inputs[0], None]
        if call.op in (AFTER, "NoOp"):
            return inputs[:1]
        if call.op == ITEM:
            return [self._row(*call.inputs)]
        return [self._end(call)] if call.op in ENDS else self._domain.apply(call, inputs)

    def _row(self, rows: Term, step: Term) -> Value:
        count, value = self._rounds(step), self._live(rows)
        _expect(not rows.eclass.loop and (value.shape or ())[:1] == (count,), "it is no row")
        at = self._number(step, "a loop's round")
        return self._domain.arranged(lambda x: x[at], [value])

    def _end(self, call: Call) -> Value:
        result, loop, *length = call.inputs
        _expect(loop.call.op == LOOP, "there is no loop")
        step, *pairs = loop.call.inputs
        states = {state: self._live(state.call.inputs[0]) for state in pairs[::2]}
        rounds = []
        for at in range(self._rounds(step)):
            now = Walk(self._domain, {**self._given, **states, step: self._index(at)})
            rounds.append(now._live(result))
            before, states = states, dict(zip(states, map(now._live, pairs[1::2]), strict=True))
            _expect(all(states[x].shape == before[x].shape for x in states), "a shape changes")
        if call.op == STACK:
            _expect(self._number(length[0], "a stack's length") == len(rounds), "the counts differ")
            _expect(len({x.shape for x in rounds}) == 1, "a shape changes")
            return self._domain.arranged(lambda *rows: np.stack(rows), rounds)
        _expect(call.op != FINAL or result in states, "it is no state")
        return states[result] if call.op == FINAL else rounds[-1]

    def _rounds(self, step: Term) -> int:
        _expect(step.call.op == STEP, "there is no loop")
        count = self._number(step.call.inputs[0], "the number of rounds")
        _expect(count > 0, "there is no round")
        return count

    def _number(self, term: Term, role: str) -> int:
        _expect(not (value := self._live(term)).shape, f"{role} is no scalar")
        if (content := self._domain.content(value)) is None:
            raise Declined(f"{role} depends on a computed value")
        return int(content)

    def _live(self, term: Term) -> Value:
        if (value := self.value(term)) is None:
            raise Failed("a loop reads a branch that is not taken")
        return value

    def _index(self, at: int) -> Value:
        return self._domain.known(np.array(at, np.int32), "int32")


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def _reads(call: Call) -> tuple[Term, ...]:
    """The end of a loop runs the body itself."""
    return () if call.op in ENDS else call.inputs + call.controls


def needed_by(*calls: Call) -> list[Call]:
    """These and all that they need, each after what it reads."""
    found = reached(calls, lambda call: [x.call for x in call.inputs + call.controls])
    return sorted(found, key=lambda call: call.id)
