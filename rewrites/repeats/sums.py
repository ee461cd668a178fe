"""A sum over shared and own fields, as in a factorization machine, is a sum for each kind."""

from collections import defaultdict
from functools import reduce
from operator import add

from rewrites.language import *
from rewrites.repeats.kinds import bare, once
from rewrites.repeats.parts import groups_of, mixture_of
from rewrites.repeats.samples import CANDIDATES, per_candidate, picked


@computed
def by_kinds(f: Node, x: Value, axes: tuple[int, ...]) -> Expr:
    require(len(axes) == 1 and x.dtype.is_full_precision, "it sums several axes, or no floats")
    mixture, uses = mixture_of(x, axis := axes[0]), defaultdict(list)
    for part in mixture.parts:
        uses[bare(part.value, axis)].append(part)
    groups, sums = groups_of(uses, axis), []
    is_whole = any(y.shape[:axis] == x.shape[:axis] for y in uses)
    require(len(groups) > 1 and is_whole, "it does not join shared and own fields")
    for group in groups:
        parts = [(group.core_of(y), part) for y in group.operands for part in uses[y]]
        columns = [column for _, part in parts for column in part.columns]
        found = f(mixture.joined([core for core, _ in parts], columns), [axis])
        shape = (*group.operands[0].shape[:axis], *f.output.shape[axis:])
        sums.append(group.widened(found, shape))
    return reduce(add, sums)


_FIELDS = op.Concat(per_candidate(f32[1, 3, 4]), op.ExpandDims(CANDIDATES, 1), axis=1)


@once(
    ROUNDING,
    priority=Phase.REGROUPING,
    example=[
        case(x=op.Square(_FIELDS), axes=[1], f="Sum"),
        case(x=op.Concat(picked(f32[2, 3]), f32[5, 2], axis=1), axes=[1], f=op.Sum(keep_dims=True)),
    ],
    declines=case(x=_FIELDS, axes=[2], f="Sum"),
)
def split_sum(x: Tensor, axes: Axes, f: Like = like("Sum")) -> Rewrite:
    return f(x, axes).to(by_kinds(f, x, axes))
