"""Hashed crosses by arithmetic on all their rows at once. SparseCross allocates for each row."""

import numpy as np

from rewrites.columns.crosses import bits_of, cross_hash, sample_cross, scrambled, sizes_of
from rewrites.concats import concatenated
from rewrites.language import *
from rewrites.sparse.forms import is_ragged, joined, ragged_columns
from rewrites.sparse.lengths import (
    counts_in_rows,
    crossed_counts,
    crossing_kind,
    each_of,
    ranges,
    rows_of_all,
    spread,
)
from rewrites.sparse.places import Operand, operands_of
from rewrites.sparse.samples import ROWS, column


def _features(operands: tuple[Operand, ...]) -> Op:
    values = [x.values for x in operands]
    return bits_of(joined(values) if operands[0].at else concatenated(values, 0), values[0].dtype)


def _values(nodes: list[Node]) -> Op:
    """The last operand changes fastest."""
    (rows, total), counts = rows_of_all(nodes), crossed_counts(nodes)
    alike = list(zip(*map(operands_of, nodes), strict=True))
    rest: Expr = ranges(0, counts)
    features: list[Expr] = []
    places: Expr
    for at, operands in reversed(list(enumerate(alike))):
        own, feature = counts_in_rows(operands, rows, total), _features(operands)
        if all(other[0].width == 1 for other in alike if other is not operands):
            features.append(feature)
            continue
        if isinstance(own, int):
            places = spread(op.Range(np.int64(0), total * own, own), counts)
            each: Expr | int = own
        else:
            places, each = spread(op.Cumsum(own, 0, exclusive=True), counts), spread(own, counts)
        if operands[0].width != 1:
            places += op.FloorMod(rest, each) if at else rest
            rest = op.FloorDiv(rest, each)
        features.append(op.GatherV2(feature, places, 0))
    hashed, sizes = cross_hash(nodes[0], [*map(scrambled, features[::-1])]), sizes_of(nodes)
    return op.Cast(op.FloorMod(hashed, each_of([n.output for n in nodes])(sizes)), DstT="int64")


def _places(nodes: list[Node]) -> Op:
    (rows, _), counts = rows_of_all(nodes), crossed_counts(nodes)
    own = spread(op.Tile(op.Range(np.int64(0), rows, 1), [len(nodes)]), counts)
    return op.Transpose(op.Pack(own, ranges(0, counts)), [1, 0])


@computed
def crossed_together(parts: list[Value]) -> Op:
    require(parts[0].node("SparseCross") and is_ragged(parts), "these are no crosses")
    nodes = [node for x in parts if (node := x.node("SparseCross"))]
    is_alike = len({(node.port, crossing_kind(node)) for node in nodes}) == 1
    require(len(nodes) == len(parts) and is_alike, "the crosses are not alike")
    return _values(nodes) if nodes[0].port else _places(nodes)


def _cross(sparse: int, dense: list[Expr], size: int) -> Op:
    ats, values, shapes = zip(*(column() for _ in range(sparse)), strict=True)
    return sample_cross(*ats, *values, *shapes, *dense, size=size, N=sparse)


@ragged_columns(
    EXACT,
    example=[
        *(case(parts=[_cross(2, [], size)[port] for size in (7, 0)]) for port in (1, 0)),
        case(parts=[_cross(1, [i64[ROWS, 1]], 100)[1] for _ in range(2)]),
        case(parts=[_cross(1, [string[ROWS, 2]], 100)[1] for _ in range(2)]),
    ],
    declines=case(parts=[_cross(2, [], 7)[1], _cross(1, [i64[ROWS, 1]], 7)[1]]),
)
def concat_crosses(parts: Many) -> Rewrite:
    return op.Concat(*parts, axis=0).to(crossed_together(parts))
