"""What a caller feeds to a graph and fetches from it."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from eqsat.errors import InputError, suggestion
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.definitions import attr_of, output_dtypes
from eqsat.tfapi import GraphDef, NodeDef


@dataclass(frozen=True)
class Origin:
    """Which part of a model a flat graph is."""

    kind: Literal["graph", "signature", "method", "function"] = "graph"
    name: str = ""
    """A signature's or a method's key, or the name of a function's first caller."""
    is_rerun: bool = False
    """It is the engine's last result, with more inlined, unrolled or cleared of obstacles."""


@dataclass(frozen=True)
class Interface:
    """The names that an optimized graph shares with its original."""

    feeds: tuple[Edge, ...]
    fetches: tuple[Edge, ...]
    """An op without outputs, which is run for its effect, has the port CONTROL."""
    protected: tuple[str, ...] = ()
    origin: Origin = field(default=Origin(), compare=False)
    is_amplified: bool = False
    """The fetches go on to an op such as Floor, which would amplify a change of rounding."""
    is_compiled: bool = False
    """XLA compiles it, alone or as a part of a caller at any depth."""
    amplifying: Container[str] | None = field(default=None, compare=False)
    """The graph's functions that lead to such an op, if the caller has already found them."""
    repeating: frozenset[Edge] = field(default=frozenset(), compare=False)
    """The feeds whose rows come in runs of equal ones in the example requests."""

    @property
    def names(self) -> list[str]:
        edges = (*self.feeds, *self.fetches)
        return list(dict.fromkeys([*(edge.node for edge in edges), *self.protected]))

    @property
    def opaque(self) -> set[str]:
        """The nodes that no stage may look through."""
        return {edge.node for edge in self.feeds} | set(self.protected)

    @property
    def rerun(self) -> "Interface":
        return replace(self, origin=replace(self.origin, is_rerun=True), repeating=frozenset())


def resolve_interface(
    graph: GraphDef,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    protected: Iterable[str] | None = None,
) -> Interface:
    """Look the user's names up. Without outputs, the graph's sinks are fetched."""
    nodes = {node.name: node for node in graph.node}
    fetched = list(outputs or ()) or sinks(graph)
    feeds = [Edge.parse(name) for name in inputs or () if _edges(name, "input", nodes)]
    fetches = [edge for name in fetched for edge in _edges(name, "output", nodes)]
    kept = [_edges(name, "protected node", nodes)[0].node for name in protected or ()]
    for feed in feeds:
        if feed.port == CONTROL or output_dtypes(nodes[feed.node]) == ():
            raise InputError(f"input {feed.node!r} is not a tensor, so it cannot be fed")
    return Interface(*(tuple(dict.fromkeys(names)) for names in (feeds, fetches, kept)))  # type: ignore[arg-type]


def sinks(graph: GraphDef) -> list[str]:
    """The nodes that nothing reads."""
    read = {Edge.parse(text).node for node in graph.node for text in node.input}
    return [node.name for node in graph.node if node.name not in read]


def _edges(name: str, role: str, nodes: Mapping[str, NodeDef]) -> list[Edge]:
    """The tensors that a name stands for: a bare node name means every output of the node."""
    edge = Edge.parse(name)
    if edge.node not in nodes:
        raise InputError(f"{role} {name!r} is not in the graph{suggestion(edge.node, nodes)}")
    node = nodes[edge.node]
    dtypes = output_dtypes(node)
    if dtypes is None or edge.port == CONTROL:
        return [edge]
    if name != edge.node:
        if edge.port >= len(dtypes):
            raise InputError(f"{role} {name!r} does not exist: {node.op} has {len(dtypes)} outputs")
        return [edge]
    if node.op.startswith("FusedBatchNorm") and not attr_of(node, "is_training").b:
        return [edge]  # The other outputs hold statistics only while training.
    return [Edge(name, port) for port in range(len(dtypes))] or [Edge(name, CONTROL)]
