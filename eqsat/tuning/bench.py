"""Timing models as they would be served, on one request."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median, quantiles

import numpy as np

from eqsat.checking.inputs.feeds import Domains, Sampling, input_domains, plausible_request
from eqsat.checking.inputs.plan import example_probes
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.progress import begin, phases
from eqsat.reports.latency import Latency, as_shown
from eqsat.requests.request import decides_size
from eqsat.running import Feeds
from eqsat.running.footprint import Footprint, Usage
from eqsat.running.obstacles import obstacle
from eqsat.running.pairing import Unlike
from eqsat.running.race import LEAST_ROUNDS, Heat, Race, Untimed
from eqsat.running.session import SECONDS, Failure, Session, Subject, patience, place_for
from eqsat.running.sources import pair_sources
from eqsat.running.workers import hired
from eqsat.tfapi.runtime import uses_onednn

log = logging.getLogger(__name__)

GENERATED = "a generated request"


@phases({"loading": 1, "timing": 3})
def time_models(
    original: Model, others: Sequence[Model], options: Options, race: Race, *, weighed: bool = False
) -> tuple[list[Latency], list[Footprint | None]]:
    """Each of the others against the original, on the example inputs or on made-up ones.

    Footprints are exact only if the models are `weighed`, each in a new process.
    """
    subjects = subjects_of(original, others, options)
    entry, feeds, seconds = request_to(subjects, options)
    before, *afters = (_rehearsed(subject, entry, feeds, seconds, weighed) for subject in subjects)
    begin("timing")
    sessions = [Session(subject, served=True, threads=options.threads) for subject in subjects]
    latencies = latencies_of([*race.run(sessions, entry, feeds)], options.threads)
    return latencies, [before and after and Footprint.of(before, after) for after in afters]


def subjects_of(original: Model, others: Sequence[Model], options: Options) -> list[Subject]:
    """All of them, with entries that take the same requests."""
    try:
        pairs = [pair_sources(original, other, options)[0] for other in others]
    except Unlike as error:
        raise Untimed(f"the models cannot be called alike: {error}") from None
    return [pairs[0].first, *(pair.second for pair in pairs)]


def request_to(subjects: Sequence[Subject], options: Options) -> tuple[str, Feeds, float]:
    """The main entry, inputs that the first model takes, and the deadline for answering them."""
    with _trying(subjects, options) as (runner, domains, sampling):
        entry, probe = plausible_request(runner, domains, sampling)
        has_examples = any(decides_size(r, sampling.batch_size) for r in sampling.examples)
        if has_examples and probe.request is None:
            log.warning("a generated request is timed, since none of the examples runs")
        return entry, probe.feeds, patience(runner.slowest)


def requests_to(
    subjects: Sequence[Subject], options: Options
) -> tuple[str, dict[str, Feeds], float]:
    """The same with all example requests to that entry, by name. The user's own may yet fail."""
    with _trying(subjects, options) as (runner, domains, sampling):
        entry, plausible = plausible_request(runner, domains, sampling)
        examples = {
            request.name: probe.feeds
            for probe in example_probes(domains[entry], np.random.default_rng(sampling.seed))
            if (request := probe.request) and decides_size(request, sampling.batch_size)
            if request.is_asked_for or not isinstance(runner.call(entry, probe.feeds), Failure)
        }
        return entry, examples or {GENERATED: plausible.feeds}, patience(runner.slowest)


@contextmanager
def _trying(
    subjects: Sequence[Subject], options: Options
) -> Iterator[tuple[Session, Domains, Sampling]]:
    """The first model as written, in a worker if it can run in one, and what it takes."""
    for subject in subjects:
        if reason := obstacle(subject, options.allow_outside):
            raise Untimed(f"the model {reason}")
    first, sampling = subjects[0], Sampling.of(options)
    with (
        hired(uses_onednn(), first.all_ops) as worker,
        Session(first, place_for([first], worker), seconds=SECONDS) as runner,
    ):
        if failure := runner.start():
            raise InputError(f"the model does not load: {failure.message}")
        yield runner, input_domains(first, runner, sampling), sampling


def latencies_of(heats: Sequence[Heat], threads: int) -> list[Latency]:
    """Each later model against the first. The spread is over the heats, or the rounds of one.

    Ratios within a round are safe from a drift of the machine, so they set the later one's time.
    """
    before, *others = zip(*heats, strict=True)
    seconds, latencies = as_shown(median(median(times.rounds) for times in before)), []
    for after in others:
        rounds = [one.ratios(other) for one, other in zip(before, after, strict=True)]
        ratios = [*map(median, rounds)] if len(rounds) > 1 else rounds[0]
        theirs = as_shown(seconds / median(ratios))
        is_long = len(rounds) == 1 and len(ratios) > LEAST_ROUNDS  # Some round will be disturbed.
        spread = [*(quantiles(ratios, method="inclusive") if is_long else ratios), seconds / theirs]
        latency = Latency(
            before=seconds,
            after=theirs,
            ratio=seconds / theirs,
            low=min(spread),
            high=max(spread),
            first_call_before=median(times.first_call for times in before),
            first_call_after=median(times.first_call for times in after),
            threads=threads,
            is_single=len(ratios) == 1,
        )
        latencies.append(latency)
    return latencies


def _rehearsed(
    subject: Subject, entry: str, feeds: Feeds, seconds: float, is_fresh: bool
) -> Usage | None:
    """A worker can be replaced. This process could neither end a hang nor outlive a crash."""
    with hired(uses_onednn(), subject.all_ops) as worker:
        if is_fresh:
            worker.stop()
        if not worker.can_serve():
            return None
        with Session(subject, worker.runtime, served=True, seconds=seconds) as session:
            session.call(entry, feeds)
            if (failure := session.failure) and failure.is_fatal:
                raise Untimed(f"a model does not run as served: {failure.message}")
        return session.usage
