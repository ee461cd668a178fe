"""Which sizes of a loop's states may change from round to round."""

from collections.abc import Callable, Mapping

from eqsat.functions.loops.drafting import Draft
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import decode, encode
from eqsat.ops.definitions import attr_of
from eqsat.ops.facts import Facts

Known = Mapping[Edge, Facts]
Varies = tuple[int, ...] | None


def settled(draft: Draft, rounds: int, facts: Known, infer: Callable[[], Known]) -> Known:
    """Mark the states until one round keeps all other sizes. By induction, every round does."""
    pace = rounds / 2
    while True:
        is_settled = True
        for v in draft.states:
            node = draft.inner[v.current.node]
            old = decode(attr_of(node, "varies"))
            if (new := _widened(old, facts[v.current], facts[v.following], pace)) != old:
                node.attr["varies"].CopyFrom(encode(new, "shape"))
                is_settled = False
        if is_settled:
            return facts
        facts, pace = infer(), 1  # What differs from now on follows a size that is typical already.


def _widened(varies: Varies, now: Facts, then: Facts, pace: float) -> Varies:
    if now.shape is None or then.shape is None or len(now.shape) != len(then.shape):
        return None
    sizes = [*(varies or [-1] * len(now.shape))]
    for axis, (before, after) in enumerate(zip(now.example, then.example, strict=True)):
        if sizes[axis] < 0 and now.shape[axis] != then.shape[axis]:
            sizes[axis] = max(round(before + pace * (after - before)), 1)
    return tuple(sizes) if max(sizes, default=-1) >= 0 else ()
