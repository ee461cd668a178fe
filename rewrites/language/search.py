"""Matching a pattern from one value downwards, by backtracking over the ways to compute it.

egglog finds the fixed top of a rule's pattern. This finds the flexible parts below it, and the
patterns of the runtime's rewrites. A pattern is read once, into functions.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from numbers import Real
from typing import Any

from rewrites.language.declined import Declined, require
from rewrites.language.deferred import Deferred, Thunk, defining
from rewrites.language.evaluation import Match, WholeMatch, evaluator
from rewrites.language.expressions import Any as AnyTensor
from rewrites.language.expressions import Flexible, Guarded, Op, Variadic
from rewrites.language.hints import sole_reader
from rewrites.language.leaves import counted, is_same, leaf
from rewrites.language.patterns import Along, Grouping, Near, OneOf, Route, Step
from rewrites.language.values import Node, Value
from rewrites.language.variables import Attr, Axis, Like
from rewrites.language.wellformed import heads, subpatterns, walk
from rewrites.ops import COMMUTATIVE, SHAPE_QUERIES

MAX_STEPS = 16
"""Of a path that is not whole. Longer ones are made of transposes and reshapes, which merge."""

MAX_SCALARS = 5
"""Factors of a product that only go into its scale."""

Ways = Iterator[None]
"""Pauses at each way to match, with the variables bound, and unbinds them as it goes on."""

Search = Callable[[Match, Value, Any], Ways]
"""Of a value, which a node reads."""

Opening = Callable[[Match, Node], Ways]


def match_of(x: Value, pattern: Any) -> dict[str, Any] | None:
    """The pattern's variables in its first match at `x`. A matched value in it means itself."""
    # To remember a matched value would keep its whole graph in memory.
    has_values = any(isinstance(part, Value) for part in walk(pattern))
    match, ways = Match(), search(pattern) if has_values else _remembered(pattern)
    return next((match.variables for _ in ways(match, x, None)), None)


def matches(x: Any, pattern: Any) -> Any:
    """Whether the value is known to have this form. As a guard, it shares the rule's variables."""
    if not defining.get():
        return match_of(x, pattern) is not None
    ways = search(pattern)

    def holds(value: Value, match: Match) -> bool:
        trial = Match(match.result, dict(match.variables), dict(match.ops))
        return any(True for _ in ways(trial, value, None))

    return Thunk(holds, (x, WholeMatch()), lambda shown, _: f"matches({shown}, {pattern!r})")


def search(pattern: Any, *, is_bound: bool = False) -> Search:
    """`is_bound` if a query has already said which tensor the pattern stands for."""
    if not (ops := heads(pattern)):
        forms = _formless(pattern)
    else:
        # Few graphs lead far into a large pattern, so its parts are read only once they are met.
        opened = cache(lambda: opening(pattern, is_bound=True))

        def forms(match: Match, x: Value, _: Any) -> Ways:
            for node in x.nodes(*ops):
                yield from opened()(match, node)

    if is_bound or not isinstance(pattern, Op | Flexible):
        return forms
    return lambda match, x, reader: _once(match, pattern, x, forms(match, x, reader))


_remembered = lru_cache(64)(search)


def opening(pattern: Any, *, is_bound: bool = False) -> Opening:
    """Matches a pattern that has `heads` at one node."""
    if not is_bound:
        opened = opening(pattern, is_bound=True)
        return lambda match, node: _once(match, pattern, node.output, opened(match, node))
    if isinstance(pattern, Op):
        return _op(pattern)
    if isinstance(pattern, Grouping):
        return _grouping(pattern)
    if isinstance(pattern, Along):
        along = _along(pattern)
        return lambda match, node: along(match, node.output, node)
    parts = [(heads(part), opening(part)) for part in subpatterns(pattern)]
    holds = _guards(pattern)

    def any_of(match: Match, node: Node) -> Ways:
        for ops, opened in parts:
            if node.op in ops:
                yield from (None for _ in opened(match, node) if holds(match, node))

    return any_of


def _once(match: Match, pattern: Op | Flexible, x: Value, ways: Ways) -> Ways:
    """A pattern that occurs twice stands for one tensor."""
    node = match.ops.get(id(pattern))
    if (bound := node.output if node else match.variables.get(pattern.alias or "")) is None:
        return (
            (None for _ in ways for _ in _bound(match, pattern.alias, x)) if pattern.alias else ways
        )
    return iter((None,) if bound == x else ())


def _formless(pattern: Any) -> Search:
    """For what may be any tensor, whichever op computes it."""
    if isinstance(pattern, Along):
        along = _along(pattern)
        return lambda match, x, _: along(match, x, None)
    if isinstance(pattern, Near):
        return lambda _, x, __: iter([None] * pattern.admits(_number(x)))
    if isinstance(pattern, OneOf | Guarded):
        parts, holds = list(map(search, subpatterns(pattern))), _guards(pattern)
        return lambda match, x, reader: (
            None for part in parts for _ in part(match, x, reader) if holds(match, x)
        )
    read, alias = leaf(pattern), getattr(pattern, "alias", None)

    def ways(match: Match, x: Value, reader: Any) -> Ways:
        try:
            return _bound(match, alias, read(x, reader) if read else x)
        except Declined:
            return iter(())

    return ways


def _guards(pattern: OneOf | Guarded) -> Callable[[Match, Any], bool]:
    given = pattern.parts[1:] if isinstance(pattern, Guarded) else ()
    guards = [(evaluator(g), True) if isinstance(g, Deferred) else (g, False) for g in given]

    def holds(match: Match, subject: Any) -> bool:
        try:
            return all(guard(match if is_deferred else subject) for guard, is_deferred in guards)
        except Declined:
            return False

    return holds


def _bound(match: Match, alias: str | None, value: Any) -> Ways:
    if alias and alias not in match.variables:
        match.variables[alias] = value
        yield None
        del match.variables[alias]
    elif not alias or is_same(match.variables[alias], value):
        yield None


def all_of(match: Match, tasks: Sequence[tuple[Any, ...]]) -> Ways:
    """Each task is a function and its arguments but for the match."""
    if not tasks:
        return iter((None,))
    ways = tasks[0][0](match, *tasks[0][1:])
    return (None for _ in ways for _ in all_of(match, tasks[1:])) if tasks[1:] else ways


def _op(pattern: Op) -> Opening:
    singles = [x for x in pattern.inputs if not isinstance(x, Variadic)]
    run = next((at for at, x in enumerate(pattern.inputs) if isinstance(x, Variadic)), None)
    operands = [
        (at, search(x)) for at, x in enumerate(singles) if type(x) is not AnyTensor or x.alias
    ]
    key, binds = id(pattern), _own_variables(pattern)

    def ways(match: Match, node: Node) -> Ways:
        inputs = list(node.inputs) if pattern.inputs else []
        try:
            own = binds(node)
        except Declined:
            return
        if run is not None and (count := len(inputs) - len(singles)) >= 0:
            own.append((_bound, pattern.inputs[run].pattern.alias, inputs[run : run + count]))
            del inputs[run : run + count]
        if len(inputs) != len(singles):
            return
        flips = pattern.commutes and run is None and (node.op in COMMUTATIVE or not pattern.strict)
        joins_text = flips and node.op == "Add" and node.output.dtype == "string"
        for order in (inputs, inputs[::-1]) if flips and not joins_text else (inputs,):
            for _ in all_of(match, own + [(ways, order[at], node) for at, ways in operands]):
                match.ops[key] = node
                yield None
                del match.ops[key]

    return ways


def _own_variables(pattern: Op) -> Callable[[Node], list[tuple[Any, ...]]]:
    """What binds those for the op, its port and its attrs. It declines if the node does not fit."""
    like = pattern.type.alias if isinstance(pattern.type, Like) else None
    port = pattern.port.alias if isinstance(pattern.port, Attr) else None
    attrs = [(name, value) for name, value in pattern.attrs.items() if isinstance(value, Attr)]

    def binds(node: Node) -> list[tuple[Any, ...]]:
        require(port or node.port == (pattern.port or 0), "it is another output")
        if pattern.attrs or pattern.strict:
            node.require_attrs_of(pattern)
        tasks: list[tuple[Any, ...]] = [(_bound, like, node)] if like else []
        tasks += [(_bound, port, node.port)] if port else []
        for name, variable in attrs:
            value = counted(node[name], node) if isinstance(variable, Axis) else node[name]
            tasks.append((_bound, variable.alias, value))
        return tasks

    return binds


def _along(pattern: Along) -> Callable[[Match, Value, Node | None], Ways]:
    """From a value; through one of its nodes alone, if that is given."""
    path, source, ops = pattern.path, search(pattern.source), heads(pattern.source)
    opened = opening(pattern.source) if ops else None

    def steps(x: Value, only: Node | None, seen: set[Value]) -> Iterator[Step]:
        for node in [only] if only else x.nodes(*path.types):
            step = Step.of(node) if node.op in path.types and path._where(node) else None
            if step and step.operand not in seen:
                seen.add(step.operand)
                yield step

    def routes(x: Value, only: Node | None, seen: set[Value], route: Route) -> Iterator[Route]:
        yield route
        for step in steps(x, only, seen) if len(route) < MAX_STEPS else ():
            yield from routes(step.operand, None, seen, Route((*route, step)))

    def whole(x: Value, only: Node | None, seen: set[Value]) -> list[Route]:
        route: list[Step] = []
        while only or sole_reader(x, besides=SHAPE_QUERIES):
            if not (step := next(steps(x, only, seen), None)):
                break
            route.append(step)
            x, only = step.operand, None
        return [Route(route)]

    def ways(match: Match, x: Value, only: Node | None) -> Ways:
        for route in whole(x, only, {x}) if path._is_whole else routes(x, only, {x}, Route()):
            for _ in _bound(match, path.alias, route):
                if route or not only:
                    yield from source(match, route[-1].operand if route else x, None)
                elif opened and only.op in ops:
                    yield from opened(match, only)

    return ways


def _grouping(pattern: Grouping) -> Opening:
    rest = next((x.pattern for x in pattern.operands if isinstance(x, Variadic)), None)
    fixed = [x for x in pattern.operands if not isinstance(x, Variadic)]
    singles = [search(x) for x in sorted(fixed, key=lambda x: not heads(x))]
    scale = pattern.scale
    most = None if rest is not None else len(singles) + MAX_SCALARS * (scale is not None)

    def assigned(match: Match, node: Node, leaves: list[Value], done: int) -> Ways:
        if done == len(singles):
            yield from _bound(match, None if rest is None else rest.alias, leaves)
            return
        for at, x in enumerate(leaves):
            for _ in singles[done](match, x, node):
                yield from assigned(match, node, leaves[:at] + leaves[at + 1 :], done + 1)

    def ways(match: Match, node: Node) -> Ways:
        # A long chain is read once, from its end, and not from every link.
        if rest is not None and sole_reader(node.output, pattern.ops):
            return
        leaves = list(islice(_leaves(node, pattern), most and most + 1))
        is_short = most is None or len(leaves) <= most
        number, others = 1.0, []
        for x in leaves:
            if isinstance(x, float):
                number *= x
            else:
                others.append(x)
        fits = len(others) >= len(singles) if rest is not None else len(others) == len(singles)
        if leaves and is_short and fits and (not isinstance(scale, Near) or scale.admits(number)):
            for _ in _bound(match, scale.alias if isinstance(scale, Attr) else None, number):
                yield from assigned(match, node, others, 0)

    return ways


def _leaves(root: Node, pattern: Grouping) -> Iterator[Value | float]:
    """From left to right, with numbers for what goes into a scale. What others read is a leaf."""
    pending: list[Any] = _operands(root)[::-1]
    opened, readers = {root.output}, pattern.ops if pattern.scale is None else None
    while pending:
        x = pending.pop()
        if isinstance(x, float):
            yield x
        elif pattern.scale is not None and x.is_scalar and (number := _number(x)) is not None:
            yield number
        else:
            node = None if x in opened or x.is_const else x.node(*pattern.ops)
            if node and sole_reader(x, readers) and (operands := _operands(node)):
                opened.add(x)
                pending += operands[::-1]
            else:
                yield x


def _operands(node: Node) -> list[Any]:
    """None for a division that is no scaling."""
    if node.op != "RealDiv":
        return [*node.inputs, *[-1.0] * (node.op == "Neg")]
    x, divisor = node.inputs
    return [x, 1 / number] if divisor.is_scalar and (number := _number(divisor)) else []


def _number(x: Value) -> float | None:
    is_float = x.is_uniform and (isinstance(x.fill, Real) or x.dtype == "bfloat16")
    return float(x.fill) if is_float and x.dtype.is_floating else None
