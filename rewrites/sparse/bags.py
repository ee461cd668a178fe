"""The bags of many columns are pooled by one kernel."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from rewrites.batching.stacking import moved
from rewrites.columns.packs import makers
from rewrites.folding.bounds import bounds
from rewrites.language import *
from rewrites.ops import COUNTED_SEGMENTS, SPARSE_SEGMENTS
from rewrites.sparse.forms import by_form, joined, ragged_columns
from rewrites.sparse.lengths import common_lengths, spread, unless, wide
from rewrites.sparse.places import ascend
from rewrites.sparse.samples import ROWS, Column, column, columns
from rewrites.sparse.tables import in_one_table

SORTED, UNSORTED = COUNTED_SEGMENTS & SPARSE_SEGMENTS, COUNTED_SEGMENTS - SPARSE_SEGMENTS

MANY_IDS = 256
"""With fewer, the mean of one column does not pay for the kernels that count its rows."""


class Bag(NamedTuple):
    """For each of its rows, the vectors of its ids, pooled as the op does it."""

    op: str
    table: Value
    height: Value
    rows: Value
    ids: Value
    weights: Value | None = None

    @property
    def parts(self) -> list[Value]:
        """Those that have an element for each id."""
        return [x for x in (self.rows, self.ids, self.weights) if x]

    @property
    def kind(self) -> Hashable:
        return self.op, self.table.is_const or self.table, *[x.dtype for x in self.parts]


def bag_of(x: Value) -> Bag | None:
    for node in x.nodes(*SORTED, "UnsortedSegmentSum"):
        if not all(operand.has_rank for operand in node.inputs) or x.rank != 2:
            continue
        if node.op in SORTED:
            table, ids, rows, count = node.inputs
            found = Bag(node.op, table, count, rows, ids) if ascend(rows) else None
        else:
            found = _summed(*node.inputs)
        if found and x.dtype.is_full_precision and found.ids.rank == found.rows.rank == 1:
            return found
    return None


def _summed(data: Value, rows: Value, count: Value) -> Bag | None:
    factors: list[tuple[Value, Value | None]] = [(data, None)]
    for a, b in (node.inputs for node in data.nodes("Mul")):
        factors += (a, b), (b, a)
    for vectors, weights in factors:
        for table, ids, axis in (node.inputs for node in vectors.nodes("GatherV2")):
            is_weighed = weights is None or weights.shape == (*ids.shape, 1)
            if axis.is_all(0) and table.has_rank and table.rank == 2 and is_weighed:
                is_dropping = not ascend(rows) and bounds(rows)[0] < 0
                bag = Bag("UnsortedSegmentSum", table, count, rows, ids, weights)
                return None if is_dropping else bag
    return None


def _count(counts: list[Value]) -> Op:
    """The number of rows, which the Pack demands to be one."""
    first = wide(counts[0])
    if len({x.ints[0] if x.is_const else x for x in counts}) == 1:
        return first
    return unless(op.Any(op.NotEqual(wide(op.Pack(*counts)), first), 0), first)


def _segments(rows: list[Value], places: list[int], count: Op, counts: Expr) -> Expr:
    """The columns of a row lie side by side. A row that is out of range stays so."""
    own: Expr = wide(joined(rows))
    if len(rows) == 1:
        return own
    if not all(map(ascend, rows)):
        own = op.ClipByValue(own, -1, count)
    return own * len(rows) + spread(np.array(places, np.int64), counts)


def _sorted(bags: list[Bag]) -> tuple[list[int], list[Bag]]:
    require(len({bag.kind for bag in bags}) == 1, "the bags are not alike")
    order = by_form(bag.parts for bag in bags)
    return order, [bags[at] for at in order]


def sparse_product(rows: Expr, ids: Expr, weights: Expr, count: Expr, table: Expr) -> Op:
    """Packing along the last axis would copy each number by itself."""
    at = op.Transpose(op.Pack(rows, ids), [1, 0])
    shape = op.Pack(count, op.GatherV2(op.Shape(table, out_type="int64"), 0, 0))
    return op.SparseTensorDenseMatMul(at, weights, shape, table)


def _by_product(bags: list[Bag]) -> Expr:
    """For narrow vectors this kernel is several times as fast, and takes rows in any order."""
    order, bags = _sorted(bags)
    first, count = bags[0], _count([bag.height for bag in bags])
    rows, ids, *given = map(list, zip(*(bag.parts for bag in bags), strict=True))
    counts, total = common_lengths(ids, rows), count * len(bags)
    table, shifted = in_one_table([bag.table for bag in bags], ids, counts)
    segments = _segments(rows, order, count, counts)
    ones = op.Fill(op.Shape(shifted), np.ones((), first.table.dtype.numpy))
    weights = op.Reshape(joined(given[0]), [-1]) if given else ones
    pooled = sparse_product(segments, shifted, weights, total, table)
    if "Sum" in first.op:
        return pooled
    sizes = op.Maximum(op.UnsortedSegmentSum(ones, segments, total), 1)
    return pooled / op.ExpandDims(op.Sqrt(sizes) if "SqrtN" in first.op else sizes, 1)


def _in_order(bags: list[Bag]) -> Expr:
    """All the rows of one column come before those of the next."""
    order, bags = _sorted(bags)
    first, count = bags[0], _count([bag.height for bag in bags])
    rows, ids = [bag.rows for bag in bags], [bag.ids for bag in bags]
    require(not first.weights and all(map(ascend, rows)), "the kernel takes no such bags")
    counts, own = common_lengths(ids, rows), wide(joined(rows))
    table, shifted = in_one_table([bag.table for bag in bags], ids, counts)
    segments = own + spread(count * np.arange(len(bags)), counts)
    segments = op.SelectV2(op.Less(own, count), segments, -1)
    name = first.op if first.op in SORTED else "SparseSegmentSumWithNumSegments"
    pooled = Op(name, table, shifted, segments, count * len(bags))
    columns = op.Reshape(pooled, [len(bags), -1, int(first.table.shape[1])])
    return columns if order == sorted(order) else op.GatherV2(columns, np.argsort(order), 0)


def _bags(xs: list[Value]) -> list[Bag]:
    require(bag_of(xs[0]) and len(set(xs)) > 1, "these are no bags")
    bags = [bag for x in xs if (bag := bag_of(x))]
    require(len(bags) == len(xs) and independent(xs), "not all of the inputs are bags")
    require(all(bag.table.shape[1] == bags[0].table.shape[1] != 0 for bag in bags), "widths differ")
    return bags


@computed
def pooled_by_product(xs: list[Value], axis: int) -> Expr:
    rows = op.Reshape(_by_product(_bags(xs)), [-1, len(xs), int(xs[0].shape[1])])
    return moved(rows, 3, 1, axis)


@computed
def pooled_in_order(xs: list[Value], axis: int) -> Expr:
    return moved(_in_order(_bags(xs)), 3, 0, axis)


def _pooled(c: Column, how: str = "Mean", size: int = 4) -> Op:
    return Op(f"SparseSegment{how}WithNumSegments", f32[size, 2].const, c.values, c.rows, ROWS)


def _weighed(c: Column) -> Op:
    weights = op.ExpandDims(op.Cast(c.values, DstT="float32") - 1.5, 1)
    return op.UnsortedSegmentSum(op.GatherV2(f32[4, 2].const, c.values, 0) * weights, c.rows, ROWS)


_UNLIKE = column()
_UNLIKE = _UNLIKE._replace(values=op.FloorMod(_UNLIKE.values, 3))


@ragged_columns(
    ROUNDING,
    example=[
        case(xs=[_pooled(column()), _pooled(_UNLIKE, size=3), _pooled(column(), size=5)], axis=1),
        case(xs=columns(lambda c: _pooled(c, "SqrtN")), axis=0),
        case(xs=columns(_weighed), axis=2),
    ],
    declines=case(xs=[_pooled(column()), _pooled(column(), "Sum")], axis=1),
)
def pack_bags(xs: Many, axis: Axis) -> Rewrite:
    forms = either(pooled_by_product(xs, axis), pooled_in_order(xs, axis))
    return op.Pack(*xs, axis=axis).to(forms)


@computed
def pooled_alone(out: Value) -> Expr | None:
    if not (bag := bag_of(out)) or out.shape[1] == 0:
        return None
    require("Sum" in bag.op or bag.ids.example_shape[0] >= MANY_IDS, "counting would cost more")
    return _by_product([bag])


@ragged_columns(
    ROUNDING,
    example=[
        case(f=f, inputs=list(make(column()).inputs))
        for f, make in (
            ("SparseSegmentSumWithNumSegments", _pooled),
            ("UnsortedSegmentSum", _weighed),
        )
    ],
    declines=case(f="UnsortedSegmentSum", inputs=[f32[3, 2], i32[3].between(0, 3), 3]),
)
def bag_as_product(
    inputs: Many, out: Result, f: Like = like(SORTED, "UnsortedSegmentSum")
) -> Rewrite:
    return f(*inputs).to(pooled_alone(out))


@computed
def reduced_together(xs: list[Value], axis: int) -> Expr:
    nodes = makers(xs, UNSORTED)
    require(independent(xs) and all(n.inputs[1].rank == 1 for n in nodes), "they are no columns")
    order = by_form(node.inputs[:2] for node in nodes)
    data, rows, given = ([nodes[at].inputs[k] for at in order] for k in range(3))
    row = [int(size) for size in xs[0].shape[1:]]
    require(all(x.shape[1:] == xs[0].shape[1:] for x in xs) and 0 not in row, "the rows differ")
    require(all(x.dtype == rows[0].dtype for x in rows), "the rows differ in type")
    count = _count(given)
    segments = _segments(rows, order, count, common_lengths(data, rows))
    reduced = nodes[0](joined(data), segments, count * len(xs))
    return moved(op.Reshape(reduced, [-1, len(xs), *row]), len(row) + 2, 1, axis)


@ragged_columns(
    EXACT,
    example=[
        case(xs=columns(lambda c: op.UnsortedSegmentSum(c.values, c.rows, ROWS)), axis=1),
        case(
            xs=[op.UnsortedSegmentMax(f32[n, 2], i32[n].between(-1, 3), 3) for n in (2, 4)], axis=0
        ),
    ],
    declines=case(xs=[op.UnsortedSegmentSum(f32[2, 2], [[0, 1]] * 2, 2) for _ in "ab"], axis=0),
)
def pack_segments(xs: Many, axis: Axis) -> Rewrite:
    return op.Pack(*xs, axis=axis).to(reduced_together(xs, axis))


@ragged_columns(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(data=(_DATA := f32[None, 2]), one=op.OnesLike(_DATA), rows=[0, 0, 2], count=3),
    declines=case(data=_DATA, one=op.OnesLike(f32[None, 1]), rows=[0, 0, 2], count=3),
)
def count_rows_once(data: Tensor, one: Uniform, rows: Tensor, count: Tensor) -> Rewrite:
    """The mean of a ragged tensor counts the values of a row anew for each of their elements."""
    total, ones = op.UnsortedSegmentSum(data, rows, count), op.Fill(op.Shape(rows), one.fill)
    mean = total / op.ExpandDims(op.UnsortedSegmentSum(ones, rows, count), 1)
    rewrite = (total / op.UnsortedSegmentSum(one, rows, count)).to(mean).simplifying()
    return rewrite.when(one.is_all(1), one.same_shape(data), data.rank == 2, rows.rank == 1)
