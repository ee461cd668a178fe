"""The measures of error that have a name. Each takes the last axis of an output as a row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eqsat.errors import listed

Sizes = Sequence[int | None]
"""None stands for a size that is not known."""

TINY = 1e-12
"""The least that a probability counts for."""


@dataclass(frozen=True)
class Named(ABC):
    name: str

    @property
    def needs(self) -> str:
        """Of an output."""
        return "floats with a last axis of 2 or more"

    def fits(self, sizes: Sizes) -> bool:
        return bool(sizes) and (sizes[-1] is None or sizes[-1] > 1)

    def share(self, expected: np.ndarray, actual: np.ndarray) -> tuple[float, float]:
        """A sum of errors, and their number. A row with a NaN must have it in the same places."""
        if expected.shape != actual.shape:
            return np.inf, 1
        if not (expected.size and self.fits(expected.shape)):
            return 0, 0
        want, got = (self._rows(x.astype(np.float32, copy=False)) for x in (expected, actual))
        if not (np.isfinite(want).all() and np.isfinite(got).all()):
            odd = ~(np.isfinite(want) & np.isfinite(got))
            if not np.array_equal(want[odd], got[odd], equal_nan=True):
                return np.inf, 1
            kept = np.isfinite(want.max(1))  # A mask of -inf leaves a row its meaning.
            want, got = want[kept], got[kept]
        return self._sum(want, got) if len(want) else (0, 0)

    def _rows(self, value: np.ndarray) -> np.ndarray:
        return value.reshape(-1, value.shape[-1])

    @abstractmethod
    def _sum(self, want: np.ndarray, got: np.ndarray) -> tuple[float, float]: ...


@dataclass(frozen=True)
class Best(Named):
    """The share of each row's best that are missing. One that ties with them is as good."""

    count: int = 1

    @property
    def needs(self) -> str:
        return f"floats with more than {self.count} to choose from on their last axis"

    def fits(self, sizes: Sizes) -> bool:
        last = sizes[-2:-1] if self._is_column(sizes) else sizes[-1:]
        return any(size is None or size > self.count for size in last)

    def _is_column(self, sizes: Sizes) -> bool:
        """As a ranker gives its scores, one for each candidate."""
        return self.name != "top1" and len(sizes) > 1 and sizes[-1] == 1

    def _rows(self, value: np.ndarray) -> np.ndarray:
        return super()._rows(value[..., 0] if self._is_column(value.shape) else value)

    def _sum(self, want: np.ndarray, got: np.ndarray) -> tuple[float, float]:
        if (count := self.count) == 1:
            least, chosen = want.max(1), got.argmax(1)[:, None]
        else:
            least = np.partition(want, -count)[:, -count]
            chosen = np.argpartition(got, -count)[:, -count:]
        return int((np.take_along_axis(want, chosen, 1) < least[:, None]).sum()), chosen.size


class Divergence(Named):
    """Kullback and Leibler's, in nats. The values tell probabilities from logits."""

    @property
    def needs(self) -> str:
        return "logits or probabilities"

    def fits(self, sizes: Sizes) -> bool:
        return True

    def _rows(self, value: np.ndarray) -> np.ndarray:
        return super()._rows(np.atleast_1d(value))

    def _sum(self, want: np.ndarray, got: np.ndarray) -> tuple[float, float]:
        if want.min() >= 0 and want.max() <= 1:
            if want.shape[1] == 1 or not np.allclose(want.sum(1), 1, atol=1e-2):
                want, got = (np.stack([x.ravel(), 1 - x.ravel()], 1) for x in (want, got))
            want, got = (np.log(np.maximum(x, TINY)) for x in (want, got))
        elif want.shape[1] == 1:
            want, got = (np.pad(x, [(0, 0), (0, 1)]) for x in (want, got))
        want, got = _log_softmax(want), _log_softmax(got)
        return max(float((np.exp(want) * (want - got)).sum(dtype=float)), 0), len(want)


def _log_softmax(rows: np.ndarray) -> np.ndarray:
    rows = np.maximum(rows - rows.max(1, keepdims=True), -1e9)
    return rows - np.log(np.exp(rows).sum(1, keepdims=True))


class Cosine(Named):
    """One less the cosine between the rows."""

    def _sum(self, want: np.ndarray, got: np.ndarray) -> tuple[float, float]:
        want, got = (np.where(np.isfinite(x), x, 0).astype(float) for x in (want, got))
        kept = want.any(1) | got.any(1)
        lengths = np.linalg.norm(want, axis=1) * np.linalg.norm(got, axis=1)
        cosines = np.einsum("ij,ij->i", want, got) / np.where(lengths, lengths, 1)
        return float(np.maximum(1 - cosines, 0) @ kept), int(kept.sum())


def named(name: str) -> Named:
    """The name is one that `Options` has accepted."""
    if name in ("kl", "cosine"):
        return Divergence(name) if name == "kl" else Cosine(name)
    return Best(name, int(name.partition("@")[2] or 1))


def misfit(metric: Named, outputs: Sequence[str]) -> str:
    """The message for a metric that fits none of these."""
    return (
        f"the metric {metric.name} needs an output of {metric.needs}, and the model has "
        f"{listed(outputs, 6)}; leave --metric out, or give a function"
    )
