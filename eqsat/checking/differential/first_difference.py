"""Finding the first tensor at which two graphs part."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from eqsat.checking.differential.counterparts import Slice, counterparts
from eqsat.checking.differential.record import Recording
from eqsat.checking.differential.replay import repeat
from eqsat.checking.tolerance import RTOL, Tolerance, compare, distance, peak
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.graphs.edits import needed, nodes_of
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.order import topological
from eqsat.ops.definitions import attr_of
from eqsat.options import CHOICES
from eqsat.running.flow import Flow, Value
from eqsat.running.session import Failure, Session, Subject
from eqsat.tfapi import NodeDef
from rewrites.ops import CALLS, COPIES

_CALLERS = re.compile(r"^call/|((Stateful)?PartitionedCall(_\d+)?/)+")
"""What inlining puts before the names that a model's author knows."""


def first_parting(
    first: Subject, second: Subject, recording: Recording, index: int, output: str, level: int
) -> tuple[str, tuple[str, ...]] | None:
    """The earliest tensor computed from the inputs that differs on the way to this output.

    The notes name a constant of that layer that differs, and the string or key that it was given.
    """
    call = recording.calls[index]
    first, second = (inlined(subject, CHOICES["inline"]) for subject in (first, second))
    ours, theirs = (Slice(subject, call.entry, output) for subject in (first, second))
    shared = counterparts(ours, theirs)
    answers = []
    for subject, watched in ((first, shared.keys()), (second, shared.values())):
        edges = {edge.tensor: own for edge, own in zip(shared, watched, strict=True)}
        watching = subject.fetching(call.entry, {**subject.entries[call.entry].fetches, **edges})
        with Session(watching) as runner:
            answers.append(repeat(recording, index, runner))
    want, got = answers
    if isinstance(want, Failure) or isinstance(got, Failure):
        return None

    # Walk back from the output, and stop at tensors that agree: what is behind them has healed.
    parted: list[Edge] = []
    pending, seen = [ours.output], {ours.output}
    for edge in pending:
        verdict = parts(want.get(edge.tensor), got.get(edge.tensor), recording, level)
        if verdict:
            parted.append(edge)
        if verdict is not False or edge == ours.output:
            fresh = [source for source in ours.sources(edge) if source not in seen]
            seen.update(fresh)
            pending += fresh
    parted.sort(key=lambda edge: ours.position[edge.node])
    computed = next((edge for edge in parted if edge.node in ours.varying), None)
    flow = first.flows[call.entry]
    if computed is None:
        return (_name(parted[0], flow), ()) if parted else None
    computed, culprit = _cause(ours, theirs, shared, computed, want, got)
    parted = [culprit, *parted] if culprit else parted
    behind = {node.name for node in topological(ours.nodes, [computed.node])}
    constants = (e for e in parted if e.node in behind and e.node not in ours.varying)
    notes = [
        f"the constant {_name(e, flow)!r}, from which it is computed, differs" for e in constants
    ]
    return _name(computed, flow), (*notes[:1], *_offender(ours, computed, want, got))


def _cause(
    ours: Slice,
    theirs: Slice,
    shared: Mapping[Edge, Edge],
    edge: Edge,
    want: Mapping[str, np.ndarray],
    got: Mapping[str, np.ndarray],
) -> tuple[Edge, Edge | None]:
    """The tensor at which a difference arose, however small, and the constant that brought it in.

    An op that is the same in both models has only passed on, or magnified, what it was given.
    """

    def gap(source: Edge) -> float:
        one, other = want.get(source.tensor), got.get(source.tensor)
        if one is None or other is None or one.dtype != other.dtype:
            return 0
        return distance(one, other) / (peak(one) or 1)

    while True:
        here, there = ours.origin(edge), theirs.origin(shared[edge])
        sources = [ours.origin(source) for source in ours.sources(here)]
        others = [theirs.origin(source) for source in theirs.sources(there)]
        paired = [theirs.origin(shared[source]) for source in sources if source in shared]
        if paired != others or not _is_alike(ours.nodes[here.node], theirs.nodes[there.node]):
            return edge, None
        worst = max(sources, key=gap, default=None)
        if worst is None or not gap(worst):
            return edge, None
        if worst.node not in ours.varying:
            return edge, worst
        edge = worst


def _is_alike(one: NodeDef, other: NodeDef) -> bool:
    public = {name for name in (*one.attr, *other.attr) if not name.startswith("_")}
    return one.op == other.op and all(attr_of(one, n) == attr_of(other, n) for n in public)


def _name(edge: Edge, flow: Flow) -> str:
    """Of the op that has computed the tensor, behind copies and calls."""
    value = Value("", *edge)
    for _ in flow.nodes:  # A function may call itself.
        node, earlier = flow.node(value), flow.aliases(value)
        hands_on = node is None or node.op in COPIES or node.op in CALLS or node.op == "IdentityN"
        if not (hands_on and earlier):
            break
        value = earlier[0]
    return str(Edge(_CALLERS.sub("", value.node), value.port))


def _offender(
    ours: Slice, edge: Edge, want: Mapping[str, np.ndarray], got: Mapping[str, np.ndarray]
) -> list[str]:
    """For an op that maps strings or keys one by one, the first that it maps otherwise."""
    one, other, origin = want[edge.tensor], got[edge.tensor], ours.origin(edge)
    is_lookup = ours.nodes[origin.node].op.startswith("LookupTableFind")
    for source in ours.sources(origin) if one.shape == other.shape else ():
        keys = want.get(source.tensor, want.get(ours.origin(source).tensor))
        is_keys = keys is not None and source.node in ours.varying and keys.shape == one.shape
        if keys is not None and is_keys and (is_lookup or keys.dtype == object):
            at = int(np.argmax(one != other))
            key, before, after = (repr(x.item(at))[:200] for x in (keys, one, other))
            return [f"it maps {key} to {before} in the first model, and to {after} in the second"]
    return []


def parts(
    one: np.ndarray | None,
    other: np.ndarray | None,
    recording: Recording,
    level: int,
    share: float = 0.1,
) -> bool | None:
    """Whether two values of an inner tensor differ; None if they do not tell.

    They get a `share` of an output's tolerance, since later layers may magnify the difference.
    """
    if one is None or other is None:
        return None
    rtol = max(RTOL.get(one.dtype.name, 0), recording.precision) * share
    tolerance = Tolerance(level, atol=rtol * peak(one) if level > 1 else None)
    if compare(one, other, tolerance).problem:
        return True
    # A few huge values, such as those of an attention mask, hide how the rest differ.
    rest = Tolerance(level, rtol, rtol * 1000 * _low_magnitude(one))
    return None if compare(one, other, rest).problem else False


def _low_magnitude(value: np.ndarray) -> float:
    sizes = np.abs(value[np.isfinite(value) & (value != 0)]) if value.dtype.kind == "f" else []
    return float(np.quantile(sizes, 0.05)) if len(sizes) else peak(value)


def inlined(subject: Subject, also: tuple[str, ...] = ()) -> Subject:
    """The subject with its calls inlined, since a function's tensors have no names."""
    if not subject.graph.library.function:
        return subject
    nodes, library = nodes_of(subject.graph), Library(subject.graph)
    edges = [e for entry in subject.entries.values() for e in entry.fetches.values()]
    feeds = [e for entry in subject.entries.values() for e in entry.feeds.values()]
    interface = Interface((*feeds, *subject.pinned), tuple(edges))
    flat = Inliner(library, also).inline(needed(nodes, interface.names), interface)
    return replace(subject, graph=library.graph(nodes | flat))
