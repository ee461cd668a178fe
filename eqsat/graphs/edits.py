"""Changing a graph without copying its weights.

A graph is held as a dict of nodes. The nodes are shared with other graphs and never changed: an
edit makes a new dict, with copies of only those nodes that differ.
"""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from eqsat.graphs.copies import origins
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.order import reached, topological
from eqsat.ops.attrs import encode
from eqsat.tfapi import AttrValue, GraphDef, NodeDef

Nodes = dict[str, NodeDef]


def nodes_of(graph: GraphDef) -> Nodes:
    return {node.name: node for node in graph.node}


def needed(nodes: Nodes, roots: Iterable[str]) -> Nodes:
    """The roots and all that they read, each node after its inputs."""
    return {node.name: node for node in topological(nodes, roots)}


def feeding(nodes: Nodes, roots: Iterable[str]) -> Nodes:
    """The roots and the nodes whose values reach them, in no order."""
    found = reached(roots, lambda name: [edge.node for edge in data_inputs(nodes[name])])
    return {name: nodes[name] for name in found}


def edges_of(node: NodeDef) -> list[Edge]:
    return list(map(Edge.parse, node.input[:]))


def data_inputs(node: NodeDef) -> list[Edge]:
    return [edge for edge in map(Edge.parse, node.input[:]) if edge.port != CONTROL]


def control_inputs(node: NodeDef) -> list[Edge]:
    return [Edge.parse(text) for text in node.input[:] if text.startswith("^")]


def after(names: Iterable[str]) -> list[Edge]:
    return [Edge(name, CONTROL) for name in names]


def fresh_name(wanted: str, taken: Container[str]) -> str:
    name, count = wanted, 0
    while name in taken:
        count += 1
        name = f"{wanted}_{count}"
    return name


def insert(nodes: Nodes, node: NodeDef) -> Edge:
    """Add a new node, whose name gets a suffix if it is taken. Returns its first output."""
    node.name = name = fresh_name(node.name, nodes)
    nodes[name] = node
    return Edge(name, 0)


def make_node(
    name: str, op: str, inputs: Iterable[Edge] = (), device: str = "", **attrs: Any
) -> NodeDef:
    encoded = {key: encode(value) for key, value in attrs.items()}
    return NodeDef(name=name, op=op, input=spelled(inputs), device=device, attr=encoded)


def identity(name: str, inputs: Iterable[Edge], dtype: int, device: str = "") -> NodeDef:
    return make_node(name, "Identity", inputs, device, T=AttrValue(type=dtype))


def type_list(dtypes: Iterable[int]) -> AttrValue:
    return AttrValue(list=AttrValue.ListValue(type=dtypes))


def edited(node: NodeDef, inputs: Iterable[Edge] | None = None, name: str | None = None) -> NodeDef:
    """A copy, which the caller may go on to change."""
    copy = NodeDef()
    copy.CopyFrom(node)
    if name:
        copy.name = name
    if inputs is not None:
        copy.input[:] = spelled(inputs)
    return copy


def rewired(nodes: Nodes, moves: Mapping[Edge, Edge]) -> Nodes:
    """The graph in which whatever read a key of `moves` reads its value."""
    result = dict(nodes)
    for name, node in nodes.items() if moves else ():
        edges = edges_of(node)
        if not moves.keys().isdisjoint(edges):
            result[name] = edited(node, (moves.get(edge, edge) for edge in edges))
    return result


def bypassed(nodes: Nodes, candidates: Container[str]) -> tuple[Nodes, dict[Edge, Edge]]:
    """The graph without those candidates that merely copy a tensor, and where their readers went.

    The nodes must be in order. An Identity stays if a control edge uses it, as after a Switch.
    """
    awaited = {edge.node for node in nodes.values() for edge in control_inputs(node)}
    moves = origins(
        nodes, lambda n: n.name not in candidates or n.name in awaited or len(n.input) > 1
    )
    gone = {edge.node for edge in moves}
    return rewired({name: node for name, node in nodes.items() if name not in gone}, moves), moves


def recolocate(node: NodeDef, names: Mapping[str, str]) -> None:
    """Make the node's `_class` follow a renaming, and forget the nodes that are not in it."""
    if "_class" in node.attr:
        groups = node.attr["_class"].list.s
        old = [group.decode(errors="replace").removeprefix("loc:@") for group in groups]
        groups[:] = [f"loc:@{names[name]}".encode() for name in old if name in names]
        if not groups:
            del node.attr["_class"]


def spelled(inputs: Iterable[Edge]) -> list[str]:
    """Control edges come last, and once each."""
    texts: list[str] = []
    controls: dict[str, None] = {}
    for edge in inputs:
        if edge.port == CONTROL:
            controls[str(edge)] = None
        else:
            texts.append(str(edge))
    return [*texts, *controls]
