"""XLA's slices at a place that is computed. It moves a box that sticks out until the box fits."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rewrites.folding.shapes import shape_vector
from rewrites.language import *
from rewrites.language.dims import Unknown, is_static
from rewrites.xla import without_xla

MAX_RANK = 8
"""Of the kernels of Slice and TensorStridedSliceUpdate."""

Dims = Sequence[Dim | None]
Vector = Expr | np.ndarray


def _rank(x: Value, start: Value, *alike: Value) -> int:
    require(x.dtype.is_numeric or x.dtype == "bool", "the kernels do not copy this dtype")
    rank = next((y.rank for y in (x, *alike) if y.has_rank), None)
    rank = int(start.size) if rank is None else rank
    require(rank <= MAX_RANK, "the kernels do not take this rank")
    return rank


def _dims(x: Value, rank: int) -> Dims:
    require(not x.has_rank or x.rank == rank, "the ranks differ")
    return x.shape if x.has_rank else [None] * rank


def _whole_axes(outer: Dims, inner: Dims) -> list[bool]:
    require(len(outer) == len(inner), "the ranks differ")
    return [a is not None and a == b for a, b in zip(outer, inner, strict=True)]


def _sizes(x: Value, whole: Sequence[bool], dtype: DType) -> Vector:
    """Its shape, but for the whole axes. Tensors that agree on the others share the nodes."""
    if x.has_rank:
        dims = [0 if is_whole else dim for dim, is_whole in zip(x.shape, whole, strict=True)]
        with suppress(Declined):
            if all(x.source_of(dim)[0] != x for dim in dims if isinstance(dim, Unknown)):
                return shape_vector(dims, x, dtype)
    return op.Shape(x, out_type=dtype)


def _clamped(start: Value, outer: Vector, inner: Vector) -> Expr:
    return op.Maximum(op.Minimum(start, op.Sub(outer, inner)), 0)


@computed
def updated(x: Value, update: Value, start: Value) -> Expr:
    if not (rank := _rank(x, start, update)):
        return update
    whole = _whole_axes(_dims(x, rank), _dims(update, rank))
    if all(whole):
        return update
    sizes = _sizes(update, whole, start.dtype)
    begin = _clamped(start, _sizes(x, whole, start.dtype), sizes)
    mask = sum(is_whole << axis for axis, is_whole in enumerate(whole))
    box = begin, op.AddV2(begin, sizes), [1] * rank
    return op.TensorStridedSliceUpdate(x, *box, update, begin_mask=mask, end_mask=mask)


@without_xla(
    EXACT,
    example=[
        case(x=f32[2, 5, 3], update=f32[2, 2, 3], start=[1, 4, -1]),
        case(x=f32[None, 4], update=f32[1, 2], start=i64[2].between(-2, 6)),
    ],
    declines=case(x=f32, update=f32, start=i32[None]),
)
def public_update_slice(x: Tensor, update: Tensor, start: Tensor) -> Rewrite:
    """The new kernel writes in place if nothing else holds the tensor."""
    return op.XlaDynamicUpdateSlice(x, update, start).to(updated(x, update, start)).one_way()


@computed
def sliced(x: Value, start: Value, sizes: Value, out: Value) -> Expr:
    if not (rank := _rank(x, start, out)):
        return x
    outer, inner = _dims(x, rank), _dims(out, rank)
    whole = _whole_axes(outer, inner)
    cut = [
        (0, 0) if is_whole else pair for is_whole, *pair in zip(whole, outer, inner, strict=True)
    ]
    if all(map(is_static, cut)):
        begin = _clamped(start, *np.array(cut, start.dtype.numpy).T)
    else:
        begin = _clamped(start, op.Shape(x, out_type=start.dtype), sizes)
    return op.Slice(x, begin, sizes)


@without_xla(
    EXACT,
    example=[
        case(x=f32[2, 5, 3], start=[1, 4, -1], sizes=[2, 2, 1]),
        case(x=f32[None, 4], start=i32[2].between(-2, 6), sizes=[1, 2]),
    ],
    declines=case(x=f32, start=i32[None], sizes=i32[None]),
)
def public_slice(x: Tensor, start: Tensor, sizes: Tensor, out: Result) -> Rewrite:
    return op.XlaDynamicSlice(x, start, sizes).to(sliced(x, start, sizes, out)).one_way()
