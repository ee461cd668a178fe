"""The error of a model's answers."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eqsat.errors import InputError
from eqsat.precision.decisions import Count
from eqsat.precision.floats import Gauge
from eqsat.precision.metrics import Best, Named
from eqsat.precision.requests import Invocation, Size, sizes_of
from eqsat.tfapi import tf

log = logging.getLogger(__name__)

Outputs = Mapping[str, np.ndarray]
Answer = tuple[Invocation, Outputs, Outputs]
"""With the expected outputs, and the actual ones."""
Output = tuple[str, str]
"""An entry and a key."""
Metric = Named | Callable[..., float]

FRESH = 1.25
"""Times the budget. The error on other requests is to stay below that."""
ENOUGH_VALUES, ENOUGH_DECISIONS, ENOUGH_REQUESTS = 64, 100, 4
"""For a size of request to be judged by itself. With fewer, it joins the next size."""


@dataclass(frozen=True)
class Score:
    error: float
    bound: float
    """What the error on other requests is unlikely to exceed, given how these differ."""

    def load(self, budget: float) -> float:
        """At most 1 if it is within the budget."""
        worst = max(self.error, self.bound / FRESH)
        return worst / budget if budget else math.inf if worst else 0.0


class _Tally(NamedTuple):
    """Of one output of one call. Its errors are ratios: of the whole, and of any parts."""

    size: Size
    above: np.ndarray
    below: np.ndarray
    evidence: float
    """The share that it gives of what it takes to judge its size."""


def is_float(value: np.ndarray) -> bool:
    return value.dtype.kind in "fc" or value.dtype == tf.bfloat16.as_numpy_dtype


@dataclass(frozen=True)
class Measure:
    """The error of the worst output of the worst entry, at the worst size of request."""

    counts: Mapping[Output, Count | None]
    """The outputs that count. A float has no `Count`."""
    expected: Mapping[Invocation, Outputs]
    """Of all calls that will be scored."""
    scrambled: Mapping[tuple[Invocation, str], np.ndarray] = field(default_factory=dict)
    metric: Metric | None = None
    """A function judges whole answers. One with a name judges the outputs that it fits."""
    _gauges: dict[Output, Gauge] = field(default_factory=dict)

    @cached_property
    def of_floats(self) -> "Measure":
        """This one itself, if it is no other."""
        floats = {output: None for output, count in self.counts.items() if count is None}
        is_same = not self.metric and len(floats) == len(self.counts)
        return self if is_same else replace(self, counts=floats, metric=None)

    @cached_property
    def fitting(self) -> set[Output]:
        """The outputs that a metric with a name judges."""
        return {
            (call.entry, key)
            for call, outputs in self.expected.items()
            for key, value in outputs.items()
            if isinstance(self.metric, Named) and (call.entry, key) in self.counts
            if is_float(value) and value.dtype.kind != "c" and self.metric.fits(value.shape)
        }

    def score(self, answers: Iterable[Answer]) -> Score:
        tallies = defaultdict(list)
        for call, expected, actual in answers:
            for key, tally in self._tallies(call, expected, actual):
                tallies[call.entry, key].append(tally)
        ratios = [
            np.sqrt(ratio).tolist() if self._is_gauged(output) else ratio
            for output, own in tallies.items()
            for ratio in _ratios(own)
        ]
        return Score(*np.max(ratios, axis=0).tolist()) if ratios else Score(0.0, 0.0)

    def too_few(self, calls: Iterable[Invocation], budget: float) -> str | None:
        """That none of a few decisions has changed says nothing."""
        made, decided = Counter[str](), set()
        for call in () if callable(self.metric) else calls:
            for key, value in self.expected[call].items():
                name = f"{key!r} of {call.entry!r}"
                if count := self.counts.get((call.entry, key)):
                    made[name] += count(value, value, other := self.scrambled[call, key])[1]
                    if not np.array_equal(value, other):
                        decided.add(name)
                elif isinstance(self.metric, Best) and (call.entry, key) in self.fitting:
                    made[name] += int(self.metric.share(value, value)[1])
                    decided.add(name)
        for name, total in made.items():
            if name in decided and total * FRESH * budget < 1:
                return (
                    f"the held-out requests hold {total} decisions for {name}, "
                    f"too few to show an error of {budget:g}; give more requests"
                )
        return None

    @cached_property
    def _sizes(self) -> dict[Invocation, Size]:
        return sizes_of([*self.expected])

    def _is_gauged(self, output: Output) -> bool:
        return output in self.counts and not self.counts[output] and output not in self.fitting

    def _gauge(self, output: Output) -> Gauge:
        if output not in self._gauges:
            entry, key = output
            values = [own[key] for call, own in self.expected.items() if call.entry == entry]
            self._gauges[output] = Gauge(values)
            if parts := self._gauges[output].parts:
                log.info("%r is also judged %s", key, " and ".join(parts))
        return self._gauges[output]

    def _tallies(
        self, call: Invocation, expected: Outputs, actual: Outputs
    ) -> Iterator[tuple[str, _Tally]]:
        def share(above: float, below: float, evidence: float) -> _Tally:
            return _Tally(self._sizes[call], np.array([above]), np.array([below]), evidence)

        metric = self.metric
        if callable(metric):
            error = _asked(metric, call, expected, actual)
            if math.isfinite(error) or math.isfinite(_asked(metric, call, expected, expected)):
                yield "", share(error, 1, 1 / ENOUGH_REQUESTS)
            elif not agree_in_nans(expected, actual):
                yield "", share(math.inf, 1, 0)
            return
        for key, value in expected.items():
            if count := self.counts.get(output := (call.entry, key)):
                changed, made = count(value, actual[key], self.scrambled[call, key])
                yield key, share(changed, made, made / ENOUGH_DECISIONS)
            elif metric and output in self.fitting:
                total, rows = metric.share(value, actual[key])
                enough = ENOUGH_DECISIONS if isinstance(metric, Best) else 4 * ENOUGH_REQUESTS
                yield key, share(total, rows, rows / enough)
            elif output in self.counts:
                evidence = max(value.size / ENOUGH_VALUES, 0.5 / ENOUGH_REQUESTS)
                squares = self._gauge(output).squares(value, actual[key])
                yield key, _Tally(self._sizes[call], *squares, evidence)


def _ratios(tallies: Sequence[_Tally]) -> Iterator[tuple[float, float]]:
    """Of all requests, with about two standard errors or more if they are few; then of each size.

    The worst of several sizes is already on the high side, so those get one standard error.
    """
    above, below = np.array([t.above for t in tallies]), np.array([t.below for t in tallies])
    if not np.isfinite(above).all() or (above[:, 0].any() and not below[:, 0].any()):
        yield math.inf, math.inf
        return
    groups = [([*range(len(tallies))], 2 + 4 / len(tallies))]
    groups += [(rows, 1) for rows in _by_size(tallies)]
    for rows, margin in groups:
        for ups, downs in zip(above[rows].T, below[rows].T, strict=True):
            if total := downs.sum():
                ratio, count = ups.sum() / total, len(ups)
                spread = np.sqrt(((ups - ratio * downs) ** 2).sum() * count / max(count - 1, 1))
                yield ratio, ratio + margin * spread / total


def _by_size(tallies: Sequence[_Tally]) -> list[list[int]]:
    """The positions of those that are judged together."""
    groups: list[list[int]] = [[]]
    for size in sorted({tally.size for tally in tallies}):
        groups[-1] += [at for at, tally in enumerate(tallies) if tally.size == size]
        if sum(tallies[at].evidence for at in groups[-1]) >= 1:
            groups.append([])
    *groups, left = groups
    return [*groups[:-1], groups[-1] + left] if len(groups) > 1 else []


def agree_in_nans(expected: Outputs, actual: Outputs) -> bool:
    floats = (key for key, value in expected.items() if is_float(value))
    return all(np.array_equal(np.isfinite(expected[k]), np.isfinite(actual[k])) for k in floats)


def _asked(
    metric: Callable[..., float], call: Invocation, expected: Outputs, actual: Outputs
) -> float:
    copies = ({key: own[key].copy() for key in expected} for own in (expected, actual))
    try:
        return float(metric(*copies))
    except Exception as error:  # A user's own code.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"the metric gives no number for {call.name}: {cause}") from None
