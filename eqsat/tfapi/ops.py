"""Asking TensorFlow about one op: its output shapes, its result and its kernels."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from tensorflow.core.framework.kernel_def_pb2 import KernelDef
from tensorflow.core.grappler.costs.op_performance_data_pb2 import OpInfo
from tensorflow.python.framework import kernels
from tensorflow.python.grappler import _pywrap_tf_item

from eqsat.tfapi import MetaGraphDef, NodeDef, TensorShapeProto, tf
from eqsat.tfapi.eager import arrays_of, run_kernel
from eqsat.tfapi.tables import looked_up
from rewrites.language.lookups import LOOKUP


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
    if node.op == LOOKUP:
        return looked_up(*inputs)
    return arrays_of(run_kernel(node, inputs, outputs))


@cache
def kernels_of(op: str) -> list[KernelDef]:
    op = "LookupTableFindV2" if op == LOOKUP else op
    return list(kernels.get_registered_kernels_for_op(op).kernel)
