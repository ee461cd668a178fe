"""Calling TensorFlow's kernels on odd inputs, and what they say of single numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from eqsat.graphs.edits import edited
from eqsat.ops.operations import Operation, Operations
from eqsat.running.session import Failure
from eqsat.tfapi import NodeDef, tf
from eqsat.tfapi.ops import execute_op
from rewrites import ops
from rewrites.language import DType
from rewrites.meanings.scalars import Scalar

Operands = Sequence[tuple[Any, str]]

CHECKS = ops.INDEX_CHECKS | ops.NUMERIC_CHECKS | {"Assert"}
WINDOWS = ops.CONVOLUTIONS | ops.names("MaxPool AvgPool")

_FIRST = {4: b"NCHW", 5: b"NCDHW"}
_OPERATIONS = Operations()


@dataclass(eq=False)
class Failed(Exception):
    message: str
    is_check: bool = False
    """Every level promises to keep this failure."""
    is_void: bool = False
    """The run says nothing. With oneDNN, the kernel would return any memory or end the process."""


def compute(operation: Operation, inputs: Operands) -> list[np.ndarray]:
    """Raises `Failed`."""
    node, outputs = operation.node, len(operation.dtypes or ())
    if operation.op == "AccumulateNV2":  # It has no kernel: a session turns it into additions.
        node = NodeDef(op="AddN", attr={name: node.attr[name] for name in ("N", "T")})
    if _crashes_xla(node, [x.shape for x, _ in inputs]):
        raise Failed(f"{node.op} has inputs of the wrong rank", is_void=True)
    is_layer = operation.op in WINDOWS or operation.op in ops.BATCH_NORMS
    try:
        return (_layer if is_layer else execute_op)(node, inputs, outputs)
    except (tf.errors.OpError, TypeError, ValueError) as error:
        message = " ".join(str(getattr(error, "message", error)).split())
        message = message.rpartition("}} ")[2].partition(" [Op:")[0]
        is_check = operation.op in CHECKS and Failure(message).is_guard
        raise Failed(f"{operation.op}: {message[:200]}", is_check) from None


def _crashes_xla(node: NodeDef, shapes: list[tuple[int, ...]]) -> bool:
    if node.op == "XlaEinsum":
        terms = node.attr["equation"].s.partition(b"->")[0].split(b",")
        return b"." not in b"".join(terms) and list(map(len, terms)) != list(map(len, shapes))
    return node.op == "XlaDynamicSlice" and set(shapes[1:]) != {(len(shapes[0]),)}


def _layer(node: NodeDef, inputs: Operands, outputs: int) -> list[np.ndarray]:
    """Around the places where its kernel aborts, hangs or is missing."""
    unsafe = Failed(f"{node.op} would be empty, or has the wrong rank", is_void=True)
    (image, dtype), *rest = inputs
    if image.ndim < 4 or not all(x.size for x, _ in inputs[:3]):
        raise unsafe
    if node.op in ops.BATCH_NORMS and node.attr["is_training"].b:
        rest[2:] = [(x.ravel()[:0], kind) for x, kind in rest[2:]]  # Training does not read them.
    rank = 5 if node.op == "Conv3D" else 4
    is_first = (node.attr["data_format"].s, image.ndim) == (_FIRST[rank], rank)
    if is_first:
        node, image = _channels_last(node, rank), np.moveaxis(image, 1, -1)
    if node.op in WINDOWS and not _window_fits(node, image, [x for x, _ in rest], rank):
        raise unsafe
    if node.op == "Conv3D":
        first, others = _by_group(node, image, rest[0][0], dtype), []
    else:
        first, *others = execute_op(node, [(image, dtype), *rest], outputs)
    return [np.moveaxis(first, -1, 1) if is_first else first, *others]


def _by_group(node: NodeDef, x: np.ndarray, w: np.ndarray, dtype: str) -> np.ndarray:
    """Only XLA has a Conv3D with groups."""
    groups = max(x.shape[-1] // w.shape[-2], 1)
    pairs = zip(np.split(x, groups, -1), np.split(w, groups, -1), strict=True)
    return np.concatenate([execute_op(node, [(a, dtype), (b, dtype)], 1)[0] for a, b in pairs], -1)


def _channels_last(source: NodeDef, rank: int) -> NodeDef:
    """Only some builds of TensorFlow take the channels first on a CPU."""
    node, order = edited(source), [0, *range(2, rank), 1]
    node.attr["data_format"].s = bytes(source.attr["data_format"].s[axis] for axis in order)
    for name in {"strides", "dilations", "ksize", "explicit_paddings"} & set(node.attr):
        values = node.attr[name].list.i
        values[:] = np.reshape(values, (rank, -1))[order].ravel().tolist() if values else []
    return node


def _window_fits(node: NodeDef, image: np.ndarray, filters: list[np.ndarray], rank: int) -> bool:
    def spatial(name: str, default: int) -> np.ndarray:
        values = node.attr[name].list.i if name in node.attr else []
        return np.reshape(values or [default] * rank, (rank, -1)).sum(axis=1)[1:-1]

    if image.ndim != rank or any(x.ndim != rank for x in filters):
        return False
    window = np.array(filters[0].shape[:-2]) if filters else spatial("ksize", 1)
    reach = (window - 1) * spatial("dilations", 1) + 1
    room = image.shape[1:-1] + spatial("explicit_paddings", 0)
    return node.attr["padding"].s == b"SAME" or bool((reach <= room).all())


class Format:
    """If it `flushes`, kernels take denormals for zero. Float16's are normal in a register."""

    def __init__(self, exponent: int, digits: int, *, flushes: bool) -> None:
        self.exponent, self.digits, self.flushes = exponent, digits, flushes
        self.epsilon = 2.0 ** (1 - digits)
        self.largest = (2 - self.epsilon) * 2.0 ** (2 ** (exponent - 1) - 1)
        self.normal = 2.0 ** (2 - 2 ** (exponent - 1))
        self.smallest = self.normal if flushes else self.normal * self.epsilon
        """That a kernel does not take for zero."""


FORMATS = {
    "float16": Format(5, 11, flushes=False),
    "bfloat16": Format(8, 8, flushes=True),
    "float32": Format(8, 24, flushes=True),
    "float64": Format(11, 53, flushes=True),
}


def number(x: Scalar) -> float:
    """A float constant, as arithmetic sees it."""
    return 0.0 if abs(x.tag) < FORMATS[x.dtype].smallest else x.tag


def elementwise_kernel(operation: Operation, operands: Operands) -> np.ndarray:
    arrays = [(np.asarray(x, DType(dtype).numpy), dtype) for x, dtype in operands]
    return compute(operation, arrays)[0]


def operation_named(op: str, dtypes: Sequence[str], **attrs: Any) -> Operation:
    return _OPERATIONS.applied(op, attrs, list(map(DType, dtypes)), "")


def computed(op: str, operands: Operands, **attrs: Any) -> np.ndarray:
    operation = operation_named(op, [kind for _, kind in operands], **attrs)
    return elementwise_kernel(operation, operands)


@lru_cache(4096)
def value_at(op: str, x: float, dtype: str = "float64") -> float:
    with np.errstate(over="ignore"):
        return float(computed(op, [(x, dtype)]))


@cache
def direction(op: str) -> int:
    """1 for a function that rises within its domain, -1 for one that falls, or else 0."""
    return (op in ops.RISING | ops.RISING_IN_DOMAIN) - (op in ops.FALLING | ops.FALLING_IN_DOMAIN)
