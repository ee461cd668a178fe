"""The constant terms of a sum become one, in an AddN and along a chain of additions."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from rewrites.folding.chains import chain, link, links, pushdown
from rewrites.folding.constants import folding
from rewrites.language import *
from rewrites.language.dims import fits_into
from rewrites.language.patterns import Route
from rewrites.ops import AGGREGATES

SPREAD = 64
"""How far constants may differ in size, and their sum fall short of them, to count as alike."""

LINK, RUN = link("AddV2", "Sub", "BiasAdd")


def _total(terms: Sequence[np.ndarray], dtype: DType, numerics: Numerics) -> np.ndarray:
    """Declines unless the numerics allow it to be added in the place of its terms."""
    require(dtype.is_integer == (numerics is EXACT), f"that is another rule's case for {dtype}")
    with np.errstate(all="ignore"):
        total = np.asarray(reduce(np.add, terms), dtype.numpy)
    if numerics is not EXACT:
        require(np.isfinite(total).all(), "the sum of the constants is not finite")
    if numerics is ROUNDING:
        require(dtype.is_full_precision, f"{dtype} rounds too soon to regroup")
        largest = reduce(np.maximum, map(np.abs, terms)) / SPREAD
        require((np.abs(total) >= largest).all(), "the constants cancel")
        are_alike = all(((term == 0) | (np.abs(term) >= largest)).all() for term in terms)
        are_whole = all((term == np.round(term)).all() for term in terms)
        is_exact = are_whole and largest.max(initial=0) * SPREAD * len(terms) < 2**24
        require(are_alike or is_exact, "a small constant would be lost in a large one")
    return total


@computed
def gathered(xs: list[Value], out: Value, numerics: Numerics) -> Expr | np.ndarray:
    """Terms that are zero go, and the other constants meet at the last of them.

    Any later, they would no longer cancel a large term before a small one is added.
    """
    kept = [x for x in xs if not x.is_all(0)]
    terms: list[Expr | np.ndarray] = [x for x in kept if not x.is_const]
    constants = [x.value for x in kept if x.is_const]
    require(kept and len(terms) + bool(constants) < len(xs), "there is nothing to merge")
    require(len({c.shape for c in constants}) < 2, "the constants differ in shape")
    require(out.dtype.is_integer or numerics is not EXACT, "the terms are not integers")
    if constants:
        last = max(at for at, x in enumerate(kept) if x.is_const)
        terms.insert(last + 1 - len(constants), _total(constants, out.dtype, numerics))
    return op.AddN(*terms) if len(terms) > 1 else terms[0]


@folding(
    EXACT,
    example=case(xs=[[1, 2], i32[2], [3, 4]], f="AddN"),
    declines=case(xs=[1.0, f32[()], 2.0], f="AddN"),
)
def fold_whole_terms(xs: Many, out: Result, f: Like = like(AGGREGATES)) -> Rewrite:
    return f(*xs).to(gathered(xs, out, EXACT))


@folding(
    ROUNDING,
    example=[
        case(xs=[[1.5, 2.0], f32[2], [3.0, 0.1]], f=op.AccumulateNV2(shape=[2])),
        case(xs=[f32[None], op.ZerosLike(f32[None])], f="AddN"),
    ],
    declines=case(xs=[1.0, f32[()], 1e-8], f="AddN"),
)
def fold_like_terms(xs: Many, out: Result, f: Like = like(AGGREGATES)) -> Rewrite:
    return f(*xs).to(gathered(xs, out, ROUNDING))


@folding(FAST_MATH, example=case(xs=[1.0, f32[()], 1e-3], f="AddN"))
def fold_any_terms(xs: Many, out: Result, f: Like = like(AGGREGATES)) -> Rewrite:
    return f(*xs).to(gathered(xs, out, FAST_MATH))


@computed
def shifted_once(last: list[Node], path: Route, x: Value, numerics: Numerics) -> Op:
    terms, is_negated, is_bias = [], False, False
    for name, value, is_first in links(last, path):
        is_sub, is_bias = name == "Sub", is_bias or (name == "BiasAdd" and x.has_rank)
        terms.append(np.negative(value) if is_negated != (is_sub and not is_first) else value)
        is_negated ^= is_sub and is_first
    whole = np.broadcast_shapes(*(term.shape for term in terms))
    fits = any(fits_into(whole, (1,) * len(whole) + term.shape) for term in terms)
    require(fits, "the constants would grow")
    total = _total(terms, x.dtype, numerics)
    if is_negated:
        return total - x
    return op.BiasAdd(x, total) if is_bias and x.rank > 1 and x.shape[-1:] == whole else x + total


_X, _N = f32[None, 2], i32[None, 2]


@pushdown(
    EXACT,
    example=case(x=_N, path=lambda x: 7 - x, g="AddV2", a=3, f="Sub", b=[1, 2]),
    declines=case(x=_X, g="AddV2", a=1.0, f="Sub", b=2.0),
)
def merge_whole_shifts(
    x: Tensor, a: Const, b: Const, out: Result, f: Like = LINK, g: Like = LINK, path: Through = RUN
) -> Rewrite:
    once = shifted_once([f, g], path, x, EXACT)
    return chain(f, g, path(x), a, b, out, once).when(out.dtype.is_integer)


@pushdown(
    ROUNDING,
    example=[
        case(x=_X, path=lambda x: 2.5 - x, g="AddV2", a=1.0, f="AddV2", b=0.75),
        case(x=_X, g="BiasAdd", a=[1.0, 2.0], f="BiasAdd", b=[0.5, 3.0]),
    ],
    declines=[
        case(x=-_X, g="AddV2", a=1.0, f="AddV2", b=1e-8),
        case(x=_X, g="AddV2", a=2.0**23, f="Sub", b=2.0**23),
    ],
)
def merge_like_shifts(
    x: Tensor, a: Const, b: Const, out: Result, f: Like = LINK, g: Like = LINK, path: Through = RUN
) -> Rewrite:
    """Only constants of like size that do not cancel: the others are there for their rounding."""
    return chain(f, g, path(x), a, b, out, shifted_once([f, g], path, x, ROUNDING))


@pushdown(
    FAST_MATH,
    example=case(x=_X, g="AddV2", a=3.0, f="Sub", b=3.0),
    declines=case(x=_X, g="AddV2", a=[[1.0]] * 3, f="Sub", b=[1.0, 2.0]),
)
def merge_any_shifts(
    x: Tensor, a: Const, b: Const, out: Result, f: Like = LINK, g: Like = LINK, path: Through = RUN
) -> Rewrite:
    return chain(f, g, path(x), a, b, out, shifted_once([f, g], path, x, FAST_MATH))
