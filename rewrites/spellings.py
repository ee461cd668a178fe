"""Old and rare spellings of an op read as the usual one, which is all that other rules know."""

from rewrites.language import *

spelling = RuleSet("spellings", priority=Phase.SPELLING)


@spelling(EXACT, example=case(x=f32[2], y=f32[2]), declines=case(x=string[2], y=string[2]))
def add_as_v2(x: Tensor, y: Tensor) -> Rewrite:
    return Op("Add", x, y).to(x + y).when(x.dtype.is_numeric)


@spelling(EXACT, example=case(x=f32[2], y=f32[2]), declines=case(x=i32[2], y=i32[2].between(1, 9)))
def div_as_real_div(x: Tensor, y: Tensor) -> Rewrite:
    return op.Div(x, y).to(x / y).when(x.dtype.is_floating | x.dtype.is_complex)


@spelling(EXACT, example=case(x=f32[2]))
def inv_as_reciprocal(x: Tensor) -> Rewrite:
    return op.Inv(x).to(op.Reciprocal(x))


@spelling(EXACT, example=case(axis=-1, parts=[f32[2, 1], f32[2, 3]]))
def concat_as_v2(axis: Tensor, parts: Many) -> Rewrite:
    return Op("Concat", axis, *parts).to(op.Concat(*parts, axis=axis))


@spelling(EXACT, example=case(table=f32[5, 2], ids=i32[3].between(0, 5)))
def gather_as_v2(table: Tensor, ids: Tensor) -> Rewrite:
    return op.Gather(table, ids).to(op.GatherV2(table, ids, 0))


@spelling(
    EXACT,
    example=case(a=f32[2, 3, 4], b=f32[2, 4, 1], old="BatchMatMul"),
    declines=case(a=i8[1, 2, 2], b=i8[1, 2, 2], old=op.BatchMatMulV3(Tout="int32")),
)
def batch_matmul_as_v2(
    a: Tensor, b: Tensor, out: Result, old: Like = like("BatchMatMul", "BatchMatMulV3")
) -> Rewrite:
    rewrite = old(a, b).to(old.renamed("BatchMatMulV2")(a, b))
    return rewrite.when(a.dtype == out.dtype, b.dtype == out.dtype)


@spelling(
    EXACT,
    example=case(x=f32[2], paddings=[[1, 2]], zero=0.0),
    declines=case(x=f32[2], paddings=[[1, 2]], zero=-0.0),
)
def pad_v2_as_pad(x: Tensor, paddings: Tensor, zero: Const) -> Rewrite:
    return op.PadV2(x, paddings, zero).to(op.Pad(x, paddings)).when(zero.is_positive_zero)
