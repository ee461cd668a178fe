"""Hazards of the runtime's constant folding, which also moves constants to where they can fold."""

import numpy as np

from rewrites.layers.samples import CONV_OP
from rewrites.ops import BATCH_NORMS
from rewrites.runtime.entries import BOTH, FAILS, WRONG, Barrier, Mark, hazard
from rewrites.runtime.parts import *

SIGNED_SUM = (*SUM, "Sub")

TINY, LARGE = 1e-3, 1e2
"""Beside values near 1, a term beyond these loses its own digits, or takes theirs."""

MAX_SPREADS = 1e3
"""How far a mean may lie from 0 before folding it into an offset costs the fourth digit."""

_WHOLE = op.Cast(i32[64].between(1, 9), DstT="float32")


@computed
def _inverts_inexactly(divisor: Value) -> bool:
    return divisor.dtype.is_floating and bool(np.any(np.frexp(sizes(divisor))[0] != 0.5))


@hazard(
    WRONG,
    BOTH,
    Barrier("divisor"),
    example=op.Floor(op.Abs(_WHOLE * 41.0) / 41.0),
    is_inherited=True,
    at=is_amplified,
)
def reciprocal_before_step(divisor: Const) -> Expr:
    """A division by a constant becomes a product, whose last digit an op such as Floor shows."""
    quotient = Op((*QUOTIENT, "Xdivy"), Any(), divisor)
    return quotient.where(_inverts_inexactly(divisor))


@computed
def _lacks_reciprocal(divisor: Value) -> bool:
    if not is_extreme(divisor):
        return False
    least = np.finfo(np.float32 if divisor.dtype == "bfloat16" else divisor.dtype.numpy).tiny
    return bool(np.any(np.abs(np.log(sizes(divisor))) > -np.log(float(least))))


@hazard(WRONG, BOTH, Barrier("divisor"), example=f32[8].between(1e38, 3e38) / 2e38)
def reciprocal_out_of_range(divisor: Const) -> Expr:
    """A division by a constant becomes a product, even if the reciprocal is out of range."""
    return Op((*QUOTIENT, "Xdivy"), Any(), divisor).where(_lacks_reciprocal(divisor))


@hazard(WRONG, BOTH, Barrier("divisor"), example=op.TruncateDiv(known(8), 1.0))
def truncation_by_one(divisor: Const) -> Expr:
    """A TruncateDiv by 1 is dropped, although it rounds floats."""
    return Op("TruncateDiv", Any(), divisor).where(divisor.dtype.is_floating, divisor.is_all(1))


@hazard(FAILS, BOTH, Barrier("zero"), example=0 - op.EnsureShape(u8[8], shape=[8]))
def negated_unsigned(out: Result) -> Expr:
    """A subtraction from 0 becomes a Neg, which unsigned integers lack."""
    zero = Any().where(lambda x: x.is_all(0))
    zeros = named("zero", zero, Op("ZerosLike"), Op("Fill", Any(), zero))
    return Op("Sub", zeros, Any()).where(out.dtype.is_integer, ~out.dtype.is_signed)


def _pushed_down(family: tuple[str, ...], constant: Const) -> Expr:
    """The runtime swaps the constant with an operand of the inner op."""
    inner = Op(family, alias="inner").where(lambda node: not node.output.is_const)
    outer = one_of(Op(family, inner, constant), Op(family, constant, inner))
    return outer.where(constant.dtype.is_floating, sole_reader(Tensor("inner")))


@computed
def _loses_digits(out: Value, inner: Value, term: Value) -> bool:
    node = inner.nodes(*SIGNED_SUM)[-1]
    terms = [sizes(x).max(initial=0) for x in (term, *node.inputs) if x.is_const]
    may_cancel = node.op == "Sub" and len(terms) == 1
    return may_cancel or max(terms) > LARGE or 0 < terms[0] < TINY or nears_pole(out)


@hazard(WRONG, BOTH, Mark("inner"), example=op.Log(2.0 - op.Minimum(_WHOLE, 2.0) + 1e-8))
def regrouped_term(out: Result, inner: Tensor, term: Const) -> Expr:
    """A constant term is moved into the sum before it: a guard is absorbed, or digits cancel."""
    return _pushed_down(SIGNED_SUM, term).where(_loses_digits(out, inner, term))


@computed
def _leaves_range(*products: Value) -> bool:
    nodes = (node for product in products for node in product.nodes(*PRODUCT))
    return any(is_extreme(x) for node in nodes for x in node.inputs)


@hazard(WRONG, BOTH, Mark("inner"), example=f32[8].between(1e-30, 2e-30) * 1e25 * 1e25)
def regrouped_factor(out: Result) -> Expr:
    """The factors of a product are regrouped, even if some of them overflow or vanish together."""
    inner = Op(PRODUCT, alias="inner")
    outer = one_of(Op(PRODUCT, inner, Any()), Op(PRODUCT, Any(), inner))
    return outer.where(_leaves_range(out, inner), sole_reader(inner))


@hazard(
    WRONG,
    BOTH,
    Mark("inner"),
    example=op.Floor(op.Cast(i32[64].between(1, 200), DstT="float32") * 0.7 * (1 / 0.07)),
    is_inherited=True,
    at=is_amplified,
)
def regrouped_before_step(constant: Const) -> Expr:
    """A constant is moved into a sum or a product, whose last digit an op such as Floor shows."""
    return one_of(_pushed_down(SIGNED_SUM, constant), _pushed_down(PRODUCT, constant))


@hazard(FAILS, BOTH, Mark("inner"), example=op.BiasAdd(known(2, 4), known(4)) + f32[1].const)
def swapped_bias(constant: Const, vector: Tensor) -> Expr:
    """A constant term changes places with a computed bias, whatever their sizes and formats."""
    computed_bias = vector.where(~vector.is_const)
    added = Op("BiasAdd", Any(), computed_bias, alias="inner")
    summed = CommutativeOp(SUM, Any(), computed_bias, alias="inner").where(vector.rank == 1)
    return one_of(
        CommutativeOp(SUM, added, constant), Op("BiasAdd", one_of(added, summed), constant)
    )


@unless
def _takes_no_bias(constant: Value, biased: Value) -> bool:
    """The runtime leaves one of another rank alone."""
    node = biased.nodes("BiasAdd")[-1]
    channels = -1 if node["data_format"] == "NHWC" else 1
    if constant.rank < 2 or constant.shape[channels] == node.inputs[1].shape[0]:
        return True
    return constant.rank != biased.rank


@hazard(FAILS, BOTH, Mark("inner"), example=op.BiasAdd(known(3, 4), f32[4].const) + f32[3, 1].const)
def biased_term(constant: Const, inner: Tensor) -> Expr:
    """A bias moves to a constant term of its input's rank, even if that broadcasts its channels."""
    added = Op("BiasAdd", Any(), Any(), alias="inner")
    return CommutativeOp(SUM, added, constant).where(_takes_no_bias(constant, inner))


@hazard(
    WRONG,
    BOTH,
    Mark("convolution"),
    example=CONV_OP(f32[2, 5, 5, 4].const, known(2, 2, 4, 4)) * f32[4].const,
)
def factor_into_convolution(factor: Const, w: Tensor) -> Expr:
    """A factor goes into a convolution's constant, be that the image, or the product not finite."""
    conv = Op(("Conv2D", "Conv3D"), Any("x"), w, alias="convolution")
    is_misplaced = Tensor("x").is_const | (w.is_const & is_extreme(factor))
    return one_of(
        one_of(CommutativeOp("Mul", conv, factor), Op(QUOTIENT, conv, factor)).where(is_misplaced),
        CommutativeOp("MulNoNan", conv, factor),
    )


@computed
def _is_off_centre(norm: Node, mean: Value, variance: Value) -> bool:
    spread = np.sqrt(np.abs(variance.value) + norm["epsilon"])
    return not norm["is_training"] and bool(np.any(np.abs(mean.value) > MAX_SPREADS * spread))


_FAR = f32[4].between(1e5, 1e5 + 2).const


@hazard(
    WRONG,
    BOTH,
    Barrier("statistics", "Snapshot"),
    example=op.FusedBatchNormV3(
        f32[2, 3, 3, 4].between(1e5, 1e5 + 2),
        *(f32[4].const, f32[4].const, _FAR, f32[4].between(0.5, 1).const),
        is_training=False,
        U="float32",
    ),
)
def folded_mean(statistics: Many, norm: Like = like(BATCH_NORMS)) -> Expr:
    """A constant batch norm becomes a scale and an offset, which cancel if the mean is large."""
    return Op(norm, Any(), *statistics).where(_is_off_centre(norm, statistics[2], statistics[3]))


@computed
def _has_large_constant(terms: list[Value]) -> bool:
    constants = [x for x in terms if x.is_const and x.dtype.is_floating]
    return len(terms) > 2 and any(sizes(x).max(initial=0) > LARGE for x in constants)


@hazard(
    WRONG,
    BOTH,
    Barrier("terms"),
    example=op.AddN(np.full(4, 1e8, "f"), f32[4].between(-1e8 - 1, -1e8 + 1), np.ones(4, "f")),
)
def reordered_terms(terms: Many) -> Expr:
    """The constants of an AddN are added first, and its inputs are sorted by name."""
    return Op("AddN", *terms).where(_has_large_constant(terms))
