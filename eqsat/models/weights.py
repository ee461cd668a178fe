"""Choosing the variables to freeze, and reading their values."""

from collections.abc import Mapping
from math import prod
from pathlib import Path

import numpy as np

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.files.checkpoints import Slice, read_slice, stored_bytes, stored_shapes
from eqsat.files.restoring import Restoring, Slices
from eqsat.functions.handles import Tracer
from eqsat.graphs.edits import Nodes
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.graphs.variables import variable_key
from eqsat.models.assembly import Flat
from eqsat.ops.attrs import dtype_named
from eqsat.ops.constants import SMALL
from eqsat.ops.store import Store, store_for
from eqsat.tfapi import NodeDef, TensorProto, tf
from rewrites.ops import VARIABLES

FROZEN_BYTES = 3 * 2**29
"""Three quarters of protobuf's 2 GB, which leaves room for the graph and for rewrites."""

TABLE_BYTES = 2**28
"""In a model that does not fit, anything this large is a table, of which a request reads little."""


def variables_in(nodes: Nodes) -> Nodes:
    return {name: node for name, node in nodes.items() if node.op in VARIABLES}


def unfed_variables(nodes: Nodes, interface: Interface) -> Nodes:
    found = variables_in(nodes).items()
    return {name: node for name, node in found if Edge(name, 0) not in interface.feeds}


def read_only(graphs: list[Flat], loading: Nodes, restoring: Restoring, tracer: Tracer) -> Slices:
    written, read = tracer.written_variables(loading, ()), set[tuple[bytes, bytes]]()
    for graph in graphs:
        written |= tracer.written_variables(graph.nodes, graph.interface.fetches)
        opaque = graph.interface.opaque
        for name, node in variables_in(graph.nodes).items():
            (written if name in opaque else read).add(variable_key(node))
    read -= written
    return {key: found for key, found in restoring.variables().items() if key in read}


def within_budget(slices: Slices, checkpoint: Path, budget: int, leave: bool = False) -> Slices:
    """All of them if they fit, or else the small ones. The stored ones may `leave` the graph."""
    shapes = stored_shapes(checkpoint)
    sizes = {key: _bytes(wanted, shapes, checkpoint) for key, wanted in slices.items()}
    if leave:
        sizes |= {key: 0 for key, wanted in slices.items() if _store(wanted, shapes, checkpoint)}
    if sum(sizes.values()) <= budget:
        return slices
    chosen = {}
    for key in sorted(sizes, key=lambda key: (sizes[key], key)):
        budget -= sizes[key]
        if not sizes[key] or (budget >= 0 and sizes[key] < TABLE_BYTES):
            chosen[key] = slices[key]
    return chosen


def checkpoint_bytes(model: Model) -> int:
    """Of the part of its checkpoint that a model comes with."""
    if model.checkpoint is None or model.restored == ():
        return 0
    if model.restored is None:
        return stored_bytes(model.checkpoint)
    shapes = stored_shapes(model.checkpoint)
    return sum(_bytes(wanted, shapes, model.checkpoint) for wanted in model.restored)


def frozen_values(variables: Nodes, slices: Slices, checkpoint: Path) -> Nodes:
    """A Const for each of the variables that has a slice, under the variable's name."""
    values, shapes = {}, stored_shapes(checkpoint)
    for name, node in variables.items():
        if wanted := slice_of(node, slices):
            values[name] = _constant(node, wanted, checkpoint, _store(wanted, shapes, checkpoint))
    return values


def slice_of(variable: NodeDef, slices: Slices) -> Slice | None:
    """None if it cannot be frozen."""
    found, dtype = slices.get(variable_key(variable)), variable.attr["dtype"].type
    fits = found and found.dtype == dtype and tf.as_dtype(dtype).is_numpy_compatible
    return found if fits else None


def _store(wanted: Slice, shapes: Mapping[str, list[int]], checkpoint: Path) -> Store | None:
    return store_for(dtype_named(wanted.dtype), _elements(wanted, shapes, checkpoint))


def _constant(variable: NodeDef, wanted: Slice, checkpoint: Path, store: Store | None) -> NodeDef:
    """A large value goes into its node directly: make_tensor_proto would hold it five times."""
    if store and (dtype := dtype_named(wanted.dtype)):
        reference = store.reference(
            wanted, dtype, lambda: np.asarray(read_slice(checkpoint, wanted)), is_on_disk=True
        )
        return constant(variable.name, reference, variable.device)
    tensor = read_slice(checkpoint, wanted)
    if tensor.shape.num_elements() <= SMALL or not tensor.dtype.is_floating:
        value = tf.make_tensor_proto(tensor.numpy(), wanted.dtype)
        return constant(variable.name, value, variable.device)
    empty = TensorProto(dtype=wanted.dtype, tensor_shape=tensor.shape.as_proto())
    node = constant(variable.name, empty, variable.device)
    content = np.asarray(tensor).tobytes()
    del tensor
    node.attr["value"].tensor.tensor_content = content
    return node


def _bytes(wanted: Slice, shapes: Mapping[str, list[int]], checkpoint: Path) -> int:
    dtype = tf.as_dtype(wanted.dtype)
    return (dtype.size if dtype.is_numpy_compatible else 0) * _elements(wanted, shapes, checkpoint)


def _elements(wanted: Slice, shapes: Mapping[str, list[int]], checkpoint: Path) -> int:
    key = wanted.key.decode(errors="replace")
    if key not in shapes:
        known = ", ".join(sorted(shapes)[:8])
        raise InputError(f"the variable {key!r} is missing from {checkpoint}, which has {known}")
    # A part is written like `1000 16 0,500:-`: the whole shape, then a span for each dimension.
    spans = wanted.part.rpartition(b" ")[2].split(b":")
    lengths = [span.partition(b",")[2] for span in spans] + [b""] * len(shapes[key])
    sizes = (int(n) if n.isdigit() else size for size, n in zip(shapes[key], lengths, strict=False))
    return prod(sizes)
