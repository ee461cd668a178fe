"""TensorFlow's eager runtime: its state, and one kernel at a time."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from tensorflow.core.framework.types_pb2 import DT_STRING
from tensorflow.python.eager import context, core
from tensorflow.python.framework.ops import EagerTensor
from tensorflow.python.pywrap_tfe import TFE_Py_Execute

from eqsat.tfapi import AttrValue, NodeDef, tf

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"

Operand = tuple[np.ndarray, str]
"""An array with its dtype."""


def has_started() -> bool:
    """Whether it has made its devices and thread pools."""
    eager = context.context_safe()
    return eager is not None and eager._context_handle is not None


def run_kernel(node: NodeDef, inputs: Sequence[Any], outputs: int) -> list[Any]:
    """Each input is an `Operand`, or a tensor as this returns them."""
    op, attrs = _eager_form(node.SerializeToString())
    # Beneath tf.constant and tf.device, which take ten times as long as a small kernel.
    eager = context.context()
    eager.ensure_initialized()
    tensors = [EagerTensor(x[0], CPU, dtype_enum(x[1])) if type(x) is tuple else x for x in inputs]
    try:
        return TFE_Py_Execute(eager._handle, CPU, op, tensors, attrs, outputs) or []
    except core._NotOkStatusException as error:
        raise core._status_to_exception(error) from None


def arrays_of(tensors: Sequence[Any]) -> list[np.ndarray]:
    return [
        np.asarray(x._numpy(), object if x._datatype_enum() == DT_STRING else None) for x in tensors
    ]


@lru_cache(1024)
def _eager_form(serialized: bytes) -> tuple[bytes, tuple[Any, ...]]:
    node = NodeDef.FromString(serialized)
    # Eager execution refuses the marks that Grappler leaves on a node.
    names = [name for name in node.attr if not name.startswith("_grappler")]
    return node.op.encode(), tuple(x for n in names for x in (n, _eager_attr(node.attr[n])))


@cache
def dtype_enum(dtype: Any) -> int:
    return tf.as_dtype(str(dtype) if isinstance(dtype, str) else dtype).as_datatype_enum


def _eager_attr(value: AttrValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "shape":
        return tf.TensorShape(value.shape)
    if kind == "list":
        listed = value.list
        shapes = map(tf.TensorShape, listed.shape)
        return [*listed.s, *listed.i, *listed.f, *listed.b, *listed.type, *shapes]
    return getattr(value, kind) if kind else None
