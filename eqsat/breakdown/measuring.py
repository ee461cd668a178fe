"""Timing and tracing models as they are served, in turns and on one request."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from statistics import median

from eqsat.breakdown.limits import idle_call
from eqsat.breakdown.parts import Breakdown, breakdown_of
from eqsat.breakdown.sites import Sites
from eqsat.breakdown.traces import MOST_STEPS, Ran, Timeline, timeline_of
from eqsat.checking.differential.serving import CALLING_PYTHON
from eqsat.functions.staying import LOWERED_FLOW
from eqsat.options import Options
from eqsat.running import Feeds
from eqsat.running.local import Local
from eqsat.running.race import Untimed
from eqsat.running.session import Answer, Failure, Session, Subject
from eqsat.running.workers import hired
from eqsat.tfapi import all_nodes
from eqsat.tfapi.runtime import Trace, Turn, uses_onednn
from eqsat.tuning.bench import request_to
from eqsat.tuning.glance import LEAST_SHARE
from rewrites.ops import WHILES

log = logging.getLogger(__name__)

LEAST_ROUNDS, LIMIT = 3, 10
"""There are fewer rounds only if they have taken so many seconds."""
MOST_TRACES, MOST_BYTES = 15, 50_000_000
"""Of one model. Reading a trace takes far longer than making it."""

_OPENED = "the kernels of a While that the runtime keeps whole were traced in a copy that it opens"
_CUT = f"TensorFlow traces only the first {MOST_STEPS:,} steps of a call, which stand for all"


@dataclass(frozen=True)
class Measured:
    breakdowns: Sequence[Breakdown]
    """With each kernel at its quickest."""
    latencies: Sequence[float]
    """The usual ones, as `eqsat bench` has them."""
    entry: str
    feeds: Feeds
    onednn: bool
    custom_ops: frozenset[str]
    is_busy: bool


def measure(subjects: Sequence[Subject], options: Options, seconds: float) -> Measured:
    """In a worker if one can run them, since a model may hang or crash."""
    entry, feeds, _ = request_to(subjects, options)
    onednn = uses_onednn() if options.onednn is None else options.onednn
    ops = {op for subject in subjects for op in subject.all_ops}
    with hired(onednn, ops) as worker, ExitStack() as stack:
        is_remote = worker.can_serve() and not any(s.ops & CALLING_PYTHON for s in subjects)

        def served(subject: Subject) -> Session:
            where = worker.runtime if is_remote else Local
            return stack.enter_context(
                Session(subject, where, served=True, threads=options.threads)
            )

        log.info("loading")
        sessions = [*map(served, subjects)]
        turns, traces = _rounds(sessions, entry, feeds, seconds)
        stack.close()
        log.info("reading the traces")
        idle, breakdowns = idle_call(feeds, options.threads), []
        for subject, timed, traced in zip(subjects, turns, traces, strict=True):
            sites = Sites(subject.flows[entry])
            timeline, notes = timeline_of(traced, sites), []
            if any(ran.kernel in WHILES for ran in timeline.kernels):
                opened = _traces(served(_with_open_loops(subject)), entry, feeds, len(traced))
                timeline = (
                    _with_bodies(timeline, timeline_of(opened, sites)) if opened else timeline
                )
                notes += [_OPENED] * bool(opened)
            found = breakdown_of(timeline, sites, idle, min(turn.least for turn in timed))
            breakdowns.append(replace(found, notes=notes + [_CUT] * timeline.is_cut))
    every = [turn for of_one in turns for turn in of_one]
    is_busy = sum(t.on_a_core for t in every) < LEAST_SHARE * sum(t.total for t in every)
    custom = frozenset(ops - worker.stock_ops)
    latencies = [median(turn.least for turn in timed) for timed in turns]
    onednn = onednn if is_remote else uses_onednn()
    return Measured(breakdowns, latencies, entry, feeds, onednn, custom, is_busy)


def _rounds(
    sessions: Sequence[Session], entry: str, feeds: Feeds, seconds: float
) -> tuple[list[list[Turn]], list[list[Trace]]]:
    """Untraced and traced calls alternate, so that both meet the machine in the same state."""
    turns: list[list[Turn]] = [[] for _ in sessions]
    traces: list[list[Trace]] = [[] for _ in sessions]
    for session in sessions:  # First calls optimize and compile.
        _checked(session, session.call(entry, feeds))
        _checked(session, session.timed(entry, feeds, time.perf_counter))
        _checked(session, session.traced(entry, feeds))
    log.info("tracing")
    start, spent = time.monotonic(), 0.0
    while not turns[0] or spent < (seconds if len(turns[0]) >= LEAST_ROUNDS else LIMIT):
        for session, timed, traced in zip(sessions, turns, traces, strict=True):
            timed.append(_checked(session, session.timed(entry, feeds, time.perf_counter)))
            is_due = len(traced) < LEAST_ROUNDS or len(traced) * seconds < MOST_TRACES * spent
            if is_due and sum(len(trace.metadata) for trace in traced) < MOST_BYTES:
                traced.append(_checked(session, session.traced(entry, feeds)))
        spent = time.monotonic() - start
    return turns, traces


def _traces(session: Session, entry: str, feeds: Feeds, most: int) -> list[Trace]:
    """None if the model fails. The first call, which optimizes and compiles, is left out."""
    with session:
        found = [session.traced(entry, feeds) for _ in range(1 + min(most, LEAST_ROUNDS))]
    return [trace for trace in found[1:] if isinstance(trace, Trace)]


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
    if isinstance(outcome, Failure):
        name = session.subject.model.name or "a model"
        raise Untimed(f"{name} does not run as served: {outcome.message}")
    return outcome
