"""Weights that are stored once, and yet are constants in each function that reads them.

As arguments they would be slower in Python, where oneDNN could no longer keep them in its own
layout. So a weight with several readers is a function of its own, which the runtime inlines.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain

from eqsat.functions.callers import call_to
from eqsat.graphs.edits import Nodes, edges_of, edited
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.fingerprint import content
from eqsat.graphs.specialize import constant
from eqsat.tfapi import FunctionDef, NodeDef

SMALL_BYTES = 1024
"""Up to this size, a copy in each function takes little more than a call would."""


class Weights:
    """Counts each once."""

    def __init__(self) -> None:
        self._sizes: dict[bytes, int] = {}

    def bytes_with(self, nodes: Nodes) -> int:
        """Of the weights so far, and of what these nodes would add."""
        new = (n for n in nodes.values() if not _is_weight(n) or content(n) not in self._sizes)
        return sum(self._sizes.values()) + sum(map(node_bytes, new))

    def add(self, node: NodeDef) -> None:
        self._sizes[content(node)] = node_bytes(node)

    def copied(self, node: NodeDef) -> NodeDef:
        """A weight is counted, and loses its annotations."""
        if not _is_weight(node):
            return edited(node)
        self.add(node)
        return constant(node.name, node.attr["value"].tensor, node.device, edges_of(node))


def bytes_beside_weights(function: FunctionDef) -> int:
    return function.ByteSize() - sum(n.ByteSize() for n in function.node_def if _is_weight(n))


def store_once(functions: Sequence[FunctionDef], name: Callable[[str], str]) -> list[FunctionDef]:
    """Make calls of the weights that these have more than once. Returns the functions to call."""
    readers = defaultdict(list)
    for node in filter(_is_weight, chain.from_iterable(f.node_def for f in functions)):
        readers[content(node)].append(node)
    holders = []
    for nodes in (nodes for nodes in readers.values() if len(nodes) > 1):
        holder = FunctionDef(ret={"weight": "w:output:0"})
        holder.node_def.append(constant("w", nodes[0].attr["value"].tensor, nodes[0].device))
        tensor = holder.node_def[0].attr["value"].tensor
        holder.signature.name = name("weight")
        holder.signature.output_arg.add(name="weight", type=tensor.dtype)
        holders.append(holder)
        for node in nodes:
            # Its readers need no change, since a call names its output as a Const does.
            waits = list(node.input)
            node.CopyFrom(call_to(holder, node.name, ()))
            node.input[:] = waits
            node.attr["_output_shapes"].list.shape.append(tensor.tensor_shape)
    return holders


def _is_weight(node: NodeDef) -> bool:
    return node.op == "Const" and node_bytes(node) > SMALL_BYTES
