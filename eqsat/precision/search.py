"""Finding the fastest plan within the budget: the least price on harm at which a trial holds."""

from bisect import bisect_left
from collections.abc import Container, Mapping
from functools import cache, cached_property
from math import inf

from eqsat.precision.forms.lowering import Choice
from eqsat.precision.forms.recipes import WIDE, Plan, Step
from eqsat.precision.menu import Offers
from eqsat.precision.weighing import Weighing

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
    def __init__(self, offers: Offers, weighing: Weighing) -> None:
        self._offers, self._weighing = offers, weighing

    @cached_property
    def fastest(self) -> Plan:
        """Whatever its error."""
        return self._fastest(())

    @cached_property
    def _harms(self) -> dict[Step, float]:
        return self._weighing.harms(self.fastest)

    def _fastest(self, without: Container[str]) -> Plan:
        menu = self._offers.menu
        return self._cheapest({(key, r): 0.0 for key in menu for r in menu[key]}, without).plan

    def plan(self, load: float, without: Container[str]) -> Plan:
        """One that takes at most this share of the budget, and leaves these sites alone."""
        with self._weighing.running():
            return self._plan(load, without)

    def _plan(self, load: float, without: Container[str]) -> Plan:
        tried = self._fastest(without) if without else self.fastest
        if self._weighing.load(tried) <= load:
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
            found = self._weighing.load(tried)
            if at(high).plan or not (0 < found < inf and harm(tried)):
                return (low + high) // 2
            most = harm(tried) * (load / found) ** 2 * DOUBT**misses
            return bisect_left(range(high), True, low, key=lambda n: harm(at(n).plan) <= most)

        low, high, misses = 0, len(PRICES), 0
        while low < high and (not at(high).plan or at(high).cost > NEAR * at(low).cost):
            step, count = min(guess(), high - 1), self._weighing.count
            if self._weighing.load(tried := at(step).plan) > load:
                low, misses = step + 1, misses + self._weighing.count - count
            elif self._weighing.load(at(high := step).plan) > FULL * load:
                break
        return at(high), at(max(high - 1, 0))

    def _cheapest(self, prices: Mapping[Step, float], without: Container[str]) -> Choice:
        """Of the forms that have a price, which is no part of the cost."""

        def price(step: Step) -> float | None:
            if step[1] is not WIDE and (step not in prices or step[0] in without):
                return None
            return self._offers.holding(step) + prices.get(step, 0.0)

        plan, cost = self._offers.mix.cheapest(price)
        return Choice(plan, cost - sum(prices[step] for step in plan.items()))
