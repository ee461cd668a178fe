"""A Pack moves above matrix products and convolutions."""

from rewrites.batching.hoisting import differ, hoisting, several
from rewrites.batching.stacking import is_shared, moved, operand, reshaped, stacked, without
from rewrites.language import *
from rewrites.language.dims import product
from rewrites.layers.samples import CONV_OP
from rewrites.ops import DENSE, FLAGS


def flips(f: Node) -> tuple[bool, bool]:
    """Whether the product transposes its left and its right operand."""
    left, right = FLAGS[f.op]
    return f[left], f[right]


@computed
def batched(f: Node, xs: list[Value], ws: list[Value], out: Value, axis: int) -> Expr:
    left, right = flips(f)
    require(out.dtype.is_real or f.op != "MatMul" or not (left or right), "it would conjugate")
    at = min(axis, out.rank - 3)
    result = op.BatchMatMulV2(operand(xs, out, at), operand(ws, out, at), adj_x=left, adj_y=right)
    return moved(result, out.rank, at, axis)


@computed
def taller(f: Node, xs: list[Value], ws: list[Value], out: Value, axis: int) -> Op:
    """Shared weights: the inputs are further rows."""
    require(is_shared(ws) and ws[0].rank == 2, "the weights are not one matrix")
    require(not flips(f)[0] and axis < out.rank - 1, "the rows would not stay whole")
    rows = reshaped(stacked(xs, axis), [product(out.shape[:-1]), xs[0].shape[-1]])
    return reshaped(f(rows, ws[0]), out.shape)


@computed
def wider(f: Node, xs: list[Value], ws: list[Value], out: Value, axis: int) -> Expr:
    """A shared input: the weights are further columns."""
    require(is_shared(xs), "the inputs differ")
    require(all(w.rank == 2 and w.same_shape(ws[0]) for w in ws), "the weights are not alike")
    *rows, columns = without(out.shape, axis)
    wide = f(xs[0], op.Concat(*ws, axis=0 if flips(f)[1] else 1))
    return moved(reshaped(wide, [*rows, len(ws), columns]), out.rank, len(rows), axis)


@hoisting(
    ROUNDING,
    example=[
        case(xs=several(f32[None, 3]), ws=several(f32[3, 4]), axis=1, f="MatMul"),
        case(xs=several(f32[2, 3]), ws=[f32[4, 3]] * 3, axis=1, f=op.MatMul(transpose_b=True)),
        case(xs=[f32[3, 2]] * 3, ws=several(f32[3, 4]), axis=2, f=op.MatMul(transpose_a=True)),
        case(xs=several(f32[5, 2, 3]), ws=several(f32[3, 4]), axis=0, f="BatchMatMulV2"),
    ],
    declines=case(xs=[f32[2, 2]] * 2, ws=[f32[2, 2]] * 2, axis=0, f="MatMul"),
)
def pack_matmul(xs: Many, ws: Many, axis: Axis, out: Result, f: Like = like(DENSE)) -> Rewrite:
    forms = either(*(form(f, xs, ws, out, axis) for form in (batched, taller, wider)))
    return op.Pack(*each(Op(f, xs, ws)), axis=axis).to(forms).when(differ(xs, ws))


@computed
def as_one_batch(f: Node, xs: list[Value], w: Value, out: Value, axis: int) -> Op:
    require(axis <= 1 and xs[0].size != 0, "the images would not stay whole")
    images = reshaped(stacked(xs, axis), [product(out.shape[:2]), *xs[0].shape[1:]])
    return reshaped(f(images, w), out.shape)


_VALID = CONV_OP(padding="VALID")


@hoisting(ROUNDING, example=case(xs=several(f32[2, 4, 4, 2]), w=f32[3, 3, 2, 3], axis=1, f=_VALID))
def pack_convolution(
    xs: Many, w: Tensor, axis: Axis, out: Result, f: Like = like("Conv2D")
) -> Rewrite:
    return op.Pack(*each(Op(f, xs, w)), axis=axis).to(as_one_batch(f, xs, w, out, axis))
