"""The error of a model's answers."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from eqsat.errors import InputError
from eqsat.precision.decisions import Count
from eqsat.precision.requests import Invocation
from eqsat.tfapi import tf

Outputs = Mapping[str, np.ndarray]
Answer = tuple[Invocation, Outputs, Outputs]
"""With the expected outputs, and the actual ones."""

FRESH = 1.25
"""Times the budget. The error on other requests is to stay below that."""


@dataclass(frozen=True)
class Score:
    error: float
    bound: float
    """What the error on other requests is unlikely to exceed, given how these differ."""

    def load(self, budget: float) -> float:
        """At most 1 if it is within the budget."""
        worst = max(self.error, self.bound / FRESH)
        return worst / budget if budget else math.inf if worst else 0.0


def is_float(value: np.ndarray) -> bool:
    return value.dtype.kind in "fc" or value.dtype == tf.bfloat16.as_numpy_dtype


@dataclass(frozen=True)
class Measure:
    """The error of the worst output of the worst entry, or a metric's mean for the worst entry."""

    counts: Mapping[tuple[str, str], Count | None]
    """The outputs that count, by entry and key. A float has no `Count`."""
    scrambled: Mapping[tuple[Invocation, str], np.ndarray] = field(default_factory=dict)
    metric: Callable[..., float] | None = None

    @property
    def of_floats(self) -> "Measure":
        return Measure({output: None for output, count in self.counts.items() if count is None})

    def score(self, answers: Iterable[Answer]) -> Score:
        shares, squares = defaultdict(list), defaultdict(list)
        for call, expected, actual in answers:
            if self.metric:
                shares[call.entry, ""].append((_asked(self.metric, call, expected, actual), 1.0))
                continue
            for key, value in expected.items():
                if count := self.counts.get(output := (call.entry, key)):
                    shares[output].append(count(value, actual[key], self.scrambled[call, key]))
                elif output in self.counts:
                    squares[output].append(_squares(value, actual[key]))
        ratios = [_ratio(*np.array(rows).T) for rows in shares.values()]
        ratios += [np.sqrt(_ratio(*np.array(rows).T)).tolist() for rows in squares.values()]
        return Score(*np.max(ratios, axis=0).tolist()) if ratios else Score(0.0, 0.0)

    def too_few(self, expected: Mapping[Invocation, Outputs], budget: float) -> str | None:
        """That none of a few decisions has changed says nothing."""
        made, decided = Counter[str](), set()
        for call, outputs in () if self.metric else expected.items():
            for key, value in outputs.items():
                if count := self.counts.get((call.entry, key)):
                    name, other = f"{key!r} of {call.entry!r}", self.scrambled[call, key]
                    made[name] += count(value, value, other)[1]
                    if not np.array_equal(value, other):
                        decided.add(name)
        for name, total in made.items():
            if name in decided and total * FRESH * budget < 1:
                return (
                    f"the held-out requests hold {total} decisions for {name}, "
                    f"too few to show an error of {budget:g}; give more requests"
                )
        return None


def _squares(expected: np.ndarray, actual: np.ndarray) -> tuple[float, float]:
    """The sums of the squared differences and values. What is not finite must stay as it is."""
    finite = np.isfinite(expected)
    if expected.shape != actual.shape or not np.isfinite(actual[finite]).all():
        return math.inf, 1.0
    wide = complex if expected.dtype.kind == "c" else float
    want, got = expected.astype(wide), actual.astype(wide)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        return math.inf, 1.0
    return (np.abs(got[finite] - want[finite]) ** 2).sum(), (np.abs(want[finite]) ** 2).sum()


def _ratio(above: np.ndarray, below: np.ndarray) -> tuple[float, float]:
    """Of the sums; and that with about two standard errors, or more if the requests are few."""
    if not np.isfinite(above).all() or (above.any() and not below.any()):
        return math.inf, math.inf
    total, count = below.sum() or 1.0, len(above)
    ratio = above.sum() / total
    spread = np.sqrt(((above - ratio * below) ** 2).sum() * count / max(count - 1, 1)) / total
    return ratio, ratio + (2 + 4 / count) * spread


def _asked(
    metric: Callable[..., float], call: Invocation, expected: Outputs, actual: Outputs
) -> float:
    try:
        return float(metric({key: value.copy() for key, value in expected.items()}, dict(actual)))
    except Exception as error:  # A user's own code.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"the metric gives no number for {call.name}: {cause}") from None
