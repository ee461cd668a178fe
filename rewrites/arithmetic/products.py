"""What a matrix product or a convolution can absorb from its inputs."""

from rewrites.arithmetic.transposes import permutation
from rewrites.language import *
from rewrites.layers.samples import CONV_OP
from rewrites.layers.weighted import HEADROOM, bears_scale
from rewrites.ops import ADJOINT, CONVOLUTIONS, FLAGS, MOVES, TRANSPOSES

transposed = RuleSet("fold_transpose_into_matmul", priority=Phase.ABSORBING)
scaled = RuleSet("fold_multiply_into_conv", priority=Phase.ABSORBING)

MATMUL = like(FLAGS.keys() - {"BatchMatMul"})

KEEPING_A_SCALE = through(MOVES, "Pad", "SpaceToBatchND", "BatchToSpaceND")
"""They move data, or add zeros to it."""

SCALE_RANGE = 2.0**40
"""Weights that are scaled by more than this, up or down, are left alone."""


@computed
def flagged(matmul: Node, head: list[Value], transpose: Node, tail: list[Value]) -> Expr:
    x, perm = transpose.inputs
    axes, flags = permutation(perm), FLAGS[matmul.op]
    last = len(axes) - 1
    require(axes == [*range(last - 1), last, last - 1], "it is no swap of the last two axes")
    is_alike = (flags is ADJOINT) == (transpose.op == "ConjugateTranspose")
    require(is_alike or not x.dtype.is_complex, "only one of the two conjugates")
    flag = flags[len(head)]
    return matmul(*head, x, *tail, **{flag: not matmul[flag]})


@transposed(
    EXACT,
    example=case(a=[], x=i32[3, 2], p=[1, 0], b=[i32[3, 4]], t="Transpose", f="MatMul"),
    declines=case(a=[], x=f32[3, 2], p=[1, 0], b=[f32[3, 4]], t="Transpose", f="MatMul"),
)
def integer_transpose_as_flag(
    a: Many, x: Tensor, p: Const, b: Many, t: Like = like(TRANSPOSES), f: Like = MATMUL
) -> Rewrite:
    return f(*a, t(x, p), *b).to(flagged(f, a, t, b)).when(x.dtype.is_integer)


@transposed(
    ROUNDING,
    example=[
        case(a=[f32[2, 3]], x=f32[4, 3], p=[1, 0], b=[], t="Transpose", f="MatMul"),
        case(a=[], x=c64[2, 3], p=[1, 0], b=[c64[2, 2]], t="ConjugateTranspose", f="BatchMatMulV2"),
    ],
    declines=[
        case(a=[], x=c64[2, 2], p=[1, 0], b=[c64[2, 2]], t="Transpose", f="BatchMatMulV2"),
        case(a=[], x=f32[2, 2, 2], p=[1, 0, 2], b=[f32[2, 2]], t="Transpose", f="BatchMatMulV2"),
    ],
)
def transpose_as_flag(
    a: Many, x: Tensor, p: Const, b: Many, t: Like = like(TRANSPOSES), f: Like = MATMUL
) -> Rewrite:
    """The kernel for another layout may sum in another order."""
    return f(*a, t(x, p), *b).to(flagged(f, a, t, b))


@computed
def takes_factor(w: Value, by: Node, k: Value, out: Value) -> bool:
    factor = float(k.fill) if by.op == "Mul" else 1 / float(k.fill)
    return abs(factor) <= HEADROOM and bears_scale(w, factor, out, of_inputs=True)


IMAGE = f32[2, 3, 3, 3]
_CONV = {"w": f32[2, 2, 3, 3], "conv": CONV_OP()}


@scaled(
    ROUNDING,
    example=[
        case(x=IMAGE, k=0.5, by="Mul", **_CONV),
        case(x=IMAGE, k=255, by="RealDiv", path=lambda x: op.Transpose(x, [0, 2, 3, 1]), **_CONV),
    ],
    declines=[
        case(x=2, k=op.Abs(IMAGE), by="RealDiv", **_CONV),
        case(x=f32[2, 3, 3, 1], k=[2, 2, 2], by="Mul", **_CONV),
        case(x=f16[2, 3, 3, 3], k=2, by="Mul", **_CONV | {"w": f16[2, 2, 3, 3]}),
        case(x=IMAGE, k=1e-10, by="Mul", **_CONV | {"w": [[[[1e-30], [1.0], [1.0]]]]}),
    ],
)
def scalar_into_filter(
    x: Tensor,
    k: Uniform,
    w: Const,
    out: Result,
    by: Like = like("Mul", "RealDiv"),
    path: Through = KEEPING_A_SCALE,
    conv: Like = like(CONVOLUTIONS),
) -> Rewrite:
    size = computed(abs)(k.fill)
    is_moderate = (size < SCALE_RANGE) & (size > 1 / SCALE_RANGE)
    rewrite = conv(path(by(x, k)), w).to(conv(path(x), by(w, k.fill)))
    guards = w.dtype.is_full_precision, is_moderate, k.broadcasts_into(x)
    return rewrite.when(*guards, takes_factor(w, by, k, out))
