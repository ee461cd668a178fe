"""Finding the fastest plan within the budget, by trials in the lab."""

import logging
from collections.abc import Sequence
from functools import cached_property
from math import isfinite

from eqsat.precision.forms.recipes import Plan
from eqsat.precision.forms.sites import Lookup
from eqsat.precision.gains import products
from eqsat.precision.ladder import Harms, fastest, highest, ladder
from eqsat.precision.menu import Worths, typical
from eqsat.precision.observing import Observations
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Answer, Measure
from eqsat.precision.settings import Goal
from eqsat.precision.trials import Trial

log = logging.getLogger(__name__)

RANKING_SECONDS = 20
"""By estimate. Each form is tried on as many requests as that allows."""
MOST_RANKING_CALLS = 8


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
        if self.load(plan := fastest(worths)) <= load:
            return plan
        return highest(ladder(worths, self._harms), lambda plan: self.load(plan) <= load)

    def load(self, plan: Plan) -> float:
        """The share of the budget that it takes on the held-out requests."""
        key = frozenset(plan.items())
        if key not in self._loads:
            found = self._measure.score(self._answers(plan, self._seen.held_out))
            log.info("%d lowered sites: an error of %.3g", len(plan), found.error)
            self._loads[key] = found.load(self._budget)
        return self._loads[key]

    def _answers(self, plan: Plan, calls: Sequence[Invocation]) -> list[Answer]:
        return [(call, self._seen.expected[call], self._trial(plan, call)) for call in calls]

    @cached_property
    def _harms(self) -> Harms:
        """Without the forms that break the budget by themselves.

        Decisions and a user's metric move in jumps, so the floats' error has a say beside them.
        """
        steps = [(key, recipe) for key, own in self._worths.items() for recipe in own]
        calls, errors = self._ranking_calls(len(steps)), {}
        for done, (key, recipe) in enumerate(steps):
            log.info("ranking layers", extra={"progress": (done, len(steps))})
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
