"""Refusing a rule that could never be applied, at the moment it is defined."""

import typing
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from rewrites.language.deferred import Symbolic, Thunk, parts
from rewrites.language.expressions import (
    Any,
    Expr,
    Flexible,
    Guarded,
    Head,
    MalformedRule,
    Op,
    Rewrite,
    Variadic,
)
from rewrites.language.patterns import Along, Grouping, Near, OneOf
from rewrites.language.variables import Attr, Axes, Axis, Const, Like, Many, Result, Uniform
from rewrites.ops import NEWER

LITERALS = (bool, int, float, complex, list, tuple)


def walk(thing: typing.Any) -> Iterator[typing.Any]:
    """The expression and everything within it."""
    yield thing
    for part in parts(thing):
        yield from walk(part)


def fixed(thing: typing.Any) -> Iterator[typing.Any]:
    """The same, but for what lies within flexible patterns: all that a query sees."""
    yield thing
    for part in () if isinstance(thing, Flexible | Head) else parts(thing):
        yield from fixed(part)


def aliases(thing: typing.Any) -> list[str]:
    """The names of the variables within an expression, once for each use."""
    named = [t for t in walk(thing) if isinstance(t, Any | Attr | Op | Variadic)]
    return [t.alias for t in named if t.alias and not isinstance(t, Result | Flexible | Head)]


def op_types(pattern: Op) -> frozenset[str]:
    if isinstance(pattern.type, Like):
        return pattern.type.types
    return frozenset([pattern.type] if isinstance(pattern.type, str) else pattern.type)


def heads(pattern: typing.Any) -> frozenset[str]:
    """The ops that may be outermost; none if it may be any tensor."""
    if isinstance(pattern, Op):
        return op_types(pattern)
    if isinstance(pattern, Grouping):
        return frozenset(pattern.ops - NEWER.keys())
    if isinstance(pattern, Along):
        return (inner := heads(pattern.source)) and inner | pattern.path.types
    if isinstance(pattern, Guarded):
        return heads(pattern.parts[0])
    found = list(map(heads, pattern.parts)) if isinstance(pattern, OneOf) else []
    return frozenset().union(*found) if all(found) else frozenset()


def first_inputs(pattern: typing.Any) -> frozenset[str]:
    """The ops that may give the first input of the outermost one."""
    if isinstance(pattern, Op):
        return heads(pattern.inputs[0])
    return frozenset().union(*map(first_inputs, subpatterns(pattern)))


def needed_ops(pattern: typing.Any) -> list[frozenset[str]]:
    """A graph in which the pattern occurs has an op of each of these sets."""
    if isinstance(pattern, OneOf):
        each = list(map(needed_ops, pattern.parts))
        ends = [frozenset().union(*(needs[at] for needs in each)) for at in (0, -1) if all(each)]
        return ends + [ops for ops in each[0] if all(ops in needs for needs in each[1:])]
    own = [heads(pattern)] if isinstance(pattern, Op | Grouping) else []
    return own + [ops for part in subpatterns(pattern) for ops in needed_ops(part)]


def subpatterns(pattern: typing.Any) -> tuple[typing.Any, ...]:
    """Its parts, but for guards."""
    return pattern.parts[:1] if isinstance(pattern, Guarded) else parts(pattern)


def bound_by(pattern: typing.Any) -> set[str]:
    """The variables that every match gives a value."""
    inner = list(map(bound_by, subpatterns(pattern)))
    if isinstance(pattern, OneOf):
        return set.intersection(*inner)
    is_named = isinstance(pattern, Any | Attr | Op | Variadic) and pattern.alias
    return set().union(*inner, [pattern.alias] if is_named else [])


def rooted(rewrite: Rewrite) -> Rewrite:
    """With an op at the root of each pattern, for the query to start from."""
    if not isinstance(rewrite, Rewrite):
        raise MalformedRule("it must return `pattern.to(result)`")

    def top(root: Expr) -> Expr:
        ops = heads(root) or (root.path.types if isinstance(root, Along) else None)
        return Head(ops, root) if ops and isinstance(root, Flexible) else root

    return replace(rewrite, patterns=tuple(map(top, rewrite.patterns)))


def check_rewrite(rewrite: Rewrite) -> None:
    for pattern in rewrite.patterns:
        if not isinstance(pattern, Op | Const | Uniform):
            raise MalformedRule(f"the pattern `{pattern!r}` would match every node; name an op")
        _check_pattern(pattern, repeated=rewrite.sibling_key is not None)
    repeats = [t for t in walk(rewrite.patterns) if isinstance(t, Variadic)]
    if sum(isinstance(repeat.pattern, Op) for repeat in repeats) > 1:
        raise MalformedRule("a pattern may repeat only one op")
    _check_connected(rewrite.patterns)
    bound, guards = bound_by(rewrite.patterns), rewrite.guards + rewrite.profits
    for name in aliases([rewrite.result, guards, rewrite.sibling_key]):
        if name not in bound:
            raise MalformedRule(f"`{name}` is used, but the pattern does not bind it")
    if rewrite.result is None:
        raise MalformedRule("it has no result")
    for guard in guards:
        if not isinstance(guard, Thunk | Attr):
            raise MalformedRule(
                f"the guard `{guard!r}` does not depend on the match; a function needs @computed"
            )
    several = isinstance(rewrite.result, list) and len(rewrite.result) == len(rewrite.patterns)
    if len(rewrite.patterns) > 1 and not (several or isinstance(rewrite.result, Thunk)):
        raise MalformedRule("it needs a list with one result for each of its patterns")


def _check_pattern(pattern: typing.Any, *, repeated: bool) -> None:
    if isinstance(pattern, Variadic):
        _check_run(pattern, repeated=repeated)
    elif isinstance(pattern, Flexible | Head):
        _check_flexible(pattern, repeated=repeated)
    elif isinstance(pattern, Op):
        _check_op(pattern)
        for operand in pattern.inputs:
            _check_pattern(operand, repeated=repeated)
    elif isinstance(pattern, Many) and not repeated:
        raise MalformedRule(f"`{pattern!r}` is a list: write *{pattern!r}")
    elif isinstance(pattern, Result) or not isinstance(pattern, (Any, Axis, Axes, *LITERALS)):
        raise MalformedRule(f"`{pattern!r}` cannot be matched as an op's input")


def _check_flexible(pattern: Flexible | Head, *, repeated: bool) -> None:
    for part in walk(pattern):
        runs = [x for x in parts(part) if isinstance(x, Variadic)] if isinstance(part, Expr) else []
        if repeated or runs[1:] or any(isinstance(run.pattern, Op | Flexible) for run in runs):
            raise MalformedRule(f"`{pattern!r}` can neither repeat nor hold what repeats")
    for part in subpatterns(pattern):
        if not isinstance(part, Attr | Near):
            _check_pattern(part, repeated=False)


def _check_op(op: Op) -> None:
    names = [op.type] if isinstance(op.type, str) else op.type
    names = names.types if isinstance(names, Like) else names
    is_list = isinstance(names, list | tuple | set | frozenset)
    if not (is_list and names and all(name and isinstance(name, str) for name in names)):
        raise MalformedRule(f"`{op.type!r}` is not the name of an op")
    if any(isinstance(a, Variadic) and isinstance(b, Variadic) for a, b in pairwise(op.inputs)):
        raise MalformedRule(f"in `{op!r}`, nothing tells where one run of inputs ends")
    for name, value in op.attrs.items():
        is_variable = isinstance(value, Attr | Many) and not isinstance(value, Like)
        if isinstance(value, Symbolic) and not is_variable:
            raise MalformedRule(f"the attr {name} can match a value or an Attr, not `{value!r}`")


def _check_run(run: Variadic, *, repeated: bool) -> None:
    if run.min_count < 0 or (run.max_count is not None and run.max_count < run.min_count):
        raise MalformedRule(f"no run has from {run.min_count} to {run.max_count} inputs")
    if isinstance(run.pattern, Variadic) or (repeated and isinstance(run.pattern, Op)):
        raise MalformedRule("repeated patterns cannot be nested")
    _check_pattern(run.pattern, repeated=True)


def _check_connected(patterns: tuple[typing.Any, ...]) -> None:
    def tensors(pattern: typing.Any) -> set[typing.Any]:
        return {t.alias or id(t) for t in fixed(pattern) if isinstance(t, Any | Op)}

    reached = tensors(patterns[0])
    for pattern in patterns[1:]:
        if not reached & tensors(pattern):
            raise MalformedRule(f"`{pattern!r}` shares no tensor with the patterns before it")
        reached |= tensors(pattern)
