"""How much each form adds to the error: squares, which roughly add up."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from math import inf, isfinite

from eqsat.precision.forms.recipes import Form, Menu, Plan, Step
from eqsat.progress import counted

SLIGHT = 0.25
"""Of the squared budget. Forms that together take no more are not told apart."""
UNCONTESTED = 0.3
"""Of it too. The least harmful layers that take so much keep their fastest form of int8."""

Errors = Callable[[Plan], tuple[float, float]]
"""A steady error, as that of the floats, and that by the measure, which may move in jumps."""
Squares = Mapping[Step, tuple[float, float]]


def harms_of(
    menu: Menu, errors: Errors, budget: float, load: float, *, is_erratic: bool
) -> dict[Step, float]:
    """Of the forms whose error is finite. The fastest of them together take the `load`."""
    found: dict[Step, tuple[float, float]] = {}
    share = SLIGHT * budget**2 / len(menu)

    def weigh(steps: Sequence[Step]) -> None:
        steady, own = errors(dict(steps))
        squares = (steady**2 if isfinite(steady) else 1.0), max(own, 0) ** 2
        if len(steps) > 1 and not max(squares) <= share * len(steps):
            weigh(steps[: len(steps) // 2])
            weigh(steps[len(steps) // 2 :])
        elif isfinite(own):
            found.update(dict.fromkeys(steps, (squares[0] / len(steps), squares[1] / len(steps))))

    every = [(key, recipe) for key, own in menu.items() for recipe in own]
    if halves := [step for step in every if step[1].form == Form.BFLOAT16]:
        weigh(halves)
    ladders = {key: [(key, r) for r in own if r.form != Form.BFLOAT16] for key, own in menu.items()}
    firsts = [ladder[0] for ladder in ladders.values() if ladder]
    for step in counted("layer", firsts):
        weigh([step])
    harms = _shares({step: found[step] for step in firsts if step in found}, is_erratic)
    rising = sorted(harms, key=harms.__getitem__)
    sums = zip(rising, accumulate(map(harms.__getitem__, rising)), strict=True)
    # One request that a layer upsets would make all other harms seem slight.
    whole = max(load**2, sum(found[step][1] for step in harms) / budget**2 if budget else inf)
    settled = {step for step, total in sums if total * whole <= UNCONTESTED}
    finer = [x for step in firsts if step not in settled for x in ladders[step[0]][1:]]
    for step in counted("form", finer):
        weigh([step])
    return _shares(found, is_erratic)


def _shares(squares: Squares, is_erratic: bool) -> dict[Step, float]:
    """Both errors have a say. An erratic one counts only where the steady one sees nothing."""
    if is_erratic and (seen := [pair for pair in squares.values() if pair[0]]):
        steady, own = map(sum, zip(*seen, strict=True))
        if own:
            squares = {step: (0, a * own / steady or b) for step, (a, b) in squares.items()}
    totals = [sum(column) for column in zip(*squares.values(), strict=True)]
    count = sum(map(bool, totals)) or 1
    return {
        step: sum(own / total for own, total in zip(pair, totals, strict=True) if total) / count
        for step, pair in squares.items()
    }
