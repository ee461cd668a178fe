"""How many rounds a loop will take. It serves estimates, and proves nothing.

The two sides of each comparison in the condition are worked out for the first two rounds, and are
taken to go on nearing each other at that pace.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from eqsat.costs.kernels import TYPICAL_ROUNDS
from eqsat.functions.bodies import Body
from eqsat.functions.loops.reading import Loop
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.edits import Nodes, data_inputs
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.ops.constants import Constant
from eqsat.ops.facts import INDEX_TYPES, Facts
from eqsat.tfapi import NodeDef
from rewrites.ops import COPIES, ENTERS, MERGES, NEXT_ITERATIONS, names

DEEPEST = 16
"""Ops between a comparison and what it is computed from."""
FAR = 4096
"""A greater limit is a safeguard, if something else may end the loop."""

_JOINTS = COPIES | names("LogicalAnd Squeeze All LoopCond")
_GAPS = {"Less": (1, 0), "LessEqual": (1, 1), "Greater": (-1, 0), "GreaterEqual": (-1, 1)}
"""The sign of right minus left while the comparison holds, and what equality adds."""
_PASSING = COPIES | ENTERS | NEXT_ITERATIONS | {"Switch"}


@dataclass
class Values:
    """What a typical request makes of some tensors. Each is worked out when it is asked for."""

    nodes: Nodes
    shapes: CallShapes
    given: Callable[[Edge], Facts | None]
    _known: dict[Edge, Facts] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        nodes: Nodes,
        interface: Interface,
        examples: Mapping[str, np.ndarray],
        shapes: CallShapes,
        facts: Mapping[Edge, Facts],
    ) -> "Values":
        """Of a graph with these facts, to which the examples add the numbers that are fed."""
        fed = {} if interface.origin.kind == "function" else examples  # A body's tell only shapes.

        def given(edge: Edge) -> Facts | None:
            known = facts.get(edge, Facts())
            if known.dtype is None or known.dtype not in INDEX_TYPES or known.constant:
                return known
            value = np.asarray(fed.get(edge.tensor, ()))
            if value.size == 1 and value.dtype.kind in "iu":
                return Facts.of(Constant.of_array(value.astype(known.dtype.numpy), known.dtype))
            is_derived = known.items is None and math.prod(known.example) == 1
            return None if is_derived else known

        return cls(nodes, shapes, given)

    def at(self, edge: Edge, depth: int = 0) -> Facts:
        if edge not in self._known:
            self._known[edge] = self.given(edge) or self._computed(edge, depth)
        return self._known[edge]

    def number(self, edge: Edge) -> int | None:
        items = self.at(edge).as_example().items or ()
        return items[0] if len(items) == 1 and isinstance(items[0], int) else None

    def _computed(self, edge: Edge, depth: int) -> Facts:
        node = self.nodes[edge.node]
        if depth > DEEPEST or node.op in MERGES or node.op in self.shapes.library.functions:
            return Facts()
        if node.op in _PASSING:
            return self.at(data_inputs(node)[0], depth + 1)
        inputs = [self.at(source, depth + 1).as_example() for source in data_inputs(node)]
        return dict(enumerate(self.shapes.outputs(node, inputs))).get(edge.port, Facts())


def rounds_of_while(node: NodeDef, bodies: Sequence[Body], outer: Values) -> int:
    condition, body = bodies

    def within(function: Body, values: Values, sources: Sequence[Edge]) -> Values:
        passed = dict(zip(function.interface.feeds, sources, strict=True))
        return Values(
            function.nodes, outer.shapes, lambda e: values.at(passed[e]) if e in passed else None
        )

    starts, results = data_inputs(node), [Edge(name, 0) for name in body.results]
    first = within(condition, outer, starts)
    second = within(condition, within(body, outer, starts), results)
    return _rounds(Edge(condition.results[0], 0), first, second)


def rounds_of_loop(loop: Loop, condition: Edge, outer: Values) -> int:
    def within(values: Values, sources: Mapping[Edge, Edge]) -> Values:
        def given(edge: Edge) -> Facts | None:
            if edge in sources:
                return values.at(sources[edge])
            return None if edge.node in loop.inner else outer.at(edge)

        return Values(outer.nodes | loop.inner, outer.shapes, given)

    first = within(outer, {v.current: v.start for v in loop.variables})
    second = within(first, {v.current: v.following for v in loop.variables})
    return _rounds(condition, first, second)


def rounds_of_frames(
    nodes: Nodes, interface: Interface, examples: Mapping[str, np.ndarray], shapes: CallShapes
) -> dict[str, int]:
    """Of each v1 loop, by the name of its frame."""
    if not (conditions := [name for name, node in nodes.items() if node.op == "LoopCond"]):
        return {}
    facts = shapes.up_to(conditions, nodes, interface.feeds, examples)[0]
    outer = Values.of(nodes, interface, examples, shapes, facts)
    return {name: _of_frame(outer, test, own) for name, test, own in _frames(nodes)}


def _of_frame(outer: Values, condition: str, merges: Mapping[str, list[Edge]]) -> int:
    nodes = outer.nodes

    def at_first(edge: Edge) -> Facts | None:
        enter = nodes[merges[edge.node][0].node if edge.node in merges else edge.node]
        return outer.at(data_inputs(enter)[0]) if enter.op in ENTERS else None

    def at_second(edge: Edge) -> Facts | None:
        return first.at(merges[edge.node][1]) if edge.node in merges else at_first(edge)

    first, second = (Values(nodes, outer.shapes, given) for given in (at_first, at_second))
    return _rounds(Edge(condition, 0), first, second)


def _frames(nodes: Nodes) -> Iterator[tuple[str, str, dict[str, list[Edge]]]]:
    """The name, the condition, and for each variable's Merge its Enter and its NextIteration."""
    merges: dict[str, dict[str, list[Edge]]] = {}
    for merge, predicate in (data_inputs(n) for n in nodes.values() if n.op == "Switch"):
        ends = sorted(data_inputs(nodes[merge.node]), key=lambda e: nodes[e.node].op not in ENTERS)
        is_variable = len(ends) == 2 and nodes[ends[0].node].op in ENTERS
        if is_variable and nodes[predicate.node].op == "LoopCond":
            merges.setdefault(predicate.node, {})[merge.node] = ends
    for condition, own in merges.items():
        enter, _ = next(iter(own.values()))
        frame = nodes[enter.node].attr["frame_name"].s
        yield frame.decode(errors="surrogateescape"), condition, own


def _rounds(condition: Edge, first: Values, second: Values) -> int:
    def joined(name: str) -> list[str]:
        node = first.nodes.get(name)
        return [edge.node for edge in data_inputs(node)] if node and node.op in _JOINTS else []

    ends = (name for name in reached([condition.node], joined) if not joined(name))
    tests = [first.nodes.get(name, NodeDef()) for name in ends]
    limits = [_limit(node, first, second) for node in tests if node.op != "Const"]
    least = min((limit for limit in limits if limit is not None), default=None)
    return TYPICAL_ROUNDS if least is None or (least > FAR and None in limits) else least


def _limit(test: NodeDef, first: Values, second: Values) -> int | None:
    """After how many rounds the test fails."""
    if test.op not in _GAPS:
        return None
    (sign, extra), gaps = _GAPS[test.op], []
    for values in (first, second):
        left, right = map(values.number, data_inputs(test))
        if left is None or right is None:
            return None
        gaps.append(sign * (right - left) + extra)
    gap, pace = gaps[0], gaps[0] - gaps[1]
    return 0 if gap <= 0 else math.ceil(gap / pace) if pace > 0 else None
