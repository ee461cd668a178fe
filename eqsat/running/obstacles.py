"""Why a model cannot be run at all."""

from eqsat.files import initializers
from eqsat.functions.library import Library
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.edits import data_inputs, needed, nodes_of
from eqsat.graphs.names import Edge
from eqsat.ops.facts import Facts
from eqsat.ops.purity import TOUCHES_OUTSIDE
from eqsat.ops.shapes import rank_fault
from eqsat.running.flow import Flow
from eqsat.running.session import Subject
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
