"""What the loaders need to restore the new variables: a saver, and a checkpoint."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from eqsat.files import Model
from eqsat.files.checkpoints import OBJECTS, Slice, read_slice, stored_slices, write_checkpoint
from eqsat.files.model import Export
from eqsat.graphs.edits import after, make_node, type_list
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant, placeholder
from eqsat.graphs.union import Union
from eqsat.ops.attrs import dtype_enum
from eqsat.ops.constants import Constant
from eqsat.tfapi import MetaGraphDef, VariableDef, tf

VALUE = "VARIABLE_VALUE"


def checkpoint_key(variable: str) -> str:
    return f"{variable}/.ATTRIBUTES/{VALUE}"


def add_restoring(variables: Mapping[str, Constant], union: Union, into: MetaGraphDef) -> None:
    """Make the saver restore those of the variables that the graph has, after all else."""
    names = [name for name in variables if name in union.nodes]
    if not names:
        return
    saver = into.saver_def
    if not saver.restore_op_name:
        prefix = union.append(placeholder("restored_prefix", tf.string.as_datatype_enum))
        saver.filename_tensor_name = saver.save_tensor_name = Edge(prefix, 0).tensor
        saver.version = saver.V2
    inputs = [Edge.parse(saver.filename_tensor_name)]
    for label, texts in (("keys", [*map(checkpoint_key, names)]), ("parts", [""] * len(names))):
        listed = constant(f"restore_weights/{label}", tf.make_tensor_proto(texts))
        inputs.append(Edge(union.append(listed), 0))
    dtypes = type_list(dtype_enum(variables[name].dtype) for name in names)
    read = union.append(make_node("restore_weights/read", "RestoreV2", inputs, dtypes=dtypes))
    steps = [Edge.parse(saver.restore_op_name).node] if saver.restore_op_name else []
    for port, name in enumerate(names):
        dtype, operands = union.nodes[name].attr["dtype"], [Edge(name, 0), Edge(read, port)]
        assign = make_node(f"{name}/restore", "AssignVariableOp", operands, dtype=dtype)
        steps.append(union.append(assign))
        if not into.HasField("object_graph_def"):
            # Python then goes by this collection, and converters freeze only what Python knows.
            value = make_node(f"{name}/read", "ReadVariableOp", operands[:1], dtype=dtype)
            listing = VariableDef(
                variable_name=operands[0].tensor,
                initializer_name=steps[-1],
                snapshot_name=Edge(union.append(value), 0).tensor,
                is_resource=True,
            )
            into.collection_def["variables"].bytes_list.value.append(listing.SerializeToString())
    saver.restore_op_name = union.append(make_node("restore_weights", "NoOp", after(steps)))


def with_checkpoint(result: Model, variables: Mapping[str, Constant]) -> Model:
    """With a checkpoint of its own: what it still reads of the original's, and the variables."""
    present = {node.name for graph in result.graphs for node in graph.node}
    variables = {name: value for name, value in variables.items() if name in present}
    if not variables:
        return result

    def tensors() -> Iterator[tuple[Slice, tf.Tensor | np.ndarray]]:
        if result.checkpoint:
            kept = stored_slices(result.checkpoint) if result.restored is None else result.restored
            yield from ((wanted, read_slice(result.checkpoint, wanted)) for wanted in kept)
        for name, value in variables.items():
            yield Slice(checkpoint_key(name).encode(), b"", dtype_enum(value.dtype)), value.array
        if result.checkpoint_objects:
            yield OBJECTS, tf.constant(result.checkpoint_objects)

    scratch = Export("variables")
    write_checkpoint(tensors(), scratch.folder / "variables")
    result = replace(result, weights=frozenset(variables))
    return replace(result, checkpoint=scratch.folder / "variables", restored=None, scratch=scratch)
