"""Tensors of one number, however they are spelled, and the shapes that they bring with them."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from rewrites.folding.shapes import shape_vector
from rewrites.language import *
from rewrites.language.dims import fits_into, is_static, reshape_target
from rewrites.ops import COMPARISONS, ROUNDED_ALIKE, names

uniform = RuleSet("uniform_tensors", priority=Phase.FOLDING)

WITH_SCALARS = COMPARISONS | names("AddV2 Sub Mul RealDiv SquaredDifference FloorDiv FloorMod")
"""Their kernels give the same bits for a scalar as for a tensor full of it."""


@named_pattern
def shaped_after(model: Value) -> Iterator[Expr]:
    """It is made to have the model's shape, which holds even if no rank is known."""
    yield Op(("ZerosLike", "OnesLike"), model)
    yield op.Fill(op.Shape(model), Any())


@computed
def fits(x: Value, other: Value) -> bool:
    """Whether broadcasting `x` against `other` is proven to leave the other's shape."""
    if x.has_rank and other.has_rank:
        return fits_into(x.shape, other.shape)
    return x == other or x.is_scalar or matches(x, shaped_after(other))


@computed
def widened(x: Value, out: Value, *dropped: Value) -> Expr:
    """`x` with the shape that the dropped operands would have broadcast it to."""
    if all(fits(operand, x) for operand in dropped):
        return x
    if x.size == out.size and out.shape[out.rank - x.rank :] == x.shape:
        return op.Reshape(x, reshape_target(out.shape))
    require(is_static(out.shape), "the other operand may widen the result")
    return op.BroadcastTo(x, list(out.shape))


@computed
def filled(number: bool | int | np.generic, out: Value, *operands: Value) -> Expr:
    """One number in the shape of `out`, which is that of the operands broadcast together."""
    scalar = np.array(number, out.dtype.numpy)
    with suppress(Declined):
        return op.Fill(shape_vector(out.shape, out, DType("int32")), scalar)
    widest = next((x for x in operands if all(fits(other, x) for other in operands)), None)
    if widest is None:
        raise Declined("the shape of the result is not known")
    fill = match_of(widest, op.Fill(Any("shape"), Any()))
    return op.Fill(fill["shape"] if fill else op.Shape(widest), scalar)


@uniform(
    EXACT,
    example=[
        case(f="Neg", operands=[op.OnesLike(f32)]),
        case(f="Mul", operands=[op.OnesLike(f32[None, 2]), 3.0]),
    ],
    declines=case(f="Mul", operands=[op.OnesLike(f32[None]), f32[None]]),
)
def fill_with_result(operands: Many, out: Result, f: Like = like(ROUNDED_ALIKE)) -> Rewrite:
    return f(*operands).to(filled(out.fill, out, *operands)).when(out.is_uniform)


@computed
def with_scalars(f: Node) -> Op:
    for at, x in enumerate(f.inputs):
        others = [*f.inputs[:at], *f.inputs[at + 1 :]]
        if x.is_uniform and not x.is_scalar and any(fits(x, other) for other in others):
            return f(*others[:at], np.array(x.fill, x.dtype.numpy), *others[at:])
    raise Declined("no operand is one number in a shape that another has too")


_X = f32[None, 3]


@uniform(
    EXACT,
    example=[
        case(f="Mul", x=_X, number=op.Fill(op.Shape(_X), 2.0)),
        case(f="Less", x=_X, number=[2.0, 2.0, 2.0]),
    ],
    declines=case(f="Mul", x=f32[3], number=op.OnesLike(_X)),
)
def broadcast_right_scalar(x: Tensor, number: Uniform, f: Like = like(WITH_SCALARS)) -> Rewrite:
    return Op(f, x, number).to(with_scalars(f))


@uniform(EXACT, example=case(f="Sub", x=_X, number=op.OnesLike(_X)))
def broadcast_left_scalar(x: Tensor, number: Uniform, f: Like = like(WITH_SCALARS)) -> Rewrite:
    return Op(f, number, x).to(with_scalars(f))


@uniform(EXACT, example=case(c=boolean[None, 3], a=op.ZerosLike(_X), b=_X))
def select_scalar(c: Tensor, a: Tensor, b: Tensor, f: Like = like("SelectV2")) -> Rewrite:
    return f(c, a, b).to(with_scalars(f))
