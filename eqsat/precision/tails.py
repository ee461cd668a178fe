"""How far the values of a tensor reach on requests that no calibration has shown."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from eqsat.precision.ranges import MOST_CLIPPED, Range

FITTED = 32
"""So many of the largest values tell the tail, if they are no more than this share of all:"""
MOST_FITTED = 1 / 8
MOST_ROOM = 32
"""Times the largest value. A fixed scale is useless well before that."""

_SIGMAS, _STEP = np.linspace(0, 8, 161, retstep=True)
_SHARES = np.exp(-(_SIGMAS**2) / 2) / np.sqrt(2 * np.pi) * _STEP


def with_tails(seen: Range, calls: Sequence[Range]) -> Range:
    """Counts and prices go far beyond the largest that was seen, and often enough to matter.

    The range grows until a log-normal tail through the largest values would lose little.
    Trials then show what the coarser steps cost.
    """
    calls = [call for call in calls if call.rows]
    rows, squares = sum(call.rows for call in calls), sum(call.squares for call in calls)

    def end(own: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        if np.count_nonzero(peaks > 0) < 2:
            return own
        units = _units(np.maximum(peaks, 0))
        allowed = MOST_CLIPPED * np.mean(squares / units**2) / rows
        return np.maximum(own, units * _reach(peaks / units, rows * len(units), allowed))

    low = -end(-seen.low, -np.array([call.low for call in calls]))
    return replace(seen, low=low, high=end(seen.high, np.array([call.high for call in calls])))


def _units(peaks: np.ndarray) -> np.ndarray:
    """The scale of each channel. A difference that may be chance would feign a tail or hide one."""
    counts = np.count_nonzero(peaks, 0)
    own = peaks.sum(0) / np.maximum(counts, 1)
    spread = np.divide(peaks.std(0), own, out=np.ones_like(own), where=counts == len(peaks))
    usual = np.median(own[own > 0])
    chance = np.exp(4 * spread.clip(0, 1) / np.sqrt(counts.clip(1, FITTED)))
    return np.where(counts, np.clip(usual, own / chance, own * chance).clip(usual / 4), usual)


def _reach(peaks: np.ndarray, count: int, allowed: float) -> float:
    """Beyond what each of so many values loses no more than `allowed`, in squares.

    It is 0 if they have been that far already.
    """
    top = -np.sort(-peaks[peaks > 0])[: min(FITTED, max(int(MOST_FITTED * count), 2))]
    sigmas = [-NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(len(top))]
    slope = np.polyfit(sigmas, np.log(top), 1)[0] * (1 + len(top) ** -0.5)  # A standard error more.
    logs = np.log(top).mean() + slope * (_SIGMAS - np.mean(sigmas))
    values = np.exp(np.minimum(logs, np.log(MOST_ROOM * top[0])))
    lost = np.square(np.maximum(values - values[:, None], 0)) @ _SHARES
    reach = float(values[np.argmax(lost <= allowed)])
    return reach if reach > top[0] else 0.0
