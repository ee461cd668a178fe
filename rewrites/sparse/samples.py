"""Sparse columns for the examples of rules."""

from collections.abc import Callable
from typing import NamedTuple

from rewrites.language import *
from rewrites.language.slicing import indexed
from rewrites.sparse.places import positions, rows_in

ROWS = 3


class Column(NamedTuple):
    at: Op
    values: Op
    shape: Op

    @property
    def rows(self) -> Op:
        return rows_in(self.at)


def column(dense: Expr | None = None, ignored: float = -1) -> Column:
    """The elements of a matrix that are not ignored. By default they are ids below 4."""
    dense = i64[ROWS, 2].between(-1, 4) if dense is None else dense
    at = op.Where(op.NotEqual(dense, ignored))
    return Column(at, op.GatherNd(dense, at), op.Shape(dense, out_type="int64"))


def columns(make: Callable[[Column], Expr]) -> list[Expr]:
    return [make(column()) for _ in range(3)]


def masked(x: Expr, mask: Expr) -> Op:
    return op.GatherV2(x, positions(mask), 0)


def diagonal(x: Expr) -> Op:
    """The first place in each row of the tensor."""
    rows = indexed(op.Shape(x), [0])
    both = op.Pack(op.Range(0, rows, 1), op.Tile([0], op.Pack(rows)))
    return op.Cast(op.Transpose(both, [1, 0]), DstT="int64")


def repeat(x: Expr, counts: Expr) -> Op:
    longest = op.Maximum(0, op.Max(counts, [0]))
    tiled = op.Reshape(op.Tile(op.ExpandDims(x, 1), op.Pack(1, longest)), [-1])
    mask = op.Reshape(op.Less(op.Range(0, longest, 1), op.ExpandDims(counts, -1)), [-1])
    return op.GatherV2(tiled, op.Squeeze(op.Where(mask), squeeze_dims=[1]), 0)
