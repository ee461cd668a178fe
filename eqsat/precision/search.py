"""Finding the fastest plan within the budget: the least price on harm at which a trial holds."""

import logging
from bisect import bisect_left
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice
from math import inf

from eqsat.precision.forms.lowering import Choice
from eqsat.precision.forms.recipes import WIDE, Plan, Step
from eqsat.precision.harms import harms_of
from eqsat.precision.lab import Lab
from eqsat.precision.menu import Offers
from eqsat.precision.observing import Observations
from eqsat.precision.picks import score_error, scoring
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Answer, Measure
from eqsat.precision.settings import Goal
from eqsat.precision.trials import trying
from eqsat.precision.witnesses import witnessed_error, witnesses_of
from eqsat.progress import counted

log = logging.getLogger(__name__)

RANKING_SECONDS = 6
"""By estimate. Each form is tried on as many requests as that allows."""
MOST_RANKING_CALLS, WORST_CALLS = 8, 2

PRICES = [2 ** (step / 4) for step in range(-36, 92)]
"""Of all harm together, against what the float32 graph costs."""
DOUBT = 0.85
FULL = 0.93
"""Of the budget. A plan that holds and takes so much leaves no room for a faster one."""
NEAR = 1.02
"""Times the cost of a plan that has failed. One that holds within that is not worth improving."""
GAP, ROUNDS = 1.05, 8
"""If it is dearer by so much, the search runs again without the most harmful forms, so often."""


class Search:
    def __init__(
        self, lab: Lab, offers: Offers, seen: Observations, measure: Measure, goal: Goal
    ) -> None:
        self._lab, self._offers, self._seen = lab, offers, seen
        self._measure, self._budget = measure, goal.budget
        self._entries = offers.unlike_entries
        self._loads: dict[frozenset[Step], float] = {frozenset(): 0.0}
        self._worst: list[Invocation] = []
        self._witnesses = witnesses_of(lab, seen)

    @cached_property
    def fastest(self) -> Plan:
        """Whatever its error."""
        return self._fastest(())

    def _fastest(self, without: Container[str]) -> Plan:
        menu = self._offers.menu
        return self._cheapest({(key, r): 0.0 for key in menu for r in menu[key]}, without).plan

    def plan(self, load: float, without: Container[str]) -> Plan:
        """One that takes at most this share of the budget, and leaves these sites alone."""
        with trying(self._lab, self._offers.menu, self._witnesses) as self._trial:
            return self._plan(load, without)

    def _plan(self, load: float, without: Container[str]) -> Plan:
        if self.load(tried := self._fastest(without) if without else self.fastest) <= load:
            return tried
        harms, best = self._harms, Choice({}, inf)
        for _ in range(ROUNDS):
            held, failed = self._bisected(harms, tried, load, without)
            best = min(best, held, key=lambda choice: choice.cost)
            suspects = [step for step in failed.plan.items() if step not in held.plan.items()]
            if (best.plan and best.cost <= GAP * failed.cost) or not suspects:
                break
            # A form that gains much and breaks the budget outlasts the harmless ones at any price.
            most, tried = max(map(harms.__getitem__, suspects)), failed.plan
            harms = {s: own for s, own in harms.items() if own < most or s in held.plan.items()}
        return best.plan

    def _bisected(
        self, harms: Mapping[Step, float], tried: Plan, load: float, without: Container[str]
    ) -> tuple[Choice, Choice]:
        """The cheapest plan that was found to hold, and the one at the next lower price.

        Only forms with a harm take part. The first guess goes by one that was `tried` in vain.
        """
        whole = self._offers.whole

        @cache
        def at(step: int) -> Choice:
            if step == len(PRICES):
                return Choice({}, whole)
            return self._cheapest({s: PRICES[step] * whole * h for s, h in harms.items()}, without)

        def harm(plan: Plan) -> float:
            return sum(self._harms.get(step, 0.0) for step in plan.items())

        def guess() -> int:
            """Until a plan holds, errors go by the root of the harm; less so after each miss."""
            found = self.load(tried)
            if at(high).plan or not (found < inf and harm(tried)):
                return (low + high) // 2
            most = harm(tried) * (load / found) ** 2 * DOUBT**misses
            return bisect_left(range(high), True, low, key=lambda n: harm(at(n).plan) <= most)

        low, high, misses = 0, len(PRICES), 0
        while low < high and (not at(high).plan or at(high).cost > NEAR * at(low).cost):
            step, count = min(guess(), high - 1), len(self._loads)
            if self.load(tried := at(step).plan) > load:
                low, misses = step + 1, misses + len(self._loads) - count
            elif self.load(at(high := step).plan) > FULL * load:
                break
        return at(high), at(max(high - 1, 0))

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

    def _cheapest(self, prices: Mapping[Step, float], without: Container[str]) -> Choice:
        """Of the forms that have a price, which is no part of the cost."""

        def price(step: Step) -> float | None:
            if step[1] is not WIDE and (step not in prices or step[0] in without):
                return None
            return self._offers.holding(step) + prices.get(step, 0.0)

        plan, cost = self._offers.mix.cheapest(price)
        return Choice(plan, cost - sum(prices[step] for step in plan.items()))

    def _answers(self, plan: Plan, calls: Sequence[Invocation]) -> list[Answer]:
        expected = self._seen.expected
        return [(c, expected[c], self._trial(plan, c)) for c in counted("request", calls)]

    @cached_property
    def _harms(self) -> dict[Step, float]:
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
        load, is_erratic = self.load(self.fastest), bool(self._witnesses and not by_scores)
        return harms_of(self._offers.menu, errors, self._budget, load, is_erratic=is_erratic)

    def _ranking_calls(self, trials: int) -> list[Invocation]:
        """Only held-out ones show what clipping costs. More of them would no longer be held out."""
        calls = [*self._worst, *self._seen.calibrating]
        seconds = trials * max(self._offers.mix.microseconds, 1) / 1e6
        count = min(int(RANKING_SECONDS / seconds), MOST_RANKING_CALLS)
        each = max(count // len(self._entries), 1)
        return [c for e in self._entries for c in [c for c in calls if c.entry == e][:each]]
