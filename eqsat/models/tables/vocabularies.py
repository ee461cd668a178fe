"""The constant tables of a model: opening their lookups to the rules, and closing them again."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from hashlib import sha256

from eqsat.graphs.edits import (
    Nodes,
    after,
    control_inputs,
    data_inputs,
    edited,
    insert,
    make_node,
    needed,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.graphs.variables import variable_key
from eqsat.models.tables.filling import TABLE, Fill, Key
from eqsat.ops.attrs import dtype_named
from eqsat.ops.constants import Constant
from eqsat.tfapi import NodeDef, TensorProto, tf
from rewrites.language.lookups import LOOKUP

FIND, SIZE = "LookupTableFindV2", "LookupTableSizeV2"


@dataclass(frozen=True)
class Vocabulary:
    keys: Constant
    values: Constant

    @property
    def name(self) -> str:
        """The same for equal content."""
        digest = sha256(repr((self.keys.key, self.values.key)).encode()).hexdigest()
        return f"vocabulary_{digest[:16]}"

    def table(self) -> NodeDef:
        types = {"key_dtype": self.keys.dtype, "value_dtype": self.values.dtype}
        return make_node(self.name, TABLE, (), "", shared_name=self.name, **types)

    def initializer(self, table: str) -> Nodes:
        """Nodes that fill the table, which come last."""
        keys, values = (constant(f"{self.name}/{x}", getattr(self, x).proto()) for x in vars(self))
        inputs = [Edge(name, 0) for name in (table, keys.name, values.name)]
        types = {"Tin": self.keys.dtype, "Tout": self.values.dtype}
        fill = make_node(f"{self.name}/fill", "LookupTableImportV2", inputs, **types)
        return {node.name: node for node in (keys, values, fill)}


class Vocabularies:
    def __init__(self, fills: Mapping[Key, list[Fill]] | None = None) -> None:
        """Without `fills` there is no loader, and a new table is filled when it is first read."""
        self._fills = fills
        self._content: dict[Key, Vocabulary | None] = {}
        self._tables: dict[str, NodeDef] = {}
        """By the name of their content, of those that some graph has read."""
        self.made: dict[str, Vocabulary] = {}
        """The tables that the original did not have, by the names of their nodes."""

    def opened(self, nodes: Nodes, interface: Interface) -> Nodes:
        """Lookups become pure, and sizes constants. The nodes stay the same object if none."""
        result, opaque, is_changed = dict(nodes), interface.opaque, False
        content: dict[str, list[Edge]] = {}
        for name, node in nodes.items():
            if node.op not in (FIND, SIZE) or name in opaque:
                continue
            handle, *operands = data_inputs(node)
            table, waits = _source(nodes, handle, opaque)
            if table.name in opaque or table.op != TABLE or not (known := self._vocabulary(table)):
                continue
            waits, is_changed = waits + control_inputs(node), True
            if node.op == SIZE:
                size = tf.make_tensor_proto(known.keys.size, tf.int64)
                result[name] = constant(name, size, node.device, waits)
                continue
            if known.name not in content:
                parts = (constant(f"{known.name}/{x}", c.proto()) for x, c in vars(known).items())
                content[known.name] = [insert(result, part) for part in parts]
            inputs = [*content[known.name], *operands[::-1], *waits]
            result[name] = make_node(name, LOOKUP, inputs, node.device, **_types(node))
        return needed(result, interface.names) if is_changed else nodes

    def closed(self, nodes: Nodes, interface: Interface) -> Nodes:
        """Each lookup reads a table again: one of the original's if that has the content."""
        lookups = [node for node in nodes.values() if node.op == LOOKUP]
        result = dict(nodes)
        handles: dict[tuple[str, ...], list[Edge]] = {}
        for node in lookups:
            *content, default, x = data_inputs(node)
            (keys, earlier), (values, later) = (_source(nodes, edge) for edge in content)
            if (keys.name, values.name) not in handles:
                known = Vocabulary(*(_constant(n.attr["value"].tensor) for n in (keys, values)))
                handles[keys.name, values.name] = self._handle(known, result)
            handle, *filled = handles[keys.name, values.name]
            inputs = [handle, x, default, *filled, *earlier, *later, *control_inputs(node)]
            result[node.name] = make_node(node.name, FIND, inputs, node.device, **_types(node))
        return needed(result, interface.names) if lookups else nodes

    def _handle(self, known: Vocabulary, nodes: Nodes) -> list[Edge]:
        """The table, which joins the nodes, and what its readers wait for."""
        if (name := known.name) not in self._tables:
            table = self._tables[name] = known.table()
            self.made[name] = self._content[variable_key(table)] = known
        table = self._tables[name]
        there = nodes.get(table.name, NodeDef())
        is_there = there.op == TABLE and variable_key(there) == variable_key(table)
        handle = Edge(table.name, 0) if is_there else insert(nodes, edited(table))
        if self._fills is not None:
            return [handle]
        nodes |= (initializer := known.initializer(handle.node))
        return [handle, *after([*initializer][-1:])]

    def _vocabulary(self, table: NodeDef) -> Vocabulary | None:
        if (key := variable_key(table)) not in self._content:
            fills = (self._fills or {}).get(key, ())
            found = {known and known.name: known for known in map(_read, fills)}
            known = self._content[key] = found.popitem()[1] if len(found) == 1 else None
            if known:
                self._tables.setdefault(known.name, edited(table, ()))
        return self._content[key]


def _read(fill: Fill) -> Vocabulary | None:
    content = fill.content()
    dtypes = [dtype_named(fill.table.attr[name].type) for name in ("key_dtype", "value_dtype")]
    return content and Vocabulary(*map(Constant.of_array, content, filter(None, dtypes)))


def _constant(tensor: TensorProto) -> Constant:
    found = Constant.of_proto(tensor)
    assert found
    return found


def _types(lookup: NodeDef) -> dict[str, object]:
    return {name: lookup.attr[name] for name in ("Tin", "Tout")}


def _source(nodes: Nodes, edge: Edge, opaque: Container[str] = ()) -> tuple[NodeDef, list[Edge]]:
    """The node of which a tensor is a copy, and all that is waited for on the way."""
    node, waits = nodes[edge.node], []
    while True:
        waits += control_inputs(node)
        if node.op != "Identity" or node.name in opaque:
            return node, waits
        node = nodes[data_inputs(node)[0].node]
