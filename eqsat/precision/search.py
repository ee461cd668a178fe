"""Finding the fastest plan within the budget: the least price on harm at which a trial holds."""

import logging
from bisect import bisect_left
from collections.abc import Container, Mapping, Sequence
from functools import cache, cached_property
from math import isfinite

from eqsat.precision.forms.prices import multiplications
from eqsat.precision.forms.recipes import WIDE, Plan, Step
from eqsat.precision.harms import harms_of
from eqsat.precision.menu import Offers
from eqsat.precision.observing import Observations
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Answer, Measure
from eqsat.precision.settings import Goal
from eqsat.precision.trials import Trial
from eqsat.progress import counted

log = logging.getLogger(__name__)

RANKING_SECONDS = 10
"""By estimate. Each form is tried on as many requests as that allows."""
MOST_RANKING_CALLS = 8

PRICES = [2 ** (step / 4) for step in range(-40, 88)]
"""Of all harm together, against what the float32 graph costs."""
GUESSES = 4
"""Plans that are chosen by their harms. If none holds, the others are found by halving."""
NEAR = 0.95
"""Of the budget. A plan that takes more is not worth improving."""


class Search:
    def __init__(
        self, trial: Trial, offers: Offers, seen: Observations, measure: Measure, goal: Goal
    ) -> None:
        self._trial, self._offers, self._seen = trial, offers, seen
        self._measure, self._budget, self._costs = measure, goal.budget, goal.costs
        self._loads: dict[frozenset[Step], float] = {frozenset(): 0.0}

    def fastest(self, without: Container[str] = ()) -> Plan:
        """Whatever its error."""
        menu = self._offers.menu
        return self._cheapest({(key, r): 0.0 for key in menu for r in menu[key]}, without)

    def plan(self, load: float, without: Container[str]) -> Plan:
        """One that takes at most this share of the budget, and leaves these sites alone."""
        if self.load(tried := self.fastest(without)) <= load:
            return tried
        harms, whole = self._harms, self._offers.whole

        @cache
        def at(step: int) -> Plan:
            if step == len(PRICES):
                return {}
            return self._cheapest({s: PRICES[step] * whole * h for s, h in harms.items()}, without)

        def harm(plan: Plan) -> float:
            return sum(harms.get(step, 0.0) for step in plan.items())

        low, high, count = 0, len(PRICES), 0
        while low < high and self.load(at(high)) < NEAR * load:
            step, found = (low + high) // 2, self.load(tried)
            if count < GUESSES and isfinite(found) and found and harm(tried):
                most = harm(tried) * (load / found) ** 2
                step = bisect_left(range(high), True, low, key=lambda n: harm(at(n)) <= most)
                step = min(step, high - (not at(high)))
            if step == high or (count >= GUESSES and at(high)):
                break
            if self.load(tried := at(step)) <= load:
                high = step
            else:
                low = step + 1
            count += 1
        return at(high)

    def load(self, plan: Plan) -> float:
        """The share of the budget that it takes on the held-out requests."""
        key = frozenset(plan.items())
        if key not in self._loads:
            found = self._measure.score(self._answers(plan, self._seen.held_out))
            log.info("%d lowered sites: an error of %.3g", len(plan), found.error)
            self._loads[key] = found.load(self._budget)
        return self._loads[key]

    def _cheapest(self, prices: Mapping[Step, float], without: Container[str]) -> Plan:
        """Of the forms that have a price."""

        def price(step: Step) -> float | None:
            if step[1] is not WIDE and (step not in prices or step[0] in without):
                return None
            return self._offers.holding(step) + prices.get(step, 0.0)

        return self._offers.mix.plan(price)

    def _answers(self, plan: Plan, calls: Sequence[Invocation]) -> list[Answer]:
        expected = self._seen.expected
        return [(c, expected[c], self._trial(plan, c)) for c in counted("request", calls)]

    @cached_property
    def _harms(self) -> dict[Step, float]:
        def errors(plan: Plan) -> tuple[float, float]:
            answers = self._answers(plan, calls)
            return self._measure.of_floats.score(answers).error, self._measure.score(answers).error

        calls = self._ranking_calls(2 * len(self._offers.menu))
        return harms_of(self._offers.menu, errors, self._budget)

    def _ranking_calls(self, trials: int) -> list[Invocation]:
        shapes, calls = self._offers.shapes, self._seen.calibrating
        work = sum(multiplications(site, shapes[site.key]) for site in self._seen.shapes)
        seconds = trials * self._costs.layer(max(work, 1), 0, "float32") / 1e6
        count = min(int(RANKING_SECONDS / seconds), MOST_RANKING_CALLS)
        entries = dict.fromkeys(call.entry for call in calls)
        each = max(count // len(entries), 1)
        return [c for e in entries for c in [c for c in calls if c.entry == e][:each]]
