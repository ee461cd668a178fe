"""The search for a plan, among forms whose gains and errors are given."""

from contextlib import nullcontext
from math import hypot
from types import SimpleNamespace

import pytest

from eqsat.precision.forms.recipes import Form, Recipe
from eqsat.precision.search import Search

FORM = Recipe(Form.INT8)


def found(**forms):
    """Each has a gain out of 100, and a share of the budget."""

    def cheapest(price):
        prices = {key: price((key, FORM)) for key in forms}
        gains = {key: forms[key][0] - own for key, own in prices.items() if own is not None}
        plan = {key: FORM for key in gains if gains[key] > 0}
        return plan, 100 - sum(gains[key] for key in plan)

    mix, menu = SimpleNamespace(cheapest=cheapest), {key: [FORM] for key in forms}
    weighing = SimpleNamespace(
        running=nullcontext,
        count=0,
        load=lambda plan: hypot(*(forms[key][1] for key in plan)),
        harms=lambda _: {(key, FORM): load**2 for key, (_, load) in forms.items()},
    )
    offers = SimpleNamespace(menu=menu, mix=mix, whole=100, holding=lambda _: 0)
    return "".join(Search(offers, weighing).plan(1, ()))


@pytest.mark.parametrize(
    ("forms", "expected"),
    [
        ({"a": (50, 0.5), "b": (20, 0.5)}, "ab"),
        ({"a": (50, 0.8), "b": (20, 0.8)}, "a"),
        ({"a": (80, 1.1), "b": (10, 0.5)}, "b"),
        ({"a": (50, 1.2), "b": (35, 1.1), "c": (1, 0.5)}, "c"),
        ({"a": (50, 1.2), "b": (35, 1.1)}, ""),
    ],
)
def test_the_plan_that_gains_most_within_the_budget(forms, expected):
    assert found(**forms) == expected
