"""Serving a SavedModel as `tf.saved_model.load` does.

A session's optimizers forget the shapes of what is fed. Python's loader keeps them, and some wrong
fusions happen only where shapes are known.
"""

from copy import deepcopy
from dataclasses import replace

from eqsat.checking.differential.deviations import Judge
from eqsat.checking.differential.misserved import find_misserved
from eqsat.checking.differential.replay import Mismatch
from eqsat.checking.differential.schedule import one_of_each
from eqsat.checking.differential.serving import Servers
from eqsat.checking.tolerance import Tolerance
from eqsat.checking.verdict import Misserved
from eqsat.graphs.edits import fresh_name, make_node
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import declared_shape, placeholder
from eqsat.running.session import Subject
from eqsat.tfapi import AttrValue


def shaped_faults(
    judge: Judge, servers: Servers, tolerance: Tolerance, misserved: tuple[Misserved, ...]
) -> tuple[Mismatch | None, tuple[Misserved, ...]]:
    """The first model is served so only if the second is off, to see whether it is off as well."""
    first, second = servers.schedule.subjects
    if not second.model.is_saved_model or (shaped := _with_shapes(second)) is second:
        return None, misserved

    recording, schedule = judge.recording, servers.schedule
    if schedule.is_large:
        calls = one_of_each(second, recording, schedule.leading(recording, second))
        if not judge.mismatch(servers.sample(shaped, recording, calls, like=second), tolerance):
            return None, misserved
    answers = servers.serve(shaped, recording)
    if not judge.mismatch(answers, tolerance, misserved):
        return None, misserved
    first = _with_shapes(first)
    judge = judge.knowing(servers.serve(first, recording))
    known = {(finding.signature, finding.outputs) for finding in misserved}
    more, _ = find_misserved(first, judge, servers)
    misserved += tuple(m for m in more if (m.signature, m.outputs) not in known)
    found = judge.mismatch(answers, tolerance, misserved)
    return found and replace(found, problem=f"loaded in Python and {found.problem}"), misserved


def _with_shapes(subject: Subject) -> Subject:
    """Each input is fed one node earlier, and its placeholder becomes an EnsureShape."""
    producer = subject.graph.versions.producer
    fed = {edge.node for entry in subject.entries.values() for edge in entry.feeds.values()}
    shapes = {
        node.name: shape
        for node in subject.graph.node
        if node.name in fed and node.op == "Placeholder"
        if not (shape := declared_shape(node, producer)).unknown_rank
    }
    if not shapes:
        return subject
    graph = deepcopy(subject.graph)
    nodes, moves = {node.name: node for node in graph.node}, {}
    for name, shape in shapes.items():
        dtype = nodes[name].attr["dtype"].type
        source = moves[name] = Edge(fresh_name(f"{name}/fed", nodes), 0)
        attrs = {"T": AttrValue(type=dtype), "shape": AttrValue(shape=shape)}
        nodes[name].CopyFrom(make_node(name, "EnsureShape", [source], "", **attrs))
        graph.node.append(placeholder(source.node, dtype))
    entries = {
        name: replace(entry, feeds={k: moves.get(e.node, e) for k, e in entry.feeds.items()})
        for name, entry in subject.entries.items()
    }
    return replace(subject, graph=graph, entries=entries)
