"""Where a repeated operand meets one that differs by row, the op itself repeats it."""

from collections.abc import Sequence

from rewrites.batching.products import flips
from rewrites.batching.stacking import MAX_RANK
from rewrites.language import *
from rewrites.layout.products import reshaped
from rewrites.layout.transposes import inverse
from rewrites.ops import BINARY
from rewrites.repeats.kinds import direct_repeats, is_broadcast, once
from rewrites.repeats.samples import CANDIDATES, per_candidate


def _has(x: Value, axis: int, size: Dim) -> bool:
    """Whether it brings that size, on an axis counted from the end, without being tiled to it."""
    return -axis <= x.rank and x.shape[axis] == size and x.rank + axis not in direct_repeats(x)


@computed
def untiled(f: Node) -> Op:
    require(f.attrs.get("incompatible_shape_error", True), "a misfit gives a scalar")
    operands, whole = list(f.inputs), 2 * (f.op == "BatchMatMulV2")
    for at, x in enumerate(f.inputs):
        for _ in range(x.rank):
            for axis, repeat in direct_repeats(x).items():
                is_kept = any(_has(other, axis - x.rank, x.shape[axis]) for other in operands)
                if is_kept and is_broadcast(repeat) and axis < x.rank - whole:
                    operands[at] = x = repeat.core
                    break
    require(operands != list(f.inputs), "no operand is tiled to a size that another has")
    require(f.output.rank <= MAX_RANK, "kernels do not broadcast over so many axes")
    return f(*operands)


_ROW, _OWN = per_candidate(f32[1, 4]), op.ExpandDims(CANDIDATES, 1)


@once(
    ROUNDING,
    example=[
        case(f="Sub", xs=[_ROW, CANDIDATES]),
        case(f="Mul", xs=[op.Tile(_OWN, [1, 3, 1]), per_candidate(f32[1, 3, 4])]),
        case(f="SelectV2", xs=[per_candidate(boolean[1, 4]), CANDIDATES, 0.0]),
        case(f="BatchMatMulV2", xs=[_OWN, per_candidate(f32[1, 4, 2])]),
    ],
    declines=case(f="Sub", xs=[_ROW, f32[None, 4]]),
)
def broadcast_for_tile(xs: Many, f: Like = like(BINARY, "SelectV2", "BatchMatMulV2")) -> Rewrite:
    return f(*xs).to(untiled(f))


def _permuted(x: Expr, order: Sequence[int]) -> Expr:
    return x if list(order) == sorted(order) else op.Transpose(x, list(order))


@computed
def as_more_rows(f: Node) -> Expr:
    (a, b), (left, right), out = f.inputs, flips(f), f.output
    require(a.rank == b.rank and out.dtype.is_floating, "the ranks differ, or these are no floats")
    shared = [at for at in range(a.rank - 2) if (a.shape[at] == 1) != (b.shape[at] == 1)]
    require(shared and a.rank <= MAX_RANK, "no operand is shared by a batch")
    axis, rows, columns = shared[0], a.rank - 2, a.rank - 1
    if is_swapped := a.shape[axis] == 1:
        a, b, left, right = b, a, not right, not left
    batch = [*(at for at in range(rows) if at != axis), axis]
    order = [*batch, *((columns, rows) if left else (rows, columns))]
    back = [*batch, *((columns, rows) if is_swapped else (rows, columns))]
    *others, count, height, depth = (a.shape[at] for at in order)
    ordered, matrix = _permuted(a, order), op.Squeeze(b, squeeze_dims=[axis])
    if height == 1:
        tall = op.Squeeze(ordered, squeeze_dims=[rows])
    else:
        tall = reshaped(ordered, [*others, count * height, depth], a)
    if others:
        found = op.BatchMatMulV2(tall, matrix, adj_y=right)
    else:
        found = op.MatMul(tall, matrix, transpose_b=right)
    if height == 1:
        return _permuted(op.ExpandDims(found, rows), inverse(back))
    return _permuted(reshaped(found, [out.shape[at] for at in back], out), inverse(back))


@once(
    ROUNDING,
    example=[
        case(a=f32[None, 1, None], b=f32[1, None, 3], f="BatchMatMulV2"),
        case(a=f32[1, 5, 3], b=f32[None, 3, 2], f="BatchMatMulV2"),
        case(a=f32[None, 2, 3, 4], b=f32[1, 2, 5, 4], f=op.BatchMatMulV2(adj_y=True)),
        case(a=f32[2, 3, 4, 2], b=f32[2, 1, 4, 5], f=op.BatchMatMulV2(adj_x=True)),
    ],
    declines=case(a=f32[2, 3, 4], b=f32[2, 4, 5], f="BatchMatMulV2"),
)
def batch_as_rows(a: Tensor, b: Tensor, f: Like = like("BatchMatMulV2")) -> Rewrite:
    """Many small products with one matrix, such as the user's keys, are one large product."""
    return f(a, b).to(as_more_rows(f))


@computed
def as_product(f: Node, a: Value, b: Value, axes: tuple[int, ...]) -> Op:
    require(a.rank == b.rank < MAX_RANK and axes == (a.rank - 1,), "it sums no rows of both")
    require(a.shape[-1] == b.shape[-1] != 1 and a.dtype.is_full_precision, "it is no dot product")
    is_shared = any((m == 1) != (n == 1) for m, n in zip(a.shape, b.shape, strict=True))
    require(is_shared and not (a.is_const or b.is_const), "no row meets several others")
    dots = op.BatchMatMulV2(op.ExpandDims(a, -2), op.ExpandDims(b, -2), adj_y=True)
    return op.Squeeze(dots, squeeze_dims=[a.rank] if f["keep_dims"] else [a.rank - 1, a.rank])


@once(
    ROUNDING,
    example=[
        case(a=CANDIDATES, b=f32[1, 4], axes=[1], f=op.Sum(keep_dims=True)),
        case(a=f32[None, 1, 4], b=f32[1, 3, 4], axes=[-1], f="Sum"),
    ],
    declines=case(a=f32[2, 4], b=f32[2, 4], axes=[1], f="Sum"),
)
def dots_with_shared_rows(a: Tensor, b: Tensor, axes: Axes, f: Like = like("Sum")) -> Rewrite:
    return f(a * b, axes).to(as_product(f, a, b, axes))
