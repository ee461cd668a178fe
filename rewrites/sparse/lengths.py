"""Columns of unlike lengths lie end to end. Here is how long each is, and whose each element is."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import groupby
from operator import mul

import numpy as np

from rewrites.columns.layout import Each
from rewrites.concats import concatenated
from rewrites.language import *
from rewrites.language.dims import Unknown
from rewrites.language.slicing import indexed
from rewrites.ops import BINARY
from rewrites.sparse.places import Operand, counts_behind, operands_of, rows_in

Vector = Expr | np.ndarray


def wide(x: Expr) -> Op:
    return op.Cast(x, DstT="int64")


def ranges(starts: Vector | int, counts: Expr) -> Op:
    """From each start so many numbers."""
    limits = counts if isinstance(starts, int) and not starts else counts + starts
    return op.RaggedRange(starts, limits, 1)[1]


def spread(numbers: Vector, counts: Expr) -> Op:
    """Each number so many times. This takes a tenth of the time of a Cumsum and a Gather."""
    return ranges(numbers, counts) - ranges(0, counts)


def unless(fails: Expr, x: Expr) -> Op:
    """Integers that cannot be had where that holds: the run ends with a division by zero."""
    return op.FloorDiv(x, wide(op.LogicalNot(fails)))


def each_of(parts: list[Value], counts: Expr | None = None) -> Each:
    """For the Concat of these."""

    def each(numbers: np.ndarray) -> Expr | np.ndarray:
        if len(set(numbers.tolist())) == 1 and numbers.dtype.kind != "f":
            return numbers[0, ...]
        own = lengths(parts) if counts is None else counts
        if numbers.dtype.kind in "iu" and np.abs(numbers.astype(float)).max() < 2**62:
            found = op.Cast(spread(numbers.astype(np.int64), own), DstT=numbers.dtype.name)
        else:
            found = op.GatherV2(numbers, spread(np.arange(len(parts)), own), 0)
        return op.Reshape(found, [-1, *[1] * (parts[0].rank - 1)]) if parts[0].rank > 1 else found

    return each


def common_lengths(first: list[Value], *others: list[Value]) -> Expr:
    """Of parts that an op demands to be equally long. Too many in one column and too few in
    another would go unnoticed in their sums."""
    found = lengths(first)
    for other in others:
        if any(a.shape[0] != b.shape[0] for a, b in zip(first, other, strict=True)):
            found = unless(op.NotEqual(found, lengths(other)), found)
    return found


def lengths(parts: Sequence[Value]) -> Expr:
    """As a vector of int64, and from what is known before the parts are computed."""
    runs = groupby(map(_origin, parts), lambda origin: origin[:2])
    return concatenated([how([what for *_, what in run]) for (how, _), run in runs], 0)


def _origin(x: Value) -> tuple[Callable[..., Expr], Hashable, object]:
    """What finds the length of such parts, what these have in common, and its argument."""
    source, axis = x, 0
    if isinstance(dim := x.shape[0], Unknown) and dim == Unknown(dim.symbols[:1]):
        with suppress(Declined):
            source, axis = x.source_of(dim)
    for mask in (node.inputs[0] for node in source.nodes("Where")):
        if counts := counts_behind(mask):
            return _of_repeats, counts.shape, counts
        if mask.dtype == "bool":
            return (_of_masks, None, mask) if mask.rank == 1 else (_of_dense, mask.shape, mask)
    for node in source.nodes("SparseCross"):
        with suppress(Declined):
            return _of_crosses, crossing_kind(node), node
    for node in source.nodes(*BINARY) if source.rank == 1 else ():
        if all(x.rank == 1 and x.shape != source.shape for x in node.inputs):
            return _of_broadcasts, None, node
    return _of_tensors, (source.rank, axis, source.dtype), (source, axis)


def _of_tensors(sources: list[tuple[Value, int]]) -> Expr:
    shapes, (first, axis) = op.ShapeN(*[x for x, _ in sources], out_type="int64"), sources[0]
    flat = concatenated([shapes[k] for k in range(len(sources))], 0)
    return indexed(flat, [slice(axis, None, first.rank)]) if first.rank > 1 else flat


def _of_masks(masks: list[Value]) -> Expr:
    columns = spread(np.arange(len(masks)), lengths(masks))
    return op.UnsortedSegmentSum(wide(concatenated(masks, 0)), columns, len(masks))


def _of_dense(masks: list[Value]) -> Expr:
    return op.Sum(wide(op.Pack(*masks)), list(range(1, masks[0].rank + 1)))


def repeats(counts: list[Value]) -> Op:
    """A row of counts for each column."""
    return op.Maximum(wide(op.Pack(*counts)), 0)


def _of_repeats(counts: list[Value]) -> Expr:
    return op.Sum(repeats(counts), 1)


def _of_broadcasts(nodes: list[Node]) -> Expr:
    a, b = (lengths([node.inputs[at] for node in nodes]) for at in (0, 1))
    both = op.Select(op.Equal(a, 1), b, a)
    return unless(op.LogicalAnd(op.NotEqual(b, both), op.NotEqual(b, 1)), both)


def crossing_kind(node: Node) -> Hashable:
    kinds = [(x.at is None, x.width, x.values.dtype) for x in operands_of(node)]
    return node["hash_key"], operands_of(node)[0].rows, *kinds


def rows_of_all(nodes: list[Node]) -> tuple[Op, Op]:
    """For crosses: the rows of one, and of all of them one below the other."""
    rows = operands_of(nodes[0])[0].height
    return rows, rows * len(nodes)


def counts_in_rows(operands: Sequence[Operand], rows: Op, total: Op) -> Expr | int:
    """How many values the same operand of several crosses has in each of their rows."""
    if (width := operands[0].width) is not None:
        return width
    ats, values = [x.at for x in operands if x.at], [x.values for x in operands]
    starts = spread(rows * np.arange(len(ats)), common_lengths(values, ats))
    flat = rows_in(concatenated(ats, 0)) + starts
    return op.UnsortedSegmentSum(op.OnesLike(flat), flat, total)


def crossed_counts(nodes: list[Node]) -> Expr:
    """How many values each row of each cross has."""
    rows, total = rows_of_all(nodes)
    alike = zip(*map(operands_of, nodes), strict=True)
    counts = reduce(mul, [counts_in_rows(operands, rows, total) for operands in alike])
    return op.Fill(op.Pack(total), np.int64(counts)) if isinstance(counts, int) else counts


def _of_crosses(nodes: list[Node]) -> Expr:
    return op.Sum(op.Reshape(crossed_counts(nodes), [len(nodes), -1]), 1)
