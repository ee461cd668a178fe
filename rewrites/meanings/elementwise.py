"""Ops that compute each element by itself. The solver knows the few that no formula defines."""

from collections.abc import Callable
from functools import partial, reduce
from math import inf
from operator import add, mul

from rewrites.meanings.kinds import Curve, Each
from rewrites.meanings.scalars import (
    FLOATS,
    PARTS,
    Scalar,
    cast,
    complex_of,
    conjugate,
    constant,
    equal,
    function,
    make,
    maximum,
    minimum,
    parts,
    roughly,
    select,
    unordered,
)

MAX_EXPONENT = 16

log, sqrt = (partial(function, op) for op in ("Log", "Sqrt"))


def exp(x: Scalar) -> Scalar:
    if x.dtype not in PARTS:
        return function("Exp", x)
    return complex_of(*(exp(x.args[0]) * function(op, x.args[1]) for op in ("Cos", "Sin")))


def primitive(op: str) -> Each:
    return Each(partial(function, op))


def bitwise(op: str) -> Each:
    return Each(lambda x, y: unordered(op, x.dtype, (x, y)))


def _is_inexact(x: Scalar) -> bool:
    return x.dtype in FLOATS or x.dtype in PARTS


def division(op: str, of_floats: Callable[[Scalar, Scalar], Scalar] | None = None) -> Each:
    def formula(x: Scalar, y: Scalar) -> Scalar:
        return of_floats(x, y) if of_floats and _is_inexact(x) else function(op, x, y)

    return Each(formula, fails=lambda _, y: equal(y, 0))


def _whole_power(x: Scalar, exponent: int) -> Scalar:
    return reduce(mul, [x] * exponent) if exponent else x.like(1)


def _known(x: Scalar) -> float | None:
    real, *imaginary = parts(x)
    is_real = all(part.op == "Const" and not part.tag for part in imaginary)
    return real.tag if is_real and real.op == "Const" else None


def _power(x: Scalar, y: Scalar) -> Scalar:
    exponent = _known(y)
    if exponent in range(MAX_EXPONENT) and not _is_inexact(x):
        return _whole_power(x, int(y.tag))
    if exponent in (0, 1) and x.dtype in FLOATS:
        return maximum(x, x) if exponent else x.like(1)  # Either may flush a denormal, or not.
    return function("Pow", x, y)


def real_power(x: Scalar, y: Scalar) -> Scalar:
    """Pow itself, unless the exponent is whole or a half."""
    exponent = _known(y)
    if exponent is not None and abs(exponent) in range(MAX_EXPONENT):
        power = _whole_power(x, int(abs(exponent)))
    elif exponent in (0.5, -0.5) and x.dtype in FLOATS:
        power = select(equal(x, -inf), -x, sqrt(x))
    else:
        return function("Pow", x, y)
    return power if exponent >= 0 else 1 / power


def _squared_difference(x: Scalar, y: Scalar) -> Scalar:
    return conjugate(x - y) * (x - y)


def _sign(x: Scalar) -> Scalar:
    if x.dtype in PARTS:
        return function("Sign", x)
    rest = maximum(function("Abs", x), 0) if x.dtype in FLOATS else 0  # NaN, or a denormal.
    return select(x > 0, x.like(1), select(x < 0, x.like(-1), rest))


def _clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """What a bound of NaN does depends on its shape."""
    clipped = maximum(minimum(x, high), low)
    if x.dtype not in FLOATS or all(b.op == "Const" and b.tag == b.tag for b in (low, high)):
        return clipped
    return select(
        equal(low, low) & equal(high, high), clipped, function("ClipByValue", x, low, high)
    )


def _erfc(x: Scalar) -> Scalar:
    """In double precision, Erf makes NaN of an infinity."""
    erf = function("Erf", x)
    return 1 - (roughly(erf) if x.dtype == "float64" else erf)


def _is_inf(x: Scalar) -> Scalar:
    return equal(function("Abs", x), inf)


def is_finite(x: Scalar) -> Scalar:
    return function("Abs", x) < inf


def _bucket(x: Scalar, *, boundaries: tuple[float, ...]) -> Scalar:
    if x.dtype != "float32":
        return make("Opaque", "int32", (x,), ("Bucketize", boundaries))
    passed = (cast(~(x < boundary), "int32") for boundary in boundaries)
    return reduce(add, passed, constant(0, "int32"))


def _written(
    x: Scalar, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Scalar:
    return make("Opaque", "string", (x,), (precision, scientific, shortest, width, fill))


def hashed(op: str) -> Each:
    def formula(x: Scalar, *, num_buckets: int, key: tuple[int, ...] = ()) -> Scalar:
        number = make("Opaque", "int64", (x,), (op, key))
        return function("FloorMod", number, number.like(num_buckets))

    return Each(formula)


def _cast(x: Scalar, *, DstT: str, Truncate: bool) -> Scalar:
    if Truncate and x.dtype != DstT and _is_inexact(x) and _is_inexact(constant(0, DstT)):
        return make("Opaque", DstT, (x,), "Truncate")
    return cast(x, DstT)


ADD, SUB, MUL = Each(add), Each(lambda x, y: x - y), Each(mul)
NEG, SQUARE, CAST = Each(lambda x: -x), Each(lambda x: x * x), Each(_cast)
DIV = division("TruncateDiv", lambda x, y: x / y)
FLOOR_DIV = division("FloorDiv", lambda x, y: function("Floor", x / y))
DIV_NO_NAN = Each(lambda x, y: select(equal(y, 0), x.like(0), x / y))
MUL_NO_NAN = Each(lambda x, y: select(equal(y, 0), x.like(0), x * y))
XDIVY, XLOGY = primitive("Xdivy"), primitive("Xlogy")
POW = Each(_power, fails=lambda _, y: y < 0)
SQUARED_DIFFERENCE, SIGN, BUCKETIZE = Each(_squared_difference), Each(_sign), Each(_bucket)
MAXIMUM, MINIMUM, SELECT = Each(maximum), Each(minimum), Each(select)
RELU, RELU6 = Each(lambda x: maximum(x, 0)), Each(lambda x: minimum(maximum(x, 0), 6))
LEAKY_RELU = Each(lambda x, *, alpha: select(x > 0, x, x * alpha))
CLIP, AS_STRING = Each(_clip), Each(_written)
EQUAL, NOT_EQUAL = Each(equal), Each(lambda x, y: ~equal(x, y))
LESS, LESS_EQUAL = Each(lambda x, y: x < y), Each(lambda x, y: x <= y)
GREATER, GREATER_EQUAL = Each(lambda x, y: x > y), Each(lambda x, y: x >= y)
AND, OR, NOT = Each(lambda x, y: x & y), Each(lambda x, y: x | y), Each(lambda x: ~x)
IS_NAN, IS_INF, IS_FINITE = Each(lambda x: ~equal(x, x)), Each(_is_inf), Each(is_finite)
COMPLEX, CONJ = Each(complex_of), Each(conjugate)
REAL, IMAG = Each(lambda x: x.args[0]), Each(lambda x: x.args[1])

SMOOTH, ODD, EXP = Curve(), Curve(is_odd=True), Curve(of_complex=exp)
ABOVE_ZERO, ABOVE_ONE, WITHIN_ONE = (Curve(domain=ends) for ends in ((0, inf), (1, inf), (-1, 1)))
RSQRT = Curve(lambda x: 1 / sqrt(x), domain=(0, inf))
LOG1P = Curve(lambda x: log(x + 1), domain=(-1, inf))
EXPM1, ERFC = Curve(lambda x: exp(x) - 1), Curve(_erfc)
SIGMOID = Curve(lambda x: 1 / (1 + exp(-x)))
TANH = Curve(lambda x: 1 - 2 / (exp(x * 2) + 1))
SINH, COSH = Curve(lambda x: (exp(x) - exp(-x)) / 2), Curve(lambda x: (exp(x) + exp(-x)) / 2)
SOFTPLUS = Curve(lambda x: log(exp(x) + 1))
SOFTSIGN = Curve(lambda x: x / (function("Abs", x) + 1))
ELU = Curve(lambda x: select(x < 0, exp(x) - 1, x))
SELU = Curve(lambda x: select(x < 0, (exp(x) - 1) * 1.7580993408473768, x * 1.0507009873554805))
RECIPROCAL = primitive("Reciprocal")
ROUND = Each(lambda x: function("Rint", x) if x.dtype in FLOATS else x)

SPELLED: dict[Each, Callable[..., Scalar]] = {
    POW: real_power,
    RECIPROCAL: lambda x: 1 / x,
    XDIVY: lambda x, y: select(equal(x, 0), x.like(0), x / y),
    XLOGY: lambda x, y: select(equal(x, 0), x.like(0), x * log(y)),
}
"""Over the reals, the functions with poles whose bits no formula gives."""
