"""Integers that are brought into a range in which they lie already."""

import numpy as np

from rewrites.folding.bounds import bounds
from rewrites.folding.checks import checks
from rewrites.language import *


@computed
def extreme(f: Node, a: Value, b: Value) -> Value:
    for low, high in ((a, b), (b, a)):
        kept, other = (low, high) if f.op == "Minimum" else (high, low)
        if bounds(low)[1] <= bounds(high)[0] and other.broadcasts_into(kept):
            return kept
    raise Declined("either may be the greater")


_IDS = op.FloorMod(i32[None], 5)


@checks(
    EXACT,
    example=[case(a=_IDS, b=4, f="Minimum"), case(a=op.Maximum(i64[()], 9), b=9, f="Minimum")],
    declines=case(a=_IDS, b=1, f="Maximum"),
)
def extreme_of_bounded(a: Tensor, b: Tensor, f: Like = like("Minimum", "Maximum")) -> Rewrite:
    """`tf.math.bincount` finds the greatest id, even where the length of its result is given."""
    return Op(f, a, b).to(extreme(f, a, b)).when(a.dtype.is_integer)


@computed
def fits(x: Value, via: DType) -> bool:
    """Whether that type holds each of its values."""
    low, high = bounds(x)
    if via.is_integer:
        return np.iinfo(via.numpy).min <= low and high <= np.iinfo(via.numpy).max
    return via.is_full_precision and max(-low, high) <= 2**24


@checks(
    EXACT,
    example=[case(x=_IDS, via="float32", to="int64"), case(x=_IDS, via="int8", to="int32")],
    declines=[case(x=i32[2], via="float32", to="int32"), case(x=_IDS * 99, via="int8", to="int32")],
)
def cast_of_bounded(x: Tensor, via: Attr, to: Attr) -> Rewrite:
    """A Keras layer casts ids to its own type, which is a float, and then back."""
    detour = op.Cast(op.Cast(x, DstT=via), DstT=to)
    guards = x.dtype.is_integer, to.is_integer, fits(x, via), fits(x, to)
    return detour.to(op.Cast(x, DstT=to)).when(*guards).simplifying()
