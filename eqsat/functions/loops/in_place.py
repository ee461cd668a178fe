"""Letting a round write into a state without a copy.

The kernel does that only if nothing else holds the tensor, so it waits for the other readers.
"""

from eqsat.graphs.edits import Nodes, after, edges_of, edited
from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from rewrites.ops import SHARES_BUFFER, SLICES, SPLITS, names

_WRITES = names("TensorStridedSliceUpdate TensorScatterUpdate")
_VIEWS = SHARES_BUFFER | SLICES | SPLITS


def writing_last(body: Nodes, states: set[str]) -> Nodes:
    graph, body = Index(body), dict(body)

    def sources(name: str) -> list[str]:
        return [edge.node for edge in edges_of(body[name]) if edge.node in body]

    readers: dict[str, list[str]] = {}
    for edge, own in graph.readers.items():
        readers.setdefault(edge.node, []).extend(name for name, _ in own)
    for name, node in graph.nodes.items():
        if node.op in _WRITES and (state := Edge.parse(node.input[0]).node) in states:
            held = reached(
                [state], lambda n: readers.get(n, ()) if n in states or body[n].op in _VIEWS else ()
            )
            earlier = reached([name], sources)
            waits = [n for n in sorted(held - earlier) if name not in reached([n], sources)]
            body[name] = edited(node, [*edges_of(node), *after(waits)])
    return body
