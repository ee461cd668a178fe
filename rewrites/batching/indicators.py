"""Many one-hot inputs are one count of ids, and its product with weights is a sum of their rows."""

from itertools import groupby

import numpy as np

from rewrites.batching.products import flips
from rewrites.batching.runs import is_start, like_together, packed_runs, runs_of
from rewrites.columns.hot import Indicator, hot_columns, indicator_of
from rewrites.concats import concatenated
from rewrites.folding.bounds import bounds
from rewrites.language import *

indicators = RuleSet("one_hot_lookup", level=2, priority=Phase.REORDERING)

MIN_JOINED = 3
"""Fewer indicators take fewer kernels as they are."""


def _counted(hot: list[Indicator], dtype: DType) -> Op:
    is_set, width = any(h.is_set for h in hot), sum(h.width for h in hot)
    return op.DenseBincount(hot_columns(hot), width, np.zeros(0, dtype.numpy), binary_output=is_set)


def _batched(parts: list[Value]) -> Expr:
    has_runs = len(list(runs_of(parts))) < len(parts)
    return packed_runs(parts, 1) if has_runs else concatenated(parts, 1)


def _places(parts: list[Value], order: list[int]) -> np.ndarray:
    """The columns of the parts' Concat that these parts take, in this order."""
    starts = np.cumsum([0, *(int(part.shape[1]) for part in parts)], dtype=np.int32)
    return np.concatenate([np.arange(starts[at], starts[at + 1], dtype=np.int32) for at in order])


def _found(parts: list[Value]) -> dict[int, Indicator]:
    return {at: hot for at, part in enumerate(parts) if (hot := indicator_of(part))}


def _may_repeat(hot: Indicator) -> bool:
    return hot.each != 1 and not hot.is_spread and not hot.is_set


@computed
def sorted_and_counted(parts: list[Value], out: Value) -> Expr:
    """The Gather that restores the order can go into the weights of a MatMul."""
    hot = _found(parts)
    require(len(hot) >= MIN_JOINED, "too few inputs count ids")
    rest = [at for at in range(len(parts)) if at not in hot]
    rest = [rest[at] for at in like_together([parts[at] for at in rest])]
    has_sets = any(h.is_set for h in hot.values())
    apart = [at for at in hot if has_sets and _may_repeat(hot[at])]
    groups = [group for group in (sorted(hot.keys() - apart), apart) if group]
    joined = [_batched([parts[at] for at in rest])] if rest else []
    joined += [_counted([hot[at] for at in group], out.dtype) for group in groups]
    order = [at for group in (rest, *groups) for at in group]
    if order == sorted(order):
        return concatenated(joined, 1)
    return op.GatherV2(concatenated(joined, 1), np.argsort(_places(parts, order)).astype("i4"), 1)


@computed
def counted_in_place(parts: list[Value], out: Value) -> Expr:
    """For readers that need the order."""
    require(not read_only_by(out, ["MatMul"]), "the order can go into the weights")
    hot = _found(parts)
    has_sets, joined = any(h.is_set for h in hot.values()), []

    def kind(at: int) -> bool | None:
        return has_sets and _may_repeat(hot[at]) if at in hot else None

    for key, group in groupby(range(len(parts)), kind):
        run = list(group)
        is_counted = key is not None and len(run) >= MIN_JOINED
        counted = is_counted and _counted([hot[at] for at in run], out.dtype)
        joined.append((counted, [parts[at] for at in run]))
    require(any(counted is not False for counted, _ in joined), "too few neighbours count ids")
    return concatenated([_batched(run) if c is False else c for c, run in joined], 1)


def _hot(ids: Expr, on: float = 1.0, depth: int = 3) -> Op:
    return op.OneHot(ids, depth, on, 0.0)


def _bincount(ids: Expr, *, is_set: bool = False) -> Op:
    return op.DenseBincount(ids, 4, np.zeros(0, np.float32), binary_output=is_set)


def _ids(spec: Expr, *shape: int | None) -> Expr:
    return spec[shape].between(-1, 5)  # type: ignore[index]


_SAFE = [_hot(op.Bucketize(f32[2], boundaries=[0.0, k]), depth=3) for k in (0.5, 1.0, 1.5)]
_SPREAD = op.Reshape(_hot(_ids(i32, 2, 2)), [-1, 6])
_COUNTS, _SET = (_bincount(i64[2, 3].between(0, 6), is_set=is_set) for is_set in (False, True))


@indicators(
    EXACT,
    priority=Phase.BATCHING,
    example=[
        case(parts=_SAFE, axis=1),
        case(parts=[_hot(_ids(i64, 2)), f32[2, 1], _SPREAD, _COUNTS], axis=-1),
        case(parts=[_SET, _SAFE[0], _COUNTS, op.Max(_hot(_ids(i32, 2, 2)), 1)], axis=1),
        case(parts=[*_SAFE[:2], op.Sum(_hot(_ids(i32, 2, None)), 1), f32[2, 2]], axis=1),
    ],
    declines=[case(parts=_SAFE, axis=0), case(parts=[*_SAFE[:2], _hot(i32[2], on=2.0)], axis=1)],
)
def concat_of_indicators(parts: Many, axis: Axis, out: Result) -> Rewrite:
    """One DenseBincount sets the columns of all of them."""
    forms = either(sorted_and_counted(parts, out), counted_in_place(parts, out))
    joined = op.Concat(*parts, axis=axis).to(forms).when(out.rank == 2, axis == 1)
    return joined.pays_if(is_start(out, parts, axis))


def _summed_rows(hot: Indicator, rows: Expr, *, in_one_kernel: bool) -> Op:
    low, high = bounds(hot.ids)
    if low < 0 or high >= hot.depth:
        rows = op.Pad(rows, [[0, 1], [0, 0]])
    columns = hot_columns([hot])
    if hot.each == 1:
        return op.GatherV2(rows, op.Reshape(columns, [-1]), 0)
    if not (in_one_kernel or hot.is_set):
        return op.Sum(op.GatherV2(rows, columns, 0), 1)
    shape = op.Shape(columns)
    count = shape[0]
    segments = op.BroadcastTo(op.Reshape(op.Range(0, count, 1), [-1, 1]), shape)
    ids, segments = op.Reshape(columns, [-1]), op.Reshape(segments, [-1])
    if hot.is_set:
        ids, segments, wide = (
            op.Cast(x, DstT="int64") for x in (op.Maximum(ids, -1), segments, count)
        )
        pairs = op.Unique(ids * wide + segments)
        ids, segments = op.FloorDiv(pairs, wide), op.FloorMod(pairs, wide)
    return op.SparseSegmentSumWithNumSegments(rows, ids, segments, count)


@computed
def by_lookups(f: Node, x: Value, w: Value, *, in_one_kernel: bool) -> Op:
    concats = [n.inputs[:-1] for n in x.nodes("ConcatV2") if n.inputs[-1].ints in ([1], [-1])]
    forms = ((parts, _found(parts)) for parts in map(list, ([x], *concats)))
    parts, hot = next((form for form in forms if 0 < len(form[1]) < MIN_JOINED), ([], {}))
    require(hot, "no input is one-hot, or so many that they are counted together first")
    require(not any(flips(f)) and w.dtype.is_full_precision, "it is no plain product of floats")
    require(w.magnitude < np.inf, "a zero times an infinite weight is NaN")
    require(w.size and sum(int(part.shape[1]) for part in parts) == w.shape[0], "w does not fit")

    def rows_of(order: list[int]) -> Expr:
        return op.GatherV2(w, _places(parts, order), 0) if len(parts) > 1 else w

    terms = [_summed_rows(hot[at], rows_of([at]), in_one_kernel=in_one_kernel) for at in hot]
    if rest := [at for at in range(len(parts)) if at not in hot]:
        terms.append(concatenated([parts[at] for at in rest], 1) @ rows_of(rest))
    return op.AddN(*terms) if len(terms) > 1 else terms[0]


@indicators(
    ROUNDING,
    example=[
        case(x=_hot(i32[None]), w=f32[3, 2]),
        case(x=op.Reshape(_hot(i64[None, 1]), [-1, 3]), w=f32[3, 2]),
        case(x=op.Concat(_hot(i32[2]), f32[2, 1], op.Sum(_hot(i64[2, 4]), 1), axis=1), w=f32[7, 2]),
        case(x=_SPREAD, w=f32[6, 2]),
        case(x=op.Concat(_COUNTS, _SET, axis=1), w=f32[8, 2]),
    ],
    declines=case(x=_hot(i32[None], on=2.0), w=f32[3, 2]),
)
def one_hot_times_weights(x: Tensor, w: Const, f: Like = like("MatMul")) -> Rewrite:
    forms = (by_lookups(f, x, w, in_one_kernel=is_one) for is_one in (True, False))
    return Op(f, x, w).to(either(*forms))
