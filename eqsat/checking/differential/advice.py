"""Why running a model shows nothing, and what its user can do about it."""

import numpy as np

from eqsat.checking.differential.record import Recording
from eqsat.checking.inputs.plan import Probe
from eqsat.checking.tolerance import Regime
from eqsat.files import initializers
from eqsat.functions.library import Library
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.edits import data_inputs, needed, nodes_of
from eqsat.graphs.names import Edge
from eqsat.ops.facts import Facts
from eqsat.ops.purity import TOUCHES_OUTSIDE
from eqsat.ops.shapes import rank_fault
from eqsat.running.flow import Flow
from eqsat.running.session import Failure, Subject
from eqsat.tfapi import GraphDef, registered_op

_LOADERS = ("Restore", "InitializeTableFromTextFile")


def obstacle(subject: Subject, allow_outside: bool) -> str | None:
    """What keeps this model from being run at all. The text follows the words "the model"."""
    graph = subject.graph
    if unknown := sorted(op for op in subject.all_ops if registered_op(op) is None):
        return f"uses the unregistered op {_listed(unknown)}; load the library that defines it"
    if fault := _fatal_to_import(graph):
        return f"is malformed: {fault}"
    loading = {op for op in Flow(graph, _loading(subject)).ops if not op.startswith(_LOADERS)}
    called = {op for flow in subject.flows.values() for op in flow.ops}
    outside = sorted((called | loading) & TOUCHES_OUTSIDE)
    if outside and not allow_outside:
        return (
            f"touches the outside with {_listed(outside)}; feed the tensors that follow, name "
            "outputs that do not need it, or let it run with allow_outside (--allow-outside)"
        )
    return None


def lack_of_evidence(subject: Subject, recording: Recording) -> str | None:
    """Why these calls would not have shown a difference in some entry."""
    for name, entry in subject.entries.items():
        calls = [c for c in recording.calls if c.entry == name and not c.probe.odd_sizes]
        outcomes = [call.outcome for call in calls if _is_telling(call.probe)]
        answers = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
        failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        where = f" in signature {entry.signature!r}" if entry.signature else ""
        if entry.optional:
            continue
        if not answers:
            cause = failures[0].message if failures else "an earlier call did not end in time"
            unset = "uninitialized" in cause or "Could not find variable" in cause
            remedy = "a checkpoint" if unset else "example inputs or ranges"
            but = " but zeros or extremes" * any(not isinstance(c.outcome, Failure) for c in calls)
            return f"every input{but} failed{where}, the first with: {cause}; supply {remedy}"
        seen = {key: [a[key] for a in answers if a[key].size] for key in answers[0]}
        for key, values in seen.items():
            if values and all(np.all(value != value) for value in values):
                return (
                    f"output {key!r}{where} was NaN on every input; supply example inputs or ranges"
                )
        if entry.feeds and seen and not any(seen.values()):
            return f"every output{where} was empty on every input; supply example inputs"
        for key, values in seen.items():
            if entry.feeds and not values and (name, key) not in recording.hollow:
                return f"output {key!r}{where} was empty on every input; supply example inputs"
    if not subject.entries:
        return "the outputs only initialize variables; name some that are computed"
    return None


def _is_telling(probe: Probe) -> bool:
    """Too much is excused on extremes, and most wrong models agree on zeros."""
    is_blank = probe.regime is Regime.EDGE and not any(map(np.count_nonzero, probe.feeds.values()))
    return probe.is_mild and not is_blank


def _fatal_to_import(graph: GraphDef) -> str | None:
    """TensorFlow infers the shapes of all nodes, needed or not."""
    suspects = [n for n in graph.node if "batch_dims" in n.attr and n.attr["batch_dims"].i]
    if not suspects:
        return None
    nodes = needed(nodes_of(graph), (node.name for node in suspects))
    facts = CallShapes(Library(graph)).facts(nodes, ())
    for node in suspects:
        if fault := rank_fault(node, [facts.get(edge, Facts()) for edge in data_inputs(node)]):
            return f"at node {node.name!r}, {fault}"
    return None


def _loading(subject: Subject) -> list[str]:
    """The ops that run when a session starts."""
    model = subject.model
    metas = model.meta_graphs if subject.tags is None else [model.tagged(subject.tags)]
    names = [name for meta in metas if model.is_saved_model for name in initializers(meta)]
    names += [meta.saver_def.restore_op_name for meta in metas if model.checkpoint]
    return [Edge.parse(name).node for name in (*names, *subject.setup) if name]


def _listed(ops: list[str]) -> str:
    return ", ".join(ops[:3]) + (" and others" if len(ops) > 3 else "")
