"""What there is to look up in a flat graph."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from functools import cached_property

from eqsat.graphs.edits import Nodes, control_inputs, data_inputs
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.ops.purity import is_pure


class Index:
    """Each table is made when it is first read, so the nodes must not change meanwhile.

    `constants` and `following` need them in order.
    """

    def __init__(self, nodes: Nodes, interface: Interface = Interface((), ())) -> None:
        self.nodes, self.interface = nodes, interface
        self.fed, self.fetched = set(interface.feeds), set(interface.fetches)
        self.named, self.opaque = set(interface.names), interface.opaque

    @cached_property
    def by_op(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, node in self.nodes.items():
            found[node.op].append(name)
        return dict(found)

    @cached_property
    def inputs(self) -> dict[str, list[Edge]]:
        """Without control edges."""
        return {name: data_inputs(node) for name, node in self.nodes.items()}

    @cached_property
    def readers(self) -> dict[Edge, list[tuple[str, int]]]:
        """The nodes that read any tensor, in order, each with the position of that input."""
        found = defaultdict(list)
        for name, edges in self.inputs.items():
            for at, edge in enumerate(edges):
                found[edge].append((name, at))
        return found

    @cached_property
    def kept(self) -> set[str]:
        """The nodes that something needs besides their readers."""
        return self.named | {e.node for node in self.nodes.values() for e in control_inputs(node)}

    def constants(self, unless: Callable[[str], object] = lambda _: False) -> set[str]:
        """The Consts, and the pure nodes that read only such."""
        found: set[str] = set()
        for name, edges in self.inputs.items():
            if found.issuperset([edge.node for edge in edges]):
                op = self.nodes[name].op
                if (is_pure(op) if edges else op == "Const") and not unless(name):
                    found.add(name)
        return found

    def following(self, starts: Iterable[str], ends: Container[str] = ()) -> set[str]:
        """These nodes and those computed from them, short of the ops in `ends`."""
        found = set(starts)
        for name, edges in self.inputs.items() if found else ():
            if any(edge.node in found for edge in edges) and self.nodes[name].op not in ends:
                found.add(name)
        return found
