"""The columns of a layer's input, by where they come from."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from rewrites import ops
from rewrites.folding.bounds import PICKS
from rewrites.language import *
from rewrites.language.expressions import AFTER
from rewrites.ops import names
from rewrites.repeats.kinds import forms_of, repeats_of
from rewrites.repeats.lanes import joined_along

MAX_DEPTH, MAX_VALUES = 4, 4096
LARGEST = 1e9


class Part(NamedTuple):
    value: Value
    columns: range


def parts_of(x: Value) -> list[Part]:
    """Its concats along the last axis are taken apart, as far as they do not repeat as a whole."""
    values = _leaves(x, MAX_DEPTH)
    ends = list(accumulate(int(value.shape[-1]) for value in values))
    return [Part(v, range(end - v.shape[-1], end)) for v, end in zip(values, ends, strict=True)]


def _leaves(x: Value, depth: int) -> list[Value]:
    if not depth or repeats_of(x):
        return [x]
    ways = list(_concats(x))
    # The first is as the model has it, and later ones may know of more that repeats.
    best = max(
        ways, key=lambda way: sum(int(v.shape[-1]) for v in way if repeats_of(v)), default=[]
    )
    return [leaf for value in best for leaf in _leaves(value, depth - 1)] or [x]


def _concats(x: Value) -> Iterator[list[Value]]:
    for node in forms_of(x, "ConcatV2"):
        parts, axis = joined_along(node)
        if axis == x.rank - 1 and x not in parts:
            yield list(parts)


_SQUASHING = ops.SOFTMAXES - {"LogSoftmax"} | names("Relu6 Sigmoid Tanh Sign")
_TAME = (ops.ACTIVATIONS | ops.SUMS | ops.DENSE | ops.JOINS | ops.SELECTS | ops.COPIES) | names(
    "Abs BiasAdd Maximum Mean Minimum Mul Neg OneHot Split Sub Sum ZerosLike"
)


def is_never_infinite(x: Value) -> bool:
    """Whether it is made of ordinary constants, such as embeddings, by ops that keep them finite."""
    seen, pending = {x}, [x]
    while pending:
        value = pending.pop()
        if value.is_const and value.dtype.is_floating and not value.magnitude < LARGEST:
            return False
        if value.is_const or not value.dtype.is_floating or value.node(*_SQUASHING):
            continue
        node = value.node(*_TAME, *PICKS, *ops.SPARSE_SEGMENTS, "Cast")
        if node is None or len(seen) > MAX_VALUES:
            return False
        inputs = node.inputs[:1] if node.op == AFTER else node.inputs
        if node.op == "Cast" and inputs[0].dtype != "bool":
            return False
        pending += set(inputs) - seen
        seen.update(inputs)
    return True
