"""Sparse columns as multi-hot matrices. All of them are counted, or multiplied, by one kernel."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rewrites.folding.bounds import are_places
from rewrites.language import *
from rewrites.language.slicing import WHOLE, indexed
from rewrites.ops import PARSERS
from rewrites.sparse.bags import sparse_product
from rewrites.sparse.forms import by_form, joined
from rewrites.sparse.lengths import common_lengths, spread, wide
from rewrites.sparse.places import is_parsed, rows_in


class Tally(NamedTuple):
    """A matrix to which each id adds its weight, or 1. An id that is out of range adds nothing."""

    at: Value
    shape: Value
    """Its first number is that of the rows."""
    depth: int
    ids: Value
    weights: Value | None = None

    @property
    def parts(self) -> list[Value]:
        return [x for x in (self.at, self.ids, self.weights) if x]


def _rows_of(at: Value) -> Dim:
    """Among how many rows the places are known to lie."""
    for node in at.nodes("Where", *PARSERS):
        if node.op == "Where" or is_parsed(at):
            return node.inputs[0].shape[0]
    raise Declined("the rows may be out of range")


def _is_valid(at: Value, shape: Value) -> bool:
    """Whether the places are distinct, in order and within the shape."""
    if where := at.node("Where"):
        return where.inputs[0].shape == shape.items
    for node in at.nodes(*PARSERS, "SparseCross", "RaggedTensorToSparse"):
        count = len(node["sparse_types"]) if node.op in PARSERS else 1
        ports = [
            n.port for n in shape.nodes(node.op) if n.is_like(node) and n.inputs == node.inputs
        ]
        return node.port < count and node.port + 2 * count in ports
    return False


_AT, _SHAPE, _IDS, _WEIGHTS, _AXIS = map(Any, ["at", "shape", "ids", "weights", "axis"])


def counted(at: Expr, shape: Expr, ids: Expr, depth: Expr | int, axis: Expr | int) -> Op:
    """As an indicator column has it."""
    return op.Sum(op.OneHot(op.SparseToDense(at, shape, ids, -1), depth, 1.0, 0.0), axis)


def weighed(at: Expr, shape: Expr | np.ndarray, ids: Expr, weights: Expr) -> Op:
    """The ids replace the last coordinate, and a slice drops those that are out of range."""
    places = op.Concat(indexed(at, [WHOLE, slice(None, -1)]), op.ExpandDims(ids, 1), axis=1)
    merged = op.SparseReorder(places, weights, shape)
    cut = op.SparseSlice(merged[0], merged[1], shape, np.zeros(2, np.int64), shape)
    return op.ScatterNd(cut[0], cut[1], cut[2])


def _read(x: Value) -> Tally | None:
    if x.node("Sum") and (found := match_of(x, _COUNTED)):
        at, shape = found["at"], found["shape"]
        is_plain = found["axis"].ints in ([1], [-2]) and _is_valid(at, shape)
        return Tally(at, shape, int(x.shape[1]), found["ids"]) if is_plain else None
    flat = x.node("Reshape")
    scattered = x if x.node("ScatterNd") or not flat else flat.inputs[0]
    if scattered.node("ScatterNd") and (found := match_of(scattered, _WEIGHED)):
        at, shape = found["at"], found["shape"]
        if x.shape == shape.items and x.shape[0] == _rows_of(at) and at.shape[1] == 2:
            return Tally(at, shape, int(x.shape[1]), found["ids"], found["weights"])
    return None


_COUNTED, _WEIGHED = counted(_AT, _SHAPE, _IDS, Any(), _AXIS), weighed(_AT, _SHAPE, _IDS, _WEIGHTS)


def tally_of(x: Value) -> Tally | None:
    with suppress(Declined):
        found = _read(x) if x.rank == 2 and x.dtype == "float32" and x.shape[1] != 0 else None
        return found if found and found.ids.dtype == "int64" and found.ids.rank == 1 else None
    return None


class Entries(NamedTuple):
    """Of tallies side by side. One that is out of range is a zero in the first column."""

    rows: Expr
    columns: Expr
    weights: Expr
    height: Expr
    width: int

    @classmethod
    def of(cls, tallies: list[Tally]) -> "Entries":
        require(len({t.shape.items[0] for t in tallies}) == 1, "the rows may differ in number")
        order, depths = by_form(t.parts for t in tallies), np.array([t.depth for t in tallies])
        ats, ids, *given = map(list, zip(*(tallies[at].parts for at in order), strict=True))
        counts, own = common_lengths(ids, ats, *given), wide(joined(ids))
        columns: Expr = own + spread((np.cumsum(depths) - depths)[order], counts)
        weights = joined(given[0]) if given else op.Fill(op.Shape(own), 1.0)
        if not all(are_places(t.ids, t.depth) for t in tallies):
            is_below = op.Less(own, spread(depths[order], counts))
            is_inside = op.LogicalAnd(op.GreaterEqual(own, 0), is_below)
            columns, weights = (op.SelectV2(is_inside, x, 0) for x in (columns, weights))
        count = indexed(tallies[0].shape, [0])
        return cls(rows_in(joined(ats)), columns, weights, count, int(depths.sum()))

    def matrix(self) -> Op:
        places = self.rows * self.width + self.columns
        flat = op.UnsortedSegmentSum(self.weights, places, self.height * self.width)
        return op.Reshape(flat, [-1, self.width])

    def times(self, weights: Expr) -> Op:
        return sparse_product(self.rows, self.columns, self.weights, self.height, weights)
