"""Timing and tracing models as they are served, in turns and on one request."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import NamedTuple

from eqsat.breakdown.limits import Limits, limits_of
from eqsat.breakdown.parts import Breakdown, breakdown_of
from eqsat.breakdown.sites import Sites
from eqsat.breakdown.traces import MOST_STEPS, Ran, Timeline, timeline_of
from eqsat.costs import CostModel
from eqsat.functions.staying import LOWERED_FLOW
from eqsat.options import Options
from eqsat.progress import begin, counted
from eqsat.running import Feeds
from eqsat.running.local import Local
from eqsat.running.race import LEAST_ROUNDS, answered, was_busy
from eqsat.running.session import Answer, Failure, Session, Subject, place_for
from eqsat.running.workers import hired
from eqsat.tfapi import all_nodes
from eqsat.tfapi.runtime import Trace, Turn, uses_onednn
from eqsat.tuning.bench import request_to
from rewrites.ops import WHILES

LIMIT = 10
"""There are fewer than the least rounds only if they have taken so many seconds."""
MOST_TRACES, MOST_BYTES = 15, 50_000_000
"""Of one model. Reading a trace takes far longer than making it."""

_OPENED = "the kernels of a While that the runtime keeps whole were traced in a copy that it opens"
_CUT = f"TensorFlow traces only {MOST_STEPS:,} steps of a call, so runs and shares are of the first"


class Sample(NamedTuple):
    """Of one model."""

    turns: list[Turn]
    traces: list[Trace]


@dataclass(frozen=True)
class Measured:
    breakdowns: Sequence[Breakdown]
    """With each kernel at its quickest."""
    latencies: Sequence[float]
    """The usual ones, as `eqsat bench` has them."""
    entry: str
    feeds: Feeds
    limits: Limits
    onednn: bool
    custom_ops: frozenset[str]
    is_busy: bool


def measure(subjects: Sequence[Subject], options: Options, seconds: float) -> Measured:
    """In a worker if one can run them, since a model may hang or crash."""
    entry, feeds, _ = request_to(subjects, options)
    onednn = CostModel(options).machine.onednn
    ops = {op for subject in subjects for op in subject.all_ops}
    with hired(onednn, ops) as worker:
        where = place_for(subjects, worker)
        served = partial(Session, where=where, served=True, threads=options.threads)
        with ExitStack() as stack:
            sessions = [stack.enter_context(served(subject)) for subject in subjects]
            samples = _sampled(sessions, entry, feeds, seconds)
        begin("reading the traces")
        limits = limits_of(feeds, options.threads, where)
        breakdowns = [
            _breakdown(subject, sample, limits, partial(_retraced, served, entry, feeds), entry)
            for subject, sample in zip(subjects, samples, strict=True)
        ]
    turns = [turn for sample in samples for turn in sample.turns]
    return Measured(
        breakdowns,
        [median(turn.least for turn in sample.turns) for sample in samples],
        entry,
        feeds,
        limits,
        onednn=uses_onednn() if where is Local else onednn,
        custom_ops=frozenset(ops - worker.stock_ops),
        is_busy=was_busy(turns),
    )


def _sampled(sessions: Sequence[Session], entry: str, feeds: Feeds, seconds: float) -> list[Sample]:
    """Untraced and traced calls alternate, so that both meet the machine in the same state."""
    for session in counted("model", sessions):  # First calls optimize and compile.
        _checked(session, session.call(entry, feeds))
        _checked(session, session.traced(entry, feeds))
    begin("tracing")
    samples, start, spent = [Sample([], []) for _ in sessions], time.monotonic(), 0.0
    while spent < (seconds if len(samples[0].turns) >= LEAST_ROUNDS else LIMIT):
        for session, (turns, traces) in zip(sessions, samples, strict=True):
            turns.append(_checked(session, session.timed(entry, feeds, time.perf_counter)))
            is_due = len(traces) < LEAST_ROUNDS or len(traces) * seconds < MOST_TRACES * spent
            is_full = sum(len(trace.metadata) for trace in traces) > MOST_BYTES
            if is_due and not is_full:
                traces.append(_checked(session, session.traced(entry, feeds)))
        spent = time.monotonic() - start
    return samples


def _breakdown(
    subject: Subject,
    sample: Sample,
    limits: Limits,
    retraced: Callable[[Subject], list[Trace]],
    entry: str,
) -> Breakdown:
    sites, notes = Sites(subject.flows[entry]), []
    timeline = timeline_of(sample.traces, sites)
    has_closed_loop = any(ran.kernel in WHILES for ran in timeline.kernels)
    if has_closed_loop and (opened := retraced(_with_open_loops(subject))):
        timeline = _with_bodies(timeline, timeline_of(opened, sites))
        notes.append(_OPENED)
    found = breakdown_of(timeline, sites, limits.idle, min(turn.least for turn in sample.turns))
    return replace(found, notes=notes + [_CUT] * timeline.is_cut)


def _retraced(
    served: Callable[[Subject], Session], entry: str, feeds: Feeds, subject: Subject
) -> list[Trace]:
    """Nothing if the model fails."""
    with served(subject) as session:
        _, *found = (session.traced(entry, feeds) for _ in range(LEAST_ROUNDS))
    return [trace for trace in found if isinstance(trace, Trace)]


def _with_open_loops(subject: Subject) -> Subject:
    """A While that runs as one kernel leaves its body out of the trace."""
    graph = deepcopy(subject.graph)
    for node in all_nodes(graph):
        if node.op in WHILES:
            node.attr[LOWERED_FLOW].b = True
    return replace(subject, graph=graph)


def _with_bodies(timeline: Timeline, opened: Timeline) -> Timeline:
    """Each While's time, divided as that of its kernels was where it ran opened."""
    bodies: dict[tuple, list[Ran]] = defaultdict(list)
    for ran in opened.kernels:
        for depth in range(len(ran.site.calls)):
            bodies[ran.site.calls[: depth + 1]].append(ran)
    kernels = []
    for ran in timeline.kernels:
        body = bodies.get((*ran.site.calls, ran.site.value), [ran])
        factor = ran.seconds / (sum(inner.seconds for inner in body) or 1)
        kernels += [replace(inner, seconds=inner.seconds * factor) for inner in body]
    return timeline._replace(kernels=kernels, is_cut=timeline.is_cut or opened.is_cut)


def _checked(session: Session, outcome: Answer | Failure) -> Answer:
    return answered(outcome, session.subject.model.name)
