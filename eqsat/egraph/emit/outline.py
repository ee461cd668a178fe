"""Noting what a report needs to know of the e-graph, which is too large to keep."""

from collections.abc import Sequence

from eqsat.egraph.emit.edges import Step
from eqsat.egraph.lift.graph import Lifted
from eqsat.egraph.terms.enodes import Call, EClass, Firing
from eqsat.egraph.terms.table import TermTable
from eqsat.graphs.names import CONTROL
from eqsat.graphs.runs import Node, Outline
from eqsat.tfapi import GraphDef, NodeDef


def outline(
    lifted: Lifted, steps: Sequence[Step], result: GraphDef, shaping: Sequence[Firing]
) -> Outline:
    """`result` is what the steps were emitted as."""
    table, after, kept = lifted.table, [], set()
    for step, node in zip(steps, result.node, strict=True):
        call = step.call
        if call is None:
            namesake = lifted.calls.get(step.name)
            source = step.name if namesake and namesake.op == step.operation.op else None
        else:
            source = None if call.source is None else call.source.name
        rule = call.firing.rule.name if call and call.firing and not source else None
        kept.add(source)
        outputs = _outputs(call, table) if call else [step.eclass]
        after.append(_node(step.name, node, step.operation.op, outputs, bool(source), rule))
    before = []
    for node in lifted.graph.node:
        if call := lifted.calls.get(name := node.name):
            before.append(_node(name, node, call.op, _outputs(call, table), name in kept))
    credits: dict[str, list[str]] = {}
    for firing in shaping:
        for root, _ in firing.equalities:
            credits.setdefault(root.eclass.name, []).append(firing.rule.name)
    return Outline(before, after, credits)


def _outputs(call: Call, table: TermTable) -> list[EClass]:
    # A call that turned out to equal an older one has handed its terms over to that.
    terms = call.terms or table.calls.get(call.key, call).terms
    return [term.eclass for port, term in terms.items() if port != CONTROL]


def _node(
    name: str, node: NodeDef, op: str, outputs: list[EClass], is_kept: bool, rule: str | None = None
) -> Node:
    shape = outputs[0].facts.shape if len(outputs) == 1 else None
    values = tuple([eclass.id for eclass in outputs])
    return Node(name, op, tuple(node.input[:]), values, shape, is_kept, rule)
