"""Many columns are put into their buckets by one search."""

import numpy as np

from rewrites.batching.hoisting import several
from rewrites.batching.stacking import moved, stacked
from rewrites.columns.layout import Each, along
from rewrites.columns.packs import columns_of, dense_columns, makers
from rewrites.language import *
from rewrites.ops import BUCKETS


def boundaries_of(node: Node) -> np.ndarray:
    """In the type that the kernel compares in: Bucketize rounds an integer to float32."""
    if node.op == "Bucketize":
        edges = np.array(node["boundaries"], np.float32)
        is_normal = (edges == 0) | (np.abs(edges) >= np.finfo(np.float32).tiny)
        require(is_normal.all(), "a boundary is NaN, or may be taken for zero")
        edges = edges.astype(np.float64) if node.inputs[0].dtype == "float64" else edges
    else:
        rows = node.inputs[0]
        require(rows.shape[0] == 1 == node.inputs[1].shape[0], "each row has boundaries of its own")
        require(rows.dtype.is_full_precision or rows.dtype.is_integer, "the type is too narrow")
        edges = rows.value.ravel()
    require((edges[:-1] <= edges[1:]).all() and (edges == edges).all(), "they are not sorted")
    return edges


def _padded(rows: list[np.ndarray]) -> np.ndarray:
    dtype = rows[0].dtype
    greatest = np.inf if dtype.kind == "f" else np.iinfo(dtype).max
    table = np.full((len(rows), max(1, *map(len, rows))), greatest, dtype)
    for padded, row in zip(table, rows, strict=True):
        padded[: len(row)] = row
    return table


def bucketized(nodes: list[Node], x: Expr, each: Each) -> Expr:
    """The columns are the rows of `x`, or `x` is a vector and each element has its column."""
    first, rows = nodes[0], [boundaries_of(node) for node in nodes]
    if first.op == "Bucketize" and all(np.array_equal(row, rows[0]) for row in rows):
        return first(x)
    table, column = _padded(rows), each(np.arange(len(nodes), dtype=np.int32))
    values = x if first.inputs[-1].dtype == table.dtype.name else op.Cast(x, DstT=table.dtype.name)
    if isinstance(column, np.ndarray):
        operands = table, op.Reshape(values, [len(nodes), -1])
    else:
        operands = op.GatherV2(table, column, 0), op.Reshape(values, [-1, 1])  # type: ignore[assignment]
    search = op.UpperBound if first.op == "Bucketize" else first
    ids = op.Reshape(search(*operands), op.Shape(x))
    counts = np.array([len(row) for row in rows], first.output.dtype.numpy)
    if first.op == "LowerBound" or counts.min() == table.shape[1]:
        return ids
    # NaN and the greatest value pass the padding too.
    return op.Minimum(ids, each(counts))


@computed
def packed_buckets(xs: list[Value], axis: int) -> Expr:
    nodes, rank = makers(xs, BUCKETS), xs[0].rank + 1
    if all(node.op == "Bucketize" and node.is_like(nodes[0]) for node in nodes):
        return nodes[0](stacked(columns_of(nodes), axis))
    return moved(bucketized(nodes, stacked(columns_of(nodes), 0), along(0, rank)), rank, 0, axis)


_EDGES = [[0.0, 1.0], [-1.0, 0.5, 0.5, np.inf], []]


def _bucketized(spec: Expr, edges: list[list[float]] = _EDGES) -> list[Op]:
    return [op.Bucketize(x, boundaries=b) for x, b in zip(several(spec), edges, strict=True)]


def _searched(name: str, spec: Expr, *rows: list[float]) -> list[Op]:
    return [Op(name, [row], x) for x, row in zip(several(spec, len(rows)), rows, strict=True)]


@dense_columns(
    EXACT,
    example=[
        case(xs=_bucketized(f32[None]), axis=0),
        case(xs=_bucketized(f64[2, 1]), axis=1),
        case(xs=_bucketized(i64[2], [[0.5], [2.0**24], [-1.0]]), axis=-1),
        case(xs=_bucketized(f32[2], [[0.0, 1.0]] * 3), axis=1),
        case(xs=_searched("UpperBound", f32[1, None], [0.0, 1.0], [-0.5]), axis=0),
        case(xs=_searched("LowerBound", i32[1, 3], [0, 2], [1]), axis=2),
    ],
    declines=case(xs=_searched("UpperBound", f32[1, 2], [1.0, 0.0], [0.5]), axis=0),
)
def pack_buckets(xs: Many, axis: Axis) -> Rewrite:
    """Each column's boundaries are a row of one table, which is padded with Inf."""
    return op.Pack(*xs, axis=axis).to(packed_buckets(xs, axis))
