"""The like inputs of a Concat, a Pack or an AddN get a Pack of their own, which is then hoisted."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, groupby

import numpy as np

from rewrites.batching.hoisting import hoisting, several
from rewrites.batching.likeness import is_small, likeness, lineages
from rewrites.batching.stacking import MAX_RANK, reshaped
from rewrites.concats import concatenated, is_outermost
from rewrites.language import *

batching = RuleSet("sibling_batching", level=2, priority=Phase.BATCHING)

FEW = 4
"""So many inputs are not worth sorting."""


def _kind(x: Value) -> Hashable:
    """Images are seldom small enough to gain, and a deep net has many concats of them."""
    may_gain = x.has_rank and (x.rank < 4 or (x.rank < MAX_RANK and is_small(x)))
    return (likeness(x) if may_gain else None) or x


def runs_of(xs: Sequence[Value]) -> Iterator[list[Value]]:
    """Like neighbours together, and each of the others alone."""
    for _, alike in groupby(xs, _kind):
        run = list(alike)
        yield from [run] if len(set(run)) > 1 and independent(run) else [[x] for x in run]


def like_together(xs: Sequence[Value]) -> list[int]:
    """The positions, in an order in which like values are neighbours."""
    groups: dict[Hashable, list[int]] = {}
    for at, x in enumerate(xs):
        groups.setdefault(_kind(x), []).append(at)
    return [at for group in groups.values() for at in _by_lineage(xs, group)]


def _by_lineage(xs: Sequence[Value], group: list[int]) -> list[int]:
    """Embeddings are all alike, but their ids come from buckets, hashes or vocabularies."""
    kinds = lineages([xs[at] for at in group]) if len(group) > FEW else []
    if not kinds or len(set(kinds)) * 2 > len(group):
        return group
    return [at for _, at in sorted(zip(kinds, group, strict=True))]


def _concat_shape(run: list[Value], axis: int) -> Shape:
    return tuple(dim * len(run) if at == axis else dim for at, dim in enumerate(run[0].shape))


def _concat_as_pack(run: list[Value], axis: int) -> Expr:
    return reshaped(op.Pack(*run, axis=axis), _concat_shape(run, axis)) if len(run) > 1 else run[0]


@computed
def packed_runs(parts: list[Value], axis: int) -> Expr:
    runs = list(runs_of(parts))
    require(len(runs) < len(parts), "no neighbours are alike")
    return concatenated([_concat_as_pack(run, axis) for run in runs], axis)


@computed
def sorted_and_restored(parts: list[Value], axis: int) -> Op:
    """The Gather that restores the order can go into the weights of a MatMul."""
    order = like_together(parts)
    require(order != sorted(order) and len(parts) > FEW, "like inputs are neighbours already")
    widths = [int(parts[at].shape[axis]) for at in order]
    starts = sorted(zip(order, accumulate(widths, initial=0), widths, strict=False))
    places = [start + k for _, start, width in starts for k in range(width)]
    require(0 < len(places) <= 256 * len(parts), "the order would take too much room")
    return op.GatherV2(packed_runs([parts[at] for at in order], axis), places, axis)


@computed
def is_start(out: Value, parts: list[Value], axis: int) -> bool:
    """Whether it is a concat of the original graph, with those above and below it fused in."""
    for part in parts:
        inner = part.node("ConcatV2")
        if inner and inner.inputs[-1].ints[0] % out.rank == axis and not is_outermost(part, axis):
            return False
    return is_written(out) and is_outermost(out, axis)


def _relus(shape: tuple[int | None, ...]) -> list[Op]:
    return [op.Relu(x) for x in several(f32[shape])]


_NARROW, _WIDE = _relus((None, 2)), _relus((None, 3))


@batching(
    EXACT,
    example=[
        case(parts=[*_NARROW, f32[None, 5]], axis=-1),
        case(parts=_relus((2, 3)), axis=0),
        case(parts=[x for pair in zip(_NARROW, _WIDE, strict=True) for x in pair], axis=1),
    ],
    declines=case(parts=[_NARROW[0], _WIDE[0]], axis=1),
)
def concat_of_like(parts: Many, axis: Axis, out: Result) -> Rewrite:
    forms = either(packed_runs(parts, axis), sorted_and_restored(parts, axis))
    return op.Concat(*parts, axis=axis).to(forms).pays_if(is_start(out, parts, axis))


@computed
def merges_with_next_axis(xs: list[Value], axis: int, out: Value) -> bool:
    return axis < xs[0].rank and out.shape == _concat_shape(xs, axis)


@batching(
    EXACT,
    priority=Phase.ABSORBING,
    example=case(xs=several(f32[None, 2]), axis=1, shape=[-1, 6]),
    declines=case(xs=several(f32[3, 2]), axis=0, shape=[3, 6]),
)
def flattened_pack(xs: Many, axis: Axis, shape: Tensor, out: Result) -> Rewrite:
    flattened = op.Reshape(op.Pack(*xs, axis=axis), shape)
    is_plain = merges_with_next_axis(xs, axis, out)
    return flattened.to(op.Concat(*xs, axis=axis)).when(is_plain).pays_if(is_written(out))


@computed
def joined_as_rows(parts: list[Value], axis: int, out: Value) -> Op:
    first = parts[0]
    require(out.rank == 2 and axis == 2 == first.rank - 1, "it joins no matrices")
    require(all(x.shape[:-1] == (out.shape[0], 1) for x in parts), "the rows are regrouped")
    return op.Concat(*[reshaped(x, (out.shape[0], x.shape[2])) for x in parts], axis=1)


@batching(
    EXACT,
    priority=Phase.ABSORBING,
    example=case(
        parts=[f32[2, 1, k + 1] for k in range(FEW + 1)], axis=-1, how=[[2, -1]], f="Reshape"
    ),
    declines=case(parts=several(f32[2, 2, 3], FEW + 1), axis=2, how=[[2, -1]], f="Reshape"),
)
def flattened_concat(
    parts: Many, axis: Axis, how: Many, out: Result, f: Like = like("Reshape", "Squeeze")
) -> Rewrite:
    """Columns of one value have an axis of size 1, which would hide them from the next layer."""
    flattened = f(op.Concat(*parts, axis=axis), *how).to(joined_as_rows(parts, axis, out))
    return flattened.pays_if(is_written(out), computed(len)(parts) > FEW)


@computed
def packs_of_runs(xs: list[Value], axis: int) -> Op:
    packs: list[list[Value]] = []
    for is_alone, group in groupby(runs_of(xs), lambda run: len(run) == 1):
        runs = list(group)
        packs += [[run[0] for run in runs]] if is_alone else runs
    require(len(packs) > 1, "all of the inputs are alike, or none")
    # The Concat demands equal sizes as the Pack did.
    require(len({x.rank for x in xs}) == 1, "the ranks differ")
    return op.Concat(*[op.Pack(*pack, axis=axis) for pack in packs], axis=axis)


@computed
def sorted_packs(xs: list[Value], axis: int) -> Op:
    kinds = [*map(_kind, xs)]
    require(2 * len(set(kinds)) < len([*groupby(kinds)]), "like inputs are mostly neighbours")
    order = like_together(xs)
    return op.GatherV2(packs_of_runs([xs[at] for at in order], axis), np.argsort(order), axis)


_MIXED = [f(x) for x in several(f32[None, 2]) for f in (op.Relu, op.Tanh)]


@hoisting(EXACT, example=[case(xs=[f32[None, 2], *_NARROW], axis=-1), case(xs=_MIXED, axis=0)])
def pack_of_some_like(xs: Many, axis: Axis) -> Rewrite:
    return op.Pack(*xs, axis=axis).to(either(packs_of_runs(xs, axis), sorted_packs(xs, axis)))
