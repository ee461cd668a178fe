"""Filling a match's values into a rule's guards and result.

An expression is read once, into a function of the match: a rule may be tried a million times.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewrites.language import expressions
from rewrites.language.declined import Declined, require
from rewrites.language.deferred import Deferred, Thunk
from rewrites.language.expressions import Either, Op, Variadic
from rewrites.language.patterns import Along, Grouping, Near
from rewrites.language.values import Node
from rewrites.language.variables import Attr, Like, Result

MANY_RULES = 4096


@dataclass(slots=True)
class Match:
    """What one occurrence of a pattern binds."""

    result: Any = None
    """The value of the pattern's root, or a list if there are several."""
    variables: dict[str, Any] = field(default_factory=dict)
    ops: dict[int, Any] = field(default_factory=dict)
    """The `Node` that each `Op` of the pattern matched, by the pattern's `id`."""


class WholeMatch(Deferred):
    """Stands for the `Match` itself, for rules that are not written as an identity."""

    def __repr__(self) -> str:
        return "match"


Evaluator = Callable[[Match], Any]


def evaluator(thing: Any) -> Evaluator:
    if isinstance(thing, Result):
        return operator.attrgetter("result")
    if isinstance(thing, Near):
        return lambda match: match.variables.get(thing.alias or "", thing.number)
    if isinstance(thing, Along | Grouping):
        return _rebuilt(thing)
    if isinstance(thing, expressions.Any | Attr):
        alias = thing.alias or ""
        return lambda match: match.variables[alias]
    if isinstance(thing, Thunk):
        return _disjunction(thing) if thing._function is operator.or_ else _call(thing)
    if isinstance(thing, Op):
        return _op(thing)
    if isinstance(thing, WholeMatch):
        return lambda match: match
    if isinstance(thing, Either):
        return _either(thing)
    if isinstance(thing, slice):
        bounds = _spread((thing.start, thing.stop, thing.step))
        return lambda match: slice(*bounds(match))
    if isinstance(thing, list | tuple):
        items = _spread(thing)
        return lambda match: type(thing)(items(match))
    return lambda _: thing


def _spread(things: Sequence[Any]) -> Callable[[Match], list[Any]]:
    parts = [
        (evaluator(thing.pattern), True)
        if isinstance(thing, Variadic)
        else (evaluator(thing), False)
        for thing in things
    ]

    def spread(match: Match) -> list[Any]:
        values = []
        for part, is_starred in parts:
            if is_starred:
                values.extend(part(match))
            else:
                values.append(part(match))
        return values

    return spread


def _rebuilt(thing: Along | Grouping) -> Evaluator:
    """Unless it is a part of the pattern, and so has been matched."""
    alias, parts = thing.alias or "", _spread(thing.parts)

    def built(match: Match) -> Any:
        if alias in match.variables:
            return match.variables[alias]
        values = parts(match)
        return values[0](values[1]) if isinstance(thing, Along) else thing.spelled(values)

    return built


def _either(results: Either) -> Evaluator:
    alternatives = list(map(evaluator, results))

    def either(match: Match) -> Either:
        found, reasons = [], []
        for alternative in alternatives:
            try:
                found.append(alternative(match))
            except Declined as declined:
                reasons.append(str(declined))
        require(found, "; ".join(reasons))
        return Either(found)

    return either


def _disjunction(call: Thunk) -> Evaluator:
    first, second = map(evaluator, call._arguments)

    def disjunction(match: Match) -> Any:
        try:
            holds = first(match)
        except Declined:
            if second(match):
                return True
            raise
        return holds or second(match)

    return disjunction


def _call(call: Thunk) -> Evaluator:
    function, given = call._function, call._arguments
    only = evaluator(given[0]) if len(given) == 1 and not isinstance(given[0], Variadic) else None
    arguments = _spread(() if only else given)

    def called(match: Match) -> Any:
        value = function(only(match)) if only else function(*arguments(match))
        if value is None:
            raise Declined(f"`{call!r}` gives nothing")
        return value

    return called


def _op(op: Op) -> Evaluator:
    """An op that the pattern holds too stands for what that matched."""
    inputs, port = _spread(op.inputs), evaluator(op.port)
    attrs = {name: evaluator(value) for name, value in op.attrs.items()}

    def applied(match: Match) -> Any:
        if (matched := match.ops.get(id(op))) is not None:
            return matched.output if isinstance(matched, Node) else [n.output for n in matched]
        operands, values = inputs(match), {name: attr(match) for name, attr in attrs.items()}
        if isinstance(op.type, Like):
            built = match.variables[op.type.alias](*operands, **values)
        else:
            built = Op(op.type, *operands, attrs=values)
        return built if op.port is None else built[port(match)]

    return applied
