"""Asking TensorFlow about one op: its output shapes, its result and its kernels."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from tensorflow.core.framework.kernel_def_pb2 import KernelDef
from tensorflow.core.framework.types_pb2 import DT_STRING
from tensorflow.core.grappler.costs.op_performance_data_pb2 import OpInfo
from tensorflow.python.eager import context, core
from tensorflow.python.framework import kernels
from tensorflow.python.framework.ops import EagerTensor
from tensorflow.python.grappler import _pywrap_tf_item
from tensorflow.python.pywrap_tfe import TFE_Py_Execute

from eqsat.tfapi import AttrValue, MetaGraphDef, NodeDef, TensorShapeProto, tf

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


def inferred_shapes(meta: MetaGraphDef) -> dict[str, list[TensorShapeProto]]:
    """Grappler's shapes for each node's outputs, if it succeeds. Sizes below -1 are symbols."""
    try:
        item = _pywrap_tf_item.TF_NewItem(meta.SerializeToString(), True, True)
        found = _pywrap_tf_item.TF_GetOpProperties(item)
    except (tf.errors.OpError, RuntimeError, ValueError):  # Which one depends on the version.
        return {}
    parse = OpInfo.TensorProperties.FromString
    return {name: [parse(output).shape for output in outputs] for name, outputs in found.items()}


def run_op(
    node: NodeDef, inputs: Sequence[tuple[np.ndarray, str]], outputs: int
) -> list[np.ndarray] | None:
    """What the CPU kernel makes of these arrays, each with its dtype; None if it fails."""
    try:
        return execute_op(node, inputs, outputs)
    except (tf.errors.OpError, TypeError, ValueError):
        return None


def execute_op(
    node: NodeDef, inputs: Sequence[tuple[np.ndarray, str]], outputs: int
) -> list[np.ndarray]:
    """The same, raising TensorFlow's error. A result may share its memory with an input."""
    op, attrs = _eager_form(node.SerializeToString())
    # Beneath tf.constant and tf.device, which take ten times as long as a small kernel.
    eager = context.context()
    eager.ensure_initialized()
    tensors = [EagerTensor(array, CPU, dtype_enum(dtype)) for array, dtype in inputs]
    try:
        results = TFE_Py_Execute(eager._handle, CPU, op, tensors, attrs, outputs)
    except core._NotOkStatusException as error:
        raise core._status_to_exception(error) from None
    return [
        np.asarray(r._numpy(), object if r._datatype_enum() == DT_STRING else None)
        for r in results or ()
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


@cache
def kernels_of(op: str) -> list[KernelDef]:
    return list(kernels.get_registered_kernels_for_op(op).kernel)
