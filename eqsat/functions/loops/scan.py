"""A scan that the engine has left in a graph, and the means to write nodes in its place."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from eqsat.costs.kernels import TYPICAL_ROUNDS
from eqsat.errors import EqsatError
from eqsat.functions.library import Library, State
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import (
    Nodes,
    control_inputs,
    data_inputs,
    edges_of,
    edited,
    insert,
    make_node,
)
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.graphs.specialize import constant
from eqsat.ops.constants import LARGE
from eqsat.ops.definitions import attr_of
from eqsat.ops.facts import Facts
from eqsat.ops.failing import may_fail
from eqsat.ops.inference import checks_indices
from eqsat.ops.operations import Operations
from eqsat.ops.purity import is_pure
from eqsat.tfapi import NodeDef, tf
from rewrites.language.scans import CLOSING, ENDS, LOOP, STATE, STEP
from rewrites.ops import INDEX_CHECKS, NUMERIC_CHECKS


def checks(node: NodeDef, facts: Mapping[Edge, Facts], library: Library) -> bool:
    """Whether it has to run although nothing reads it."""
    if node.op not in INDEX_CHECKS:
        return node.op in NUMERIC_CHECKS or library.state(node) == State.EFFECT
    inputs = [facts.get(edge, Facts()) for edge in data_inputs(node)]
    return checks_indices(Operations().of_node(node), inputs)


def can_leave(node: NodeDef, facts: dict[Edge, Facts], shapes: CallShapes) -> bool:
    """Whether it may run although the loop has no round. What is constant is tried, and noted."""
    if not is_pure(node.op):
        return False
    inputs = [facts.get(edge, Facts()) for edge in data_inputs(node)]
    outputs = shapes.outputs(node, inputs, LARGE)
    facts |= {Edge(node.name, port): out for port, out in enumerate(outputs) if out.constant}
    return not may_fail(shapes.operations.of_node(node), inputs, outputs)


@dataclass(frozen=True)
class Scan:
    step: NodeDef
    inner: Nodes
    """In order, without the step and the ScanLoop."""
    followings: dict[str, Edge]
    """For each state, its value in the next round."""
    knots: list[NodeDef]
    ends: list[NodeDef]
    waits: list[Edge]
    """The control edges that come in from outside."""

    @classmethod
    def of(cls, nodes: Nodes, step: NodeDef) -> "Scan":
        """The nodes must be in order."""
        inner, knots, ends = {step.name: step}, dict[str, NodeDef](), []
        for name, node in nodes.items():
            if node.op in ENDS and data_inputs(node)[1].node in knots:
                ends.append(node)
            elif any(edge.node in inner for edge in edges_of(node)):
                is_own = node.op == LOOP and origin(nodes, data_inputs(node)[0]).node == step.name
                (knots if is_own else inner)[name] = node
        parts = (*inner.values(), *knots.values(), *ends)
        controls = (edge for node in parts for edge in control_inputs(node))
        waits = [edge for edge in controls if edge.node not in inner and edge.node not in knots]
        followings: dict[str, Edge] = {}
        for _, *pairs in map(data_inputs, knots.values()):
            followings |= {s.node: to for s, to in zip(pairs[::2], pairs[1::2], strict=True)}
        del inner[step.name]
        if any(node.op == STATE and name not in followings for name, node in inner.items()):
            raise EqsatError(f"a rule has broken the loop at {step.name!r}; try --disable loops")
        return cls(step, inner, followings, [*knots.values()], ends, list(dict.fromkeys(waits)))

    def needed_for(self, roots: Iterable[str]) -> "Scan":
        """Without the states that only they themselves read, and what only those need."""

        def sources(name: str) -> list[str]:
            edges = edges_of(self.inner[name]) if name in self.inner else []
            return [x.node for x in (*edges, self.followings.get(name)) if x]

        live = reached(roots, sources)
        inner = {name: node for name, node in self.inner.items() if name in live}
        followings = {name: edge for name, edge in self.followings.items() if name in live}
        return replace(self, inner=inner, followings=followings)

    @property
    def goes_on(self) -> str | None:
        """The state that stops it, if it does not count."""
        return next(iter(self.followings)) if attr_of(self.step, "stops").b else None

    @property
    def count(self) -> Edge:
        return data_inputs(self.step)[0]

    @property
    def scope(self) -> str:
        return self.step.name.rpartition("/")[0]


def scopes_of(nodes: Nodes) -> dict[str, tuple[str, ...]]:
    """The steps of the scans that each node lies in, from the outside. They must be in order."""
    found: dict[str, tuple[str, ...]] = dict.fromkeys(nodes, ())
    for name, node in nodes.items() if any(node.op == STEP for node in nodes.values()) else ():
        sources = [found[edge.node] for edge in edges_of(node)]
        if node.op in CLOSING:
            found[name] = sources[0][:-1] if node.op == LOOP else sources[1]
        else:
            found[name] = (*max(sources, key=len, default=()), *[name] * (node.op == STEP))
    return found


def rounds_by_node(nodes: Nodes, facts: Mapping[Edge, Facts]) -> dict[str, int]:
    """For those that lie in a scan, on a typical request."""

    def rounds(step: str) -> int:
        (count,) = facts[data_inputs(nodes[step])[0]].as_example().items or (None,)
        return count if isinstance(count, int) else TYPICAL_ROUNDS

    return {name: prod(map(rounds, steps)) for name, steps in scopes_of(nodes).items() if steps}


@dataclass(frozen=True)
class Writer:
    nodes: Nodes
    scope: str

    def insert(self, node: NodeDef) -> Edge:
        node.name = f"{self.scope}/{node.name}"
        return insert(self.nodes, node)

    def add(self, op: str, inputs: Iterable[Edge], **attrs: Any) -> Edge:
        return self.insert(make_node(op.removeprefix("Scan"), op, inputs, **attrs))

    def rename(self, made: Edge, name: str) -> None:
        """A node that has just been made takes the name of another, and so its readers."""
        self.nodes[name] = edited(self.nodes.pop(made.node), name=name)

    def constant(self, value: int | list[int], label: str = "Const") -> Edge:
        return self.insert(constant(label, tf.make_tensor_proto(value, tf.int32)))
