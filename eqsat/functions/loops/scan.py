"""A scan that the engine has left in a graph, and the means to write nodes in its place."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from eqsat.errors import EqsatError
from eqsat.graphs.edits import Nodes, control_inputs, data_inputs, edges_of, insert, make_node
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.tfapi import NodeDef, tf
from rewrites.language.scans import ENDS, LOOP, STATE


@dataclass(frozen=True)
class Scan:
    step: NodeDef
    inner: Nodes
    """In order, without the step and the ScanLoop."""
    followings: dict[str, Edge]
    """For each state, its value in the next round."""
    ends: list[NodeDef]
    waits: list[Edge]
    """The control edges that come in from outside."""

    @classmethod
    def of(cls, nodes: Nodes, step: NodeDef) -> "Scan":
        """The nodes must be in order."""
        inner, ends = {step.name: step}, []
        for name, node in nodes.items():
            if any(edge.node in inner for edge in edges_of(node)):
                if node.op in ENDS:
                    ends.append(node)
                else:
                    inner[name] = node
        controls = (edge for node in (*inner.values(), *ends) for edge in control_inputs(node))
        waits = [edge for edge in controls if edge.node not in inner]
        followings: dict[str, Edge] = {}
        for knot in [node for node in inner.values() if node.op == LOOP]:
            pairs = data_inputs(inner.pop(knot.name))[1:]
            followings |= {
                state.node: to for state, to in zip(pairs[::2], pairs[1::2], strict=True)
            }
        del inner[step.name]
        if any(node.op == STATE and name not in followings for name, node in inner.items()):
            raise EqsatError(f"a rule has broken the loop at {step.name!r}; try --disable loops")
        return cls(step, inner, followings, ends, list(dict.fromkeys(waits)))

    @property
    def count(self) -> Edge:
        return data_inputs(self.step)[0]

    @property
    def scope(self) -> str:
        return self.step.name.rpartition("/")[0]


@dataclass(frozen=True)
class Writer:
    nodes: Nodes
    scope: str

    def insert(self, node: NodeDef) -> Edge:
        node.name = f"{self.scope}/{node.name}"
        return insert(self.nodes, node)

    def add(self, op: str, inputs: Iterable[Edge], **attrs: Any) -> Edge:
        return self.insert(make_node(op.removeprefix("Scan"), op, inputs, **attrs))

    def constant(self, value: int | list[int], label: str = "Const") -> Edge:
        return self.insert(constant(label, tf.make_tensor_proto(value, tf.int32)))
