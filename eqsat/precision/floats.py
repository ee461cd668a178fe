"""The error of an output of floats: of the whole, and of each part that the whole would hide.

A relative error is fooled by whatever is large and easy to keep: a mask, an offset, a column in
other units, a sample with an extreme input. The float32 answers tell which of these an output has.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

LEAST_MASK = 512
"""In magnitude. It also has to stand apart from the other values by so many powers of two:"""
MASK_GAP = 4
MOST_HIDDEN = 0.5
"""Of the squares. An offset or a few loud samples that take more are set aside."""
LEAST_VARIATION = 1e-10
"""Of the squares. What varies less about its offset is a constant with rounding errors."""
LOUD = 5
"""Times the median sample."""
COLUMN_GAP, COLUMN_SPAN = 4, 16
"""Neighbours in scale that differ by the first, or columns that span the second, are unlike."""
LEAST_VALUES = 8
"""That are not zero. Fewer do not tell the scale of a column."""
MOST_TASKS = 32
"""More columns of probabilities than that are classes, which have one scale."""
MOST_FIELDS = 128
"""Among more columns than that, a few tiny ones are features that a model has no use for."""
MOST_COLOURS = 4
LEAST_CANDIDATES = 8
"""Fewer samples in a request tell no offset of its own."""


@dataclass(frozen=True)
class Reference:
    """One expected value, with all that does not depend on the actual one."""

    values: np.ndarray
    """With zeros for what is not finite."""
    odd: np.ndarray | None
    """Where it is not finite, if anywhere."""
    masked: np.ndarray | None
    """Where it is that, or a mask."""
    quiet: np.ndarray | None
    """Which samples are, if the output has loud ones."""
    squares: np.ndarray
    """Of the whole, and of each part."""


class Gauge:
    """For one output, given its float32 values on all requests."""

    def __init__(self, expected: Sequence[np.ndarray]) -> None:
        values = [_real(value) for value in expected]
        ends = np.array([_ends(value) for value in values])
        peak = float(np.abs(ends).max())
        self._dtype = np.float32 if 1e-8 < peak < 1e12 else np.float64
        self._mask = _least_mask(values, ends[:, 0].min(), peak)
        parts = [self._apart(value) for value in values]
        rests = [(_without(value, masked), masked) for value, _, masked in parts]
        rests = [(rest, masked) for rest, masked in rests if rest.size]
        plain = [rest for rest, _ in rests]
        are_shares = all(rest.min() >= 0 and rest.max() <= 1 for rest in plain)
        self._loud = None if are_shares else _least_loud(plain)
        self._bands = [*_bands(plain)]
        self._is_by_row = all(map(_has_rows, plain))
        self._offset: float | None = None
        """Of all values, or 0 if each row has its own. None if it hides nothing."""
        if total := sum(map(_squares, plain)):
            count = sum(_count(rest, masked) for rest, masked in rests)
            mean = 0.0 if self._is_by_row else sum(r.sum(dtype=float) for r in plain) / count
            left = sum(_squares(self._centred(r - float(mean), masked)) for r, masked in rests)
            if LEAST_VARIATION < left / total < 1 - MOST_HIDDEN:
                self._offset = float(mean)
        self._is_by_request = _has_request_offsets(rests)
        # By identity. Each is kept, so that no other array can take its place.
        self._known = {id(value): (value, self._reference(value)) for value in expected}

    @property
    def parts(self) -> list[str]:
        """What is judged beside the whole, in words."""
        found = ["without its mask"] * (self._mask < math.inf)
        found += ["without its loud samples"] * (self._loud is not None)
        found += [
            f"in {b.sum():.0f} small columns of axis {a}" for a, own in self._bands for b in own
        ]
        found += ["about each request's mean"] * self._is_by_request
        return found + ["about its offset"] * (self._offset is not None)

    def squares(self, expected: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the squared differences and values: of the whole, and of each part.

        What is not finite must stay as it is.
        """
        known = self._known.get(id(expected))
        own = known[1] if known else self._reference(expected)
        broken = np.full(len(own.squares), math.inf), own.squares
        if expected.shape != actual.shape:
            return broken
        got = _real(actual)
        if own.odd is not None:
            if not np.array_equal(_real(expected)[own.odd], got[own.odd], equal_nan=True):
                return broken
            got = _without(got, own.odd)
        with np.errstate(over="ignore", invalid="ignore"):
            difference = got - own.values
            if not math.isfinite(whole := _squares(difference)):
                return broken
        if own.masked is not None:  # What has come under the mask is lost, and no more than that.
            difference = np.where(np.abs(got) < self._mask, difference, own.values)
        return self._parts(whole, difference, own.masked, own.quiet), own.squares

    def _apart(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        odd = None if (finite := np.isfinite(value)).all() else ~finite
        value = _without(value, odd).astype(np.result_type(value, self._dtype), copy=False)
        if self._mask == math.inf:
            return value, odd, odd
        return value, odd, (np.abs(value) >= self._mask) | ~finite

    def _reference(self, expected: np.ndarray) -> Reference:
        values, odd, masked = self._apart(_real(expected))
        quiet = None if self._loud is None else _levels(_without(values, masked)) < self._loud
        squares = self._parts(_squares(values), values.copy(), masked, quiet, self._offset or 0)
        return Reference(values, odd, masked, quiet, squares)

    def _parts(
        self,
        whole: float,
        array: np.ndarray,
        masked: np.ndarray | None,
        quiet: np.ndarray | None,
        offset: float = 0,
    ) -> np.ndarray:
        """It overwrites the array."""
        found, array = [whole], _without(array, masked)
        if self._mask < math.inf:
            found.append(_squares(array))
        if quiet is not None:
            found.append(_along(array, 0) @ quiet)
        for axis, bands in self._bands:
            fits = array.ndim > axis and array.shape[axis] == bands.shape[1]
            found += [*bands @ _along(array, axis)] if fits else [0.0] * len(bands)
        if self._is_by_request:
            found.append(_among_samples(array, masked))
        if self._offset is not None:
            found.append(_squares(self._centred(array - offset if offset else array, masked)))
        return np.array(found, float)

    def _centred(self, array: np.ndarray, masked: np.ndarray | None) -> np.ndarray:
        """Each row about its own mean, if rows have offsets. It overwrites the array."""
        if self._is_by_row and array.size:
            counts = array.shape[-1] if masked is None else np.maximum((~masked).sum(-1), 1)
            array -= (array.sum(-1) / counts)[..., None]
        return _without(array, masked)


def _real(value: np.ndarray) -> np.ndarray:
    """In a dtype that numpy computes with, and with an axis of samples."""
    if value.dtype.kind == "c":
        value = np.stack([value.real, value.imag], -1)
    return np.atleast_1d(value if value.itemsize >= 4 else value.astype(np.float32))


def _without(array: np.ndarray, where: np.ndarray | None) -> np.ndarray:
    return array if where is None else np.where(where, 0, array)


def _count(array: np.ndarray, masked: np.ndarray | None) -> int:
    return array.size - (0 if masked is None else int(masked.sum()))


def _ends(value: np.ndarray) -> tuple[float, float]:
    """Of the finite values and zero."""
    low, high = float(value.min(initial=0)), float(value.max(initial=0))
    return (low, high) if math.isfinite(low) and math.isfinite(high) else _ends(_finite(value))


def _finite(value: np.ndarray) -> np.ndarray:
    return value[np.isfinite(value)]


def _along(array: np.ndarray, axis: int) -> np.ndarray:
    """The sum of squares at each index of an axis."""
    shape = array.shape
    blocks = array.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    return np.einsum("aib,aib->i", blocks, blocks).astype(float)


def _squares(array: np.ndarray) -> float:
    rows = array.reshape(-1, array.shape[-1] or 1)
    return float(np.einsum("ij,ij->i", rows, rows).sum(dtype=float))


def _has_rows(value: np.ndarray) -> bool:
    """The colours of a pixel are no row of scores."""
    return value.ndim > 1 and value.shape[-1] > (MOST_COLOURS if value.ndim > 3 else 1)


def _among_samples(array: np.ndarray, masked: np.ndarray | None) -> float:
    """The sum of squares about each column's mean."""
    counts = len(array) if masked is None else (~masked).sum(0)
    return _squares(_without(array - array.sum(0, float) / np.maximum(counts, 1), masked))


def _has_request_offsets(rests: Sequence[tuple[np.ndarray, np.ndarray | None]]) -> bool:
    """Whether what a request's scores share, as one user's candidates do, hides how they differ."""
    lists = [(rest, masked) for rest, masked in rests if len(rest) >= LEAST_CANDIDATES]
    shapes = {rest.shape[1:] for rest, _ in lists}
    if len(shapes) != 1 or math.prod(*shapes) > MOST_TASKS:
        return False
    masks = [np.zeros(rest.shape, bool) if masked is None else masked for rest, masked in lists]
    pooled = _among_samples(np.concatenate([rest for rest, _ in lists]), np.concatenate(masks))
    left = sum(_among_samples(*pair) for pair in lists)
    return LEAST_VARIATION * sum(_squares(x) for x, _ in lists) < left < (1 - MOST_HIDDEN) * pooled


def _least_mask(values: Sequence[np.ndarray], low: float, peak: float) -> float:
    """The magnitude from which a value is a mask or a filler; infinite if there is none."""
    if peak >= LEAST_MASK:
        powers: set[int] = set()
        for value in map(_finite, values):
            powers.update(np.unique(np.frexp(value[value != 0])[1]).tolist())
        for below, above in pairwise(sorted(powers)):
            if above - below > MASK_GAP and 2.0 ** (above - 1) >= LEAST_MASK:
                return 2.0 ** (above - 2)
    if low == -peak < 0 and sum(np.count_nonzero(value == low) for value in values) > len(values):
        others = np.abs([_ends(value[value != low]) for value in values]).max()
        if 0 < others < peak / 2:
            return 0.75 * peak
    return math.inf


def _levels(value: np.ndarray) -> np.ndarray:
    """The mean square of each sample."""
    return _along(value, 0) / max(math.prod(value.shape[1:]), 1)


def _least_loud(values: Sequence[np.ndarray]) -> float | None:
    """The mean square from which a sample is loud, if those samples hide the others."""
    levels = np.concatenate([np.zeros(0), *map(_levels, values)])
    if not levels.any():
        return None
    least = LOUD**2 * float(np.median(levels[levels > 0]))
    return least if levels[levels >= least].sum() > MOST_HIDDEN * levels.sum() else None


def _bands(values: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """For each axis with columns that the others hide, which columns belong to each such band."""
    if len({value.ndim for value in values}) != 1:
        return
    for axis in range(1, values[0].ndim):
        if len({value.shape[axis] for value in values}) == 1:
            scales = _scales(values, axis)
            if bands := [*_hidden(scales)]:
                yield axis, np.array([np.isin(np.arange(len(scales)), b) for b in bands], float)


def _scales(values: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """The root mean square of each column where it is not zero; 0 if that is not known."""
    others = tuple(at for at in range(values[0].ndim) if at != axis)
    squares = np.sum([_along(value, axis) for value in values], 0)
    counts = np.sum([np.count_nonzero(value, others) for value in values], 0)
    scales = np.sqrt(squares / np.maximum(counts, 1)) * (counts >= LEAST_VALUES)
    are_shares = np.all([(v.min(others) >= 0) & (v.max(others) <= 1) for v in values], 0)
    if are_shares.any() and (
        are_shares.sum() > MOST_TASKS
        or all(np.allclose(v.compress(are_shares, axis).sum(axis), 1, atol=1e-3) for v in values)
    ):
        scales[are_shares] = scales[are_shares].max()
    return scales


def _hidden(scales: np.ndarray) -> Iterator[np.ndarray]:
    """The columns of each band of like scale that is much smaller than the whole.

    Among many features some are small by chance. So the fewer its columns, and the less it
    stands apart, the smaller a band has to be.
    """
    order = np.argsort(-scales)[: np.count_nonzero(scales)]
    falling, start = scales[order], 0
    gaps = np.flatnonzero(falling[:-1] >= COLUMN_GAP * falling[1:]) + 1
    while start < len(order):
        end = min([np.count_nonzero(falling > falling[start] / COLUMN_SPAN), *gaps[gaps > start]])
        smaller = np.sqrt(np.mean(falling**2) / np.mean(falling[start:end] ** 2))
        is_few = 16 * (end - start) < len(order)
        is_idle = is_few and len(order) > MOST_FIELDS
        if not is_idle and smaller >= (100 if is_few else 3 if start in gaps else 20):
            yield order[start:end]
        start = int(end)
