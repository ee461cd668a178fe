"""Hashed crosses of columns that have one value in each row."""

from collections.abc import Hashable

import numpy as np

from rewrites.batching.stacking import moved, stacked
from rewrites.columns.hashes import fingerprints
from rewrites.columns.packs import dense_columns
from rewrites.language import *
from rewrites.language.examples import Spec

FACTOR, SHIFT = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)
"""Of TensorFlow's FingerprintCat64."""


def _mixed(x: Expr) -> Op:
    return op.BitwiseXor(x, op.RightShift(x, SHIFT))


def scrambled(feature: Expr) -> Op:
    return _mixed(feature * FACTOR) * FACTOR


def bits_of(values: Expr, dtype: DType) -> Op:
    """What a cross takes of each word or integer, as a vector."""
    flat = op.Reshape(values, [-1])
    return fingerprints(flat) if dtype == "string" else op.Bitcast(flat, type="uint64")


def cross_hash(cross: Node, features: list[Op]) -> Expr:
    """All 64 bits, from the scrambled features."""
    hashed: Expr = np.int64(cross["hash_key"]).view(np.uint64)  # type: ignore[assignment]
    for feature in features:
        both = op.BitwiseXor(feature, op.BitwiseXor(hashed, FACTOR))
        hashed = _mixed(_mixed(both * FACTOR) * FACTOR)
    return hashed


def sizes_of(crosses: list[Node]) -> np.ndarray:
    return np.array([cross["num_buckets"] or 2**63 - 1 for cross in crosses], np.uint64)


def dense_cross(x: Value) -> Node | None:
    """The cross of such columns whose ids these are."""
    for node in x.nodes("SparseCross"):
        is_dense = all(v.has_rank and v.shape[1:] == (1,) for v in node.inputs)
        if node.port == 1 and node["hashed_output"] and is_dense:
            return node
    return None


def cross_kind(cross: Node) -> Hashable:
    return cross["hash_key"], *[(x.dtype, x.shape) for x in cross.inputs]


@computed
def is_part(x: Value, port: int, ids: Value) -> bool:
    """Whether it is that output of the dense cross that gives the ids."""
    cross, nodes = dense_cross(ids), x.nodes("SparseCross")
    return bool(cross and any(n.port == port and [*n.inputs] == [*cross.inputs] for n in nodes))


def sample_cross(*operands: Expr, size: int, **lists: object) -> Op:
    kinds = {"out_type": "int64", "internal_type": "int64", "hashed_output": True}
    return op.SparseCross(*operands, num_buckets=size, hash_key=0xDECAFCAFFE, **kinds, **lists)


def _cross(*operands: Spec, size: int = 5) -> Op:
    dtypes = [x.dtype for x in operands]
    return sample_cross(*operands, size=size, N=0, sparse_types=[], dense_types=dtypes)


_ONE, _TWO = (_cross(string[None, 1], i64[None, width]) for width in (1, 2))
_NO_WEIGHTS = np.zeros(0, np.float32)


@dense_columns(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(at=_ONE[0], ids=_ONE[1], shape=_ONE[2], default=0),
    declines=case(at=_TWO[0], ids=_TWO[1], shape=_TWO[2], default=0),
)
def cross_without_gaps(at: Tensor, shape: Tensor, ids: Tensor, default: Tensor) -> Rewrite:
    """Its shape stays an input, since a cross of no rows has no columns either."""
    dense = Op("SparseToDense", at, shape, ids, default).to(op.Reshape(ids, shape))
    return dense.when(is_part(at, 0, ids), is_part(shape, 2, ids), default.is_scalar).simplifying()


@dense_columns(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(ids=_ONE[1], shape=_ONE[2], table=f32[5, 2], target=[-1]),
    declines=case(ids=i64[4].between(0, 5), shape=[2, 2], table=f32[5, 2], target=[-1]),
)
def embedded_cross(
    ids: Tensor, shape: Tensor, table: Tensor, target: Tensor, casts: Through = through("Cast")
) -> Rewrite:
    def rows(x: Expr) -> Op:
        return op.Reshape(op.GatherV2(table, casts(x), 0), target)

    return rows(op.Reshape(ids, shape)).to(rows(ids)).when(is_part(shape, 2, ids)).simplifying()


@dense_columns(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(ids=_ONE[1], shape=_ONE[2], size=np.int64(5), weights=_NO_WEIGHTS),
    declines=case(ids=i64[4].between(0, 5), shape=[2, 2], size=np.int64(5), weights=_NO_WEIGHTS),
)
def counted_cross(
    ids: Tensor,
    shape: Tensor,
    size: Tensor,
    weights: Tensor,
    f: Like = like("DenseBincount"),
    casts: Through = through("Cast"),
) -> Rewrite:
    counts = f(casts(op.Reshape(ids, shape)), size, weights)
    by_column = counts.to(f(casts(op.ExpandDims(ids, 1)), size, weights))
    return by_column.when(is_part(shape, 2, ids), weights.size == 0).simplifying()


@computed
def packed_crosses(xs: list[Value], axis: int) -> Expr:
    require(dense_cross(xs[0]) and len(set(xs)) > 1, "these are no dense crosses")
    nodes = [node for x in xs if (node := dense_cross(x))]
    require(len(nodes) == len(xs) and len({*map(cross_kind, nodes)}) == 1, "they are not alike")
    operands = [list(alike) for alike in zip(*(node.inputs for node in nodes), strict=True)]
    # The Pack fails if the operands differ in their rows, where arithmetic might broadcast.
    bits = op.Pack(*[bits_of(stacked(alike, 0), alike[0].dtype) for alike in operands])
    features = op.Unpack(scrambled(bits), num=len(operands))
    hashed = cross_hash(nodes[0], [features[k] for k in range(len(operands))])
    ids = op.FloorMod(op.Reshape(hashed, [len(xs), -1]), sizes_of(nodes)[:, None])
    return moved(op.Cast(ids, DstT="int64"), 2, 0, axis)


@dense_columns(
    EXACT,
    example=[
        case(xs=[_cross(string[3, 1], i64[3, 1], size=size)[1] for size in (5, 0, 7)], axis=0),
        case(xs=[_cross(i64[2, 1], i64[2, 1], i64[2, 1])[1] for _ in range(2)], axis=1),
    ],
    declines=case(xs=[_cross(x[2, 1], i64[2, 1])[1] for x in (string, i64)], axis=0),
)
def pack_crosses(xs: Many, axis: Axis) -> Rewrite:
    """By arithmetic on all their rows at once. SparseCross allocates for each row."""
    return op.Pack(*xs, axis=axis).to(packed_crosses(xs, axis))
