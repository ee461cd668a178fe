"""Whether two terms agree on given inputs as closely as a rule says that they do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from eqsat.authoring.soundness.evaluation import Evaluation
from eqsat.authoring.soundness.flavours import Flavour
from eqsat.checking.solving.kernels import Failed
from eqsat.checking.solving.walk import needed_by
from eqsat.checking.tolerance import RTOL, Regime, Tolerance, compare, distance, peak
from eqsat.egraph.terms.enodes import Call, Term
from rewrites.language import EXACT, FAST_MATH, Numerics
from rewrites.ops import names

EXTREMES = (Flavour.CLOSE, Flavour.OPPOSED, Flavour.VAST)
"""They show a change in the order of operations, which fast math is free to make."""

REGIMES = dict.fromkeys([Flavour.TIES, Flavour.SPECIAL, Flavour.SPOILED], Regime.EDGE)
REGIMES |= {Flavour.TINY: Regime.TINY}
REGIMES |= dict.fromkeys([*EXTREMES, Flavour.STEEP], Regime.HUGE)

ROUND_ONCE = names("Placeholder Const Identity Neg Add AddV2 Sub Mul RealDiv")
"""Jitter on their results stands for all their rounding. A Sum or a MatMul also rounds within."""

JITTERS, MARGIN = 6, 4
"""The original is run with jitter so often, and the result may be off so many times as far."""


@dataclass
class Equality:
    """What one firing claims."""

    original: Term
    result: Term
    numerics: Numerics
    typical: float = 0
    """The size of the original on ordinary inputs."""
    runs: int = 0
    """How many runs have agreed and said something."""

    @property
    def calls(self) -> list[Call]:
        return needed_by(self.original.call, self.result.call)

    def problem(self, feeds: Mapping[str, np.ndarray], flavour: Flavour) -> str | None:
        run = Evaluation(feeds)
        want = run.value(self.original)
        if isinstance(want, Failed) and not want.is_check:
            return None
        steps, got = run.floats[:], run.value(self.result)
        if any(isinstance(x, Failed) and x.is_check for x in (want, got)) and run.met_empty:
            return None  # Whether a gather looks at its ids then is an accident of its kernel.
        if isinstance(want, Failed):
            return None if isinstance(got, Failed) else f"runs, where {want.message}"
        if isinstance(got, Failed):
            return None if got.is_void else f"fails in {got.message}"
        if want is None or got is None:
            return None if want is got else "is computed in another branch"
        if (want.dtype, want.shape) != (got.dtype, got.shape) or self.numerics is EXACT:
            self.runs += 1
            return compare(want, got, Tolerance(EXACT)).problem
        return self._beyond_rounding(feeds, flavour, want, got, steps)

    def _beyond_rounding(
        self,
        feeds: Mapping[str, np.ndarray],
        flavour: Flavour,
        want: np.ndarray,
        got: np.ndarray,
        steps: list[np.ndarray],
    ) -> str | None:
        regime = REGIMES.get(flavour, Regime.ORDINARY)
        is_near_overflow = any(peak(x) > (100 if x.dtype == np.float16 else 1e15) for x in steps)
        if self.numerics is FAST_MATH and steps and (flavour in EXTREMES or is_near_overflow):
            return None
        if not all(np.isfinite(step).all() for step in steps):
            if self.numerics is FAST_MATH or regime is Regime.HUGE or is_near_overflow:
                return None
            regime = Regime.EDGE
        self.runs += 1
        if flavour in (Flavour.ORDINARY, Flavour.SIGNED, Flavour.POSITIVE):
            self.typical = max(self.typical, peak(want))
        tolerance = Tolerance(self.numerics, precision=precision_of(steps))
        if self.numerics is FAST_MATH:
            regime = Regime.ORDINARY
        problem = compare(want, got, tolerance, regime, typical=self.typical).problem
        if problem is None:
            return None
        ops = {call.op for call in needed_by(self.original.call)}
        exact_inputs = flavour is Flavour.OPPOSED and ops <= ROUND_ONCE
        noise = rounding_noise(self.original, feeds, want, exact_inputs=exact_inputs)
        if self.numerics is FAST_MATH:
            noise = max(noise, rounding_noise(self.result, feeds, got, exact_inputs=False))
        if want.dtype.name not in RTOL:
            return None if noise and self.numerics is FAST_MATH else problem
        tolerance = replace(tolerance, rtol=tolerance.precision, atol=noise)
        return compare(want, got, tolerance, regime).problem and problem


def precision_of(steps: list[np.ndarray]) -> float:
    return max((RTOL[step.dtype.name] for step in steps), default=0)


def rounding_noise(
    term: Term, feeds: Mapping[str, np.ndarray], value: np.ndarray, *, exact_inputs: bool
) -> float:
    """How far rounding may move the term: no rule has to keep the digits that it loses itself."""
    rng = np.random.default_rng(0)
    runs = (Evaluation(feeds, rng, exact_inputs).value(term) for _ in range(JITTERS))
    return MARGIN * max((distance(value, x) for x in runs if isinstance(x, np.ndarray)), default=0)
