"""Many one-hot inputs are one count of ids, and its product with weights is a sum of their rows."""

from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from rewrites.batching.products import flips
from rewrites.batching.runs import is_start, like_together, packed_runs, runs_of
from rewrites.columns.hot import Indicator, hot_columns, indicator_of
from rewrites.concats import concatenated
from rewrites.language import *
from rewrites.language.slicing import indexed
from rewrites.sparse.samples import ROWS, Column, column, columns
from rewrites.sparse.tallies import Entries, Tally, counted, tally_of, weighed

indicators = RuleSet("one_hot_lookup", level=2, priority=Phase.REORDERING)

MIN_JOINED = 3
"""Fewer indicators take fewer kernels as they are."""


def _counted(hot: list[Indicator], dtype: DType) -> Op:
    width, unweighted = sum(h.width for h in hot), np.zeros(0, dtype.numpy)
    return op.DenseBincount(hot_columns(hot), width, unweighted, binary_output=hot[0].is_set)


def _batched(parts: list[Value]) -> Expr:
    has_runs = len(list(runs_of(parts))) < len(parts)
    return packed_runs(parts, 1) if has_runs else concatenated(parts, 1)


class Sorted(NamedTuple):
    """The inputs of a Concat, by their positions."""

    parts: list[Value]
    hot: dict[int, Indicator]
    sparse: dict[int, Tally]

    @classmethod
    def of(cls, parts: Sequence[Value]) -> "Sorted":
        sparse = {at: tally for at, x in enumerate(parts) if (tally := tally_of(x))}
        dense = ((at, indicator_of(x)) for at, x in enumerate(parts) if at not in sparse)
        return cls(list(parts), {at: hot for at, hot in dense if hot}, sparse)

    @property
    def kinds(self) -> dict[int, str]:
        """Of those that count ids. One kernel can take all of a kind."""
        kinds = {at: "set" if hot.is_set else "bag" for at, hot in self.hot.items()}
        return kinds | {at: "weighed" if t.weights else "sparse" for at, t in self.sparse.items()}

    @property
    def rest(self) -> list[int]:
        """Those that count no ids, with like ones as neighbours."""
        rest = sorted(range(len(self.parts)) - self.kinds.keys())
        return [rest[at] for at in like_together([self.parts[at] for at in rest])]

    @property
    def groups(self) -> list[list[int]]:
        kinds = self.kinds
        return [[at for at in kinds if kinds[at] == kind] for kind in sorted({*kinds.values()})]

    def entries(self, group: list[int]) -> Entries:
        return Entries.of([self.sparse[at] for at in group])

    def indicators(self, group: list[int]) -> list[Indicator]:
        return [self.hot[at] for at in group]

    def joined(self, group: list[int]) -> Expr:
        """The Concat of a group, of the rest, or of some of either."""
        if group[0] in self.sparse:
            return self.entries(group).matrix()
        if group[0] in self.hot and len(group) >= MIN_JOINED:
            return _counted(self.indicators(group), self.parts[0].dtype)
        return _batched([self.parts[at] for at in group])

    def places(self, order: list[int]) -> np.ndarray:
        """The columns of the Concat that these inputs take."""
        starts = np.cumsum([0, *(int(x.shape[1]) for x in self.parts)], dtype=np.int32)
        return np.concatenate([np.arange(starts[k], starts[k + 1], dtype=np.int32) for k in order])


@computed
def sorted_and_counted(parts: list[Value]) -> Expr:
    """The Gather that restores the order can go into the weights of a MatMul."""
    found = Sorted.of(parts)
    require(any(len(group) >= MIN_JOINED for group in found.groups), "too few inputs count ids")
    groups = sorted(filter(None, [found.rest, *found.groups]))
    whole, order = concatenated([*map(found.joined, groups)], 1), [*chain(*groups)]
    if order == sorted(order):
        return whole
    return op.GatherV2(whole, np.argsort(found.places(order)).astype(np.int32), 1)


@computed
def counted_in_place(parts: list[Value], out: Value) -> Expr:
    """For readers that need the order."""
    require(not read_only_by(out, ["MatMul"]), "the order can go into the weights")
    found = Sorted.of(parts)
    kinds = found.kinds
    runs = [list(run) for _, run in groupby(range(len(parts)), kinds.get)]
    is_long = any(run[0] in kinds and len(run) >= MIN_JOINED for run in runs)
    require(is_long, "too few neighbours count ids")
    return concatenated([*map(found.joined, runs)], 1)


def _hot(ids: Expr, on: float = 1.0, depth: int = 3) -> Op:
    return op.OneHot(ids, depth, on, 0.0)


def _bincount(ids: Expr, *, is_set: bool = False) -> Op:
    return op.DenseBincount(ids, 4, np.zeros(0, np.float32), binary_output=is_set)


def _ids(spec: Expr, *shape: int | None) -> Expr:
    return spec[shape].between(-1, 5)


_SAFE = [_hot(op.Bucketize(f32[2], boundaries=[0.0, k]), depth=3) for k in (0.5, 1.0, 1.5)]
_SPREAD = op.Reshape(_hot(_ids(i32, 2, 2)), [-1, 6])
_COUNTS, _SET = (_bincount(i64[2, 3].between(0, 6), is_set=is_set) for is_set in (False, True))


def _weighed(c: Column) -> Op:
    return weighed(c.at, np.array([ROWS, 3]), c.values, op.Cast(c.values, DstT="float32") * 0.5)


_SPARSE = columns(lambda c: counted(c.at, c.shape, c.values, 3, 1))


@indicators(
    ROUNDING,
    priority=Phase.BATCHING,
    example=[
        case(parts=_SAFE, axis=1),
        case(parts=[_hot(_ids(i64, 2)), f32[2, 1], _SPREAD, _COUNTS], axis=-1),
        case(parts=[_SET, _SAFE[0], *(op.Max(_hot(_ids(i32, 2, n)), 1) for n in (2, 3))], axis=1),
        case(parts=[*_SAFE[:2], op.Sum(_hot(_ids(i32, 2, None)), 1), f32[2, 2]], axis=1),
        case(parts=[*_SPARSE, f32[ROWS, 1], _weighed(column())], axis=1),
    ],
    declines=[case(parts=_SAFE, axis=0), case(parts=[*_SAFE[:2], _hot(i32[2], on=2.0)], axis=1)],
)
def concat_of_indicators(parts: Many, axis: Axis, out: Result) -> Rewrite:
    """One kernel sets the columns of all of them."""
    forms = either(sorted_and_counted(parts), counted_in_place(parts, out))
    joined = op.Concat(*parts, axis=axis).to(forms).when(out.rank == 2, axis == 1)
    return joined.pays_if(is_start(out, parts, axis))


def _summed_rows(hot: list[Indicator], rows: Expr, *, in_one_kernel: bool) -> Op:
    if any(h.may_miss for h in hot):
        rows = op.Pad(rows, [[0, 1], [0, 0]])
    columns = hot_columns(hot)
    if [h.each for h in hot] == [1]:
        return op.GatherV2(rows, op.Reshape(columns, [-1]), 0)
    if not (in_one_kernel or hot[0].is_set):
        return op.Sum(op.GatherV2(rows, columns, 0), 1)
    shape = op.Shape(columns)
    count = indexed(shape, [0])
    segments = op.BroadcastTo(op.ExpandDims(op.Range(0, count, 1), 1), shape)
    ids, segments = op.Reshape(columns, [-1]), op.Reshape(segments, [-1])
    if hot[0].is_set:
        # A pair's first occurrence stays in its place, so the segments stay sorted.
        ids, segments, span = (
            op.Cast(x, DstT="int64") for x in (op.Maximum(ids, -1), segments, count)
        )
        pairs = op.Unique(ids * span + segments)
        ids = op.FloorDiv(pairs, span)
        segments = pairs - ids * span
    return op.SparseSegmentSumWithNumSegments(rows, ids, segments, count)


@computed
def by_lookups(f: Node, x: Value, w: Value, *, in_one_kernel: bool) -> Op:
    concats = [n.inputs[:-1] for n in x.nodes("ConcatV2") if n.inputs[-1].ints in ([1], [-1])]
    found = Sorted.of(max(concats, key=len, default=[x]))
    is_given = any(is_written(found.parts[at]) for at in found.kinds)
    require(found.groups, "no input is one-hot")
    require(is_given or is_written(x), "they are counted together already")
    require(not any(flips(f)) and w.dtype.is_full_precision, "it is no plain product of floats")
    require(w.magnitude < np.inf, "a zero times an infinite weight is NaN")
    require(w.size and sum(int(p.shape[1]) for p in found.parts) == w.shape[0], "w does not fit")

    def rows_of(group: list[int]) -> Expr:
        return w if group == [*range(len(found.parts))] else op.GatherV2(w, found.places(group), 0)

    terms = [
        found.entries(group).times(rows_of(group))
        if group[0] in found.sparse
        else _summed_rows(found.indicators(group), rows_of(group), in_one_kernel=in_one_kernel)
        for group in found.groups
    ]
    if rest := found.rest:
        terms.append(found.joined(rest) @ rows_of(rest))
    return op.AddN(*terms) if len(terms) > 1 else terms[0]


@indicators(
    ROUNDING,
    example=[
        case(x=_hot(i32[None]), w=f32[3, 2]),
        case(x=op.Reshape(_hot(i64[None, 1]), [-1, 3]), w=f32[3, 2]),
        case(x=op.Concat(_hot(i32[2]), f32[2, 1], op.Sum(_hot(i64[2, 4]), 1), axis=1), w=f32[7, 2]),
        case(x=_SPREAD, w=f32[6, 2]),
        case(x=op.Maximum(op.Minimum(_COUNTS, 1.0), 0.0), w=f32[4, 2]),
        case(x=op.Concat(_COUNTS, _SET, axis=1), w=f32[8, 2]),
        case(x=op.Concat(*_SPARSE, _weighed(column()), axis=1), w=f32[12, 2]),
    ],
    declines=case(x=_hot(i32[None], on=2.0), w=f32[3, 2]),
)
def one_hot_times_weights(x: Tensor, w: Const, f: Like = like("MatMul")) -> Rewrite:
    """The ids of all one-hot and multi-hot inputs pick rows of the weights, which are summed."""
    forms = (by_lookups(f, x, w, in_one_kernel=is_one) for is_one in (True, False))
    return Op(f, x, w).to(either(*forms))
