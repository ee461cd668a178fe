"""The axes along which an op treats each position by itself, and all of them alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rewrites import ops
from rewrites.language import *
from rewrites.language.lookups import LOOKUP
from rewrites.language.slicing import WHOLE
from rewrites.ops import names

POSITIONAL = (ops.ELEMENTWISE | ops.AGGREGATES | ops.COPIES | ops.HASHES | ops.TEXTUAL) | names(
    "AsString Bucketize ClipByValue SelectV2"
)
"""Their operands line up at the last axis."""

ON_IMAGES = ops.CONVOLUTIONS | ops.MAX_POOLS | ops.RESIZES | names("AvgPool AvgPool3D")

WITH_LANES = set[str]().union(
    POSITIONAL | ON_IMAGES | ops.BATCH_NORMS | ops.DENSE | ops.SOFTMAXES,
    ops.REDUCTIONS | ops.ARG_EXTREMA | ops.SLICES | ops.SPLITS | ops.PADS,
    names("BiasAdd Cumsum GatherV2 OneHot ParseExampleV2 Select Tile TopKV2 Transpose"),
    {LOOKUP},
)


class Lane(NamedTuple):
    axis: int
    """Of the result."""
    sources: dict[int, int]
    """The same axis in each input that has it, by the input's position."""


def lanes_of(f: Node) -> Iterator[Lane]:
    x, rank = f.inputs[0], f.output.rank
    if f.op == LOOKUP:
        return _kept(range(rank), 3)
    if f.op == "Select" and x.rank == 1:
        return iter([Lane(0, {0: 0, 1: 0, 2: 0})])
    if f.op in POSITIONAL or f.op == "Select":
        require(f.attrs.get("incompatible_shape_error", True), "a misfit gives a scalar")
        return _aligned(f.inputs, rank, range(rank))
    if f.op in ops.DENSE:
        return _of_product(f)
    if f.op in ops.JOINS:
        return _of_join(f)
    if f.op == "GatherV2":
        return _of_gather(f)
    return _kept(_first_input_axes(f), int(f.op == "Split"))


def _kept(axes: Sequence[int | None], at: int) -> Iterator[Lane]:
    return (Lane(axis, {at: own}) for axis, own in enumerate(axes) if own is not None)


def _first_input_axes(f: Node) -> Sequence[int | None]:
    """For each axis of the result, the one that it continues; None if it is new or worked on."""
    x, *rest = f.inputs[f.op == "Split" :]
    every = range(x.rank)

    def but(*axes: int) -> list[int | None]:
        return [None if axis in axes or axis - x.rank in axes else axis for axis in every]

    match f.op:
        case "BiasAdd":
            return but(-1 if f["data_format"] == "NHWC" else 1)
        case name if name in ops.SOFTMAXES or name == "TopKV2":
            return but(-1)
        case "Cumsum" | "SplitV":
            return but(*rest[-1].ints)
        case "Split":
            return but(*f.inputs[0].ints)
        case name if name in ops.REDUCTIONS or name in ops.ARG_EXTREMA or name == "Unpack":
            axes = but(f["axis"]) if name == "Unpack" else but(*rest[0].ints)
            return axes if f.attrs.get("keep_dims") else [a for a in axes if a is not None]
        case "OneHot":
            at = f["axis"] % (x.rank + 1)
            return [*every[:at], None, *every[at:]]
        case "Transpose":
            require(sorted(rest[0].ints) == list(every), "that is no permutation")
            return rest[0].ints
        case "Tile":
            return [axis if size == 1 else None for axis, size in enumerate(rest[0].items)]
        case name if name in ops.PADS:
            return [None if any(pair) else axis for axis, pair in enumerate(rest[0].value)]
        case name if name in ops.SLICES:
            return list(_sliced_axes(f))
        case "ParseExampleV2":
            require(not f["num_sparse"] and not f["ragged_value_types"], "a feature is not dense")
            require(x.rank == 1 and rest[0].size == 0, "the examples have names, or are no list")
        case name if name in ops.BATCH_NORMS:
            require(f.port == 0 and not f["is_training"], "it takes statistics of the batch")
        case _:
            windows = (f.attrs.get(name, [1]) for name in ("ksize", "strides"))
            require(f.op != "MaxPoolV2" and all(w[0] == 1 for w in windows), "images may be pooled")
    return [0]


def _sliced_axes(f: Node) -> Iterator[int | None]:
    axis = 0
    for item in f.index:
        if not isinstance(item, int):
            yield axis if item == WHOLE else None
        axis += item is not None


def _aligned(inputs: Sequence[Value], rank: int, axes: range) -> Iterator[Lane]:
    for axis in axes:
        places = ((at, x, axis - rank + x.rank) for at, x in enumerate(inputs))
        yield Lane(axis, {at: own for at, x, own in places if own >= 0 and x.shape[own] != 1})


def _of_product(f: Node) -> Iterator[Lane]:
    (a, b), rank = f.inputs, f.output.rank
    left, right = (f[flag] for flag in ops.FLAGS[f.op])
    yield from _aligned(f.inputs, rank, range(rank - 2))
    yield Lane(rank - 2, {0: a.rank - 2 + left})
    yield Lane(rank - 1, {1: b.rank - 1 - right})


def joined_along(f: Node) -> tuple[Sequence[Value], int]:
    """The parts of a Pack or a ConcatV2, and its axis."""
    if f.op == "Pack":
        return f.inputs, f["axis"] % f.output.rank
    return f.inputs[:-1], f.inputs[-1].ints[0] % f.output.rank


def _of_join(f: Node) -> Iterator[Lane]:
    parts, joined = joined_along(f)
    for axis in set(range(f.output.rank)) - {joined}:
        yield Lane(
            axis, dict.fromkeys(range(len(parts)), axis - (f.op == "Pack" and axis > joined))
        )


def _of_gather(f: Node) -> Iterator[Lane]:
    table, ids, given = f.inputs
    picked, batch = given.ints[0] % max(table.rank, 1), f["batch_dims"]
    require(0 <= batch <= picked, "the batch counts from the end")
    for axis in range(f.output.rank):
        if axis < picked:
            yield Lane(axis, {0: axis, 1: axis} if axis < batch else {0: axis})
        elif (own := axis - picked + batch) < ids.rank:
            yield Lane(axis, {1: own})
        else:
            yield Lane(axis, {0: own - ids.rank + picked + 1})
