"""Putting nodes in an order in which each follows its inputs."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from eqsat.errors import InputError
from eqsat.graphs.names import Edge
from eqsat.tfapi import NodeDef
from rewrites.ops import MERGES, NEXT_ITERATIONS

Item = TypeVar("Item")


def reached(starts: Iterable[Item], links: Callable[[Item], Iterable[Item]]) -> set[Item]:
    """These, and all that their links lead to."""
    found, pending = set(), list(starts)
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            pending += links(item)
    return found


def topological(
    nodes: Mapping[str, NodeDef], roots: Iterable[str], parse: Callable[[str], Edge] = Edge.parse
) -> list[NodeDef]:
    """The nodes that the roots need, each after its inputs.

    The edge that closes a v1 while loop is passed over. A graph may have no other cycle.
    """
    pending = list(roots)
    entered: set[str] = set()
    finished: dict[str, NodeDef] = {}
    for root in pending:
        entered.add(root)
        path = [] if root in finished else [(root, iter(nodes[root].input[:]))]
        while path:
            name, rest = path[-1]
            for text in rest:
                if (source := parse(text).node) in finished:
                    continue
                if (node := nodes.get(source)) is None:
                    raise InputError(f"node {name!r} reads {text!r}, which is not in the graph")
                if node.op in NEXT_ITERATIONS and nodes[name].op in MERGES:
                    pending.append(source)
                elif source in entered:
                    raise InputError(
                        f"node {name!r} depends on itself through {source!r}, "
                        "a cycle that is not a while loop"
                    )
                else:
                    entered.add(source)
                    path.append((source, iter(node.input[:])))
                    break
            else:
                finished[name] = nodes[name]
                path.pop()
    return list(finished.values())
