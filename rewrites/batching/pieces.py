"""Tensors that are cut from one tensor, and put together again."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rewrites.batching.hoisting import hoisting
from rewrites.batching.stacking import moved, reshaped
from rewrites.language import *
from rewrites.language.slicing import WHOLE, indexed
from rewrites.ops import SLICES, SPLITS


class Cut(NamedTuple):
    """A way to take a tensor apart."""

    source: Value
    axis: int
    extent: int
    drops_axis: bool


Span = tuple[int, int]


def cuts_of(x: Value) -> dict[Cut, Span]:
    """Each known way in which the value is a stretch of one axis of another."""
    found = {}
    for node in x.nodes(*SPLITS, *SLICES):
        with suppress(Declined):
            cut, span = cut_by(node)
            found[cut] = span
    return found


def cut_by(node: Node) -> tuple[Cut, Span]:
    source = node.inputs[node.op == "Split"]
    if node.op == "Unpack":
        axis = node["axis"] % source.rank
        return Cut(source, axis, node["num"], True), (node.port, node.port + 1)
    if node.op in ("Split", "SplitV"):
        axis = node.inputs[0 if node.op == "Split" else 2].ints[0] % source.rank
        extent, count = int(source.shape[axis]), node["num_split"]
        sizes = np.full(count, extent // count) if node.op == "Split" else node.inputs[1].value
        sizes = np.where(sizes < 0, extent - sizes.sum() - 1, sizes)
        require(sizes.shape == (count,) and sizes.sum() == extent, "the parts do not add up")
        start = int(sizes[: node.port].sum())
        return Cut(source, axis, extent, False), (start, start + int(sizes[node.port]))
    return _sliced(node, source)


def _sliced(node: Node, source: Value) -> tuple[Cut, Span]:
    require(len(index := node.index) == source.rank, "the slice adds an axis")
    cut = [
        (axis, item)
        for axis, (item, dim) in enumerate(zip(index, source.shape, strict=True))
        if item not in (WHOLE, slice(None, dim, 1))
    ]
    require(len(cut) == 1, "the slice does not cut just one axis")
    axis, item = cut[0]
    extent = int(source.shape[axis])
    if isinstance(item, int):
        require(-extent <= item < extent, "the slice fails")
        return Cut(source, axis, extent, True), (item % extent, item % extent + 1)
    assert item
    start, stop, step = item.indices(extent)
    require(step == 1 and start < stop, "the slice is no stretch")
    is_inside = start == (item.start or 0) and item.stop in (None, stop)
    require(is_inside or node.op != "Slice", "the slice fails")
    return Cut(source, axis, extent, False), (start, stop)


def joined(cut: Cut, spans: Sequence[Span]) -> Expr:
    """The stretches one after the other, on the axis that they were cut from."""
    if any(before[1] != after[0] for before, after in pairwise(spans)):
        return op.GatherV2(cut.source, [at for span in spans for at in range(*span)], cut.axis)
    start, stop = spans[0][0], spans[-1][1]
    if stop - start == cut.extent:
        return cut.source
    return indexed(cut.source, [*[WHOLE] * cut.axis, slice(start, stop, 1)])


@computed
def repacked(xs: list[Value], axis: int) -> Expr | None:
    # A shape starts with the batch size, of which a thousand columns know a thousand cuts.
    last = cuts_of(xs[-1])
    known = list(map(cuts_of, xs)) if last else []
    cut = next((cut for cut in last if all(cut in cuts for cuts in known)), None)
    if cut is None:
        return None
    spans = [cuts[cut] for cuts in known]
    whole, shape, at = joined(cut, spans), xs[0].shape, cut.axis
    if not cut.drops_axis:
        require(len({stop - start for start, stop in spans}) == 1, "the pieces differ in size")
        whole = reshaped(whole, [*shape[:at], len(xs), *shape[at:]])
    return moved(whole, len(shape) + 1, at, axis)


_X = f32[None, 4]
_ROWS, _HALVES = op.Unpack(_X, num=4, axis=1), op.Split(1, _X, num_split=2)


def column(x: Expr, at: int | slice) -> Op:
    return indexed(x, [WHOLE, at])


@hoisting(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=[
        case(xs=[_ROWS[k] for k in range(4)], axis=1),
        case(xs=[_ROWS[k] for k in (3, 0, 2)], axis=0),
        case(xs=[column(_X, k) for k in (1, 2, -1)], axis=-1),
        case(xs=[_HALVES[0], _HALVES[1]], axis=0),
    ],
    declines=case(xs=[column(_X, 0), column(f32[None, 4], 1)], axis=1),
)
def pack_of_pieces(xs: Many, axis: Axis) -> Rewrite:
    """All the pieces in their order, on their own axis, are the tensor itself."""
    return op.Pack(*xs, axis=axis).to(repacked(xs, axis))


@computed
def packed_inputs(packed: Value, axis: int, ports: list[int]) -> list[Value] | None:
    packs = (node for node in packed.nodes("Pack") if node["axis"] % packed.rank == axis)
    return next(([node.inputs[port] for port in ports] for node in packs), None)


@hoisting(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(packed=op.Pack(_X, _X, f32[None, 4], axis=1), axis=-2, count=3, ports=[0, 2]),
    declines=case(packed=op.Pack(f32[2], f32[2]), axis=1, count=2, ports=[0, 1]),
)
def unpack_of_pack(packed: Tensor, axis: Axis, count: Attr, ports: Many) -> Rewrite:
    parts = siblings(op.Unpack(packed, num=count, axis=axis)[ports])
    return parts.to(packed_inputs(packed, axis, ports)).when(packed.shape[axis] == count)
