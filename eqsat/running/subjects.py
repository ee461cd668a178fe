"""From a model and the names that its user gives to the calls that a check makes."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from eqsat.files import Model, Signature
from eqsat.graphs.interface import resolve_interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.running.flow import Flow
from eqsat.running.session import Entry, Subject
from eqsat.running.state import find_initializers, only_initializes
from rewrites.ops import PLACEHOLDERS

MAIN = "main"
"""The entry of a plain graph that fetches its outputs."""
DEFAULTS_FED = "main, with defaults overridden"

_SHAPES = "_output_shapes"
_REF_WRITERS = frozenset({"Assign", "AssignAdd", "AssignSub"})


def graph_subject(
    model: Model, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None
) -> Subject:
    """A plain graph. Placeholders that the outputs need are fed whether they are named or not."""
    graph = model.graph
    interface = resolve_interface(graph, inputs, outputs)
    named = set(interface.feeds)
    ops = {node.name: node.op for node in graph.node}
    effects = [
        edge for edge in interface.fetches if edge.port == CONTROL or ops[edge.node] in _REF_WRITERS
    ]
    setup = [edge.node for edge in effects if only_initializes(graph, edge.node)]
    # Fetched together, a write and the reads beside it would race.
    groups = {f"run {e.node}": [e] for e in effects if e.node not in setup}
    if values := [edge for edge in interface.fetches if edge not in effects]:
        groups[MAIN] = values
    entries = {}
    for name, fetches in groups.items():
        flow = Flow(graph, (edge.node for edge in fetches), named)
        open_ends = [s.node for s, n in flow.nodes.items() if not s.scope and n.op in PLACEHOLDERS]
        every = [*interface.feeds, *(Edge(node, 0) for node in sorted(open_ends))]
        needed = [e for e in every if e in named or ops[e.node] != "PlaceholderWithDefault"]
        entries[name] = Entry(_keyed(needed), _keyed(fetches))
        if name == MAIN and len(needed) < len(every):
            entries[DEFAULTS_FED] = Entry(_keyed(every), _keyed(fetches), optional=True)
    return _without_idle_shapes(Subject(model, graph, entries, setup=tuple(setup)))


def saved_subject(model: Model, signatures: Sequence[Signature]) -> Subject:
    """These signatures of one MetaGraph."""
    tags = signatures[0].tags
    entries = {
        signature.key: Entry(
            {key: Edge.parse(info.name) for key, info in signature.inputs.items()},
            {key: Edge.parse(info.name) for key, info in signature.outputs.items()},
            signature.key,
        )
        for signature in signatures
    }
    meta = model.tagged(tags)
    subject = Subject(model, meta.graph_def, entries, tags)
    # What TensorFlow 2 saves has its idle nodes in functions, whose shapes no import looks at.
    return subject if meta.HasField("object_graph_def") else _without_idle_shapes(subject)


def self_initialized(subject: Subject) -> Subject:
    """The subject, with its variables set by the graph's own initializers."""
    if subject.setup:
        return subject
    live = {site for flow in subject.flows.values() for site in flow.nodes}
    return replace(subject, setup=tuple(find_initializers(subject.graph, live).values()))


def key_of(name: str, subject: Subject) -> str | None:
    """The key of the input that a user's name stands for: a key itself, `x` or `x:0`."""
    feeds = [feed for entry in subject.entries.values() for feed in entry.feeds.items()]
    edge = Edge.parse(name)
    named = (key for key, _ in feeds if key in (name, str(edge)))
    return next(named, None) or next((key for key, fed in feeds if fed == edge), None)


def by_key(values: Mapping[str, Any], subject: Subject) -> dict[str, Any]:
    """Without what belongs to other signatures, or to inputs that are not fed."""
    return {key: value for name, value in values.items() if (key := key_of(name, subject))}


def _without_idle_shapes(subject: Subject) -> Subject:
    """An import refuses recorded shapes that are stale, even on a node that no entry needs."""
    idle = {node.name for node in subject.graph.node if _SHAPES in node.attr}
    for name, entry in subject.entries.items() if idle else ():
        idle -= {site.node for site in subject.flows[name].nodes if not site.scope}
        idle -= {edge.node for edge in entry.feeds.values()}
    if not idle:
        return subject
    graph = deepcopy(subject.graph)
    for node in graph.node:
        if node.name in idle and node.op not in PLACEHOLDERS:
            del node.attr[_SHAPES]
    return replace(subject, graph=graph)


def _keyed(edges: Iterable[Edge]) -> dict[str, Edge]:
    return {str(edge): edge for edge in edges}
