"""Computing an op on constants with TensorFlow's own kernel."""

import hashlib
from collections.abc import Sequence
from functools import partial
from math import inf, prod

import numpy as np

from eqsat.errors import EqsatError
from eqsat.ops.constants import READABLE, SMALL, Constant
from eqsat.ops.facts import Facts
from eqsat.ops.operations import Operation
from eqsat.tfapi.ops import run_op
from rewrites.language.dims import is_static
from rewrites.ops import BOUNDED, PERMUTES, UNARY, names

MAX_UNIFORM_BYTES = 2**20
"""A tensor of one number takes no room in a file, but does once it is loaded."""

MAX_DEFERRED_DEPTH = 24

SAFE = UNARY | names("""
    Mul AddV2 Add Sub RealDiv Pack ConcatV2 Pad Transpose Reshape ExpandDims MatMul
""")
"""On floats these cannot fail once their shapes are seen to fit, so they can wait."""


def fold(
    operation: Operation, inputs: Sequence[Constant], outputs: Sequence[Facts], max_bytes: int
) -> list[Constant] | None:
    """The op's results, unless it fails or they would take more than `max_bytes`."""
    if any(out.dtype not in READABLE for out in outputs) or not operation.has_kernel:
        return None
    is_sized = all(out.shape is not None and is_static(out.shape) for out in outputs)
    if not (is_sized or (operation.op in BOUNDED and all(c.size <= SMALL for c in inputs))):
        return None
    expanded = sum(prod(out.example) * out.dtype.size for out in outputs if out.dtype)
    stay_uniform = all(c.fill is not None for c in inputs) and expanded <= MAX_UNIFORM_BYTES
    if is_sized and expanded > max_bytes and not stay_uniform:
        return None
    if any(c.size * c.dtype.size > max(c.stored_bytes * 8, MAX_UNIFORM_BYTES * 64) for c in inputs):
        return None
    if is_sized and not stay_uniform and _can_wait(operation, inputs, outputs[0]):
        return [_deferred(operation, inputs, outputs[0])]
    arrays = _run(operation, inputs)
    if arrays is None:
        return None
    pairs = zip(arrays, outputs, strict=True)
    results = [Constant.of_array(array, out.dtype) for array, out in pairs if out.dtype]
    return results if sum(result.stored_bytes for result in results) <= max_bytes else None


def _run(operation: Operation, inputs: Sequence[Constant]) -> list[np.ndarray] | None:
    operands = [(constant.array, str(constant.dtype)) for constant in inputs]
    arrays = run_op(operation.node, operands, len(operation.dtypes or ()))
    # A slice may be a view of TensorFlow's own copy of the input, and keep all of that alive.
    largest = max((constant.size for constant in inputs), default=0)
    return arrays and [array.copy() if array.size < largest else array for array in arrays]


def _can_wait(operation: Operation, inputs: Sequence[Constant], out: Facts) -> bool:
    if prod(out.example) <= SMALL or operation.op not in SAFE:
        return False
    if max(constant.depth for constant in inputs) >= MAX_DEFERRED_DEPTH:
        return False
    is_float = out.dtype == inputs[0].dtype and inputs[0].dtype.is_full_precision
    return is_float and _shapes_fit(operation.op, [c.shape for c in inputs], out.example)


def _shapes_fit(op: str, shapes: list[tuple[int, ...]], result: tuple[int, ...]) -> bool:
    """What shape inference takes for granted, and the kernels check."""
    if op in PERMUTES:
        return prod(shapes[0]) == prod(result)
    if op == "Pack":
        return len(set(shapes)) == 1
    if op == "ConcatV2":
        cuts = {a for s in shapes[:-1] for a, size in enumerate(s) if size != result[a]}
        return len(cuts) == 1 and sum(map(prod, shapes[:-1])) == prod(result)
    if op == "MatMul" or op in UNARY:
        return True
    pairs = (pair for s in shapes for pair in zip(s[::-1], result[::-1], strict=False))
    return len(result) <= 5 and (op == "Pad" or all(size in (1, full) for size, full in pairs))


def _deferred(operation: Operation, inputs: Sequence[Constant], out: Facts) -> Constant:
    """Most candidate weights lose in extraction, and are then never computed."""

    def compute() -> np.ndarray:
        arrays = _run(operation, inputs)
        if arrays is None:
            raise EqsatError(f"TensorFlow cannot compute {operation.op} on constants that fit it")
        return arrays[0]

    recipe = repr((operation.op, operation.attrs, [constant.key for constant in inputs]))
    return Constant(
        inputs[0].dtype,
        out.example,
        compute,
        key=hashlib.sha256(recipe.encode()).hexdigest(),
        bound=partial(_bound, operation.op, inputs),
        made_of=inputs,
    )


def _bound(op: str, inputs: Sequence[Constant]) -> float:
    """On the magnitude of the result, without computing that."""
    magnitudes = (constant.magnitude for constant in inputs)
    if op in PERMUTES or op in ("Relu", "Pad"):
        return next(magnitudes)
    match op:
        case "Mul":
            return prod(magnitudes)
        case "AddV2":
            return sum(magnitudes)
        case "MatMul":
            return max(inputs[1].shape) * prod(magnitudes)
        case "Pack":
            return max(magnitudes)
        case "ConcatV2":
            return max(constant.magnitude for constant in inputs[:-1])
    return inf
