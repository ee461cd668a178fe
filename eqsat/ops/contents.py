"""Partial knowledge of content: the elements of a shape vector, and tensors of one number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.ops.facts import INDEX_TYPES, MAX_ITEMS, Facts, Items
from eqsat.ops.operations import Operation
from eqsat.ops.shapes import index_of, ints_of, items_of, shape_of
from eqsat.tfapi.ops import run_op
from rewrites.language import Declined, DType, require
from rewrites.language.dims import Unknown, is_static, one_less, product, quotient
from rewrites.ops import COPIES, MOVES, RESHAPES, ROUNDED_ALIKE

INT32_MAX = 2**31 - 1


def infer_fill(operation: Operation, inputs: Sequence[Facts], dtype: DType | None) -> Any:
    op = operation.op
    if dtype is None or not (dtype.is_numeric or dtype == "bool"):
        return None
    if op in ("ZerosLike", "OnesLike"):
        return dtype.numpy.type(op == "OnesLike")
    if op in ("Fill", "Split"):
        return inputs[1].fill
    if op in MOVES or op in COPIES:
        return inputs[0].fill
    if op in ("All", "Any") and inputs[0].fill is not None:
        # These are also what they give for no elements at all.
        return inputs[0].fill if inputs[0].fill == (op == "All") else None
    if op in ROUNDED_ALIKE and all(x.fill is not None for x in inputs):
        return _applied_to_fills(operation, inputs)
    return None


def _applied_to_fills(operation: Operation, inputs: Sequence[Facts]) -> Any:
    if all(x.constant for x in inputs) or not operation.has_kernel:
        return None
    if not operation.attrs.get("incompatible_shape_error", True):
        return None
    if operation.op == "Cast" and not (inputs[0].dtype == "bool" or inputs[0].fill in (0, 1)):
        return None  # What does not fit is cast one way in a vector register, another outside.
    if any(x.dtype is None or x.dtype.is_complex for x in inputs):
        return None
    results = run_op(operation.node, [(np.asarray(x.fill), str(x.dtype)) for x in inputs], 1)
    return None if results is None else np.asarray(results[0])[()]


def infer_items(
    operation: Operation, inputs: Sequence[Facts], port: int, out: Facts
) -> Items | None:
    """The elements of this output, if it is a short vector of indices and some are known."""
    if out.dtype not in INDEX_TYPES or out.shape is None or len(out.shape) > 1:
        return None
    size = product(out.shape)
    if not isinstance(size, int) or size > MAX_ITEMS:
        return None
    try:
        items = tuple(_items(operation, inputs, port))
    except (Declined, IndexError):
        return None
    fits = all(not isinstance(item, int) or abs(item) <= INT32_MAX for item in items)
    return items if fits and len(items) == size else None


def _items(operation: Operation, inputs: Sequence[Facts], port: int) -> Sequence[Any]:
    match operation.op:
        case "Shape" | "ShapeN":
            return shape_of(inputs[port])
        case "Rank":
            return [len(shape_of(inputs[0]))]
        case "Size":
            return [product(shape_of(inputs[0]))]
        case op if op in COPIES or op in RESHAPES or op == "Cast":
            return items_of(inputs[0])
        case "Max" | "Min" if inputs[0].shape == ():
            return items_of(inputs[0])
        case "Pack":
            return [item for x in inputs for item in _or_unknown(x)]
        case "ConcatV2":
            return [item for x in inputs[:-1] for item in _or_unknown(x)]
        case "Concat":
            return [item for x in inputs[1:] for item in _or_unknown(x)]
        case "Unpack":
            return [items_of(inputs[0])[port]]
        case "StridedSlice":
            index = tuple(index_of(operation.attrs, inputs))
            return np.array(_as_array(inputs[0])[index], object).ravel().tolist()
        case "Slice":
            begin, size = ints_of(inputs[1])[0], ints_of(inputs[2])[0]
            require(begin >= 0, "the slice fails")
            return items_of(inputs[0])[begin : None if size == -1 else begin + size]
        case "Gather" | "GatherV2":
            require(min(ints_of(inputs[1]), default=0) >= 0, "the gather fails")
            return [items_of(inputs[0])[at] for at in ints_of(inputs[1])]
        case "Prod":
            require(ints_of(inputs[1]) in ([0], [-1]), "nothing is reduced")
            return [_multiplied(items_of(inputs[0]))]
        case "Sub" if inputs[1].items == (1,):
            return [None if size is None else one_less(size) for size in items_of(inputs[0])]
        case "Mul" | "FloorDiv" as op:
            lengths = {len(items_of(x)) for x in inputs}
            require(len(lengths - {1}) < 2, "the operands do not fit each other")
            pairs = np.broadcast(_as_array(inputs[0]), _as_array(inputs[1]))
            return [(_multiplied if op == "Mul" else _divided)(pair) for pair in pairs]
    raise Declined("the op is not followed")


def _or_unknown(x: Facts) -> Items:
    if x.items is not None:
        return x.items
    size = product(shape_of(x))
    require(isinstance(size, int) and size <= MAX_ITEMS, "the length is not known")
    return (None,) * int(size)


def _as_array(x: Facts) -> np.ndarray:
    return np.array(items_of(x), object).reshape(x.example)


def _are_sizes(items: Sequence[Any]) -> bool:
    return all(isinstance(i, Unknown) or (i is not None and i >= 0) for i in items)


def _multiplied(items: Sequence[Any]) -> Any:
    return product(items) if _are_sizes(items) or is_static(items) else None


def _divided(pair: Sequence[Any]) -> Any:
    # An unknown divisor may be 0, and then the division must still fail.
    return quotient(*pair) if _are_sizes(pair) and isinstance(pair[1], int) else None
