"""Running what the solver suspects on real kernels. Only that makes it a counterexample."""

from dataclasses import replace

import numpy as np

from eqsat.authoring.soundness.evaluation import Evaluation
from eqsat.authoring.soundness.flavours import Flavour
from eqsat.authoring.soundness.judging import Equality, precision_of, rounding_noise
from eqsat.authoring.soundness.sketch import Feeds, Shapes, Sketch
from eqsat.authoring.soundness.trial import Finding
from eqsat.checking.solving.deciding import Answer
from eqsat.checking.solving.trying import filled_in
from eqsat.checking.tolerance import RTOL, Tolerance, compare, peak
from rewrites.language import EXACT

MODERATE = 1e15


def replayed(sketch: Sketch, equality: Equality, shapes: Shapes, answer: Answer) -> Finding | None:
    equality, ordinary = replace(equality, typical=0), sketch.ordinary_feeds(shapes)
    for witness in answer.witnesses:
        # The other elements are the same, since a kernel may treat its last apart, or ordinary.
        for spreads in (True, False) if witness else (False,):
            feeds = filled_in(ordinary, witness, spreads=spreads)
            if problem := _problem(equality, feeds, answer.is_about_size, bool(witness)):
                return Finding(sketch, equality.original, problem, equality, feeds, Flavour.SPECIAL)
    return None


def _problem(equality: Equality, feeds: Feeds, is_about_size: bool, is_point: bool) -> str | None:
    problem, run = equality.problem(feeds, Flavour.SPECIAL), Evaluation(feeds)
    want, steps, got = run.value(equality.original), run.floats[:], run.value(equality.result)
    if not (isinstance(want, np.ndarray) and isinstance(got, np.ndarray)):
        return problem
    if is_about_size:
        return problem if _spoils(want, got) else None
    is_moderate = all(np.isfinite(step).all() and peak(step) < MODERATE for step in steps)
    if problem or equality.numerics is EXACT or not (is_point and is_moderate):
        return problem
    # A check shakes the inputs too, and so excuses a difference at one value, such as `x == 7`.
    sides = (equality.original, want), (equality.result, got)
    noise = max(rounding_noise(term, feeds, value, exact_inputs=True) for term, value in sides)
    if want.dtype.name not in RTOL:
        return None if noise else compare(want, got, Tolerance(EXACT)).problem
    tolerance = Tolerance(equality.numerics, precision_of(steps), noise + 1e-30)
    return compare(want, got, tolerance).problem


def _spoils(want: np.ndarray, got: np.ndarray) -> bool:
    """Whether it hides a NaN, or makes a finite value infinite."""
    if want.shape != got.shape or want.dtype.name not in RTOL:
        return True
    return bool(((np.isnan(want) & ~np.isnan(got)) | (np.isfinite(want) & ~np.isfinite(got))).any())
