"""Spare channels that carry what a few outlying ones exceed a narrow range by."""

from dataclasses import replace

import numpy as np

from eqsat.precision.forms.recipes import Code, Excess
from eqsat.precision.ranges import HEADROOM, Range

CHANNELS = 16
"""So many are added for each thousand of a layer's own, or part of that."""
LEAST_DEPTH = 4 * CHANNELS
COARSENESS = 2
"""Times the narrow range that one of them covers. Its weights grow with that."""
MOST_RANGE = 0.6
"""Of the whole. A range that stays wider is not worth the channels."""


def narrowed(seen: Range) -> tuple[Range, np.ndarray] | None:
    """With how many spare channels each end gets, the upper ones first. None without outliers."""
    depth, ends = len(seen.low), np.concatenate([seen.high, -seen.low])
    if depth < LEAST_DEPTH:
        return None
    counts = np.zeros(2 * depth, int)
    for _ in range(CHANNELS * -(-depth // 1024)):
        counts[np.argmax(ends / (1 + COARSENESS * counts))] += 1
    limit = (ends / (1 + COARSENESS * counts)).max()
    if limit > MOST_RANGE * ends.max():
        return None
    low, high, mean = (np.clip(own, -limit, limit) for own in (seen.low, seen.high, seen.mean))
    squares = mean**2 + np.minimum(seen.variance, (high - mean) * (mean - low))
    sums, squares = mean * seen.rows, squares * seen.rows
    return replace(seen, low=low, high=high, sums=sums, squares=squares), counts


def with_excess(code: Code, seen: Range, counts: np.ndarray) -> Code:
    """The spare channels of an end follow each other, from where the code saturates."""
    ends = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(ends)) - ends.searchsorted(ends)
    is_low, channels = np.divmod(ends, len(seen.low))
    signs, own = 1 - 2 * is_low, code.steps[channels]
    starts = np.where(is_low, code.zero, 255 - code.zero) * own
    beyond = HEADROOM * np.concatenate([seen.high, -seen.low])[ends] - starts
    steps = np.maximum(beyond / (255 * counts[ends]), own)
    return replace(code, excess=Excess(channels, signs * steps, starts / steps + 255 * places))


def is_stable(code: Code, held: Range) -> bool:
    """If any channel may be the next outlier, held-out extremes lose more than rounding does."""
    ends, weights = np.stack([held.low, held.high]), np.ones((1, len(held.low), 1), np.float32)
    parts = code.in_steps(ends) * code.for_steps(weights).ravel()
    channels = [*range(len(held.low)), *(code.excess.channels if code.excess else ())]
    kept = [np.bincount(channels, own) for own in parts]
    return bool(np.square(ends - kept).sum() <= held.rows * np.square(code.steps).sum() / 12)
