"""What each optimized MetaGraph of a SavedModel needs: to load, to restore and to be called."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from eqsat.errors import InputError
from eqsat.files.checkpoints import Slice
from eqsat.files.restoring import Restoring
from eqsat.files.signatures import (
    ASSET_PATHS,
    ASSETS,
    MAIN_OP,
    TABLE_INITIALIZERS,
    assets_of,
    collection,
    main_op,
    rename_tensors,
)
from eqsat.graphs.edits import Nodes, needed
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import UNKNOWN_SHAPE, restricted_shape
from eqsat.graphs.union import Union
from eqsat.graphs.variables import makes_resource
from eqsat.models.assembly import Assembly, Flat
from eqsat.models.placement.placer import Placer
from eqsat.models.placement.saving import add_restoring, checkpoint_key
from eqsat.models.signatures import SignatureGraph, input_key
from eqsat.models.tables.filling import Filling
from eqsat.models.tables.loading import Loading
from eqsat.models.tables.vocabularies import Vocabularies
from eqsat.models.weights import read_only, within_budget
from eqsat.ops.targets import TOOLS
from eqsat.options import Options
from eqsat.tfapi import MetaGraphDef, SavedModel, registered_op


@dataclass(frozen=True)
class Blank:
    """What the MetaGraphs of a SavedModel share while they are assembled."""

    saved: SavedModel
    folder: Path | None
    checkpoint: Path | None
    weights: Collection[str]
    """The variables that an earlier rewriting has made of constants."""
    budget: int
    """The bytes that each may freeze."""
    options: Options
    placer: Placer


class MetaGraphAssembly(Assembly):
    """It loads and restores as the original does. A subclass gives it the signatures."""

    def __init__(self, blank: Blank, restoring: Restoring, nodes: Nodes, flats: list[Flat]) -> None:
        super().__init__(restoring.library, blank.checkpoint)
        self._blank, self._restoring, self._meta = blank, restoring, restoring.meta
        self._into = blank.saved.meta_graphs.add()
        _copy_loading(self._meta, self._into)
        loading = needed(nodes, _loading_nodes(self._meta, nodes))
        if (blank.options.freeze or blank.weights) and blank.checkpoint:
            found = read_only(flats, loading, restoring, self.tracer)
            own = {checkpoint_key(name).encode() for name in blank.weights}
            found = {key: x for key, x in found.items() if blank.options.freeze or x.key in own}
            frees = blank.placer.frees_graph
            self.slices = within_budget(found, blank.checkpoint, blank.budget, frees)
        self._filling = None
        # Who keeps every variable may swap the assets too, and a converter knows its own tables.
        if blank.options.freeze and blank.folder and blank.options.target not in TOOLS:
            self._filling = Filling(loading, restoring, blank.folder)
            self.vocabularies = Vocabularies(self._filling.fills)
        # Loaders find these nodes by name, so they go in first and as they are.
        self._union = Union(self._into.graph_def)
        self._union.add(loading, {name: name for name in loading})

    def _add_signature(self, cut: SignatureGraph, names: Mapping[str, str]) -> None:
        """`names` says what its fed and fetched nodes are called in the new graph."""
        options, original = self._blank.options, self._meta.signature_def[cut.signature.key]
        signature = self._into.signature_def[cut.signature.key]
        signature.CopyFrom(original)
        for name, sizes in options.input_shapes.items():
            if (key := input_key(cut.signature, name)) and key in signature.inputs:
                info = signature.inputs[key]
                known = info.tensor_shape if info.tensor_shape.dim else UNKNOWN_SHAPE
                info.tensor_shape.CopyFrom(restricted_shape(name, known, sizes))
        for name in options.pin:
            if key := input_key(cut.signature, name):
                if key not in original.inputs:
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

    def _add_restoring(self) -> list[Slice] | None:
        """Returns what the result reads from the checkpoint, or None if that cannot be told."""
        restoring, union = self._restoring, self._union
        nodes = chain(union.nodes.values(), self.library.nodes_within(union.nodes.values()))
        resources = filter(makes_resource, nodes)
        restorers, read = restoring.restricted(resources) if self.checkpoint else ({}, [])
        if restorers:
            op, (prefix, port) = restoring.op, restoring.prefix
            names = union.add(restorers, {op: op, prefix: prefix})
            self._add_saver(names[op], Edge(names[prefix], port))
        add_restoring(self._blank.placer.variables, union, self._into)
        return read

    def _finish_loading(self, captured: Iterable[str] = (), methods: Iterable[str] = ()) -> None:
        if self._filling and self._filling.fills:
            loading = Loading(self._into, self._union, self.library)
            loading.drop_unread(self._filling, captured, methods)
            loading.fill(self.vocabularies.made)

    def _add_saver(self, restore_op: str, prefix: Edge) -> None:
        saver = self._into.saver_def
        saver.CopyFrom(self._meta.saver_def)
        saver.restore_op_name, saver.filename_tensor_name = restore_op, prefix.tensor


def _loading_nodes(meta: MetaGraphDef, present: Container[str]) -> list[str]:
    """The nodes that a loader runs or feeds, apart from the saver's."""
    listed = [*collection(meta, TABLE_INITIALIZERS), *collection(meta, ASSET_PATHS)]
    names = [Edge.parse(name).node for name in (main_op(meta), *assets_of(meta), *listed) if name]
    for name in names:
        if name not in present:
            raise InputError(f"loading the model needs {name!r}, which is not in the graph")
    return names


def _copy_loading(meta: MetaGraphDef, into: MetaGraphDef) -> None:
    """Tags, assets and initializers. The other collections describe a graph that is gone."""
    into.meta_info_def.CopyFrom(meta.meta_info_def)
    into.meta_info_def.ClearField("function_aliases")
    custom = [op for op in meta.meta_info_def.stripped_op_list.op if not registered_op(op.name)]
    into.meta_info_def.ClearField("stripped_op_list")
    into.meta_info_def.stripped_op_list.op.extend(custom)
    into.asset_file_def.extend(meta.asset_file_def)
    for key in (ASSETS, ASSET_PATHS, TABLE_INITIALIZERS):
        if key in meta.collection_def:
            into.collection_def[key].CopyFrom(meta.collection_def[key])
    # As a signature, tf.saved_model.load would offer the initializer to callers.
    if main := main_op(meta):
        into.collection_def[MAIN_OP].node_list.value.append(main)
