"""Putting like tensors on one more axis."""

from collections.abc import Sequence
from typing import TypeVar

from rewrites.language import *
from rewrites.language.dims import reshape_target

MAX_RANK = 5
"""Kernels broadcast over no more axes than this."""

Item = TypeVar("Item")


def inserted(items: Sequence[Item], at: int, item: Item) -> list[Item]:
    return [*items[:at], item, *items[at:]]


def without(items: Sequence[Item], at: int) -> list[Item]:
    return [*items[:at], *items[at + 1 :]]


def is_shared(values: Sequence[Value]) -> bool:
    return len(set(values)) == 1


def reshaped(x: Expr, shape: Sequence[Dim]) -> Op:
    return op.Reshape(x, reshape_target(shape))


def moved(x: Expr, rank: int, source: int, target: int) -> Expr:
    """With one axis put in another place."""
    if source == target:
        return x
    return op.Transpose(x, inserted(without(range(rank), source), target, source))


@computed
def stacked(values: list[Value], axis: int) -> Op:
    """The Pack of values that are proven to fit into one.

    Batching the steps of a recurrence would be right, but repeat their work.
    """
    first = values[0]
    require(all(x.same_shape(first) for x in values), "the shapes are not known to be equal")
    require(first.rank < MAX_RANK, "there would be too many axes")
    require(independent(values), "one of the branches feeds another")
    return op.Pack(*values, axis=axis)


@computed
def operand(values: list[Value], packed: Value, axis: int) -> Expr:
    """One operand of ops that broadcast, for the op whose result is `packed` along `axis`."""
    require(packed.rank <= MAX_RANK, "there would be too many axes")
    first = values[0]
    own_axis = axis - (packed.rank - 1 - first.rank)
    if is_shared(values):
        return op.ExpandDims(first, own_axis) if own_axis > 0 else first
    result = stacked(values, max(own_axis, 0))
    for _ in range(-own_axis):
        result = op.ExpandDims(result, 1)
    return result
