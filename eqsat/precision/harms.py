"""How much each form adds to the error: squares, which roughly add up."""

from collections.abc import Callable, Sequence
from math import isfinite

from eqsat.precision.forms.recipes import Form, Menu, Plan, Step
from eqsat.progress import counted

SLIGHT = 0.25
"""Of the squared budget. Forms that together take no more are not told apart."""

Errors = Callable[[Plan], tuple[float, float]]
"""That of the floats, and that by the measure. The latter moves in jumps, so both have a say."""


def harms_of(menu: Menu, errors: Errors, budget: float) -> dict[Step, float]:
    """Of the forms whose error is finite."""
    found: dict[Step, tuple[float, float]] = {}
    share = SLIGHT * budget**2 / len(menu)

    def weigh(steps: Sequence[Step]) -> None:
        plain, own = errors(dict(steps))
        squares = (plain**2 if isfinite(plain) else 1.0), max(own, 0) ** 2
        if len(steps) > 1 and not max(squares) <= share * len(steps):
            weigh(steps[: len(steps) // 2])
            weigh(steps[len(steps) // 2 :])
        elif isfinite(own):
            found.update(dict.fromkeys(steps, (squares[0] / len(steps), squares[1] / len(steps))))

    every = [(key, recipe) for key, own in menu.items() for recipe in own]
    if halves := [step for step in every if step[1].form == Form.BFLOAT16]:
        weigh(halves)
    for key, own in counted("layer", menu.items()):
        # Scales by row are slower, and of no use where fixed ones do next to no harm.
        for recipe in (recipe for recipe in own if recipe.form != Form.BFLOAT16):
            weigh([(key, recipe)])
            if (key, recipe) in found and max(found[key, recipe]) <= share:
                break
    totals = [sum(column) or 1.0 for column in zip(*found.values(), strict=True)]
    return {step: a / totals[0] + b / totals[1] for step, (a, b) in found.items()}
