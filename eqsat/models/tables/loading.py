"""What a result does when it is loaded: it fills the tables that it reads, and no others."""

from collections.abc import Collection, Iterable, Mapping

from eqsat.files.signatures import (
    ASSET_PATHS,
    ASSETS,
    TABLE_INITIALIZERS,
    assets_of,
    initializers,
    main_op,
    signatures_of,
)
from eqsat.functions.library import Library, State
from eqsat.graphs.edits import edges_of, feeding, make_node, needed, recolocate, spelled
from eqsat.graphs.names import Edge
from eqsat.graphs.union import Union
from eqsat.graphs.variables import variable_key
from eqsat.models.tables.filling import TABLE, Filling
from eqsat.models.tables.vocabularies import Vocabulary
from eqsat.tfapi import AssetFileDef, MetaGraphDef


class Loading:
    """Of a MetaGraph that is assembled but for its functions."""

    def __init__(self, meta: MetaGraphDef, union: Union, library: Library) -> None:
        self._meta, self._union, self._nodes, self._library = meta, union, union.nodes, library

    def fill(self, made: Mapping[str, Vocabulary]) -> None:
        """Those of the new tables that the graph has."""
        for table, vocabulary in made.items():
            if table in self._nodes:
                nodes = {table: self._nodes[table], **vocabulary.initializer(table)}
                self._run(self._union.add(nodes, {})[[*nodes][-1]])

    def drop_unread(
        self, filling: Filling, captured: Iterable[str], methods: Iterable[str]
    ) -> None:
        """Methods are not in the graph, and read what they have captured."""
        nodes, library, steps = self._nodes, self._library, filling.steps
        loaded = needed(nodes, initializers(self._meta))
        effects = [name for name, node in loaded.items() if library.state(node) == State.EFFECT]
        idle = {*steps, *filling.paths.values()}
        busy = [*(nodes.keys() - loaded), *({*effects} - idle), *captured, *self._named()]
        readers = [*feeding(nodes, busy).values()]
        for function in library.used_by(readers, methods):
            readers += library.functions[function].node_def
        read = {variable_key(node) for node in readers if node.op == TABLE}
        unread = {step for step, tables in steps.items() if tables.isdisjoint(read)}
        used = feeding(nodes, [*busy, *(steps.keys() - unread)])
        paths = feeding(nodes, unread).keys() - used
        unread |= {assign for variable, assign in filling.paths.items() if variable in paths}
        used |= feeding(nodes, idle - unread)
        if unread:
            self._remove(feeding(nodes, unread).keys() - used)
            left = needed(nodes, initializers(self._meta))
            for name in (name for name in effects if name in nodes and name not in left):
                self._run(name)

    def _named(self) -> list[str]:
        """The nodes that signatures and Python's objects refer to."""
        meta, objects = self._meta, self._meta.object_graph_def.nodes
        infos = [x for s in signatures_of(meta) for x in (*s.inputs.values(), *s.outputs.values())]
        held = (x.asset.asset_file_def_index for x in objects if x.HasField("asset"))
        infos += (meta.asset_file_def[at].tensor_info for at in held)
        constants = [x.constant.operation for x in objects if x.HasField("constant")]
        return [Edge.parse(info.name).node for info in infos] + constants

    def _run(self, name: str) -> None:
        if main := main_op(self._meta):
            self._nodes[main].input.append(f"^{name}")
        if not main or TABLE_INITIALIZERS in self._meta.collection_def:
            self._meta.collection_def[TABLE_INITIALIZERS].node_list.value.append(name)

    def _remove(self, gone: Collection[str]) -> None:
        meta, main = self._meta, main_op(self._meta)
        self._forget_assets(gone)
        for key in {ASSET_PATHS, TABLE_INITIALIZERS} & {*meta.collection_def}:
            listed = meta.collection_def[key].node_list.value
            listed[:] = [name for name in listed if Edge.parse(name).node not in gone]
        self._union.remove(gone)
        if main and main in gone:
            self._union.append(make_node(main, "NoOp"))
        present = {name: name for name in self._nodes}
        for node in self._nodes.values():
            node.input[:] = spelled(edge for edge in edges_of(node) if edge.node not in gone)
            recolocate(node, present)

    def _forget_assets(self, gone: Collection[str]) -> None:
        meta = self._meta
        lost = {name for name in assets_of(meta) if Edge.parse(name).node in gone}
        kept = [at for at, x in enumerate(meta.asset_file_def) if x.tensor_info.name not in lost]
        for node in meta.object_graph_def.nodes:
            if node.HasField("asset"):
                node.asset.asset_file_def_index = kept.index(node.asset.asset_file_def_index)
        for at in sorted({*range(len(meta.asset_file_def))} - {*kept}, reverse=True):
            del meta.asset_file_def[at]
        if ASSETS in meta.collection_def:
            packed = meta.collection_def[ASSETS].any_list.value
            for at in reversed(range(len(packed))):
                if AssetFileDef.FromString(packed[at].value).tensor_info.name in lost:
                    del packed[at]
