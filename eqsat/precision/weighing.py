"""What trials show: the error of a plan, and the harm of each form."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from eqsat.precision.forms.recipes import Plan, Step
from eqsat.precision.harms import harms_of
from eqsat.precision.lab import Lab
from eqsat.precision.menu import Offers
from eqsat.precision.observing import Observations
from eqsat.precision.picks import score_error, scoring
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Answer, Measure
from eqsat.precision.trials import trying
from eqsat.precision.witnesses import witnessed_error, witnesses_of
from eqsat.progress import counted

log = logging.getLogger(__name__)

RANKING_SECONDS = 6
"""By estimate. Each form is tried on as many requests as that allows."""
MOST_RANKING_CALLS, WORST_CALLS = 8, 2


class Weighing:
    def __init__(
        self, lab: Lab, offers: Offers, seen: Observations, measure: Measure, budget: float
    ) -> None:
        self._lab, self._offers, self._seen = lab, offers, seen
        self._measure, self._budget = measure, budget
        self._entries = offers.unlike_entries
        self._loads: dict[frozenset[Step], float] = {frozenset(): 0.0}
        self._worst: list[Invocation] = []
        self._witnesses = witnesses_of(lab, seen)

    @contextmanager
    def running(self) -> Iterator[None]:
        """What is not known yet is found only within this."""
        with trying(self._lab, self._offers.menu, self._witnesses) as self._trial:
            yield

    @property
    def count(self) -> int:
        """Of the plans whose load is known."""
        return len(self._loads)

    def load(self, plan: Plan) -> float:
        """The share of the budget that it takes on the held-out requests."""
        key = frozenset(plan.items())
        if key not in self._loads:
            calls = [call for call in self._seen.held_out if call.entry in self._entries]
            found = self._measure.score(answers := self._answers(plan, calls))
            if not self._worst and found.load(self._budget) > 1:
                self._worst = [*islice(self._most_harmed(answers), WORST_CALLS)]
            log.info(
                "%d lowered sites: an error of %.3g, up to %.3g",
                len(plan),
                found.error,
                found.bound,
            )
            self._loads[key] = found.load(self._budget)
        return self._loads[key]

    def correct(self, plan: Plan, load: float) -> None:
        """Its trial has understated the error."""
        self._loads[frozenset(plan.items())] = load

    def _most_harmed(self, answers: Sequence[Answer]) -> Iterator[Invocation]:
        """Found by halves, so that a request with a tiny answer does not win for that."""
        while own := answers:
            while len(own) > 1:
                own = max(own[::2], own[1::2], key=lambda half: self._measure.score(half).error)
            yield own[0][0]
            answers = [answer for answer in answers if answer is not own[0]]

    def _answers(self, plan: Plan, calls: Sequence[Invocation]) -> list[Answer]:
        expected = self._seen.expected
        return [(c, expected[c], self._trial(plan, c)) for c in counted("request", calls)]

    def harms(self, fastest: Plan) -> dict[Step, float]:
        def errors(plan: Plan) -> tuple[float, float]:
            if by_scores:
                scores = ((exact[c], self._trial(plan, scoring(c))) for c in calls)
                return (error := score_error(scores)), error
            answers = self._answers(plan, calls)
            own, plain = self._measure.score(answers).error, self._measure.of_floats
            floats = own if plain is self._measure else plain.score(answers).error
            if not self._witnesses:
                return floats, own
            pairs = ((exact[c], got) for c, _, got in answers)
            return witnessed_error(pairs), floats if plain.counts else own

        calls = self._ranking_calls(len(self._offers.menu))
        if by_scores := self._lab.picks and not self._measure.of_floats.counts:
            exact = {call: self._trial({}, scoring(call)) for call in calls}
        elif self._witnesses:
            exact = {call: self._trial({}, call) for call in calls}
        load, is_erratic = self.load(fastest), bool(self._witnesses and not by_scores)
        return harms_of(self._offers.menu, errors, self._budget, load, is_erratic=is_erratic)

    def _ranking_calls(self, trials: int) -> list[Invocation]:
        """Only held-out ones show what clipping costs. More of them would no longer be held out."""
        calls = [*self._worst, *self._seen.calibrating]
        seconds = trials * max(self._offers.mix.microseconds, 1) / 1e6
        count = min(int(RANKING_SECONDS / seconds), MOST_RANKING_CALLS)
        each = max(count // len(self._entries), 1)
        return [c for e in self._entries for c in [c for c in calls if c.entry == e][:each]]
