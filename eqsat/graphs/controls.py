"""Dropping the control edges that other edges imply.

A function waits for every stateful op in it, also for the lookups that its results are made of.
Left in place after inlining, those edges would stop rewrites and the runtime's own fusions.
"""

from collections.abc import Container

from eqsat.graphs.edits import Nodes, after, edges_of, edited
from eqsat.graphs.names import CONTROL, Edge
from rewrites.ops import CALLS, CASES, ENTERS, IFS, MERGES, READS_NO_VALUES, SWITCHES, WHILES

FLOW_STARTS = SWITCHES | ENTERS | MERGES
_RELAYS = frozenset({"NoOp", "Identity", "Const", "Placeholder"})
_MAY_NOT_READ = READS_NO_VALUES | CALLS | IFS | CASES | WHILES
"""A rewrite may answer from the shape alone, and the runtime prunes what a function ignores."""


def in_v1_flow(nodes: Nodes) -> set[str]:
    """The nodes that may lie in a v1 branch or loop. The nodes must be in order."""
    found: set[str] = set()
    for name, node in nodes.items():
        if node.op in FLOW_STARTS or (found and any(e.node in found for e in edges_of(node))):
            found.add(name)
    return found


def without_implied_controls(nodes: Nodes, opaque: Container[str]) -> Nodes:
    """The nodes must be in order. In v1 branches and loops, where edges mean more, none goes."""
    flowing = in_v1_flow(nodes)
    relayed: dict[str, list[str]] = {}

    def behind(edges: list[Edge]) -> list[str]:
        return list(dict.fromkeys(s for edge in edges for s in relayed.get(edge.node, [edge.node])))

    inputs = {name: edges_of(node) for name, node in nodes.items() if name not in flowing}
    awaits: dict[str, list[str]] = {}
    for name, edges in inputs.items():
        controls = [edge for edge in edges if edge.port == CONTROL]
        awaits[name] = behind(controls) if controls else []
        if nodes[name].op in _RELAYS and name not in opaque:
            relayed[name] = behind(edges)

    awaited = dict.fromkeys(source for sources in awaits.values() for source in sources)
    bits = {source: 1 << index for index, source in enumerate(awaited)}
    finished: dict[str, int] = {}
    result = dict(nodes)
    for name, sources in awaits.items():
        node, implied = nodes[name], 0
        data = [edge for edge in inputs[name] if edge.port != CONTROL]
        for edge in data if node.op not in _MAY_NOT_READ else ():
            implied |= finished[edge.node] | bits.get(edge.node, 0)
        for source in sources:
            implied |= finished[source]
        kept = [source for source in sources if not implied & bits[source]]
        for source in kept:
            implied |= bits[source]
        finished[name] = 0 if name in opaque else implied
        if (edges := data + after(kept)) != inputs[name]:
            result[name] = edited(node, edges)
    return result
