"""The range of a tensor's channels: as it was seen, and with room for what is rare."""

from dataclasses import dataclass, replace

import numpy as np

Slot = tuple[str, bool]
"""The key of a layer, and whether its summand is meant instead of its input."""

MOST_CLIPPED = 0.02**2
"""Of a tensor's squares. Clipping less than that is a fair price for finer steps."""
HEADROOM = 1.25
"""A single channel exceeds its observed range much more often than a whole tensor does."""
FEW_ROWS = 64
MANY_ROWS = 1000
"""What so many rows have not shown is too rare to matter."""


@dataclass(frozen=True)
class Range:
    """Of a tensor's channels, over so many rows. A value that is not finite counts as 0."""

    rows: int
    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    is_finite: bool = True
    """False if the tensor may hold a NaN or an infinity."""
    sample: tuple[np.ndarray, ...] = ()
    """Some of the rows, in parts."""
    held: tuple["Range", ...] = ()
    """What the held-out requests have shown."""
    is_steady: bool = True
    """False if a request of another length would leave it far behind."""

    def __or__(self, other: "Range") -> "Range":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        sums, squares = self.sums + other.sums, self.squares + other.squares
        is_finite = self.is_finite and other.is_finite
        rows, sample = self.rows + other.rows, self.sample + other.sample
        return Range(rows, low, high, sums, squares, is_finite, sample, self.held + other.held)

    @property
    def is_usable(self) -> bool:
        return bool(self.rows and np.isfinite(self.squares).all() and self.squares.any())

    @property
    def sizes(self) -> np.ndarray:
        return np.maximum(self.high, -self.low)

    @property
    def mean(self) -> np.ndarray:
        return self.sums / self.rows

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.squares / self.rows - self.mean**2, 0)


def with_room(seen: Range) -> Range:
    """A few rows fall short of the extremes, and do not tell which channels are quiet."""
    if seen.rows >= FEW_ROWS:
        return seen

    def end(own: np.ndarray) -> np.ndarray:
        own = np.maximum(own, 0)
        return np.minimum(3 * np.maximum(own, np.median(own)), own.max()) * (1 + 4 / seen.rows)

    return replace(seen, low=-end(-seen.low), high=end(seen.high))


def with_rare(seen: Range, held: Range) -> Range:
    """The calibrated range, with the values that only one half of the requests has come near.

    The held-out requests would then no longer show what clipping costs. So such a channel gets as
    much room again as it has exceeded the other half by, and they show what that room costs.
    """
    allowed = MOST_CLIPPED * min(seen.squares.sum(), held.squares.sum())

    def end(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        both = np.maximum(own, other)
        excess = np.maximum(both - max(min(own.max(), other.max()), 0), 0)
        return np.where(excess > 0, both + excess, own) if excess @ excess > allowed else own

    low, high = -end(-seen.low, -held.low), end(seen.high, held.high)
    is_finite = seen.is_finite and held.is_finite
    return replace(seen, low=low, high=high, is_finite=is_finite, held=(held,))


def with_sentinels(seen: Range) -> Range:
    """Of a model's input, where -1 often stands for a missing value that few rows need not show."""
    if seen.rows >= MANY_ROWS:
        return seen
    return replace(seen, low=np.minimum(seen.low, -min(2 * seen.sizes.max(), 1)))
