"""Everything in a MetaGraph besides its graph: what an optimized one keeps, and how it changes."""

from collections.abc import Container, Mapping

from eqsat.errors import InputError
from eqsat.files.checkpoints import Slice
from eqsat.files.restoring import Restoring
from eqsat.files.signatures import (
    ASSETS,
    MAIN_OP,
    TABLE_INITIALIZERS,
    assets_of,
    collection,
    main_op,
    rename_tensors,
)
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import UNKNOWN_SHAPE, restricted_shape
from eqsat.graphs.union import Union
from eqsat.graphs.variables import makes_resource
from eqsat.models.signatures import SignatureGraph, input_key
from eqsat.options import Options
from eqsat.tfapi import MetaGraphDef, registered_op

_ASSET_PATHS = "asset_filepaths"


def loading_nodes(meta: MetaGraphDef, present: Container[str]) -> list[str]:
    """The nodes that a loader runs or feeds, apart from the saver's."""
    tensors = [
        *assets_of(meta),
        *collection(meta, TABLE_INITIALIZERS),
        *collection(meta, _ASSET_PATHS),
    ]
    names = [Edge.parse(name).node for name in filter(None, [main_op(meta), *tensors])]
    for name in names:
        if name not in present:
            raise InputError(f"loading the model needs {name!r}, which is not in the graph")
    return names


def copy_loading(meta: MetaGraphDef, into: MetaGraphDef) -> None:
    """Tags, assets and initializers. The other collections describe a graph that is gone."""
    into.meta_info_def.CopyFrom(meta.meta_info_def)
    into.meta_info_def.ClearField("function_aliases")
    custom = [op for op in meta.meta_info_def.stripped_op_list.op if not registered_op(op.name)]
    into.meta_info_def.ClearField("stripped_op_list")
    into.meta_info_def.stripped_op_list.op.extend(custom)
    into.asset_file_def.extend(meta.asset_file_def)
    for key in (ASSETS, _ASSET_PATHS, TABLE_INITIALIZERS):
        if key in meta.collection_def:
            into.collection_def[key].CopyFrom(meta.collection_def[key])
    # As a signature, tf.saved_model.load would offer the initializer to callers.
    if main := main_op(meta):
        into.collection_def[MAIN_OP].node_list.value.append(main)


def copy_restoring(restoring: Restoring, union: Union, into: MetaGraphDef) -> list[Slice] | None:
    """Add what restores the graph's resources. Returns what that reads, if it can be told."""
    meta, library = restoring.meta, restoring.library
    resources = [node for node in union.nodes.values() if makes_resource(node)]
    for function in library.used_by(union.nodes.values()):
        resources += filter(makes_resource, library.functions[function].node_def)
    restorers, read = restoring.restricted(resources)
    if restorers:
        names = union.add(restorers, {name: name for name in (restoring.op, restoring.prefix.node)})
        prefix = Edge(names[restoring.prefix.node], restoring.prefix.port)
        copy_saver(meta, names[restoring.op], prefix, into)
    return read


def copy_saver(meta: MetaGraphDef, restore_op: str, prefix: Edge, into: MetaGraphDef) -> None:
    into.saver_def.CopyFrom(meta.saver_def)
    into.saver_def.restore_op_name = restore_op
    into.saver_def.filename_tensor_name = prefix.tensor


def copy_signature(
    meta: MetaGraphDef,
    cut: SignatureGraph,
    names: Mapping[str, str],
    options: Options,
    into: MetaGraphDef,
) -> None:
    """`names` says what its fed and fetched nodes are called in the new graph."""
    signature = into.signature_def[cut.signature.key]
    signature.CopyFrom(meta.signature_def[cut.signature.key])
    for name, sizes in options.input_shapes.items():
        if (key := input_key(cut.signature, name)) and key in signature.inputs:
            info = signature.inputs[key]
            known = info.tensor_shape if info.tensor_shape.dim else UNKNOWN_SHAPE
            info.tensor_shape.CopyFrom(restricted_shape(name, known, sizes))
    for name in options.pin:
        if key := input_key(cut.signature, name):
            if key not in meta.signature_def[cut.signature.key].inputs:
                raise InputError(f"cannot pin {name!r}, which is only a part of an input")
            signature.inputs.pop(key, None)
            signature.defaults.pop(key, None)
    tensors = {
        old: Edge(names[edge.node], edge.port).tensor
        for old, edge in cut.tensors.items()
        if edge.node in names
    }
    for info in (*signature.inputs.values(), *signature.outputs.values()):
        rename_tensors(info, tensors)
