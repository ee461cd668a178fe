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
WINDOWS = ops.PLANAR | ops.names("MaxPool AvgPool")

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
    is_first = node.attr["data_format"].s == b"NCHW" and image.ndim == 4
    if is_first:
        node, image = _channels_last(node), image.transpose(0, 2, 3, 1)
    if node.op in WINDOWS and not _window_fits(node, image, [x for x, _ in rest]):
        raise unsafe
    first, *others = execute_op(node, [(image, dtype), *rest], outputs)
    return [first.transpose(0, 3, 1, 2) if is_first else first, *others]


def _channels_last(source: NodeDef) -> NodeDef:
    """Only some builds of TensorFlow run NCHW on a CPU."""
    node = edited(source)
    node.attr["data_format"].s = b"NHWC"
    for name in {"strides", "dilations", "ksize", "explicit_paddings"} & set(node.attr):
        values = node.attr[name].list.i
        values[:] = np.reshape(values, (4, -1))[[0, 2, 3, 1]].ravel().tolist() if values else []
    return node


def _window_fits(node: NodeDef, image: np.ndarray, filters: list[np.ndarray]) -> bool:
    def spatial(name: str, default: list[int]) -> np.ndarray:
        values = node.attr[name].list.i if name in node.attr else []
        return np.reshape(values or default, (4, -1)).sum(axis=1)[1:3]

    if image.ndim != 4 or any(x.ndim != 4 for x in filters):
        return False
    window = np.array(filters[0].shape[:2]) if filters else spatial("ksize", [1] * 4)
    reach = (window - 1) * spatial("dilations", [1] * 4) + 1
    room = image.shape[1:3] + spatial("explicit_paddings", [0] * 8)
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
