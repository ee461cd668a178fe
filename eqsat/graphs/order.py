"""Walking a graph: what its nodes lead to, and an order in which each follows its inputs."""

from collections.abc import Callable, Container, Iterable, Mapping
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


def upstream(
    nodes: Iterable[NodeDef], roots: Iterable[str], cut: Container[str] = ()
) -> list[NodeDef]:
    """Those that the roots need, short of the inputs of `cut`, in the given order.

    Edges may be spelled as in a graph or as in a function, and may lead to no node.
    """
    named = {node.name: node for node in nodes}

    def names(texts: Iterable[str]) -> list[str]:
        return [name for x in texts if (name := x.removeprefix("^").partition(":")[0]) in named]

    found = reached(names(roots), lambda name: () if name in cut else names(named[name].input[:]))
    return [node for name, node in named.items() if name in found]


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
