"""Transposes and reshapes that a matrix product can absorb."""

from collections.abc import Sequence

from rewrites.arithmetic.transposes import permutation
from rewrites.folding.shapes import shape_vector
from rewrites.language import *
from rewrites.language.dims import is_static, product, reshape_target
from rewrites.layout.transposes import inverse

products = RuleSet("absorb_layout_in_matmul", level=2, priority=Phase.LAYOUT)

BATCHED = like("BatchMatMulV2")


def reshaped(x: Expr, shape: Sequence[Dim], user: Value) -> Op:
    """Sizes that are not known are read from the tensors on the way to `user`."""
    if sum(not isinstance(size, int) for size in shape) < 2:
        return op.Reshape(x, reshape_target(shape))
    return op.Reshape(x, shape_vector(shape, user, DType("int32")))


@computed
def swapped(perm: list[int]) -> list[int]:
    """With its last two axes exchanged."""
    return [*perm[:-2], perm[-1], perm[-2]]


@computed
def swaps_matrices(p: Value) -> bool:
    return p.size > 2 and swapped(permutation(p)) == list(range(int(p.size)))


@products(
    ROUNDING,
    example=case(a=f32[2, 3, 4], b=f32[2, 4, 5], p=[0, 2, 1], f="BatchMatMulV2"),
    declines=case(a=f32[2, 3, 4], b=f32[2, 4, 5], p=[1, 0, 2], f="BatchMatMulV2"),
)
def transposed_product(a: Tensor, b: Tensor, p: Const, f: Like = BATCHED) -> Rewrite:
    turned = f(b, a, adj_x=~f["adj_y"], adj_y=~f["adj_x"])
    return op.Transpose(f(a, b), p).to(turned).when(swaps_matrices(p), a.dtype.is_floating)


@computed
def with_whole_rows(f: Node) -> Op:
    operands: list[Expr] = list(f.inputs)
    flags = {}
    for at, flag in enumerate(("adj_x", "adj_y")):
        for node in f.inputs[at].nodes("Transpose")[:1]:
            perm = permutation(node.inputs[1])
            if len(perm) > 2 and perm[-2] == len(perm) - 1:
                operands[at] = op.Transpose(node.inputs[0], swapped(perm))
                flags[flag] = not f[flag]
    require(flags and f.output.dtype.is_floating, "no operand's rows are torn apart")
    return f(*operands, **flags)


_HEADS = f32[2, 3, 2, 4]


@products(
    ROUNDING,
    example=case(a=f32[2, 2, 5, 4], b=op.Transpose(_HEADS, [0, 2, 3, 1]), f="BatchMatMulV2"),
    declines=case(a=f32[2, 2, 5, 3], b=op.Transpose(_HEADS, [0, 2, 1, 3]), f="BatchMatMulV2"),
)
def transpose_whole_rows(a: Tensor, b: Tensor, f: Like = BATCHED) -> Rewrite:
    """A transpose that leaves the last axis last is a fast copy; the product does the rest."""
    return f(a, b).to(with_whole_rows(f))


@computed
def on_rows(f: Node) -> Op:
    x, w = f.inputs
    require(w.rank == 2 < x.rank and not f["adj_x"], "it is no stack of rows times one matrix")
    require(x.dtype.is_floating and int(w.size) > 0, "the matrix is empty, or not of floats")
    depth, width = w.shape[::-1] if f["adj_y"] else w.shape
    require(x.shape[-1] == depth, "the rows are not known to fit")
    rows = op.MatMul(op.Reshape(x, [-1, depth]), w, transpose_b=f["adj_y"])
    return reshaped(rows, [*x.shape[:-1], width], x)


@products(
    ROUNDING,
    priority=Phase.LEAN_FORMS,
    same_terms=True,
    example=[
        case(x=f32[None, 2, 3], w=f32[3, 4], f="BatchMatMulV2"),
        case(x=f32[None, None, 3], w=f32[4, 3], f=op.BatchMatMulV2(adj_y=True)),
    ],
    declines=case(x=f32[2, 2, 3], w=f32[2, 3, 4], f="BatchMatMulV2"),
)
def batched_rows_as_matmul(x: Tensor, w: Tensor, f: Like = BATCHED) -> Rewrite:
    """One large product is faster than many small ones, and the runtime fuses what follows it."""
    return f(x, w).to(on_rows(f))


@products(
    ROUNDING,
    priority=Phase.SPELLING - 1,  # Folding would make the stack a second copy of the weights.
    same_terms=True,
    example=case(x=f32[None, 2, 3], w=f32[4, 3], f=op.BatchMatMulV2(adj_y=True)),
    declines=case(x=f32[2, 3], w=f32[3, 4], f="BatchMatMulV2"),
)
def unstacked_weights(x: Tensor, w: Tensor, f: Like = BATCHED) -> Rewrite:
    """A list that holds one matrix becomes a stack when it is passed to `tf.matmul`."""
    return f(x, op.Pack(w, axis=0)).to(f(x, w)).when(w.rank == 2, x.rank > 2)


@computed
def with_rows_permuted(w: Value, x: Value, perm: list[int], flat: Value) -> Op:
    features = x.shape[1:]
    require(perm[0] == 0 and is_static(features), "it moves the batch, or a size is not known")
    require(flat.shape[1] == product(features) == w.shape[0], "it does not flatten each example")
    require(int(w.size) > 0, "the matrix is empty")
    grid = op.Reshape(w, [*(x.shape[axis] for axis in perm[1:]), w.shape[1]])
    order = [*inverse([axis - 1 for axis in perm[1:]]), len(features)]
    return op.Reshape(op.Transpose(grid, order), list(w.shape))


@products(
    ROUNDING,
    example=case(x=f32[None, 2, 3, 4], p=[0, 3, 1, 2], shape=[-1, 24], w=f32[24, 2]),
    declines=case(x=f32[None, 2, 3, 4], p=[0, 3, 1, 2], shape=[-1, 12], w=f32[12, 2]),
)
def transpose_into_weights(x: Tensor, p: Const, shape: Tensor, w: Const) -> Rewrite:
    """Before an image is flattened for a dense layer, its layout matters only to the weights."""
    flat = op.Reshape(op.Transpose(x, p), shape)
    return (flat @ w).to(op.Reshape(x, shape) @ with_rows_permuted(w, x, permutation(p), flat))


@products(
    ROUNDING,
    example=case(a=f32[2, 3, 4], b=f32[2, 4, 5], c=0.125, f="BatchMatMulV2"),
    declines=case(a=f32[2, 3, 4], b=f32[2, 4, 5], c=1e30, f="BatchMatMulV2"),
)
def scale_before_product(a: Tensor, b: Tensor, c: Const, f: Like = BATCHED) -> Rewrite:
    """Attention's factor then moves on, past transposes and reshapes, into the query's weights."""
    guards = c.is_scalar, c.dtype.is_full_precision, c.magnitude > 1e-6, c.magnitude < 1
    return (f(a, b) * c).to(f(a * c, b)).when(*guards)
