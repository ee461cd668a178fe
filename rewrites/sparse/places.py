"""Where the values of a sparse column lie: its masks, its rows, and their order."""

from typing import NamedTuple

import numpy as np

from rewrites.language import *
from rewrites.language.slicing import WHOLE, indexed
from rewrites.ops import PARSERS, RESHAPES

MAX_STEPS = 8

ORDERED = {"Where", "SparseCross", "RaggedTensorToSparse"}
"""Their first output holds places in the order of the rows."""


def mask_of(ids: Value) -> Value | None:
    """If they are the positions at which a vector is true: that vector."""
    for flat in ids.nodes(*RESHAPES):
        for mask in (where.inputs[0] for where in flat.inputs[0].nodes("Where")):
            if ids.has_rank and mask.has_rank and ids.rank == mask.rank == 1:
                return mask
    return None


def positions(mask: Expr) -> Op:
    return op.Reshape(op.Where(mask), [-1])


def kept(x: Value) -> tuple[Value, Value] | None:
    """If it is what a mask keeps of a tensor's rows: that tensor, and the mask."""
    for gather in x.nodes("GatherV2"):
        whole, ids, axis = gather.inputs
        if axis.is_all(0) and not gather["batch_dims"] and (mask := mask_of(ids)):
            return whole, mask
    return None


def rows_in(at: Expr) -> Op:
    return indexed(at, [WHOLE, 0])


def places_of(rows: Value) -> Value | None:
    """The `at` of `at[:, 0]`."""
    slices = (node for node in rows.nodes("StridedSlice") if node.inputs[0].has_rank)
    fixed = (node for node in slices if all(x.is_const for x in node.inputs[1:]))
    return next((node.inputs[0] for node in fixed if node.index == [WHOLE, 0]), None)


def is_parsed(at: Value) -> bool:
    """Whether they are the indices of a parsed feature."""
    return any(node.port < len(node["sparse_types"]) for node in at.nodes(*PARSERS))


def is_in_row_order(at: Value, steps: int = MAX_STEPS) -> bool:
    """Whether their rows ascend, and none is negative."""
    if is_parsed(at) or any(not node.port for node in at.nodes(*ORDERED)) or one_a_row(at):
        return True
    source = kept(at) or next((n.inputs for n in at.nodes("SparseReshape") if not n.port), None)
    return source is not None and steps > 1 and is_in_row_order(source[0], steps - 1)


def ascend(rows: Value, steps: int = MAX_STEPS) -> bool:
    """The same for a vector of rows."""
    if rows.is_const:
        return rows.rank == 1 and bool((np.diff(rows.value, prepend=0) >= 0).all())
    if (at := places_of(rows)) and is_in_row_order(at):
        return True
    if (found := repetition(rows)) and counts_up(found[0]):
        return True
    widened = (n.inputs for n in rows.nodes("Cast") if n.inputs[0].dtype == "int32")
    source = kept(rows) or next(widened, None)
    return source is not None and steps > 1 and ascend(source[0], steps - 1)


def counts_up(x: Value) -> bool:
    """Whether it is 0, 1, 2 and so on."""
    if x.is_const:
        return x.rank == 1 and x.ints == list(range(len(x.ints)))
    return any(n.inputs[0].is_all(0) and n.inputs[2].is_all(1) for n in x.nodes("Range"))


_ROWS, _ZEROS = Any("rows"), Any("zeros")
_DIAGONAL = op.Cast(op.Transpose(op.Pack(_ROWS, _ZEROS), [1, 0]), DstT="int64")


def one_a_row(at: Value) -> Value | None:
    """If the places are the first of each row, as those of a bucketized column are: these rows."""
    found = match_of(at, _DIAGONAL)
    return (
        found["rows"] if found and counts_up(found["rows"]) and found["zeros"].is_all(0) else None
    )


_MASK = op.Reshape(op.Less(op.Range(0, Any("longest"), 1), op.ExpandDims(Any("counts"), -1)), [-1])
_TILED = op.Reshape(op.Tile(op.ExpandDims(Any("x"), 1), op.Pack(1, Any("longest"))), [-1])


def counts_behind(mask: Value) -> Value | None:
    """If it is the mask by which tf.repeat cuts the copies of a vector's elements: their counts."""
    if not (found := match_of(mask, _MASK)) or found["counts"].rank != 1:
        return None
    if not found["counts"].dtype.is_integer:
        return None
    both = [x for node in found["longest"].nodes("Maximum") for x in node.inputs]
    is_longest = any(node.inputs[0] == found["counts"] for x in both for node in x.nodes("Max"))
    return found["counts"] if is_longest and any(x.is_all(0) for x in both) else None


def repetition(copies: Value) -> tuple[Value, Value] | None:
    """If it is a tf.repeat, as the rows of a ragged tensor are: the vector, and the counts."""
    whole, mask = kept(copies) or (None, None)
    if not (whole and mask and (counts := counts_behind(mask))):
        return None
    tiled, cut = match_of(whole, _TILED), match_of(mask, _MASK)
    fits = tiled and cut and tiled["longest"] == cut["longest"] and tiled["x"].same_shape(counts)
    return (tiled["x"], counts) if tiled and fits else None


class Operand(NamedTuple):
    """Of a cross."""

    values: Value
    at: Value | None
    """None if it is dense."""
    width: int | None
    """The values in a row, if all have as many."""
    rows: Dim | None
    height: Op
    """The number of rows, as a tensor."""


def operands_of(cross: Node) -> list[Operand]:
    require(cross["hashed_output"], "the cross gives text")
    inputs, found = cross.inputs, []
    count = sum(x.rank == 1 for x in inputs) // 2
    for at, values, shape in zip(*(inputs[k * count :][:count] for k in range(3)), strict=True):
        require(is_in_row_order(at), "the values may be in any order")
        rows = one_a_row(at)
        is_full = rows is not None and rows.shape == values.shape == shape.items[:1]
        size = indexed(shape, [0])
        found.append(Operand(values, at, 1 if is_full else None, shape.items[0], size))
    for x in inputs[3 * count :]:
        size = indexed(op.Shape(x, out_type="int64"), [0])
        found.append(Operand(x, None, int(x.shape[1]), x.shape[0], size))
    require(len({x.rows for x in found} - {None}) == 1, "the rows may differ in number")
    require(all(x.rows is not None and x.width != 0 for x in found), "a size is not known")
    return found
