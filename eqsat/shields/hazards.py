"""Shielding a finished graph from the rewrites that the runtime would get wrong."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from eqsat.costs import Machine
from eqsat.functions.branches import constant_behind
from eqsat.functions.callers import opened, retargeted
from eqsat.functions.library import Library
from eqsat.functions.shapes import CallShapes, Sketch, with_shapes
from eqsat.functions.staying import is_compiled
from eqsat.graphs.edits import (
    Nodes,
    data_inputs,
    edges_of,
    edited,
    fresh_name,
    identity,
    names_of,
    needed,
    nodes_of,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import dtype_enum
from eqsat.ops.operations import MARK
from eqsat.ops.targets import is_available
from eqsat.options import Options
from eqsat.shields.mended import Mended
from eqsat.shields.occurrences import Graph
from eqsat.tfapi import GraphDef, NodeDef
from rewrites.ops import WHILES
from rewrites.runtime.entries import Entry, Mark, Outcome
from rewrites.runtime.hazards import HAZARDS

_SHIELDED = [entry for entry in HAZARDS if entry.shield]
_WRONG = [entry for entry in _SHIELDED if entry.outcome is Outcome.WRONG]
_INHERITED = [entry for entry in _WRONG if entry.is_inherited]
_SILENT = [entry for entry in _SHIELDED if entry.outcome is not Outcome.FAILS]

_Copy = tuple[str, int]
"""The op and the dtype of a bar."""


@dataclass(frozen=True)
class Exposure:
    """The hazards that a graph was open to before it was changed."""

    roots: Mapping[Entry, Collection[str]]
    names: Container[str]
    """Of all its nodes."""
    heritable: Container[Entry]
    """Those that the result may keep."""
    kept: set[Entry] = field(default_factory=set)
    inner: list[tuple[Entry, str]] = field(default_factory=list)
    """Those of the functions that have since become a part of it."""

    def keeps(self, entry: Entry, root: str) -> bool:
        """A node that a rule has made may stand for any that the original had."""
        roots = self.roots.get(entry, ()) if entry in self.heritable else ()
        if is_kept := root in roots or bool(roots and root not in self.names):
            self.kept.add(entry)
        return is_kept

    def add_inner(
        self, old: Nodes, new: Nodes, interface: Interface, library: Library, shapes: CallShapes
    ) -> None:
        """Before any rule sees the nodes that an opened loop or a taken branch has brought."""
        if new is not old:  # To those nodes, the constants round them were arguments.
            hidden = {name for name, node in old.items() if node.op == "Const"}
            roots = _roots(Graph(new, interface, library, shapes, hidden), _WRONG)
            self.inner.extend((e, root) for e in roots for root in roots[e] if root not in old)

    def add_mended(self, mended: Mended) -> None:
        """Once the result has its shields."""
        for entry in _WRONG:
            if entry not in self.kept:
                mended.add(entry, self.roots[entry])
                mended.add(entry, (root for of, root in self.inner if of is entry))


def hazards_in(graph: GraphDef, interface: Interface) -> Iterator[tuple[Entry, str]]:
    """Each hazard that a flat graph is not proven to be safe from, with its outermost node."""
    library = Library(graph)
    nodes = needed(nodes_of(graph), names_of(interface))
    roots = _roots(Graph(nodes, interface, library, CallShapes(library)), _SHIELDED)
    return ((entry, name) for entry, names in roots.items() for name in names)


def exposure(
    nodes: Nodes,
    interface: Interface,
    library: Library,
    shapes: CallShapes,
    hidden: Collection[str],
    level: int,
) -> Exposure:
    """Of a graph that is yet to be optimized. `hidden` names the constants that were none."""
    if not library.functions:  # Outside functions, the runtime keeps a StopGradient.
        hidden = {*hidden, *(name for name, node in nodes.items() if node.op == "StopGradient")}
    roots = _roots(Graph(nodes, interface, library, shapes, hidden), _WRONG)
    return Exposure(roots, set(nodes), _INHERITED if level < 2 else ())


def _roots(graph: Graph, entries: Sequence[Entry]) -> dict[Entry, Collection[str]]:
    roots = {e: dict.fromkeys(m.result.edge.node for m in graph.occurrences(e)) for e in entries}
    graph.close()
    return dict(roots)


def shielded(
    nodes: Nodes,
    interface: Interface,
    library: Library,
    shapes: CallShapes,
    before: Exposure,
    options: Options,
) -> Nodes:
    """The graph with a shield on each hazard. Its bits are the same, and its nodes in order."""
    graph = Graph(nodes, interface, library, shapes)
    marks: set[str] = set()
    bars: dict[str, dict[int, _Copy]] = defaultdict(dict)
    runtime = Machine.of(options).runtime
    for entry in _SHIELDED:
        if entry.outcome is Outcome.UNFUSES and runtime not in entry.runtimes:
            continue  # It only costs time, and so does its shield under the other runtime.
        for match in graph.occurrences(entry):
            if not entry.shield or before.keeps(entry, match.result.edge.node):
                continue
            part = match.variables[entry.shield.part]
            if isinstance(entry.shield, Mark):
                marks.add(part.edge.node)
                continue
            copy = (
                entry.shield.op
                if is_available(entry.shield.op, None, options.target)
                else "Identity"
            )
            for reader in match.ops.values():
                for at, x in enumerate(reader.inputs):
                    if x in part if isinstance(part, list) else x == part:
                        bars[reader.name][at] = (copy, dtype_enum(x.dtype))
    graph.close()
    return _with_shields(nodes, marks, bars) if marks or bars else nodes


def _with_shields(
    nodes: Nodes, marks: Container[str], bars: Mapping[str, dict[int, _Copy]]
) -> Nodes:
    """`bars` goes by the reader and the position of its input."""
    result: Nodes = {}
    for name, node in nodes.items():
        if name in marks or name in bars:
            edges = edges_of(node)
            for at, (op, dtype) in sorted(bars.get(name, {}).items()):
                # The runtime sorts the inputs of a commutative op by name.
                wanted = f"{name}/apart_{at:0{len(str(len(edges)))}}"
                bar = identity(fresh_name(wanted, nodes), [edges[at]], dtype, node.device)
                bar.op, bar.attr[MARK].b = op, True
                result[bar.name], edges[at] = bar, Edge(bar.name, 0)
            node = edited(node, edges)
            if name in marks:
                node.attr[MARK].b = True
        result[name] = node
    return result


def shield_in_place(
    graph: GraphDef, original: GraphDef, interface: Interface, options: Options, mended: Mended
) -> None:
    """The same for a graph without functions, whose weights stay where they are."""
    library, nodes = Library(original), nodes_of(graph)
    shapes, given = CallShapes(library), needed(nodes_of(original), names_of(interface))
    before = exposure(given, interface, library, shapes, (), options.level)
    for name, node in shielded(nodes, interface, library, shapes, before, options).items():
        if node is not (old := nodes.get(name)):
            (graph.node.add() if old is None else old).CopyFrom(node)
    before.add_mended(mended)


def shielded_within(
    node: NodeDef,
    around: Nodes,
    given: Sequence[Sketch],
    library: Library,
    shapes: CallShapes,
    options: Options,
    mended: Mended,
) -> NodeDef:
    """The same for the functions of a call that is otherwise left alone. The runtime inlines it.

    Its bits depend on the runtime's rewrites, so below level 2 only what freezing has exposed or
    what fails gets a shield.
    """
    found = opened(node, library)
    if found is None or any(is_compiled(node, body) for body in found[1]):
        return node
    call, bodies = found
    constants = [constant_behind(edge, around, ()) for edge in data_inputs(node)[call.first :]]
    kept = []
    for body in bodies:
        nodes = with_shapes(body, given)
        roots = _roots(Graph(nodes, body.interface, library, shapes), _SILENT)
        before = Exposure(roots, set(nodes), _SILENT if options.level < 2 else ())
        passed = zip(body.arguments, constants, strict=True)
        nodes |= {name: value for name, value in passed if value and node.op not in WHILES}
        feeds = tuple(edge for edge in body.interface.feeds if nodes[edge.node].op != "Const")
        for name, sketches in shapes.arguments(nodes, (), {}).items():
            nodes[name] = shielded_within(
                nodes[name], nodes, sketches, library, shapes, options, mended
            )
        interface = replace(body.interface, feeds=feeds)
        nodes = shielded(nodes, interface, library, shapes, before, options)
        before.add_mended(mended)
        kept.append(body.for_any_caller(nodes))
    is_same = all(new.nodes == old.nodes for new, old in zip(kept, bodies, strict=True))
    return node if is_same else retargeted(node, call, kept, library)
