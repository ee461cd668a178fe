"""Recognizing graphs that differ only in their names."""

from hashlib import sha256

from eqsat.graphs.copies import origins
from eqsat.graphs.edits import Nodes, edges_of, needed
from eqsat.graphs.encoding import value_pieces
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.variables import is_seeded, makes_resource
from eqsat.ops.operations import MARK
from eqsat.tfapi import NodeDef

_ANNOTATIONS = frozenset({"_class", "_output_shapes", "_user_specified_name"})


def fingerprint(nodes: Nodes, interface: Interface) -> bytes:
    """Equal for graphs that do the same, with feeds and fetches that correspond by position."""
    named = dict.fromkeys(interface.names)
    nodes = needed(nodes, named)
    copies = origins(nodes, lambda n: n.name in named or len(n.input) > 1 or MARK in n.attr)
    sources = {copy.node: source for copy, source in copies.items()}
    numbers = {name: at for at, name in enumerate(name for name in nodes if name not in sources)}

    def numbered(edge: Edge) -> tuple[int, int, bool]:
        source = sources.get(edge.node, edge)
        return numbers[source.node], source.port, edge.port == CONTROL

    ends = [list(map(numbered, edges)) for edges in (interface.feeds, interface.fetches)]
    digest = sha256(repr((ends, interface.protected)).encode())
    for name in numbers:
        node = nodes[name]
        owner = name if is_seeded(node) or makes_resource(node) else None
        digest.update(repr((owner, list(map(numbered, edges_of(node))))).encode())
        digest.update(content(node))
    return digest.digest()


def content(node: NodeDef) -> bytes:
    """A digest of the op, the device and the attrs."""
    digest = sha256(repr((node.op, node.device)).encode())
    for key in sorted(node.attr):
        if key not in _ANNOTATIONS:
            pieces = value_pieces(node.attr[key])
            digest.update(repr((key, *map(len, pieces))).encode())
            for piece in pieces:
                digest.update(piece)
    return digest.digest()
