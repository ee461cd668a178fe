"""Like ops with no common reader: each is a part of their Pack, which is then hoisted.

They are of one depth, since such values cannot depend on each other.
"""

from collections.abc import Hashable

from rewrites.batching.hoisting import several
from rewrites.batching.likeness import BATCHABLE, LIGHT, is_small, likeness
from rewrites.batching.runs import batching
from rewrites.batching.stacking import MAX_RANK
from rewrites.language import *

SEEDS = like(BATCHABLE - {"StridedSlice", "Slice", "Pack", "ConcatV2", "AddN"})

MIN_SIBLINGS, MANY_SIBLINGS = 3, 5
"""A Pack and an Unpack are kernels too: a few siblings gain only if more than one op is alike."""


@computed
def batchable(x: Value) -> Hashable | None:
    require(is_written(x), "a rule made it")
    require(is_small(x) and 0 < x.rank < MAX_RANK, "it is too large to copy")
    return likeness(x)


def _goes_on(xs: list[Value]) -> bool:
    """Whether light ops, which are alike too, read them all: a batch would not end here."""
    readers = [[node for node in x.readers if node.op != "Shape"] for x in xs]
    if not all(nodes and all(node.op in LIGHT for node in nodes) for nodes in readers):
        return False
    return len({frozenset((n.op, n.output.depth) for n in nodes) for nodes in readers}) == 1


def _are_joined(xs: list[Value]) -> bool:
    """Whether they are the very inputs of a Pack or Concat, from where hoisting starts anyway."""
    return all(len(x.readers) == 1 for x in xs) and any(
        node.op in ("Pack", "ConcatV2") and set(xs) == {v for v in node.inputs if not v.is_const}
        for node in xs[0].readers
    )


def _are_towers(xs: list[Value]) -> bool:
    nodes = [x.node(*SEEDS.types) for x in xs]
    below = [node.inputs[0] for node in nodes if node and node.inputs[0].node(*SEEDS.types)]
    return len(set(below)) == len(xs) and len(set(map(likeness, below))) == 1


@computed
def unpacked(xs: list[Value]) -> list[Op]:
    is_enough = len(xs) >= MANY_SIBLINGS or (len(xs) >= MIN_SIBLINGS and _are_towers(xs))
    require(is_enough, "there are too few to gain")
    require(not _goes_on(xs) and not _are_joined(xs), "they are batched with their readers")
    parts = op.Unpack(op.Pack(*xs, axis=0), num=len(xs), axis=0)
    return [parts[k] for k in range(len(xs))]


def _rows(x: Expr) -> list[Op]:
    """For examples: outputs that need different feeds are never batched."""
    parts = op.Unpack(x, num=5)
    return [parts[k] for k in range(5)]


@batching(EXACT, example=case(xs=_rows(f32[5, 2]), f="Tanh"))
def unary_siblings(xs: Many, out: Result, f: Like = SEEDS) -> Rewrite:
    return siblings(Op(f, xs), by=[out.depth, batchable(out)]).to(unpacked(out))


@batching(EXACT, example=case(xs=_rows(f32[5, 2, 3]), ys=several(f32[3, 3].const, 5), f="MatMul"))
def binary_siblings(xs: Many, ys: Many, out: Result, f: Like = SEEDS) -> Rewrite:
    return siblings(Op(f, xs, ys), by=[out.depth, batchable(out)]).to(unpacked(out))


@batching(EXACT, example=case(cs=_rows(boolean[5, 2]), xs=[1.0] * 5, ys=[2.0] * 5, f="SelectV2"))
def ternary_siblings(cs: Many, xs: Many, ys: Many, out: Result, f: Like = SEEDS) -> Rewrite:
    return siblings(Op(f, cs, xs, ys), by=[out.depth, batchable(out)]).to(unpacked(out))
