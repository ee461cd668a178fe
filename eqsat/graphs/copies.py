"""Looking through the nodes that only hand a tensor on."""

from collections.abc import Callable, Container, Mapping

from eqsat.graphs.names import CONTROL, Edge
from eqsat.tfapi import NodeDef
from rewrites.ops import COPIES

ANY_COPY = COPIES | {"IdentityN"}


def origin(
    nodes: Mapping[str, NodeDef],
    edge: Edge,
    through: Container[str] = ("Identity",),
    unless: Callable[[Edge], object] = lambda _: False,
) -> Edge:
    """The tensor of which this one is a copy, or else itself.

    An output of an op in `through` is a copy of the input at the same position.
    """
    while (node := nodes.get(edge.node)) and node.op in through:
        if edge.port == CONTROL or unless(edge):
            break
        edge = Edge.parse(node.input[edge.port])
    return edge


def origins(
    nodes: Mapping[str, NodeDef], unless: Callable[[NodeDef], object] = lambda _: False
) -> dict[Edge, Edge]:
    """That of each Identity, in one pass however long their chains. The nodes must be in order."""
    found: dict[Edge, Edge] = {}
    for name, node in nodes.items():
        if node.op == "Identity" and not unless(node):
            source = Edge.parse(node.input[0])
            found[Edge(name, 0)] = found.get(source, source)
    return found
