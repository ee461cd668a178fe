"""Guessing which nodes of two graphs are the same, among those that an e-graph keeps apart."""

from collections import defaultdict
from collections.abc import Collection
from hashlib import sha256

from eqsat.functions.library import Library
from eqsat.graphs.calls import functions_named
from eqsat.graphs.edits import Nodes, edited
from eqsat.graphs.fingerprint import content, fingerprint
from eqsat.graphs.variables import makes_resource
from eqsat.ops.purity import is_pure
from eqsat.tfapi import GraphDef, NodeDef, registered_op
from rewrites.ops import CONTROL_FLOW, NUMERIC_CHECKS, PLACEHOLDERS

_REPEATABLE = CONTROL_FLOW | PLACEHOLDERS | NUMERIC_CHECKS | {"Assert", "NoOp"}
_CALLING = ("PartitionedCall", "If", "Case", "While")


class Likeness:
    """Keys that are equal for nodes that do the same on the same inputs, in whichever graph."""

    def __init__(self, graph: GraphDef) -> None:
        self._library = Library(graph)
        self._digests: dict[str, str | None] = {}
        self.custom_ops: set[str] = set()
        """The unregistered ops that were taken to be functions of their inputs."""

    def key(self, node: NodeDef) -> bytes | None:
        """None if two runs of the node may differ, as those of a random op or a variable do."""
        canonical = self._canonical(node)
        return None if canonical is None else content(canonical)

    def _canonical(self, node: NodeDef) -> NodeDef | None:
        """The node, with a digest in the place of each function's name."""
        functions = self._library.functions
        digests = {name: self._digest(name) for name in functions_named([node], functions)}
        if None in digests.values() or not (node.op in functions or self._is_repeatable(node)):
            return None
        if not digests:
            return node
        copy = edited(node)
        copy.op = digests.get(node.op) or node.op
        for attr in copy.attr.values():
            for function in [attr.func] if attr.HasField("func") else attr.list.func:
                function.name = digests.get(function.name) or function.name
        return copy

    def _is_repeatable(self, node: NodeDef) -> bool:
        if registered_op(node.op) is None:
            self.custom_ops.add(node.op)
            return not makes_resource(node) and not any("seed" in name for name in node.attr)
        is_call = node.op.removeprefix("Stateless").removeprefix("Stateful") in _CALLING
        return is_call or is_pure(node.op) or node.op in _REPEATABLE

    def _digest(self, name: str) -> str | None:
        if name not in self._digests:
            self._digests[name] = None  # What a recursive call finds.
            body = self._library.body(name)
            nodes = {n: self._canonical(node) for n, node in body.nodes.items()} if body else {}
            known = {n: node for n, node in nodes.items() if node is not None}
            if body and len(known) == len(nodes):
                marks = NodeDef(attr={k: v for k, v in body.attrs.items() if k != "_input_shapes"})
                data = fingerprint(known, body.interface) + content(marks)
                self._digests[name] = sha256(data).hexdigest()
        return self._digests[name]


def guess_twins(
    ours: Nodes, theirs: Nodes, likeness: tuple[Likeness, Likeness], fetched: Collection[str]
) -> dict[str, str]:
    """For nodes of the second graph, a like node of the first: by name, or else in order.

    No node has two twins. A wrong guess costs the proof, which must show that twins read the same.
    """
    groups: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((ours, theirs)):
        for name, node in nodes.items():
            is_thin = node.op == "NoOp" and len(node.input) < 3 and name not in fetched
            if is_pure(node.op) or is_thin:
                continue  # The e-graph merges the one, and looks through the other.
            if key := likeness[side].key(node):
                # A caller may feed a placeholder, and does so by its name.
                groups[key, name if node.op in PLACEHOLDERS else None][side].append(name)
    twins: dict[str, str] = {}
    for first, second in groups.values():
        shared = set(first) & set(second)
        first, second = ([x for x in names if x not in shared] for names in (first, second))
        twins |= {name: name for name in shared}
        twins |= dict(zip(second, first, strict=True)) if len(first) == len(second) else {}
    return twins
