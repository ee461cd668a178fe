"""Models under concurrent load: how many requests they answer, and how soon."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from eqsat.files import Model
from eqsat.options import Options
from eqsat.progress import begin, counted, phases
from eqsat.reports.latency import Compared
from eqsat.running.clients import SharedSession
from eqsat.running.race import Untimed, answered
from eqsat.running.workers import Worker
from eqsat.tfapi.clients import Burst
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.bench import GENERATED, requests_to, subjects_of

FOR_A_TAIL = 1000
"""With fewer requests, a 99th percentile would rest on less than ten."""
STRETCH = 10
"""A session may take so many times as long as was asked for, if that gives a 99th percentile."""
ROUND_SECONDS, ROUND_REQUESTS = 0.2, 10
"""A round, in which each model has one turn, takes so long, and so many of each client."""
LEAST_REQUESTS = 3
"""Of each client in a session, however slow the models are."""
MOST_CONTENTION = 0.15
"""If other processes have had a greater share of the cores, the machine was busy."""
MOST_EXACT = 20_000
"""Requests a second. A client holds Python's lock for about 2 µs of each."""

Heat = Sequence[Burst]
"""Of one model in one session."""


@dataclass(frozen=True)
class Load:
    clients: int
    sessions: int = 5
    """How often each model is loaded afresh."""
    seconds: float = 1.0
    """For which the models of a session are timed, all together."""

    def rounds(self, pace: float, distinct: int) -> tuple[int, int]:
        """Those of a session, and the requests of each, if the models together take `pace` for one.

        The sessions go on until each distinct request has been timed.
        """
        seconds = max(self.seconds, ROUND_SECONDS)
        wanted = max(seconds / pace, distinct / self.sessions, LEAST_REQUESTS * self.clients)
        if (for_a_tail := FOR_A_TAIL / self.sessions) * pace <= STRETCH * seconds:
            wanted = max(wanted, for_a_tail)
        rounds = max(int(wanted / max(ROUND_SECONDS / pace, ROUND_REQUESTS * self.clients)), 1)
        return rounds, math.ceil(wanted / rounds)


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
class Throughput(Compared):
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
    busy_machine: bool
    examples: int
    """How many distinct requests there were; 0 if one had to be generated."""
    clients: int
    threads: int
    onednn: bool

    @classmethod
    def of(
        cls,
        first: Sequence[Heat],
        second: Sequence[Heat],
        examples: int,
        clients: int,
        threads: int,
    ) -> "Throughput":
        before, after = ([burst for heat in heats for burst in heat] for heats in (first, second))
        ratios = [_seconds(a) / _seconds(b) for a, b in zip(first, second, strict=True)]
        contended = sum(burst.contention * burst.seconds for burst in before + after)
        return cls(
            Service.of(before),
            Service.of(after),
            ratio=_seconds(before) / _seconds(after),
            low=min(ratios),
            high=max(ratios),
            requests=sum(len(burst.latencies) for burst in before),
            busy_machine=contended > MOST_CONTENTION * _seconds(before + after),
            examples=examples,
            clients=clients,
            threads=threads,
            onednn=uses_onednn(),
        )


@phases({"loading": 1, "timing": 3})
def time_under_load(
    original: Model, others: Sequence[Model], options: Options, load: Load
) -> list[Throughput]:
    """Each of the others against the original, on all example requests or on a made-up one.

    A model has `options.threads` in each of TensorFlow's two pools, which its clients share.
    """
    subjects, threads = subjects_of(original, others, options), options.threads
    with ExitStack() as stack:
        worker = Worker(uses_onednn(), is_server=True)
        stack.callback(worker.stop)
        worker.start()
        entry, requests, deadline = requests_to(subjects, options)
        worker.wanted = {op for subject in subjects for op in subject.all_ops}
        if not worker.can_serve():
            raise Untimed("the models' op libraries cannot be loaded in a process of their own")
        sessions = [
            SharedSession(subject, worker, entry, requests, seconds=deadline, threads=threads)
            for subject in subjects
        ]
        first, *later = zip(*_heats(sessions, [*requests], load), strict=True)
    examples = len(requests.keys() - {GENERATED})
    return [Throughput.of(first, heats, examples, load.clients, threads) for heats in later]


def _heats(
    sessions: Sequence[SharedSession], names: Sequence[str], load: Load
) -> Iterator[Sequence[Heat]]:
    """For each time that the models are loaded. In a round all get the same requests."""
    order = np.random.default_rng(0).permutation(len(names))  # A log may be sorted by size.

    def turn(session: SharedSession, start: int, count: int) -> Burst:
        sent = [names[n] for n in order[np.arange(start, start + count) % len(names)]]
        return answered(session.burst(sent, load.clients), session.subject.model.name)

    count = load.clients
    while (took := sum(turn(session, 0, count).seconds for session in sessions)) < ROUND_SECONDS:
        count *= 4
    rounds, count = load.rounds(took / count, len(names))
    begin("timing")
    for first in counted("session", range(0, load.sessions * rounds, rounds)):
        heats = {session: list[Burst]() for session in sessions}
        for done in counted("round", range(first, first + rounds)):
            for session in sessions[:: -1 if done % 2 else 1]:  # A drift of the machine cancels.
                heats[session].append(turn(session, done * count, count))
        for session in sessions:
            session.close()
        yield [*heats.values()]


def _seconds(bursts: Sequence[Burst]) -> float:
    return sum(burst.seconds for burst in bursts)
