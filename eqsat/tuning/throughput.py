"""Two models under concurrent load: how many requests they answer, and how soon."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from eqsat.files import Model
from eqsat.options import Options
from eqsat.reports.latency import LEAST_GAIN
from eqsat.running.clients import SharedSession
from eqsat.running.race import Untimed
from eqsat.running.session import Failure
from eqsat.running.workers import Worker
from eqsat.tfapi.clients import Burst
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.bench import requests_to, subjects_of

log = logging.getLogger(__name__)

FOR_A_TAIL = 1000
"""With fewer requests, a 99th percentile would rest on less than ten."""
STRETCH = 10
"""A session may take so many times as long as was asked for, if that gives a 99th percentile."""
ROUND_SECONDS, ROUND_REQUESTS = 0.2, 10
"""A round, in which each model has one turn, takes at least so long, and so many of each client."""


@dataclass(frozen=True)
class Service:
    """What the clients of one model get. Times are in seconds."""

    requests_per_second: float
    p50: float
    p99: float | None
    """None if too few requests were timed."""

    @classmethod
    def of(cls, bursts: Sequence[Burst]) -> "Service":
        latencies = np.concatenate([burst.latencies for burst in bursts])
        p50, p99 = map(float, np.percentile(latencies, (50, 99)))
        rate = len(latencies) / _seconds(bursts)
        return cls(rate, p50, p99 if len(latencies) >= FOR_A_TAIL else None)


@dataclass(frozen=True)
class Throughput:
    """Two models that have answered the same requests."""

    before: Service
    after: Service
    ratio: float
    """Of their requests a second, so that above 1 is faster."""
    low: float
    high: float
    """The least and the greatest ratio of a session."""
    requests: int
    """How many were timed, for each model."""
    distinct_requests: int
    clients: int
    threads: int
    onednn: bool

    @property
    def is_gain(self) -> bool:
        return self.low > 1 and self.ratio > LEAST_GAIN

    @property
    def is_loss(self) -> bool:
        return self.high < 1 and self.ratio < 1 / LEAST_GAIN


def throughput_of(
    original: Model,
    other: Model,
    options: Options,
    clients: int,
    *,
    sessions: int = 5,
    seconds: float = 1.0,
) -> Throughput:
    """On all example inputs, with `options.threads` in each of TensorFlow's two pools.

    Both are loaded afresh for each session, and take turns for about so many seconds in it.
    """
    subjects = subjects_of(original, [other], options)
    with ExitStack() as stack:
        worker = Worker(uses_onednn(), is_server=True)
        stack.callback(worker.stop)
        worker.start()
        entry, requests, deadline = requests_to(subjects, options)
        worker.wanted = {op for subject in subjects for op in subject.all_ops}
        if not worker.can_serve():
            raise Untimed("the models' op libraries cannot be loaded in a process of their own")
        pair = [
            SharedSession(
                *(subject, worker, entry, requests),
                clients=clients,
                threads=options.threads,
                seconds=deadline,
            )
            for subject in subjects
        ]
        heats = [*_heats(pair, len(requests), clients, sessions, seconds)]
    before, after = ([burst for heat in heats for burst in heat[side]] for side in (0, 1))
    ratios = [_seconds(first) / _seconds(second) for first, second in heats]
    return Throughput(
        Service.of(before),
        Service.of(after),
        ratio=_seconds(before) / _seconds(after),
        low=min(ratios),
        high=max(ratios),
        requests=sum(len(burst.latencies) for burst in before),
        distinct_requests=len(requests),
        clients=clients,
        threads=options.threads,
        onednn=worker.onednn,
    )


def rounds_for(
    pace: float, distinct: int, clients: int, sessions: int, seconds: float
) -> tuple[int, int]:
    """The rounds of a session and the requests of a round, if both models take `pace` for one."""
    wanted = max(seconds / pace, distinct / sessions, clients)
    if (for_a_tail := FOR_A_TAIL / sessions) * pace <= STRETCH * seconds:
        wanted = max(wanted, for_a_tail)
    rounds = max(int(wanted / max(ROUND_SECONDS / pace, ROUND_REQUESTS * clients)), 1)
    return rounds, math.ceil(wanted / rounds)


def _heats(
    pair: Sequence[SharedSession], distinct: int, clients: int, sessions: int, seconds: float
) -> Iterator[tuple[list[Burst], list[Burst]]]:
    """For each session, the bursts of both models. In a round both get the same requests."""
    order = np.random.default_rng(0).permutation(distinct)  # A log may be sorted by size.

    def numbers(start: int, count: int) -> list[int]:
        return order[np.arange(start, start + count) % distinct].tolist()

    log.info("warming up")
    count = clients
    while (took := _seconds([_burst(pair, s, numbers(0, count)) for s in (0, 1)])) < ROUND_SECONDS:
        count *= 4
    rounds, count = rounds_for(took / count, distinct, clients, sessions, seconds)
    for first in range(0, sessions * rounds, rounds):
        heat: tuple[list[Burst], list[Burst]] = [], []
        for done in range(first, first + rounds):
            log.info("timing under load", extra={"progress": (done, sessions * rounds)})
            for side in (1, 0) if done % 2 else (0, 1):  # So that a drift of the machine cancels.
                heat[side].append(_burst(pair, side, numbers(done * count, count)))
        for session in pair:
            session.close()
        yield heat


def _burst(pair: Sequence[SharedSession], side: int, numbers: Sequence[int]) -> Burst:
    if isinstance(burst := pair[side].burst(numbers), Failure):
        model = pair[side].subject.model.name
        raise Untimed(f"{model} does not run under load: {burst.message}")
    return burst


def _seconds(bursts: Sequence[Burst]) -> float:
    return sum(burst.seconds for burst in bursts)
