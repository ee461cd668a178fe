"""Whatever is known before the run becomes a constant, also where it is only part of a Concat."""

from itertools import groupby

from rewrites.concats import concatenated
from rewrites.language import *

folding = RuleSet("constant_folding", priority=Phase.FOLDING)


@folding(
    EXACT,
    priority=Phase.SPELLING,
    example=[case(c=op.Sqrt(f32[3].between(0, 9).const)), case(c=op.Shape(f32[2, 3]))],
    declines=case(c=op.Shape(f32[None, 3])),
)
def constant_folding(c: Const) -> Rewrite:
    """Values are worked out, with TensorFlow's kernels, as the e-graph's facts."""
    return c.to(c.literal).when(~c.is_literal)


@computed
def with_runs_joined(parts: list[Value], axis: int) -> Expr:
    joined: list[Expr] = []
    for is_const, group in groupby(parts, lambda part: part.is_const):
        run: list[Expr] = list(group)
        joined += [concatenated(run, axis)] if is_const else run
    require(1 < len(joined) < len(parts), "no two neighbours are constant")
    return concatenated(joined, axis)


@computed
def without_empty(parts: list[Value], axis: int) -> Expr:
    require(all(axis < part.rank for part in parts if part.has_rank), "the ranks differ")
    kept: list[Expr] = [part for part in parts if not (part.has_rank and part.shape[axis] == 0)]
    require(0 < len(kept) < len(parts), "no input is empty along the axis")
    return concatenated(kept, axis)


@folding(
    EXACT,
    example=case(parts=[f32[None], f32[2].const, f32[1].const, f32[3]], axis=0),
    declines=case(parts=[f32[2].const, f32[3], f32[1].const], axis=0),
)
def fold_concat_neighbours(parts: Many, axis: Axis) -> Rewrite:
    return op.Concat(*parts, axis=axis).to(with_runs_joined(parts, axis))


@folding(
    EXACT,
    example=[
        case(parts=[f32[2, 0], f32[2, None]], axis=-1),
        case(parts=[f32[1], f32[0], f32[2]], axis=0),
    ],
    declines=case(parts=[f32[0, 2], f32[0, 3]], axis=1),
)
def drop_empty_concat_inputs(parts: Many, axis: Axis) -> Rewrite:
    return op.Concat(*parts, axis=axis).to(without_empty(parts, axis)).simplifying()
