"""Shielding a finished graph from the rewrites that the runtime would get wrong."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from eqsat.costs import Machine
from eqsat.functions.branches import constant_behind
from eqsat.functions.callers import bodies_of, retargeted
from eqsat.functions.library import Library
from eqsat.functions.shapes import CallShapes, Sketch, with_shapes
from eqsat.functions.staying import is_compiled
from eqsat.graphs.calls import first_argument
from eqsat.graphs.edits import (
    Nodes,
    data_inputs,
    edges_of,
    edited,
    feeding,
    fresh_name,
    identity,
    needed,
    nodes_of,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import dtype_enum
from eqsat.ops.operations import MARK
from eqsat.ops.purity import is_pure
from eqsat.ops.targets import is_available
from eqsat.options import Options
from eqsat.shields.mended import Mended
from eqsat.shields.occurrences import Graph
from eqsat.tfapi import GraphDef, NodeDef
from rewrites.ops import INDEX_CHECKS, VARIABLES, WHILES
from rewrites.runtime.entries import Mark, Outcome, RuntimeRewrite
from rewrites.runtime.hazards import HAZARDS

_SHIELDED = [entry for entry in HAZARDS if entry.shield]
_WRONG = [entry for entry in _SHIELDED if entry.outcome is Outcome.WRONG]
_INHERITED = [entry for entry in _WRONG if entry.is_inherited]
_SILENT = [entry for entry in _SHIELDED if entry.outcome is not Outcome.FAILS]

_Copy = tuple[str, int]
"""The op and the dtype of a barrier."""
_Roots = Mapping[RuntimeRewrite, Collection[str]]
"""The outermost node of each occurrence."""


@dataclass(frozen=True)
class Exposure:
    """The hazards that a graph was open to before it was changed."""

    roots: _Roots = field(default_factory=dict)
    names: Container[str] = ()
    """Of all its nodes."""
    heritable: Container[RuntimeRewrite] = ()
    """Those that the result may keep."""
    kept: set[RuntimeRewrite] = field(default_factory=set)
    inner: list[tuple[RuntimeRewrite, str]] = field(default_factory=list)
    """Those of the functions that have since become a part of it."""
    unread: Collection[str] = ()
    """Its index checks that the runtime drops."""

    def keeps(self, entry: RuntimeRewrite, root: str) -> bool:
        """A node that a rule has made may stand for any that the original had."""
        roots = self.roots.get(entry, ()) if entry in self.heritable else ()
        if is_kept := root in roots or bool(roots and root not in self.names):
            self.kept.add(entry)
        return is_kept


def hazards_in(graph: GraphDef, interface: Interface) -> Iterator[tuple[RuntimeRewrite, str]]:
    """Each hazard that a flat graph is not proven to be safe from, with its outermost node."""
    nodes = needed(nodes_of(graph), interface.names)
    roots = _roots(Graph(nodes, interface, CallShapes(Library(graph))), _SHIELDED)
    return ((entry, name) for entry, names in roots.items() for name in names)


class Shielder:
    """For the flat graphs that share a library. `mended` learns where the answers change."""

    def __init__(self, shapes: CallShapes, options: Options, mended: Mended) -> None:
        self._shapes, self._options, self._mended = shapes, options, mended
        self.library = shapes.library
        self.variables = {node.name for node in self.library.source.node if node.op in VARIABLES}

    def exposure(self, nodes: Nodes, interface: Interface, passed: Collection[str]) -> Exposure:
        """Of a graph that is yet to be optimized. `passed` names constants that were arguments."""
        hidden = {*(passed or self.variables)}
        if not self.library.functions:  # Outside functions, the runtime keeps a StopGradient.
            hidden |= {name for name, node in nodes.items() if node.op == "StopGradient"}
        roots = _roots(Graph(nodes, interface, self._shapes, hidden), _WRONG)
        heritable = _INHERITED if self._options.level < 2 else ()
        return Exposure(roots, set(nodes), heritable, unread=_unread_checks(nodes, interface))

    def note_inner(self, before: Exposure, old: Nodes, new: Nodes, interface: Interface) -> None:
        """Before any rule sees the nodes that an opened loop or a taken branch has brought."""
        if new is not old:  # To those nodes, the constants round them were arguments.
            hidden = {name for name, node in old.items() if node.op == "Const"}
            roots = _roots(Graph(new, interface, self._shapes, hidden), _WRONG)
            before.inner.extend((e, root) for e in roots for root in roots[e] if root not in old)

    def shielded(self, nodes: Nodes, interface: Interface, before: Exposure) -> Nodes:
        """The graph with a shield on each hazard. Its bits are the same, and its nodes in order."""
        graph = Graph(nodes, interface, self._shapes)
        marks = _unread_checks(nodes, interface).difference(before.unread)
        barriers: dict[str, dict[int, _Copy]] = defaultdict(dict)
        runtime, target = Machine.of(self._options).runtime, self._options.target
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
                op = entry.shield.op if is_available(entry.shield.op, None, target) else "Identity"
                for reader in match.ops.values():
                    for at, x in enumerate(reader.inputs):
                        if x in part if isinstance(part, list) else x == part:
                            barriers[reader.name][at] = (op, dtype_enum(x.dtype))
        graph.close()
        for entry in (entry for entry in _WRONG if entry not in before.kept):
            inner = (root for of, root in before.inner if of is entry)
            if roots := [*self._mended.get(entry, ()), *before.roots.get(entry, ()), *inner]:
                self._mended[entry] = list(dict.fromkeys(roots))
        return _with_shields(nodes, marks, barriers) if marks or barriers else nodes

    def as_variables(self, nodes: Nodes, interface: Interface, moved: Container[str]) -> Nodes:
        """With shields on the hazards that arise only once these Consts are no longer constant."""
        roots = _roots(Graph(needed(nodes, interface.names), interface, self._shapes), _SHIELDED)
        hidden = {name: edited(node) for name, node in nodes.items() if name in moved}
        for node in hidden.values():
            node.attr[MARK].b = True  # The runtime would not fold it, as it does not a variable.
        before = Exposure(roots, nodes, roots, kept=set(roots))
        found = self.shielded(needed(nodes | hidden, nodes), interface, before)
        return found | {name: nodes[name] for name in hidden}

    def within(self, node: NodeDef, around: Nodes, given: Sequence[Sketch]) -> NodeDef:
        """A call that is otherwise left alone, with shields in its functions.

        The runtime inlines it, and its bits depend on the runtime's rewrites. So below level 2 only
        what freezing has exposed or what fails gets a shield.
        """
        bodies = bodies_of(node, self.library)
        if not bodies or any(is_compiled(node, body) for body in bodies):
            return node
        arguments = data_inputs(node)[first_argument(node) :]
        constants = [constant_behind(edge, around, ()) for edge in arguments]
        kept = []
        for body in bodies:
            nodes = with_shapes(body, given)
            roots = _roots(Graph(nodes, body.interface, self._shapes), _SILENT)
            before = Exposure(roots, set(nodes), _SILENT if self._options.level < 2 else ())
            passed = zip(body.arguments, constants, strict=True)
            nodes |= {name: value for name, value in passed if value and node.op not in WHILES}
            feeds = tuple(edge for edge in body.interface.feeds if nodes[edge.node].op != "Const")
            for name, sketches in self._shapes.arguments(nodes, (), {}).items():
                nodes[name] = self.within(nodes[name], nodes, sketches)
            nodes = self.shielded(nodes, replace(body.interface, feeds=feeds), before)
            kept.append(body.for_any_caller(nodes))
        is_same = all(new.nodes == old.nodes for new, old in zip(kept, bodies, strict=True))
        return node if is_same else retargeted(node, kept, self.library)


def _unread_checks(nodes: Nodes, interface: Interface) -> set[str]:
    """The index checks that the runtime would drop, since only control edges hold them."""
    if not any(node.input and node.input[-1][0] == "^" for node in nodes.values()):
        return set()
    effects = (name for name, node in nodes.items() if not is_pure(node.op))
    read = feeding(nodes, [*interface.names, *effects])
    unread = (node for node in nodes.values() if node.op in INDEX_CHECKS and node.name not in read)
    return {node.name for node in unread if MARK not in node.attr}


def _roots(graph: Graph, entries: Sequence[RuntimeRewrite]) -> _Roots:
    roots = {e: dict.fromkeys(m.result.edge.node for m in graph.occurrences(e)) for e in entries}
    graph.close()
    return roots


def _with_shields(
    nodes: Nodes, marks: Container[str], barriers: Mapping[str, dict[int, _Copy]]
) -> Nodes:
    """`barriers` goes by the reader and the position of its input."""
    result: Nodes = {}
    for name, node in nodes.items():
        if name in marks or name in barriers:
            edges = edges_of(node)
            for at, (op, dtype) in sorted(barriers.get(name, {}).items()):
                # The runtime sorts the inputs of a commutative op by name.
                wanted = f"{name}/apart_{at:0{len(str(len(edges)))}}"
                barrier = identity(fresh_name(wanted, nodes), [edges[at]], dtype, node.device)
                barrier.op, barrier.attr[MARK].b = op, True
                result[barrier.name], edges[at] = barrier, Edge(barrier.name, 0)
            node = edited(node, edges)
            if name in marks:
                node.attr[MARK].b = True
        result[name] = node
    return result
