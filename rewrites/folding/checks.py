"""Comparisons whose outcome is known, and the checks that then cannot fail."""

import numpy as np

from rewrites.folding.bounds import bounds
from rewrites.folding.uniform import filled
from rewrites.language import *
from rewrites.language.dims import is_static
from rewrites.ops import COMPARISONS, NUMERIC_CHECKS

checks = RuleSet("check_removal", priority=Phase.FOLDING)

HOLDS_FOR = {
    "Less": {-1},
    "LessEqual": {-1, 0},
    "Equal": {0},
    "NotEqual": {-1, 1},
    "GreaterEqual": {0, 1},
    "Greater": {1},
}
"""The signs of `a - b` at which each comparison is true."""

_X = f32[None, 3]


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _signs(a: Value, b: Value) -> set[int]:
    """Those that `a - b` may have."""
    if a == b:
        return {0}
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return set(range(_sign(a_low - b_high), _sign(a_high - b_low) + 1))


def _outcome(op: str, signs: set[int]) -> bool:
    require(signs <= HOLDS_FOR[op] or not signs & HOLDS_FOR[op], "it may come out either way")
    return signs <= HOLDS_FOR[op]


@computed
def outcome(compare: Node) -> bool:
    can_fail = compare.attrs.get("incompatible_shape_error", True)
    require(can_fail, "unequal shapes give an answer too")
    return _outcome(compare.op, _signs(*compare.inputs))


@checks(
    EXACT,
    example=[
        case(a=op.FloorMod(i32[None], 5), b=5, f="Less"),
        case(a=op.StringToHashBucketFast(string[2], num_buckets=9), b=0, f="GreaterEqual"),
        case(a=op.Size(f32), b=-1, f="Equal"),
    ],
    declines=[case(a=op.FloorMod(i32[None], 5), b=4, f="Less"), case(a=_X, b=_X, f="Equal")],
)
def compare_bounded(a: Tensor, b: Tensor, out: Result, f: Like = like(COMPARISONS)) -> Rewrite:
    return Op(f, a, b).to(filled(outcome(f), out, a, b)).when(a.dtype.is_integer)


@computed
def outcomes(compare: Node) -> np.ndarray:
    a, b = (np.array(x.items, object) for x in compare.inputs)
    require(len(a) == len(b), "the vectors differ in length")
    signs = [
        {_sign(p - q)} if is_static((p, q)) else {0} if p is not None and p == q else {-1, 0, 1}
        for p, q in zip(a, b, strict=True)
    ]
    return np.reshape([_outcome(compare.op, s) for s in signs], compare.output.shape).astype(bool)


@checks(
    EXACT,
    example=case(a=op.Shape(_X), b=op.Shape(op.Pad(_X, [[0, 0], [0, 1]])), f="LessEqual"),
    declines=case(a=op.Shape(_X), b=op.Shape(f32[None, 3]), f="Equal"),
)
def compare_shapes(a: Tensor, b: Tensor, f: Like = like(COMPARISONS)) -> Rewrite:
    return Op(f, a, b).to(outcomes(f)).when(a.dtype.is_integer)


@checks(EXACT, example=case(holds=True, data=[_X]), declines=case(holds=boolean[()], data=[_X]))
def assert_true(holds: Const, data: Many) -> Rewrite:
    return Op("Assert", holds, *data).to(op.NoOp()).when(holds.is_all(True), holds.is_scalar)


@computed
def outside(data: list[Value], holds: Value) -> list[Expr]:
    """The same values, as they are before they enter the branch."""
    entering = op.Switch(Any("x"), holds)[Attr("side")]
    return [found["x"] if (found := match_of(x, entering)) else x.literal for x in data]


_HOLDS = boolean[()]


@checks(
    EXACT, cpu_only=True, example=case(holds=_HOLDS, data=[op.Switch(_X, _HOLDS)[0]], f="Assert")
)
def unguard_assert(holds: Tensor, data: Many, f: Like = like("Assert")) -> Rewrite:
    """A v1 Assert stands in a cond. One Switch is enough to slow the executor for a whole graph."""
    no, also_no, yes = (op.Switch(holds, holds)[port] for port in (0, 0, 1))
    guarded = op.Merge(op.After(no, f(also_no, *data)), yes)
    return guarded.to(op.After(holds, f(holds, *outside(data, holds)))).simplifying()


@checks(
    EXACT,
    example=case(c=[1.0, 2.0], check=op.CheckNumerics(message="")),
    declines=case(c=[1.0, np.inf], check=op.CheckNumerics(message="")),
)
def check_finite_constant(c: Const, check: Like = like(NUMERIC_CHECKS)) -> Rewrite:
    return check(c).to(c).when(c.magnitude < np.inf)


@computed
def has_shape(x: Value, wanted: tuple[int, ...] | None) -> bool:
    if wanted is None:
        return True
    return x.rank == len(wanted) and all(w in (-1, d) for w, d in zip(wanted, x.shape, strict=True))


@checks(EXACT, example=case(x=_X, shape=[None, 3]), declines=case(x=_X, shape=[3, 3]))
def ensure_known_shape(x: Tensor, shape: Attr) -> Rewrite:
    return op.EnsureShape(x, shape=shape).to(x).when(has_shape(x, shape))
