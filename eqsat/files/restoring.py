"""What a MetaGraph's saver restores from where, read from its graph without running it."""

from collections.abc import Container, Iterable, Mapping

from eqsat.files.checkpoints import Slice
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library, State
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import (
    Nodes,
    after,
    data_inputs,
    edited,
    insert,
    make_node,
    needed,
    nodes_of,
    rewired,
    type_list,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.specialize import constant
from eqsat.graphs.variables import makes_resource, variable_key
from eqsat.tfapi import MetaGraphDef, NodeDef, tf
from rewrites.ops import VARIABLES

Slices = Mapping[tuple[bytes, bytes], Slice]
"""By the keys of their variables."""
_ASSIGNS = ("Assign", "AssignVariableOp")


class Restoring:
    """The part of a graph that its saver runs, with the calls in it inlined."""

    def __init__(self, meta: MetaGraphDef, library: Library | None = None) -> None:
        library = library or Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op)
        self.meta, self.library, saver = meta, library, meta.saver_def
        self.op = Edge.parse(saver.restore_op_name).node
        self.prefix = Edge.parse(saver.filename_tensor_name)
        self._nodes: Nodes = {}
        if self.op in (nodes := nodes_of(meta.graph_def)) and self.prefix.node in nodes:
            interface = Interface((self.prefix,), (Edge(self.op, CONTROL),))
            inliner = Inliner(library, {"noinline", "multi_device", "marked"}, "body")
            self._nodes = inliner.inline(needed(nodes, [self.op, self.prefix.node]), interface)
        self._writers = [n for n in self._nodes.values() if library.state(n) == State.EFFECT]
        self._asked = {n: self._request(x) for n, x in self._nodes.items() if x.op == "RestoreV2"}

    def variables(self) -> Slices:
        """The variables that get exactly what the checkpoint holds for them."""
        found: dict[tuple[bytes, bytes], Slice | None] = {}
        for writer in self._writers:
            inputs = self._sources(writer)
            for target in (self._nodes[edge.node] for edge in inputs):
                if target.op in VARIABLES:
                    key = variable_key(target)
                    value = self._slice(inputs[1]) if writer.op in _ASSIGNS else None
                    found[key] = value if found.get(key, value) == value else None
        return {key: value for key, value in found.items() if value}

    @property
    def nodes(self) -> Nodes:
        return self._nodes

    def restricted(self, kept: Iterable[NodeDef]) -> tuple[Nodes, list[Slice] | None]:
        """The nodes that restore only these resources, and what they read, if that can be told."""
        keys = {variable_key(node) for node in kept}
        writers = [writer for writer in self._writers if self._is_wanted(writer, keys)]
        if not writers:
            return {}, []
        nodes = self._nodes | {
            w.name: edited(w, data_inputs(w)) for w in writers if self._is_plain(w)
        }
        nodes[self.op] = make_node(self.op, "NoOp", after(writer.name for writer in writers))
        if any(writer.name == self.op for writer in writers):
            nodes[self.op] = self._nodes[self.op]
        nodes = needed(nodes, [self.op, self.prefix.node])
        if not all(map(self._is_plain, writers)):
            return nodes, None
        return self._reading_less(nodes)

    def _is_wanted(self, writer: NodeDef, keys: Container[tuple[bytes, bytes]]) -> bool:
        sources = [self._nodes[edge.node] for edge in self._sources(writer)]
        targets = [variable_key(source) for source in sources if makes_resource(source)]
        return not targets or any(target in keys for target in targets)

    def _is_plain(self, writer: NodeDef) -> bool:
        """Whether it hands tensors of the checkpoint, as they are, to one resource."""
        inputs = self._sources(writer)
        is_direct = len(inputs) > 1 and makes_resource(self._nodes[inputs[0].node])
        return is_direct and all(map(self._slice, inputs[1:]))

    def _reading_less(self, nodes: Nodes) -> tuple[Nodes, list[Slice]]:
        """One RestoreV2 reads for many variables, and fails if any of them is missing."""
        read = (edge for node in nodes.values() for edge in data_inputs(node))
        ports: dict[str, list[int]] = {}
        for edge in sorted({edge for edge in read if nodes[edge.node].op == "RestoreV2"}):
            ports.setdefault(edge.node, []).append(edge.port)
        slices: list[Slice] = []
        moves: dict[Edge, Edge] = {}
        for name, used in ports.items():
            wanted = [(self._asked[name] or [])[port] for port in used]
            keys, parts, dtypes = zip(*wanted, strict=True)
            inputs = data_inputs(nodes[name])[:1]
            for label, texts in (("keys", keys), ("parts", parts)):
                listed = constant(f"{name}/{label}", tf.make_tensor_proto(texts))
                inputs.append(insert(nodes, listed))
            device = nodes[name].device
            nodes[name] = make_node(name, "RestoreV2", inputs, device, dtypes=type_list(dtypes))
            moves |= {Edge(name, old): Edge(name, new) for new, old in enumerate(used)}
            slices += wanted
        return needed(rewired(nodes, moves), [self.op, self.prefix.node]), slices

    def _sources(self, node: NodeDef) -> list[Edge]:
        return [origin(self._nodes, edge) for edge in data_inputs(node)]

    def _slice(self, edge: Edge) -> Slice | None:
        asked = self._asked.get(edge.node)
        return asked[edge.port] if asked else None

    def _request(self, restore: NodeDef) -> list[Slice] | None:
        prefix, *lists = self._sources(restore)
        dtypes = restore.attr["dtypes"].list.type
        sources = [self._nodes[edge.node] for edge in lists]
        if prefix != origin(self._nodes, self.prefix) or any(x.op != "Const" for x in sources):
            return None
        keys, parts = (tf.make_ndarray(source.attr["value"].tensor).ravel() for source in sources)
        if not len(keys) == len(parts) == len(dtypes):
            return None
        return [Slice(*fields) for fields in zip(keys, parts, dtypes, strict=True)]
