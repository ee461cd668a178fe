"""Taking the maximum or minimum first, so that a monotonic function has less to do."""

from rewrites import ops
from rewrites.language import *

monotonic = RuleSet("optimize_max_or_min_of_monotonic", priority=Phase.REORDERING)


EXTREMUM = like("Max", "Min")
POOL = like(ops.MAX_POOLS)
ON_INTEGERS = like("Invert", "Relu", "Relu6", "Sign")
ON_FLOATS = like(ops.RISING, ops.FALLING, ops.RISING_FROM_A_BOUND)
IN_DOMAIN = like(ops.RISING, ops.FALLING, ops.RISING_IN_DOMAIN, ops.FALLING_IN_DOMAIN)


@computed
def reduced_first(reduce: Node, f: Node) -> Expr:
    require(f.attrs.get("alpha", 1) > 0, "the slope is not positive")
    first = reduce.renamed(ops.OPPOSITE) if f.op in ops.FALLING | ops.FALLING_IN_DOMAIN else reduce
    return f(first(f.inputs[0], *reduce.inputs[1:]))


@computed
def reduced_sizes(x: Value, axes: Value) -> list[Dim]:
    if not axes.is_const:
        return list(x.shape)
    require(all(-x.rank <= axis < x.rank for axis in axes.ints), "an axis is out of range")
    return [x.shape[axis] for axis in axes.ints]


@computed
def is_never_empty(x: Value, axes: Value) -> bool:
    """An empty reduction gives a filler, to which the function must not be applied."""
    return all(size > 0 for size in reduced_sizes(x, axes))


@computed
def may_have_elements(x: Value, axes: Value) -> bool:
    return not x.has_rank or 0 not in reduced_sizes(x, axes)


@monotonic(
    EXACT,
    example=case(x=i32[None, 3], axes=1, f="Invert", m="Max"),
    declines=case(x=i32[None, 3], axes=0, f="Relu", m="Max"),
)
def integer_extremum(x: Tensor, axes: Tensor, f: Like = ON_INTEGERS, m: Like = EXTREMUM) -> Rewrite:
    """Neg is not among them: it leaves the smallest integer where it is."""
    return m(f(x), axes).to(reduced_first(m, f)).when(x.dtype.is_integer, is_never_empty(x, axes))


@monotonic(
    ROUNDING,
    example=[
        case(x=f32[None, 3], axes=[-1], f="Tanh", m="Max"),
        case(x=f32[2, 3], axes=[0], f="Neg", m=op.Min(keep_dims=True)),
        case(x=f32[2, 3], axes=[1], f="Sqrt", m="Min"),
    ],
    declines=[
        case(x=f32[None, 3], axes=[0], f="Sigmoid", m="Max"),
        case(x=f32[2, 3], axes=[1], f="Sqrt", m="Max"),
        case(x=f32[3], axes=[0], f=op.LeakyRelu(alpha=-1.0), m="Max"),
        case(x=i8[3], axes=[0], f="Neg", m="Max"),
        case(x=f64[3], axes=[0], f="Erf", m="Max"),
    ],
)
def extremum_first(x: Tensor, axes: Tensor, f: Like = ON_FLOATS, m: Like = EXTREMUM) -> Rewrite:
    """In double precision Erf makes NaN of an infinity, which it would hide."""
    keeps_nan = (m.op == "Min") | ~f.op.is_in(*sorted(ops.RISING_FROM_A_BOUND))
    has_ends = (x.dtype != "float64") | (f.op != "Erf")
    guards = x.dtype.is_floating, keeps_nan, has_ends, is_never_empty(x, axes)
    return m(f(x), axes).to(reduced_first(m, f)).when(*guards)


@monotonic(
    FAST_MATH,
    example=case(x=f32[None, 3].between(1, 4), axes=[0], f="Rsqrt", m="Max"),
    declines=case(x=f32[0, 3], axes=[0], f="Sqrt", m="Max"),
)
def extremum_in_domain(x: Tensor, axes: Tensor, f: Like = IN_DOMAIN, m: Like = EXTREMUM) -> Rewrite:
    """The extremum of nothing is infinite, so an unknown size is taken not to be 0."""
    guards = x.dtype.is_floating, may_have_elements(x, axes)
    return m(f(x), axes).to(reduced_first(m, f)).when(*guards)


WINDOW = op.MaxPool(ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


@monotonic(
    FAST_MATH,
    example=case(x=f32[1, 4, 3, 2], rest=[], f="Tanh", pool=WINDOW),
    declines=case(x=f32[1, 4, 3, 2], rest=[], f=op.LeakyRelu(alpha=-1.0), pool=WINDOW),
)
def pool_first(
    x: Tensor, rest: Many, f: Like = like(ops.RISING, ops.RISING_IN_DOMAIN), pool: Like = POOL
) -> Rewrite:
    """A window of nothing but NaN or -Inf gives the lowest finite number."""
    return pool(f(x), *rest).to(reduced_first(pool, f)).when(pool["padding"] != "EXPLICIT")


@monotonic(
    EXACT,
    example=case(x=f32[2, 3], axis=1, f="Neg", arg="ArgMax"),
    declines=case(x=i8[2, 3], axis=1, f="Neg", arg="ArgMax"),
)
def position_of_extremum(
    x: Tensor, axis: Tensor, f: Like = like("Neg", "Invert"), arg: Like = like(ops.ARG_EXTREMA)
) -> Rewrite:
    """Any other function rounds some neighbours to one value, and the first of a tie wins."""
    reverses = x.dtype.is_floating | (f.op == "Invert")
    return arg(f(x), axis).to(arg.renamed(ops.OPPOSITE)(x, axis)).when(reverses)
