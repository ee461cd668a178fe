"""Timing models as they would be served, on one request."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from eqsat.checking.differential.advice import obstacle
from eqsat.checking.inputs.feeds import Sampling, plausible_feeds
from eqsat.deadlines import Overdue
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.files.signatures import DEFAULT_SIGNATURE
from eqsat.graphs.names import CONTROL
from eqsat.options import Options
from eqsat.reports.latency import Latency
from eqsat.resources import raise_if_short
from eqsat.running import Feeds
from eqsat.running.footprint import Footprint
from eqsat.running.loading import load
from eqsat.running.local import Local
from eqsat.running.pairing import Unlike, main_entry
from eqsat.running.session import PATIENCE, SECONDS, Failure, Session, Subject, patience
from eqsat.running.sources import pair_sources
from eqsat.running.workers import Worker, hired
from eqsat.tfapi import tf
from eqsat.tfapi.calls import session_config
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.race import SESSIONS, Call, Contender, race


class Untimed(InputError):
    """The models cannot be run here."""


def time_models(
    original: Model,
    others: Sequence[Model],
    options: Options,
    seconds: float = 1.0,
    sessions: int = SESSIONS,
    deadline: float = math.inf,
) -> list[Latency]:
    """Each of the others against the original, on the example inputs or on made-up ones."""
    contenders, _ = contenders_of(_subjects(original, others, options), options, unverified=True)
    with running():
        return race(contenders, options.threads, seconds, sessions, deadline)


def footprint_of(original: Model, other: Model, options: Options) -> Footprint | None:
    """Of two models that have been timed, each in a new process. None if that cannot run them."""
    subjects, found = _subjects(original, [other], options), []
    name, feeds = _request(subjects[0], options)
    for subject in subjects:
        with ExitStack() as stack:
            worker = Worker(uses_onednn())
            stack.callback(worker.stop)
            worker.learn(subject.all_ops)
            found.append(
                Session(subject, optimizers=True, worker=worker).first_call(name, feeds)[1]
            )
    before, after = found
    return Footprint.of(before, after) if before and after else None


def _subjects(original: Model, others: Sequence[Model], options: Options) -> list[Subject]:
    try:
        pairs = [pair_sources(original, other, options)[0] for other in others]
    except Unlike as error:
        raise Untimed(f"the models cannot be called alike: {error}") from None
    return [pairs[0].first, *(pair.second for pair in pairs)]


def contenders_of(
    subjects: Sequence[Subject], options: Options, *, unverified: bool = False
) -> tuple[list[Contender], str]:
    """Each answering the same request to the main entry, and that request in words."""
    for subject in subjects:
        if reason := obstacle(subject, options.allow_outside):
            raise Untimed(f"the model {reason}")
    began = time.monotonic()
    name, feeds = _request(subjects[0], options)
    seconds = patience(time.monotonic() - began)
    for subject in subjects if unverified else ():
        _rehearse(subject, name, feeds, seconds)
    contenders = [partial(serving, subject, name, feeds, options.threads) for subject in subjects]
    rows = next((f" of batch {len(value)}" for value in feeds.values() if value.ndim), "")
    return [*contenders], f"{'example' if options.example_inputs else 'generated'} inputs{rows}"


def _rehearse(subject: Subject, name: str, feeds: Feeds, seconds: float) -> None:
    """A worker can be replaced. This process could neither end a hang nor outlive a crash."""
    with hired(uses_onednn()) as worker:
        if worker.learn(subject.all_ops):
            with Session(subject, optimizers=True, seconds=seconds, worker=worker) as session:
                outcome = session.call(name, feeds)
            if isinstance(outcome, Failure) and (outcome.crashed or outcome.timed_out):
                raise Untimed(f"a model does not run as served: {outcome.message}")


@contextmanager
def running() -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, ValueError, Overdue) as error:
        raise_if_short(error)
        cause = " ".join(str(getattr(error, "message", error)).split())
        raise Untimed(f"a model does not run: {cause[:300]}") from None


def _request(subject: Subject, options: Options) -> tuple[str, Feeds]:
    name = DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in subject.entries else main_entry(subject)[0]
    examples = [options.example_inputs] if options.example_inputs else []
    sampling = Sampling(examples, shapes=options.input_shapes, batch_size=options.batch_size)
    with running():
        feeds = plausible_feeds(subject, sampling, only=name).get(name)
    if feeds is None:
        raise Untimed("the model failed on every input that was tried; supply example inputs")
    return name, feeds


@contextmanager
def serving(subject: Subject, name: str, feeds: Feeds, threads: int) -> Iterator[Call]:
    """A call of this entry in a fresh session, with TensorFlow's run-time optimizers on."""
    entry, config = subject.entries[name], session_config(optimizers=True, threads=threads)
    fed = {edge.tensor: np.asarray(feeds[key], order="C") for key, edge in entry.feeds.items()}
    fed |= {edge.tensor: value for edge, value in subject.pinned.items()}
    fetches = [edge for edge in dict.fromkeys(entry.fetches.values()) if edge.tensor not in fed]
    tensors = [edge.tensor for edge in fetches if edge.port != CONTROL]
    effects = [edge.node for edge in fetches if edge.port == CONTROL]
    runtime: Any = Local(PATIENCE * SECONDS + subject.extra_seconds)
    with closing(runtime):
        load(runtime, subject.model, subject.tags, subject.graph, config)
        for op in subject.setup:
            runtime.run(runtime.prepare([], [], [op]), [])
        # The runtime optimizes the graph when this is made, which belongs to the first call.
        prepare = partial(runtime.prepare, [*fed], tensors, effects)
        with runtime.repeated(prepare, tuple(fed.values())) as call:
            yield call
    runtime.trim()  # The next session may load in a thread that cannot reuse this memory.
