"""Shapes that are computed at run time, though much of them is known before."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import numpy as np

from rewrites.language import *
from rewrites.language.dims import Unknown, is_static, reshape_target
from rewrites.language.slicing import indexed
from rewrites.ops import names

shapes = RuleSet("shape_folding", priority=Phase.FOLDING)

ON_SHAPES = like(names("Shape Size Cast StridedSlice Slice GatherV2 Prod Pack ConcatV2 Sub"))

_X = f32[None, 3, 4]
_ROWS = indexed(op.Shape(_X), [0])


@shapes(
    EXACT,
    example=[case(x=_X, shape=op.Pack(_ROWS, 12)), case(x=_X, shape=op.Pack(_ROWS, -1, 2))],
    declines=[case(x=_X, shape=[-1, 12]), case(x=f32[None, None], shape=i32[2].between(3, 4))],
)
def reshape_by_constant(x: Tensor, shape: Tensor, out: Result) -> Rewrite:
    """The one size that is not known becomes -1."""
    known = op.Reshape(x, computed(reshape_target)(out.shape))
    return op.Reshape(x, shape).to(known).when(~shape.is_const).simplifying()


def size_of(dim: Dim, user: Value, dtype: DType) -> Expr | np.generic:
    if isinstance(dim, int):
        return dtype.numpy.type(dim)
    sources = [user.source_of(Unknown((symbol,))) for symbol in dim.symbols]
    factors = [indexed(op.Shape(x, out_type=dtype), [axis]) for x, axis in sources]
    size = reduce(mul, factors)
    return size if dim.factor == 1 else size * dim.factor


def shape_vector(dims: Sequence[Dim], user: Value, dtype: DType) -> Expr | np.ndarray:
    """These sizes as a tensor, read from the first tensors that have them."""
    if is_static(dims):
        return np.array(dims, dtype.numpy)
    first = next(dim for dim in dims if isinstance(dim, Unknown))
    x, _ = user.source_of(Unknown(first.symbols[:1]))
    for start in range(x.rank):
        if x.shape[start : start + len(dims)] == tuple(dims):
            whole = op.Shape(x, out_type=dtype)
            part = slice(start, start + len(dims), 1)
            return whole if len(dims) == x.rank else indexed(whole, [part])
    return op.Pack(*[size_of(dim, user, dtype) for dim in dims])


@computed
def from_sources(sizes: Value) -> Expr | np.ndarray | np.generic:
    dims = [item for item in sizes.items if item is not None]
    require(len(dims) == len(sizes.items), "a size is not known")
    if sizes.is_scalar:
        return size_of(dims[0], sizes, sizes.dtype)
    return shape_vector(dims, sizes, sizes.dtype)


@shapes(
    EXACT,
    example=[
        case(f="Shape", inputs=[op.Relu(_X)]),
        case(f="Size", inputs=[op.Relu(f32[None, 2, None])]),
        case(f="GatherV2", inputs=[op.Shape(op.Exp(_X)), [2, 0], 0]),
    ],
)
def read_sizes_at_source(inputs: Many, out: Result, f: Like = ON_SHAPES) -> Rewrite:
    """Equal sizes then merge, and no Shape keeps a tensor from being fused or folded away."""
    return f(*inputs).to(from_sources(out))
