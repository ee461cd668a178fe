"""Hazards of the runtime's arithmetic optimizer."""

import numpy as np

from rewrites import ops
from rewrites.arithmetic.transposes import is_identity
from rewrites.layers.samples import CONV_OP
from rewrites.runtime.entries import BOTH, FAILS, WRONG, Barrier, Mark, hazard
from rewrites.runtime.parts import *

_LIMITED = ops.RISING_IN_DOMAIN | ops.FALLING_IN_DOMAIN
_MONOTONIC = ops.RISING | ops.FALLING | _LIMITED
_SEGMENTS = {"SegmentMax", "SegmentMin", "UnsortedSegmentMax", "UnsortedSegmentMin"}
_EXTREMA = ops.ARG_EXTREMA | ops.MAX_POOLS | _SEGMENTS | {"Max", "Min"}


@unless
def _may_widen(exponent: Value, x: Value) -> bool:
    return exponent.broadcasts_into(x)


@hazard(WRONG, BOTH, Barrier("exponent"), example=op.Pow(f32[3, 1], np.full(4, 2, "f")))
def widening_exponent(x: Tensor, exponent: Const) -> Expr:
    """A power becomes a Square, a Sqrt or the like, and no longer takes its exponent's shape."""
    return Op("Pow", x, exponent).where(exponent.is_uniform, _may_widen(exponent, x))


@hazard(
    WRONG,
    BOTH,
    Barrier("exponent"),
    example=op.Pow(op.Log(f32[4].between(0, 0)), 0.5),
    is_inherited=True,
)
def root_of_infinity(exponent: Const) -> Expr:
    """A power of a half becomes a root, which is NaN for minus infinity."""
    return Op("Pow", Any(), exponent).where(exponent.is_all(0.5) | exponent.is_all(-0.5))


@hazard(WRONG, BOTH, Mark("extremum"), example=op.Max(op.Tanh(second(3, 4)), 1))
def extremum_of_later_port(x: Tensor, path: Through = through(_MONOTONIC)) -> Expr:
    """An extremum is taken before a monotonic function, of the first output of its source."""
    extremum = Op(_EXTREMA, Op(_MONOTONIC, path(x)), Variadic(Any()), alias="extremum")
    return extremum.where(on_later_port(x))


@unless
def _may_differ(extremum: Node, function: Node) -> bool:
    x = function.inputs[0]
    if function.op in _LIMITED or x.dtype.is_integer or extremum.op in _SEGMENTS:
        return False
    if extremum.op in ops.ARG_EXTREMA:
        return function.op != "Asinh"
    return extremum.op in ops.MAX_POOLS or all(x.shape[a] > 0 for a in extremum.inputs[1].ints)


@hazard(WRONG, BOTH, Mark("extremum"), example=op.Max(op.Sqrt(f32[3, 8]), 1), is_inherited=True)
def extremum_first(top: Like = like(_EXTREMA), function: Like = like(_MONOTONIC)) -> Expr:
    """An extremum is taken before a function that makes NaN, ties or wraps, or of no elements."""
    extremum = Op(top, Op(function), Variadic(Any()), alias="extremum")
    return extremum.where(_may_differ(top, function))


@computed
def _repeats_later_port(parts: list[Loaded]) -> bool:
    return len(parts) > 1 and len({x.source for x in parts}) == 1 and on_later_port(*parts[:1])


_HALF = op.Split(0, known(4, 3), num_split=2)[1]


@hazard(WRONG, BOTH, Mark("stack"), example=op.Sin(op.Pack(_HALF, _HALF)))
def tiled_later_port(parts: Many) -> Expr:
    """A stack of one tensor becomes a Tile of the first output of its source."""
    return Op("Pack", *parts, alias="stack").where(_repeats_later_port(parts))


@computed
def _repeats_branch(terms: list[Loaded]) -> bool:
    """The runtime first merges Switches that have the same inputs."""
    switches = [x.nodes(*ops.SWITCHES) for x in terms]
    if not (len(terms) > 1 and all(switches) and all(x.source[1] for x in terms)):
        return False
    return len({tuple(nodes[0].inputs) for nodes in switches}) == 1


_SIDES = op.Switch(f32[4], op.Greater(f32[()].between(1, 2), 0.0))


@hazard(FAILS, BOTH, Barrier("terms"), example=op.Merge(_SIDES[0], _SIDES[1] + _SIDES[1])[0])
def doubled_branch(terms: Many) -> Expr:
    """A sum of one tensor becomes a product, whose factor waits for the other side of a Switch."""
    total = Op((*SUM, "AddN"), *terms, alias="sum")
    return total.where(_repeats_branch(terms))


@hazard(FAILS, BOTH, Mark("product"), example=op.Abs(known(0, 1)) * np.ones((1, 4), "f"))
def tiled_nothing(x: Tensor, ones: Const) -> Expr:
    """A product with ones becomes a Tile, whose multiples come from a division by each size."""
    product = CommutativeOp("Mul", x, ones, alias="product")
    return product.where(ones.rank > 0, ones.is_all(1), computed(lambda x: 0 in x.shape)(x))


_STACK = op.Pack(known(2, 3), known(2, 3))


@hazard(
    WRONG,
    BOTH,
    Mark("slice"),
    example=op.StridedSlice(_STACK, [1, 0], [2, 0], [1, 1], new_axis_mask=2),
)
def slice_of_stack() -> Expr:
    """A slice of a stack becomes one of the stacked tensors, without the axes that it adds."""
    taken = Op("StridedSlice", Op("Pack"), Variadic(Any()), alias="slice")
    return taken.where(lambda node: node["new_axis_mask"])


def _shows_order(out: Loaded) -> bool:
    return bool(is_amplified(out) or (out.op in SUM and nears_pole(out)))


_HUGE = op.EnsureShape(f32[1].between(1e8, 2e8), shape=[1])


@hazard(
    WRONG,
    BOTH,
    Mark("inner"),
    example=op.Sign(known(8) + _HUGE + op.Minimum(-_HUGE, 0.0)),
    is_inherited=True,
    at=_shows_order,
)
def reordered_operands() -> Expr:
    """The operands of a sum or a product are sorted by size, before a step or a pole."""
    total = CommutativeOp(SUM, Op((*SUM, "AddN"), alias="inner"), Any())
    product = CommutativeOp("Mul", Op("Mul", alias="inner"), Any())
    return one_of(total, product).where(sole_reader(Tensor("inner")))


@hazard(FAILS, BOTH, Mark("difference"), example=op.Square(i8[4] - i8[4]))
def squared_small_integers(out: Result) -> Expr:
    """A squared difference becomes one op, which small and unsigned integers lack."""
    difference = Op("Sub", alias="difference")
    squared = one_of(Op("Square", difference), Op("Mul", difference, difference))
    return squared.where(out.dtype.is_integer, out.dtype != "int32", out.dtype != "int64")


@hazard(
    WRONG, BOTH, Mark("inner"), example=op.Bitcast(op.Bitcast(i32[3], type="int16"), type="int8")
)
def merged_bitcasts(out: Result, x: Tensor) -> Expr:
    """Two bitcasts become one, although each adds or removes an axis."""
    inner, width = Op("Bitcast", x, alias="inner"), Tensor("inner").dtype.size
    return Op("Bitcast", inner).where(x.dtype.size != width, out.dtype.size != width)


@hazard(WRONG, BOTH, Mark("inner"), example=op.Reshape(op.Reshape(f32[0, 6], [0, 4, 6]), [0, -1]))
def merged_empty_reshapes(shape: Const) -> Expr:
    """Two reshapes of nothing become one, although a -1 then stands for other sizes."""
    is_open = computed(lambda shape: {0, -1} <= {*shape.ints})
    return Op("Reshape", Op("Reshape", alias="inner"), shape).where(is_open(shape))


@hazard(
    FAILS,
    BOTH,
    Barrier("order"),
    example=op.Neg(op.ConjugateTranspose(c64[2, 3], [0, 1])),
    fetched="ConjugateTranspose",
)
def conjugated_in_place(order: Const) -> Expr:
    """A ConjugateTranspose that moves nothing becomes a Conj, and aborts if it is fetched too."""
    return Op("ConjugateTranspose", Any(), order).where(is_identity(order))


@hazard(WRONG, BOTH, Mark("root"), example=op.TruncateDiv(f32[8], op.Sqrt(f32[8].between(1, 2))))
def truncation_by_root() -> Expr:
    """A TruncateDiv by a root becomes a product with an Rsqrt, and no longer rounds."""
    return Op("TruncateDiv", Any(), Op("Sqrt", alias="root"))


_WHOLE = op.Cast(i32[64].between(1, 200), DstT="float32")


@hazard(
    WRONG,
    BOTH,
    Mark("root"),
    example=op.Floor(_WHOLE / op.Sqrt(op.Square(_WHOLE))),
    is_inherited=True,
)
def root_before_step(out: Result) -> Expr:
    """A division by a root becomes a product, whose last digit an op such as Floor shows."""
    return Op((*QUOTIENT, "Xdivy"), Any(), Op("Sqrt", alias="root")).where(is_amplified(out))


_FAINT = f32[2, 2, 3, 4].between(1e-25, 2e-25).const


@hazard(
    WRONG,
    BOTH,
    Mark("product"),
    example=CONV_OP(f32[1, 3, 3, 3].between(1e25, 2e25) * 1e-25, _FAINT),
)
def factor_into_filter(factor: Const, w: Const) -> Expr:
    """A scalar factor of an image goes into the filter, even if that overflows or vanishes."""
    product = CommutativeOp(PRODUCT, Any(), factor, alias="product")
    image = through("Reshape", "Transpose")(product.where(factor.size == 1, is_extreme(factor)))
    return Op(("Conv2D", "Conv3D"), image, w)


@hazard(
    WRONG,
    BOTH,
    Mark("comparison"),
    example=op.LogicalNot(op.Less(op.Log(f32[8]), 0.0)),
    is_inherited=True,
)
def negated_comparison(x: Tensor) -> Expr:
    """A negated comparison becomes the opposite one, which differs for NaN."""
    comparison = Op(sorted(ops.MIRRORED), x, Any(), alias="comparison")
    return Op("LogicalNot", comparison).where(x.dtype.is_floating)


@hazard(
    WRONG,
    BOTH,
    Barrier("inner"),
    example=op.Log(op.Softmax(f32[3, 4].between(-200, 200))),
    is_inherited=True,
)
def kept_digits(one: Const) -> Expr:
    """LogSoftmax, Log1p and Expm1 replace their long forms, and keep digits that those lose."""
    return one_of(
        Op("Log", Op("Softmax", alias="inner")),
        Op("Log", CommutativeOp(SUM, Any(), one, alias="inner")).where(one.is_all(1)),
        Op("Sub", Op("Exp", alias="inner"), one).where(one.is_all(1)),
    )
