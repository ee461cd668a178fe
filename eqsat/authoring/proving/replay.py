"""Running what the solver suspects on real kernels. Only that makes it a counterexample."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eqsat.authoring.proving.bounds import Shapes
from eqsat.authoring.soundness.evaluation import Evaluation
from eqsat.authoring.soundness.flavours import Flavour, sample
from eqsat.authoring.soundness.judging import JITTERS, MARGIN, Equality
from eqsat.authoring.soundness.sketch import Input, Sketch
from eqsat.authoring.soundness.trial import Feeds, Finding
from eqsat.checking.solving.bits import Witness
from eqsat.checking.solving.deciding import Answer
from eqsat.checking.solving.witnesses import filled_in
from eqsat.checking.tolerance import RTOL, Tolerance, compare, distance, peak
from rewrites.language import EXACT

MODERATE = 1e15


def replayed(sketch: Sketch, equality: Equality, shapes: Shapes, answer: Answer) -> Finding | None:
    equality = replace(equality, typical=0)
    for witness in answer.witnesses:
        for feeds in _feeds(sketch, shapes, witness):
            problem = equality.problem(feeds, Flavour.SPECIAL)
            if answer.is_about_size:
                problem = problem if _spoils(equality, feeds) else None
            elif problem is None and witness and equality.numerics is not EXACT:
                problem = _at_a_point(equality, feeds)
            if problem:
                problem = f"the result {problem}"
                return Finding(sketch, equality.original, problem, equality, feeds, Flavour.SPECIAL)
    return None


def _feeds(sketch: Sketch, shapes: Shapes, witness: Witness) -> Iterator[Feeds]:
    """The other elements are the same, since a kernel may treat its last apart, or ordinary."""
    rng = np.random.default_rng(0)
    inputs = (x for x in sketch.every(Input) if x.content is None)
    ordinary = {x.name: sample(x.spec, shapes[x.name], Flavour.ORDINARY, rng) for x in inputs}
    for spreads in (True, False) if witness else (False,):
        yield filled_in(ordinary, witness, spreads=spreads)


def _values(equality: Equality, run: Evaluation) -> tuple[np.ndarray, np.ndarray] | None:
    want, got = run.value(equality.original), run.value(equality.result)
    if isinstance(want, np.ndarray) and isinstance(got, np.ndarray) and want.shape == got.shape:
        return want, got
    return None


def _spoils(equality: Equality, feeds: Feeds) -> bool:
    """Whether it hides a NaN, or makes a finite value infinite."""
    if (values := _values(equality, Evaluation(feeds))) is None or values[0].dtype.name not in RTOL:
        return True
    want, got = values
    return bool(((np.isnan(want) & ~np.isnan(got)) | (np.isfinite(want) & ~np.isfinite(got))).any())


def _at_a_point(equality: Equality, feeds: Feeds) -> str | None:
    """A check shakes the inputs too, and so excuses a difference at one value, such as `x == 7`."""
    run, rng = Evaluation(feeds), np.random.default_rng(0)
    run.value(equality.original)
    steps = run.floats[:]
    if (values := _values(equality, run)) is None:
        return None
    want, got = values
    if not all(np.isfinite(step).all() and peak(step) < MODERATE for step in steps):
        return None
    shaken = (_values(equality, Evaluation(feeds, rng, exact_inputs=True)) for _ in range(JITTERS))
    noise = max(max(map(distance, values, other or values)) for other in shaken)
    if want.dtype.name not in RTOL:
        return None if noise else compare(want, got, Tolerance(EXACT)).problem
    rtol = max((RTOL[step.dtype.name] for step in steps), default=0)
    return compare(want, got, Tolerance(equality.numerics, rtol, MARGIN * noise + 1e-30)).problem
