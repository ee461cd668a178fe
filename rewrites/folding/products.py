"""The constant factors and divisors of a product become one."""

import numpy as np

from rewrites.folding.chains import chain, link, links, pushdown
from rewrites.language import *
from rewrites.language.patterns import Route

(MUL, MULS), (LINK, RUN) = link("Mul"), link("Mul", "RealDiv")

_X, _N = f32[None, 2], i32[None, 2]


def _normal(numbers: np.ndarray, dtype: DType) -> np.ndarray:
    """In this dtype. Declines where that overflows or underflows; the kernels flush to zero."""
    limits, sizes = np.finfo(dtype.numpy), np.abs(numbers)
    require(((limits.tiny <= sizes) & (sizes <= limits.max)).all(), "a factor is out of range")
    return np.asarray(numbers, dtype.numpy)


@computed
def scaled_once(last: list[Node], path: Route, x: Value) -> Op:
    is_whole = x.dtype.is_integer
    factor, is_inverted = np.ones((), x.dtype.numpy if is_whole else np.float64), False
    for name, value, is_first in links(last, path):
        is_div = name != "Mul"
        size = np.prod(np.broadcast_shapes(factor.shape, value.shape))
        require(size <= max(factor.size, value.size), "the constants would grow")
        with np.errstate(all="ignore"):
            divides = is_inverted != (is_div and not is_first)
            factor = np.asarray(factor / value if divides else factor * value)
        if not is_whole:
            _normal(value, x.dtype)
            _normal(factor, DType("float64"))
        is_inverted ^= is_div and is_first
    factor = factor if is_whole else _normal(factor, x.dtype)
    return factor / x if is_inverted else x * factor


@pushdown(
    EXACT,
    example=case(x=_N, path=lambda x: x * [1, 2], a=3, b=-5),
    declines=case(x=_X, a=3.0, b=5.0),
)
def merge_whole_factors(
    x: Tensor, a: Const, b: Const, out: Result, f: Like = MUL, g: Like = MUL, path: Through = MULS
) -> Rewrite:
    return chain(f, g, path(x), a, b, out, scaled_once([f, g], path, x)).when(out.dtype.is_integer)


@pushdown(
    ROUNDING,
    example=[
        case(x=_X, g="RealDiv", a=3.0, f="Mul", b=[2.0, 5.0]),
        case(x=_X, path=lambda x: 2.0 / x, g="Mul", a=0.3, f="RealDiv", b=7.0),
    ],
    declines=[
        case(x=_X, g="Mul", a=1e-30, f="Mul", b=1e-30),
        case(x=f16[2], g="Mul", a=3.0, f="Mul", b=5.0),
    ],
)
def merge_factors(
    x: Tensor, a: Const, b: Const, out: Result, f: Like = LINK, g: Like = LINK, path: Through = RUN
) -> Rewrite:
    once = scaled_once([f, g], path, x)
    return chain(f, g, path(x), a, b, out, once).when(out.dtype.is_full_precision)


@computed
def inverse(c: Value, *, exactly: bool) -> np.ndarray:
    value = _normal(c.value, c.dtype)
    require((np.abs(np.frexp(value)[0]) == 0.5).all() == exactly, "that is another rule's divisor")
    return _normal(1 / value.astype(np.float64), c.dtype)


@pushdown(EXACT, example=case(x=_X, c=[4.0, -0.5]), declines=case(x=_X, c=3.0))
def divide_by_power_of_two(x: Tensor, c: Const) -> Rewrite:
    return (x / c).to(x * inverse(c, exactly=True)).when(x.dtype.is_full_precision)


@pushdown(ROUNDING, example=case(x=_X, c=3.0), declines=[case(x=_X, c=0.0), case(x=_X, c=3e38)])
def divide_by_constant(x: Tensor, c: Const) -> Rewrite:
    return (x / c).to(x * inverse(c, exactly=False)).when(x.dtype.is_full_precision)
