"""The error of a model's answers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from eqsat.errors import InputError
from eqsat.precision.decisions import Count, labels
from eqsat.precision.requests import Call
from eqsat.tfapi import tf

Outputs = Mapping[str, np.ndarray]
Answer = tuple[Call, Outputs, Outputs]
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

    metric: Callable[..., float] | None = None
    counts: Mapping[tuple[str, str], Count] | None = None
    """By entry and output, for those that are neither floats nor labels. None for floats alone."""

    def score(self, answers: Iterable[Answer]) -> Score:
        shares, squares = defaultdict(list), defaultdict(list)
        for call, expected, actual in answers:
            if self.metric:
                shares[call.entry, ""].append((_asked(self.metric, call, expected, actual), 1.0))
                continue
            for key, value in expected.items():
                if is_float(value):
                    squares[call.entry, key].append(_squares(value, actual[key]))
                elif self.counts is not None:
                    shares[call.entry, key].append(self.changes(call, key, value, actual[key]))
        ratios = [_ratio(*np.array(rows).T) for rows in shares.values()]
        ratios += [np.sqrt(_ratio(*np.array(rows).T)).tolist() for rows in squares.values()]
        return Score(*np.max(ratios, axis=0).tolist()) if ratios else Score(0.0, 0.0)

    def changes(self, call: Call, key: str, want: np.ndarray, got: np.ndarray) -> tuple[int, int]:
        """How many decisions have changed, and of how many."""
        return (self.counts or {}).get((call.entry, key), labels)(want, got, call.feeds)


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


def _asked(metric: Callable[..., float], call: Call, expected: Outputs, actual: Outputs) -> float:
    try:
        return float(metric({key: value.copy() for key, value in expected.items()}, dict(actual)))
    except Exception as error:  # A user's own code.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"the metric gives no number for {call.name}: {cause}") from None
