"""Concats of concats."""

from collections.abc import Sequence
from itertools import accumulate

from rewrites.language import *

fusion = RuleSet("concat_fusion", level=2, priority=Phase.ABSORBING)

MAX_PARTS = 10_000
"""A concat that is doubled again and again has exponentially many parts."""


def concatenated(parts: Sequence[Expr], axis: int) -> Expr:
    """A ConcatV2 needs at least two."""
    return op.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


def end_to_end(tables: Sequence[Value]) -> tuple[Expr, list[int]]:
    """One table that holds each of these once, and the row at which each starts in it."""
    distinct = list(dict.fromkeys(tables))
    ends = accumulate((int(table.shape[0]) for table in distinct), initial=0)
    starts = dict(zip(distinct, ends, strict=False))
    return concatenated(distinct, 0), [starts[table] for table in tables]


def _concat_along(axis: int, node: Node) -> bool:
    """Whether the node is a concat along this axis, however it spells the axis."""
    given = node.inputs[0 if node.op == "Concat" else -1]
    if node.op not in ("Concat", "ConcatV2") or not given.is_const:
        return False
    own = given.ints[0]
    return axis == (own % node.output.rank if node.output.has_rank else own)


def _is_absorbed(part: Value, axis: int) -> bool:
    """Whether nothing but concats along this axis reads it, so that fusing makes it go."""
    return read_only_by(part, lambda node: _concat_along(axis, node))


@computed
def flattened(parts: list[Value], axis: int, *, through_shared: bool) -> Op | None:
    leaves: list[Value] = []
    pending, steps = parts[::-1], 0
    while pending:
        part, steps = pending.pop(), steps + 1
        require(steps < MAX_PARTS, "the fused concat would have too many inputs")
        inner = next((n for n in part.nodes("ConcatV2") if _concat_along(axis, n)), None)
        if inner and (through_shared or _is_absorbed(part, axis)):
            pending += inner.inputs[-2::-1]
        else:
            leaves.append(part)
    return op.Concat(*leaves, axis=axis) if len(leaves) > len(parts) else None


@computed
def is_outermost(concat: Value, axis: int) -> bool:
    return not (is_written(concat) and _is_absorbed(concat, axis))


@fusion(
    EXACT,
    example=case(parts=[f32[2, 1], op.Concat(f32[2, 2], f32[2, 3], axis=-1)], axis=1),
    declines=case(parts=[f32[2, 1], op.Concat(f32[1, 2], f32[1, 2], axis=0)], axis=1),
)
def concat_fusion(parts: Many, axis: Axis, out: Result) -> Rewrite:
    """To any depth in one step. An inner concat that others read too may stay an input."""
    fused = either(*(flattened(parts, axis, through_shared=s) for s in (False, True)))
    return op.Concat(*parts, axis=axis).to(fused).pays_if(is_outermost(out, axis))
