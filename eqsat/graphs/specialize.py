"""Restricting what a graph accepts: pinned values, fixed shapes, feeds cut from their sources."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eqsat.errors import InputError, suggestion
from eqsat.graphs.edits import Nodes, fresh_name, make_node, rewired
from eqsat.graphs.limits import MAX_FILE_BYTES
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.definitions import REF, attr_of, output_dtypes
from eqsat.tfapi import AttrValue, NodeDef, TensorProto, TensorShapeProto, tf
from rewrites.ops import PLACEHOLDERS

UNKNOWN_SHAPE = TensorShapeProto(unknown_rank=True)
_SCALAR_SHAPES_SINCE = 22
"""Before this producer, a Placeholder's empty shape meant that it was unknown."""


def constant(
    name: str, tensor: TensorProto, device: str = "", waits: Iterable[Edge] = ()
) -> NodeDef:
    node = make_node(name, "Const", waits, device, dtype=AttrValue(type=tensor.dtype))
    node.attr["value"].tensor.CopyFrom(tensor)
    return node


def placeholder(name: str, dtype: int, shape: TensorShapeProto = UNKNOWN_SHAPE) -> NodeDef:
    return make_node(name, "Placeholder", dtype=AttrValue(type=dtype), shape=AttrValue(shape=shape))


def variable(name: str, dtype: int, sizes: Sequence[int]) -> NodeDef:
    shape = tf.TensorShape(sizes)
    return make_node(name, "VarHandleOp", dtype=tf.DType(dtype), shape=shape, shared_name=name)


def declared_shape(node: NodeDef, producer: int) -> TensorShapeProto:
    """The shape that a placeholder demands; unknown for any other node."""
    if node.op not in PLACEHOLDERS:
        return UNKNOWN_SHAPE
    shape = attr_of(node, "shape").shape
    is_vague = node.op == "Placeholder" and producer < _SCALAR_SHAPES_SINCE and not shape.dim
    return UNKNOWN_SHAPE if is_vague else shape


def find_tensor(nodes: Nodes, name: str, role: str) -> Edge:
    edge = Edge.parse(name)
    if edge.node not in nodes:
        raise InputError(f"{role} {name!r} is not in the graph{suggestion(edge.node, nodes)}")
    dtypes = output_dtypes(nodes[edge.node])
    if dtypes is not None and not 0 <= edge.port < len(dtypes):
        raise InputError(f"{role} {name!r} is not an output of {nodes[edge.node].op}")
    return edge


def replaced(nodes: Nodes, edge: Edge, source: NodeDef) -> tuple[Nodes, Edge]:
    """Put a new node in a tensor's place. It takes the name too, unless other outputs need it."""
    old = nodes[edge.node]
    source.device = old.device
    if len(output_dtypes(old) or ()) == 1:
        source.name = old.name
        return nodes | {old.name: source}, edge
    source.name = fresh_name(f"{old.name}/output_{edge.port}", nodes)
    moved = Edge(source.name, 0)
    return rewired(nodes, {edge: moved}) | {source.name: source}, moved


def pinned(nodes: Nodes, edge: Edge, value: Any, producer: int) -> Nodes:
    """The graph in which this tensor is a constant."""
    node = nodes[edge.node]
    dtype = _dtype(nodes, edge)
    array = pinned_value(str(edge), value, dtype, declared_shape(node, producer))
    return replaced(nodes, edge, constant("", tf.make_tensor_proto(array, dtype)))[0]


def pinned_value(name: str, value: Any, dtype: int, shape: TensorShapeProto) -> np.ndarray:
    """A pin as an array. Text is read as JSON, and one number fills a shape that is fully known."""
    kind, declared = tf.as_dtype(dtype), tf.TensorShape(shape)
    try:
        if kind == tf.string:
            array = np.asarray(tf.constant(value, kind).numpy(), dtype=object)
        else:
            given = np.asarray(json.loads(value.lower()) if isinstance(value, str) else value)
            array = given.astype(kind.as_numpy_dtype)
            is_exact = kind.is_floating or kind.is_complex or np.array_equal(array, given)
            if given.dtype.kind in "OSU" or not is_exact:
                raise ValueError
    except (ValueError, TypeError, KeyError):
        raise InputError(f"cannot pin {name!r} to {value!r}, which is no {kind.name}") from None
    if array.ndim == 0 and declared.is_fully_defined():
        if declared.num_elements() * array.itemsize > MAX_FILE_BYTES:
            raise InputError(f"cannot pin {name!r}: {declared} is too large for a constant")
        array = np.full(declared.as_list(), array)
    if not declared.is_compatible_with(array.shape):
        raise InputError(f"cannot pin {name!r}, of shape {declared}, to the shape {array.shape}")
    return array


def restricted_shape(
    name: str, shape: TensorShapeProto, sizes: Sequence[int | None]
) -> TensorShapeProto:
    try:
        wanted = tf.TensorShape([None if size == -1 else size for size in sizes])
        return tf.TensorShape(shape).merge_with(wanted).as_proto()
    except (ValueError, TypeError):
        raise InputError(
            f"cannot give {name!r} the shape {list(sizes)}: its shape is {tf.TensorShape(shape)}"
        ) from None


def shaped(nodes: Nodes, edge: Edge, sizes: Sequence[int | None], producer: int) -> Nodes:
    """The graph in which this tensor has these sizes, and which fails if it has not."""
    node = nodes[edge.node]
    shape = AttrValue(shape=restricted_shape(str(edge), declared_shape(node, producer), sizes))
    dtype = AttrValue(type=_dtype(nodes, edge))
    if node.op in PLACEHOLDERS:
        inputs = map(Edge.parse, node.input)
        new = make_node(node.name, node.op, inputs, node.device, dtype=dtype, shape=shape)
        return nodes | {node.name: new}
    name = fresh_name(f"{node.name}/input_shape", nodes)
    check = make_node(name, "EnsureShape", [edge], node.device, T=dtype, shape=shape)
    return rewired(nodes, {edge: Edge(name, 0)}) | {name: check}


def _dtype(nodes: Nodes, edge: Edge) -> int:
    dtypes = output_dtypes(nodes[edge.node])
    if not dtypes or edge.port == CONTROL:
        raise InputError(f"{str(edge)!r} is not a tensor whose dtype is known")
    return dtypes[edge.port] % REF
