"""Timing whole models against each other."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat.errors import InputError
from eqsat.running import Feeds
from eqsat.running.kernels import Clock
from eqsat.running.session import Answer, Failure, Session
from eqsat.tfapi.runtime import Turn

log = logging.getLogger(__name__)

LEAST_ROUNDS = 3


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
    """After so many seconds, the race ends with the round that is under way."""
    clock: Clock = time.perf_counter

    def run(
        self,
        sessions: Sequence[Session],
        entry: str,
        feeds: Feeds,
        renew: Callable[[Session], None] = Session.close,
    ) -> Iterator[Heat]:
        """All answer one request in turns, and are renewed after each heat."""
        start = time.monotonic()
        for done in range(1, self.heats + 1):
            log.info("timing whole models", extra={"progress": (done - 1, self.heats)})
            began = time.monotonic()
            try:
                heat = self._heat(sessions, entry, feeds, start + self.limit)
            finally:
                for session in sessions:
                    renew(session)
            yield heat
            now = time.monotonic()
            # Sessions that were in use before have made their first calls outside the heat.
            forecast = max(now - began, sum(times.first_call for times in heat))
            is_spent = done >= self.least_heats and now + forecast > start + self.budget
            if is_spent or now > start + self.limit:
                return

    def _heat(self, sessions: Sequence[Session], entry: str, feeds: Feeds, limit: float) -> Heat:
        for session in sessions:
            _checked(session.call(entry, feeds))
        heat = [Times(session.first_calls.get(entry, 0)) for session in sessions]
        order, end = [*zip(sessions, heat, strict=True)], time.monotonic() + self.seconds
        while True:
            for session, times in order:
                times.turns.append(_checked(session.timed(entry, feeds, self.clock)))
            order.reverse()  # So that a drift of the machine's speed cancels.
            if time.monotonic() > (end if len(heat[0].turns) >= LEAST_ROUNDS else limit):
                return heat


def _checked(outcome: Answer | Failure) -> Answer:
    if isinstance(outcome, Failure):
        raise Untimed(f"a model does not run as served: {outcome.message}")
    return outcome
