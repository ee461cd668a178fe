"""Joining graphs that were cut from one graph and then changed apart."""

from collections.abc import Container, Mapping

from eqsat.graphs.edits import Nodes, edges_of, insert, needed, recolocate, spelled
from eqsat.graphs.fingerprint import content
from eqsat.graphs.names import Edge
from eqsat.graphs.variables import makes_resource
from eqsat.tfapi import GraphDef, NodeDef


class Union:
    """A growing graph that holds each resource, each weight and each unchanged node once."""

    def __init__(self, graph: GraphDef) -> None:
        """It copies what it keeps into `graph`, so that what was added can be freed."""
        self._graph = graph
        self.nodes: Nodes = {}
        self._known: dict[object, str] = {}

    def add(self, nodes: Nodes, interface: Mapping[str, str]) -> dict[str, str]:
        """Add a graph, and return the name that each of its nodes now has.

        `interface` gives the names wanted for fed and fetched nodes. One that a different node
        has taken gets a suffix.
        """
        names: dict[str, str] = {}
        added = []
        for name, node in needed(nodes, nodes).items():
            wanted = interface.get(name, name)
            edges = edges_of(node)
            key: object
            if makes_resource(node):
                key = name
            elif node.op == "Const" and not edges and name not in interface:
                key = content(node)
            elif all(edge.node in names for edge in edges):
                key = (wanted, content(node), *((names[edge.node], edge.port) for edge in edges))
            else:
                key = object()  # The head of a loop, whose back edge is still to come.
            if key not in self._known:
                self._known[key] = self.append(node, wanted)
                added.append(name)
            names[name] = self._known[key]
        for name in added:
            copy = self.nodes[names[name]]
            copy.input[:] = spelled(Edge(names[edge.node], edge.port) for edge in edges_of(copy))
            recolocate(copy, names)
        return names

    def remove(self, names: Container[str]) -> None:
        """Whatever reads them is the caller's to mend."""
        for at in reversed(range(len(self._graph.node))):
            if (name := self._graph.node[at].name) in names:
                del self._graph.node[at], self.nodes[name]
        self._known = {key: name for key, name in self._known.items() if name not in names}

    def append(self, node: NodeDef, name: str = "") -> str:
        """Add a node with its inputs as they are, and return its name."""
        copy = self._graph.node.add()
        copy.CopyFrom(node)
        copy.name = name or node.name
        return insert(self.nodes, copy).node
