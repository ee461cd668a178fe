"""XLA's ops that pad a tensor, give it more axes or just hand it on."""

from rewrites.language import *
from rewrites.language.slicing import indexed
from rewrites.xla import without_xla

MAX_PADDED_RANK = 6


@computed
def padded(x: Value, filler: Value, before: Value, after: Value) -> Expr:
    """A negative padding crops."""
    pairs = list(zip(before.ints, after.ints, strict=True))
    require(0 < len(pairs) <= MAX_PADDED_RANK, "the kernel does not take this rank")
    wide = op.PadV2(x, [[max(a, 0), max(b, 0)] for a, b in pairs], filler)
    if min(map(min, pairs)) >= 0:
        return wide
    return indexed(wide, [slice(max(-a, 0) or None, min(b, 0) or None, 1) for a, b in pairs])


@without_xla(
    EXACT,
    example=[
        case(x=f32[2, 3], filler=1.5, before=[1, 0], after=[0, 2], between=[0, 0]),
        case(x=f32[None, 3], filler=f32[()], before=[1, -1], after=[-1, 2], between=[0, 0]),
    ],
    declines=case(x=f32[2, 3], filler=1.5, before=[1, 0], after=[0, 2], between=[0, 1]),
)
def public_pad(x: Tensor, filler: Tensor, before: Const, after: Const, between: Const) -> Rewrite:
    rewrite = op.XlaPad(x, filler, before, after, between).to(padded(x, filler, before, after))
    return rewrite.when(between.is_all(0), x.dtype.is_numeric | (x.dtype == "bool")).one_way()


@computed
def aligned(a: Value, b: Value, axes: Value, port: int) -> Expr:
    """The operand of the lower rank gets axes of size 1, so that its own lie at `axes`."""
    x = (a, b)[port]
    if not axes.size:
        return x
    require(axes.ints == sorted(set(axes.ints)), "the axes are out of order")
    result: Expr = x
    rank = max(a.rank, b.rank)
    for axis in sorted(set(range(rank)) - set(axes.ints)) if x.rank < rank else ():
        result = op.ExpandDims(result, axis)
    return result


@without_xla(
    EXACT,
    example=[case(a=f32[2, 3, 4], b=f32[3], axes=[1], port=port) for port in (0, 1)],
)
def public_broadcast(a: Tensor, b: Tensor, axes: Const, port: Attr) -> Rewrite:
    return op.XlaBroadcastHelper(a, b, axes)[port].to(aligned(a, b, axes, port)).one_way()


@without_xla(EXACT, example=case(xs=[f32[2], i32[3]], port=1))
def no_barrier(xs: Many, port: Attr) -> Rewrite:
    """It only holds back the compiler."""
    return op.XlaOptimizationBarrier(*xs)[port].to(xs[port]).one_way()
