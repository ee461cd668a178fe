"""What a loader puts into each hash table, read from its graph.

Such a table keeps the content that it gets first, so nothing that runs later has a say.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eqsat.files.restoring import Restoring
from eqsat.files.signatures import assets_of, initializers
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library, State
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import Nodes, after, data_inputs, edited, feeding, make_node, needed
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.variables import makes_resource, variable_key
from eqsat.ops.attrs import dtype_named
from eqsat.ops.definitions import input_dtypes, output_dtypes
from eqsat.ops.purity import is_pure
from eqsat.ops.store import value_of
from eqsat.tfapi import NodeDef, tf
from eqsat.tfapi.eager import Operand
from eqsat.tfapi.ops import run_op
from eqsat.tfapi.tables import table_content
from rewrites.ops import CALLS, CONTROL_FLOW, FILLS_TABLE, VARIABLES

Key = tuple[bytes, bytes]
Content = tuple[np.ndarray, np.ndarray]

TABLE = "HashTableV2"
MAX_FILE_BYTES = 2**25
"""Reading a vocabulary takes twenty times the memory of its file."""
_ASSIGNS = ("Assign", "AssignVariableOp")


@dataclass(frozen=True)
class Fill:
    """An initializer, and the table that it is for."""

    table: NodeDef
    node: NodeDef
    operands: list[Operand]

    def content(self) -> Content | None:
        """In an order that repeats. None if loading would fail, or if it is too large to read."""
        if "File" in self.node.op and _file_bytes(self.operands[0][0]) > MAX_FILE_BYTES:
            return None
        try:
            keys, values = table_content(self.table, self.node, self.operands)
        except tf.errors.OpError:
            return None
        order = np.argsort(values) if values.dtype.kind == "i" else None
        if order is None or not np.diff(values[order]).all():
            order = np.argsort(keys)
        return keys[order], values[order]


def table_behind(nodes: Nodes, edge: Edge, library: Library) -> NodeDef | None:
    """The hash table that a handle stands for, also if a function makes it."""
    edge = origin(nodes, edge)
    node = nodes[edge.node]
    if node.op in CALLS and not data_inputs(node) and library.state(node) != State.EFFECT:
        body = library.body(node.attr["f"].func.name)
        return body and table_behind(body.nodes, Edge(body.results[edge.port], 0), library)
    return node if node.op == TABLE else None


class Filling:
    def __init__(self, loading: Nodes, restoring: Restoring, folder: Path) -> None:
        self._library, self._loading, meta = restoring.library, loading, restoring.meta
        self._files = {
            Edge.parse(x).node: folder / "assets" / f for x, f in assets_of(meta).items()
        }
        self._inliner = Inliner(self._library, {"noinline", "multi_device", "marked"}, "body")
        run = needed(loading, initializers(meta))
        effects = [node for node in run.values() if self._library.state(node) == State.EFFECT]
        self.paths: dict[str, str] = self._paths(effects)
        """The variables that only hold the path of an asset, each with the node that sets it."""
        self.fills: dict[Key, list[Fill]] = defaultdict(list)
        self.steps: dict[str, set[Key]] = {}
        """The nodes that do nothing but fill these tables."""
        unknown = self._filled_by(restoring.nodes)
        for step in effects if not any(node.op in CONTROL_FLOW for node in run.values()) else ():
            nodes = self._inlined(step)
            writers = [n for n in nodes.values() if self._library.state(n) == State.EFFECT]
            fills = [self._fill(node, nodes) for node in writers]
            if fills and all(fills):
                self.steps[step.name] = {variable_key(fill.table) for fill in fills if fill}
            for fill in filter(None, fills):
                self.fills[variable_key(fill.table)].append(fill)
            known = {fill.node.name for fill in fills if fill}
            unknown |= self._filled_by(nodes, known)
        for key in [*self.fills] if None in unknown else filter(None, unknown):
            self.fills.pop(key, None)

    def _paths(self, effects: list[NodeDef]) -> dict[str, str]:
        writers = defaultdict(list)
        for node in effects:
            for edge in data_inputs(node):
                writers[origin(self._loading, edge).node].append(node)
        return {
            name: first.name
            for name, (first, *others) in writers.items()
            if self._loading[name].op in VARIABLES and first.op in _ASSIGNS and not others
            if origin(self._loading, data_inputs(first)[1]).node in self._files
        }

    def _inlined(self, step: NodeDef) -> Nodes:
        """What it runs, without what it merely waits for."""
        found = feeding(self._loading, [step.name])
        nodes = {name: edited(node, data_inputs(node)) for name, node in found.items()}
        done = f"{step.name}/done"
        nodes[done] = make_node(done, "NoOp", after([step.name]))
        return self._inliner.inline(needed(nodes, [done]), Interface((), (*after([done]),)))

    def _filled_by(self, nodes: Nodes, besides: Iterable[str] = ()) -> set[Key | None]:
        """The tables that these may fill. None stands for any."""
        found: set[Key | None] = set()
        for name in nodes.keys() - besides:
            if nodes[name].op in FILLS_TABLE:
                table = nodes[origin(nodes, Edge.parse(nodes[name].input[0])).node]
                found.add(variable_key(table) if makes_resource(table) else None)
        inner = self._library.nodes_within(nodes.values())
        return found | {None for node in inner if node.op in FILLS_TABLE}

    def _fill(self, node: NodeDef, nodes: Nodes) -> Fill | None:
        if node.op not in FILLS_TABLE or any(x.op in CONTROL_FLOW for x in nodes.values()):
            return None
        handle, *edges = data_inputs(node)
        table, values = table_behind(nodes, handle, self._library), self._values(nodes, edges)
        if table is None or values is None:
            return None
        # No other file is the model's own.
        if "File" in node.op and values[0].tolist() not in map(bytes, self._files.values()):
            return None
        return Fill(table, _bare(node), _operands(node, [np.empty(0), *values])[1:])

    def _values(self, nodes: Nodes, edges: list[Edge]) -> list[np.ndarray] | None:
        """If they follow from constants and the paths of assets."""
        known: dict[Edge, np.ndarray] = {}
        for name, node in needed(nodes, (edge.node for edge in edges)).items():
            for port, value in enumerate(self._outputs(node, known)):
                known[Edge(name, port)] = value
        return [known[edge] for edge in edges] if known.keys() >= {*edges} else None

    def _outputs(self, node: NodeDef, known: Mapping[Edge, np.ndarray]) -> list[np.ndarray]:
        source = node.name
        if source in self.paths:  # The handle stands for the value.
            source = origin(self._loading, data_inputs(self._loading[self.paths[source]])[1]).node
        if source in self._files:
            return [np.array(bytes(self._files[source]), object)]
        if node.op == "Const":
            return [value_of(node)]
        inputs = data_inputs(node)
        if not (inputs and known.keys() >= {*inputs}):
            return []
        values = [known[edge] for edge in inputs]
        if node.op in ("Identity", "ReadVariableOp"):
            return values
        if not is_pure(node.op):
            return []
        return run_op(_bare(node), _operands(node, values), len(output_dtypes(node) or ())) or []


def _operands(node: NodeDef, values: list[np.ndarray]) -> list[Operand]:
    dtypes = (str(dtype_named(dtype)) for dtype in input_dtypes(node) or ())
    return list(zip(values, dtypes, strict=True))


def _file_bytes(name: np.ndarray) -> int:
    file = Path(os.fsdecode(name.item()))
    return file.stat().st_size if file.is_file() else 0


def _bare(node: NodeDef) -> NodeDef:
    attrs = {key: value for key, value in node.attr.items() if not key.startswith("_")}
    return NodeDef(name=node.name, op=node.op, attr=attrs)
