"""Finding the fastest plan within the budget, by trials in the lab."""

import logging
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from math import isfinite

from eqsat.precision.forms.recipes import Plan, Recipe
from eqsat.precision.forms.sites import Lookup
from eqsat.precision.gains import products
from eqsat.precision.menu import Worths, typical
from eqsat.precision.observing import Observations
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Answer, Measure
from eqsat.precision.settings import Goal
from eqsat.precision.trials import Trial
from eqsat.progress import counted, counting

log = logging.getLogger(__name__)

RANKING_SECONDS = 20
"""By estimate. Each form is tried on as many requests as that allows."""
MOST_RANKING_CALLS = 8

Step = tuple[str, Recipe]


class Search:
    def __init__(
        self, trial: Trial, worths: Worths, seen: Observations, measure: Measure, goal: Goal
    ) -> None:
        self._trial, self._worths, self._seen = trial, worths, seen
        self._measure, self._budget, self._costs = measure, goal.budget, goal.costs
        self._loads: dict[frozenset[object], float] = {}

    def plan(self, load: float, without: frozenset[str]) -> Plan:
        """One that takes at most this share of the budget, and leaves these sites alone."""
        worths = {key: own for key, own in self._worths.items() if key not in without}
        fastest = {key: max(own, key=own.__getitem__) for key, own in worths.items()}
        if self.load(fastest) <= load:
            return fastest
        steps = _ladder(worths, self._harms)
        # The first so many steps hold, while one more would not.
        counts = range(len(steps), 0, -1)
        with counting("plan", len(counts).bit_length()) as plans:

            def holds(count: int) -> bool:
                found = self.load(dict(steps[:count]))
                plans.advance()
                return found <= load

            too_many = bisect_left(counts, True, key=holds)
        return dict(steps[: len(steps) - too_many])

    def load(self, plan: Plan) -> float:
        """The share of the budget that it takes on the held-out requests."""
        key = frozenset(plan.items())
        if key not in self._loads:
            found = self._measure.score(self._answers(plan, self._seen.held_out))
            log.info("%d lowered sites: an error of %.3g", len(plan), found.error)
            self._loads[key] = found.load(self._budget)
        return self._loads[key]

    def _answers(self, plan: Plan, calls: Sequence[Invocation]) -> list[Answer]:
        expected = self._seen.expected
        return [(c, expected[c], self._trial(plan, c)) for c in counted("request", calls)]

    @cached_property
    def _harms(self) -> dict[Step, float]:
        """Of each form that keeps the budget by itself: squared errors, which roughly add up.

        Decisions and a user's metric move in jumps, so the floats' error has a say beside them.
        """
        steps = [(key, recipe) for key, own in self._worths.items() for recipe in own]
        calls, errors = self._ranking_calls(len(steps)), {}
        for key, recipe in counted("form of a layer", steps):
            answers = self._answers({key: recipe}, calls)
            plain, own = (m.score(answers).error for m in (self._measure.of_floats, self._measure))
            if own <= self._budget:
                errors[key, recipe] = (plain**2 if isfinite(plain) else 1.0, max(own, 0) ** 2)
        totals = [sum(column) or 1.0 for column in zip(*errors.values(), strict=True)]
        return {step: a / totals[0] + b / totals[1] for step, (a, b) in errors.items()}

    def _ranking_calls(self, trials: int) -> list[Invocation]:
        shapes, calls = self._seen.shapes, self._seen.calibrating
        work = sum(products(s, typical(shapes[s])) for s in shapes if not isinstance(s, Lookup))
        seconds = trials * self._costs.layer(max(work, 1), 0, "float32") / 1e6
        count = min(int(RANKING_SECONDS / seconds), MOST_RANKING_CALLS)
        entries = dict.fromkeys(call.entry for call in calls)
        each = max(count // len(entries), 2)
        return [c for e in entries for c in [c for c in calls if c.entry == e][:each]]


def _ladder(worths: Worths, harms: dict[Step, float]) -> list[Step]:
    """The steps that do the least harm for their worth come first. A site may take several."""
    priced: list[tuple[float, Step]] = []
    for key, own in worths.items():
        worth = harm = price = 0.0
        while prices := {
            recipe: (harms[key, recipe] - harm) / (more - worth)
            for recipe, more in own.items()
            if more > worth and (key, recipe) in harms
        }:
            recipe = min(prices, key=prices.__getitem__)
            worth, harm, price = own[recipe], harms[key, recipe], max(price, prices[recipe])
            priced.append((price, (key, recipe)))
    return [step for _, step in sorted(priced, key=lambda pair: pair[0])]
