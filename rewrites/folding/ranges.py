"""Integers that are brought into a range in which they lie already."""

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
