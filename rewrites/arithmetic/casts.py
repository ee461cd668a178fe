"""Casts that change nothing, and moving data while its dtype is small."""

from functools import partial

from rewrites.language import *
from rewrites.language.examples import Case, Spec
from rewrites.ops import EXACTLY_ROUNDED, MOVES, UNARY

bitcast = RuleSet("remove_redundant_bitcast", priority=Phase.FOLDING)
cast = RuleSet("remove_redundant_cast", priority=Phase.FOLDING)
reorder = RuleSet("reorder_cast_like_and_value_preserving", priority=Phase.REORDERING)

APPROXIMATED = UNARY - EXACTLY_ROUNDED - {"Cast"}


def is_movable(f: Node) -> bool:
    """Whether an element's result is the same wherever it stands, rounding aside.

    A float that does not fit a small integer saturates in a vector register, and wraps outside one.
    A function of a large complex number may overflow in a vector register alone.
    """
    if f.op in APPROXIMATED:
        return not f.inputs[0].dtype.is_complex
    is_small = f.op == "Cast" and f["DstT"] in ("int8", "uint8", "int16", "uint16", "uint32")
    return not (is_small and f.inputs[0].dtype.is_floating)


movable = partial(like, where=is_movable)

CAST_LIKE = movable("Cast", "Real", "Imag", "IsFinite", "IsInf", "IsNan", "Bucketize")
MOVE = like(MOVES - {"Split"})

WIDER = {
    "bool": ("int8", "uint8"),
    "int8": ("int16", "float16", "bfloat16"),
    "uint8": ("int16", "uint16", "float16", "bfloat16"),
    "int16": ("int32", "float32"),
    "uint16": ("int32", "uint32", "float32"),
    "int32": ("int64", "float64"),
    "uint32": ("int64", "uint64", "float64"),
    "float16": ("float32",),
    "bfloat16": ("float32",),
    "float32": ("float64", "complex64"),
    "float64": ("complex128",),
    "complex64": ("complex128",),
}
"""The next dtypes that hold every value of a dtype."""


@computed
def holds(wide: str, narrow: str) -> bool:
    return wide == narrow or any(holds(wide, step) for step in WIDER.get(narrow, ()))


@computed
def flushes_on_the_way(x: Value, via: DType, to: DType) -> bool:
    """A cast to or from double precision takes a denormal for zero."""
    singles = {"bfloat16", "float32", "complex64"}
    return via in ("float64", "complex128") and {x.dtype, to} <= singles


@computed
def cast_directly(x: Value, via: DType, to: DType) -> Expr:
    """Out of range, a float and an integer become different integers."""
    is_alike = via.is_integer or (via.is_floating and (to.is_floating or to == "bool"))
    require(is_alike or holds(to, x.dtype), f"{via} and {x.dtype} are cast to {to} differently")
    return x if to == x.dtype else op.Cast(x, DstT=to)


@cast(EXACT, example=case(x=f32[3], to="float32"), declines=case(x=f32[3], to="float16"))
def cast_to_same_dtype(x: Tensor, to: Attr) -> Rewrite:
    return Op("Cast", x, attrs={"DstT": to}).to(x).when(x.dtype == to)


@cast(
    EXACT,
    example=[case(x=f16[3], via="float32", to="float16"), case(x=u8[3], via="int64", to="float32")],
    declines=[
        case(x=i32[3], via="float32", to="int32"),
        case(x=f16[3], via="bfloat16", to="float16"),
        case(x=i32[3], via="float64", to="int8"),
        case(x=f32[3], via="float64", to="float32"),
    ],
)
def cast_detour(x: Tensor, via: Attr, to: Attr) -> Rewrite:
    detour = op.Cast(op.Cast(x, DstT=via), DstT=to)
    guards = holds(via, x.dtype), ~flushes_on_the_way(x, via, to)
    return detour.to(cast_directly(x, via, to)).when(*guards).simplifying()


@cast(
    ROUNDING,
    example=case(x=f32[3], via="float64", to="float32"),
    declines=case(x=f64[3], via="float32", to="float64"),
)
def detour_through_doubles(x: Tensor, via: Attr, to: Attr) -> Rewrite:
    """A denormal no longer becomes zero."""
    detour = op.Cast(op.Cast(x, DstT=via), DstT=to)
    guards = holds(via, x.dtype), flushes_on_the_way(x, via, to)
    return detour.to(cast_directly(x, via, to)).when(*guards).simplifying()


@bitcast(EXACT, example=case(x=f32[3], to="float32"), declines=case(x=f32[3], to="int32"))
def bitcast_to_same_dtype(x: Tensor, to: Attr) -> Rewrite:
    return op.Bitcast(x, type=to).to(x).when(x.dtype == to)


@bitcast(
    EXACT,
    example=[case(x=f32[3], via="uint8", to="int32"), case(x=i32[3], via="uint32", to="int8")],
    declines=case(x=i32[3], via="int16", to="int8"),
)
def merge_bitcasts(x: Tensor, via: Attr, to: Attr) -> Rewrite:
    """Each change of width adds or takes an axis, so three widths give another shape."""
    keeps_shape = (x.dtype.size == via.size) | (via.size == to.size) | (x.dtype.size == to.size)
    twice = op.Bitcast(op.Bitcast(x, type=via), type=to)
    return twice.to(op.Bitcast(x, type=to)).when(keeps_shape).simplifying()


def _moved(x: Spec, to: str) -> Case:
    return case(x=x[2, 3], rest=[[1, 0]], f=op.Cast(DstT=to), move="Transpose")


@reorder(EXACT, example=_moved(u8, "float32"), declines=_moved(f32, "float16"))
def move_before_widening(
    x: Tensor, rest: Many, out: Result, f: Like = CAST_LIKE, move: Like = MOVE
) -> Rewrite:
    is_wider = x.dtype.size < out.dtype.size
    return move(f(x), *rest).to(f(move(x, *rest))).when(is_wider)


@reorder(
    EXACT, example=_moved(f32, "float16"), declines=[_moved(u8, "float32"), _moved(f32, "uint8")]
)
def move_after_narrowing(
    x: Tensor, rest: Many, out: Result, f: Like = CAST_LIKE, move: Like = MOVE
) -> Rewrite:
    is_narrower = out.dtype.size < x.dtype.size
    return f(move(x, *rest)).to(move(f(x), *rest)).when(is_narrower)
