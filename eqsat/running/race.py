"""Timing whole models against each other."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat.errors import InputError
from eqsat.progress import counted
from eqsat.requests.request import Request
from eqsat.running import Feeds
from eqsat.running.kernels import Clock
from eqsat.running.session import Answer, Failure, Session
from eqsat.tfapi.runtime import Turn

LEAST_ROUNDS = 3
LEAST_SHARE = 0.75
"""Of a core. With less, other programs have had a part in the times."""


class Untimed(InputError):
    """The models cannot be run here."""


@dataclass
class Times:
    """The seconds of one model in one heat."""

    first_call: float
    """With the runtime's own optimization of the graph."""
    turns: list[Turn] = field(default_factory=list)

    @property
    def rounds(self) -> list[float]:
        return [turn.least for turn in self.turns]

    def ratios(self, other: "Times") -> list[float]:
        """How many times as fast the other was in each round."""
        return [a / max(b, 1e-9) for a, b in zip(self.rounds, other.rounds, strict=True)]


Heat = Sequence[Times]
"""For each model."""


class Raced(NamedTuple):
    heats: Sequence[Heat]
    feeds: Feeds
    request: Request | None
    """None if the inputs were generated."""


@dataclass(frozen=True)
class Race:
    """Two sessions of one graph can differ by 15%, so models meet in several heats."""

    seconds: float
    """Of a heat, for all models together."""
    heats: int = 3
    least_heats: int = 2
    budget: float = math.inf
    """No further heat starts that would end after so many seconds."""
    limit: float = math.inf
    """After so many seconds of rounds, a heat that has too few ends, and the race with it."""
    clock: Clock = time.perf_counter
    apart: bool = False
    """Each model is renewed before the next one loads, so that only one is in memory."""

    def run(
        self,
        sessions: Sequence[Session],
        entry: str,
        feeds: Feeds,
        renew: Callable[[Session], None] = Session.close,
    ) -> Iterator[Heat]:
        """All answer one request in turns, and are renewed after each heat."""
        start = time.monotonic()
        groups = [[session] for session in sessions] if self.apart else [sessions]
        for done in counted("session", range(1, self.heats + 1)):
            began, heat = time.monotonic(), list[Times]()
            for group in groups:
                try:
                    heat += self._heat(group, entry, feeds)
                finally:
                    for session in group:
                        renew(session)
            rounds = min(len(times.turns) for times in heat)
            yield [Times(times.first_call, times.turns[:rounds]) for times in heat]
            now = time.monotonic()
            # Sessions that were in use before have made their first calls outside the heat.
            forecast = max(now - began, sum(times.first_call for times in heat))
            is_spent = done >= self.least_heats and now + forecast > start + self.budget
            if is_spent or rounds < LEAST_ROUNDS:
                return

    def _heat(self, sessions: Sequence[Session], entry: str, feeds: Feeds) -> Heat:
        for session in sessions:
            answered(session.call(entry, feeds))
        heat = [Times(session.first_calls.get(entry, 0)) for session in sessions]
        order, began = [*zip(sessions, heat, strict=True)], time.monotonic()
        while True:
            for session, times in order:
                times.turns.append(answered(session.timed(entry, feeds, self.clock)))
            order.reverse()  # So that a drift of the machine's speed cancels.
            has_enough = len(heat[0].turns) >= LEAST_ROUNDS
            if time.monotonic() - began > (self.seconds if has_enough else self.limit):
                return heat


def was_busy(turns: Sequence[Turn]) -> bool:
    """The machine, while these were timed."""
    return sum(turn.on_a_core for turn in turns) < LEAST_SHARE * sum(turn.total for turn in turns)


def answered(outcome: Answer | Failure, model: str | None = None) -> Answer:
    if isinstance(outcome, Failure):
        raise Untimed(f"{model or 'a model'} does not run as served: {outcome.message}")
    return outcome
