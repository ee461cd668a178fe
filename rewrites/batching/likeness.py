"""Which values are worth trying to compute together."""

from collections.abc import Hashable, Sequence
from functools import cache
from math import prod

from rewrites.columns.crosses import cross_kind, dense_cross
from rewrites.columns.packs import kind_of
from rewrites.language import *
from rewrites.language.lookups import LOOKUP
from rewrites.ops import (
    BUCKETS,
    DENSE,
    ELEMENTWISE,
    HASHES,
    JOINS,
    REDUCTIONS,
    RESHAPES,
    SELECTS,
    SLICES,
    SOFTMAXES,
    names,
)
from rewrites.sparse.bags import UNSORTED, bag_of

LIGHT = ELEMENTWISE | RESHAPES | SELECTS | {"BiasAdd"}
"""Batched, these cost no more for each element than they do apart."""

BATCHABLE = (LIGHT | REDUCTIONS | DENSE | SOFTMAXES | SLICES | BUCKETS | HASHES) | names(
    f"{LOOKUP} AsString GatherV2 Transpose Pad Tile Pack ConcatV2 AddN Conv2D"
)
"""A Pack moves above these."""

SMALL = 4096
"""Up to so many elements, starting a kernel costs about as much as copying its result."""

LINEAGE = 8
"""So many steps back, a feature column has shown what kind it is."""


def is_small(x: Value) -> bool:
    return prod(x.example_shape) <= SMALL


def likeness(x: Value) -> Hashable | None:
    """What is equal for values that one batched op could give; None if there is no such op.

    It proves that their dtypes and shapes are equal, and no more.
    """
    if not x.has_rank or x.is_const:
        return None
    if bag := bag_of(x):
        return bag.kind, x.shape
    if node := x.node(*UNSORTED, "SparseToDense"):
        return node.op, repr(node.attrs), x.dtype, x.shape
    if node := dense_cross(x):
        return cross_kind(node), x.shape
    node = x.node(*BATCHABLE)
    if node is None or not all(operand.has_rank for operand in node.inputs):
        return None
    if node.op == "Conv2D":
        return node.op, repr(node.attrs), x.shape, node.inputs[0].shape, node.inputs[1]
    if node.op in BUCKETS or node.op in HASHES or node.op == LOOKUP:
        return kind_of(node), x.dtype, x.shape
    # Tables of different lengths merge too.
    operands = node.inputs[node.op == "GatherV2" :]
    return node.op, repr(node.attrs), x.dtype, x.shape, *[(v.dtype, v.shape) for v in operands]


def lineages(xs: Sequence[Value]) -> list[int]:
    """Numbers that are equal for values that like ops have made, step by step."""
    numbers: dict[Hashable, int] = {}

    @cache
    def lineage(x: Value, steps: int) -> int:
        kind = likeness(x) if steps else None
        node = x.node(*BATCHABLE - JOINS) if kind else None
        before = [lineage(v, steps - 1) for v in node.inputs if not v.is_const] if node else []
        shape = x.shape if x.has_rank else x
        return numbers.setdefault((kind, x.dtype, shape, *before), len(numbers))

    return [lineage(x, LINEAGE) for x in xs]
