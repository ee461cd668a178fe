"""Ops that combine many elements along axes."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from math import inf, nan, prod
from operator import add, and_, mul, or_

import numpy as np

from rewrites.meanings.elementwise import exp, log
from rewrites.meanings.kinds import Unmeant, Use, Whole, by_row, mapped, numbers
from rewrites.meanings.scalars import (
    FLOATS,
    OR_ZERO,
    PARTS,
    Scalar,
    by_age,
    cast,
    complex_of,
    constant,
    dot,
    make,
    maximum,
    minimum,
    roughly,
    select,
)

Row = list[Scalar]


def total(row: Row, dtype: str, weight: float = 1) -> Scalar:
    if dtype in PARTS:
        return complex_of(
            *(total([x.args[at] for x in row], PARTS[dtype], weight) for at in (0, 1))
        )
    return dot([constant(weight, dtype)] * len(row), sorted(row, key=by_age), dtype)


def mean(row: Row, dtype: str) -> Scalar:
    if dtype not in FLOATS and not (dtype in PARTS and row):
        return make("Opaque", dtype, tuple(sorted(row, key=by_age)), "Mean")
    return total(row, dtype, 1 / len(row)) if row else constant(nan, dtype)


def _folded(step: Callable[..., Scalar], empty: Callable[[str], float]) -> Callable[..., Scalar]:
    return lambda row, dtype: (
        reduce(step, sorted(row, key=by_age)) if row else constant(empty(dtype), dtype)
    )


greatest = _folded(maximum, lambda dtype: -inf if dtype in FLOATS else np.iinfo(dtype).min)
_least = _folded(minimum, lambda dtype: inf if dtype in FLOATS else np.iinfo(dtype).max)


def _rows(x: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """With those axes as one, at the end."""
    gone = sorted({axis % x.ndim for axis in numbers(axes).flat})
    kept = [axis for axis in range(x.ndim) if axis not in gone]
    sizes = [x.shape[axis] for axis in kept]
    return x.transpose(kept + gone).reshape(*sizes, prod(x.shape[axis] for axis in gone))


def reduction(combine: Callable[[Row, str], Scalar]) -> Whole:
    def formula(use: Use, x: np.ndarray, axes: np.ndarray) -> np.ndarray:
        rows = _rows(x, axes)
        if rows.shape[-1] == 1:
            return rows.reshape(use.shape)
        use.rounds()
        return by_row(lambda row: combine(row, use.dtype), rows).reshape(use.shape)

    return Whole(formula)


def position(sign: int) -> Whole:
    """Of the first greatest element, or least. The search starts from the last finite number."""

    def first(dtype: str, row: Row) -> Scalar:
        kind = row[0].dtype
        if kind not in FLOATS and "int" not in kind:
            raise Unmeant
        beyond = np.array(-sign * inf).astype(kind) if kind in FLOATS else None
        best = row[0] if beyond is None else constant(np.nextafter(beyond, -beyond), kind)
        at = constant(0, dtype)
        for place, x in enumerate(row):
            is_better = x > best if sign > 0 else x < best
            best, at = select(is_better, x, best), select(is_better, at.like(place), at)
        return at

    return Whole(lambda use, x, axis: by_row(partial(first, use.dtype), _rows(x, axis)))


def search(*, is_upper: bool) -> Whole:
    """Of boundaries that are known, and sorted."""

    def place(dtype: str, edges: Row, x: Row) -> Scalar:
        pairs = (edges[k] <= edges[min(k + 1, len(edges) - 1)] for k in range(len(edges)))
        if any(is_sorted.op != "Const" or not is_sorted.tag for is_sorted in pairs):
            raise Unmeant
        passed = (~(x[0] < edge) if is_upper else edge < x[0] for edge in edges)
        return reduce(add, (cast(step, dtype) for step in passed), constant(0, dtype))

    return Whole(
        lambda use, rows, x: by_row(partial(place, use.dtype), rows[:, None], x[..., None])
    )


def _add_all(use: Use, *terms: np.ndarray) -> np.ndarray:
    if len(terms) < 3:
        return reduce(add, terms)
    use.rounds()
    return by_row(lambda row: total(row, use.dtype), np.stack(terms, -1))


def _running_sum(use: Use, x: np.ndarray, axis: np.ndarray) -> np.ndarray:
    use.rounds()
    at, step = int(numbers(axis)), -1 if use.attrs["reverse"] else 1
    rows = np.moveaxis(x, at, 0)[::step]
    start = np.full(rows.shape[1:], constant(0, use.dtype))
    sums = np.empty(rows.shape, object)
    terms = [start, *rows[:-1]] if use.attrs["exclusive"] else rows
    for place, partial_sum in enumerate(accumulate(terms[: len(rows)])):
        sums[place, ...] = partial_sum
    return np.moveaxis(sums[::step], 0, at)


def _softmax(use: Use, x: np.ndarray, *, is_log: bool) -> np.ndarray:
    use.rounds()
    shifted = x - by_row(lambda row: greatest(row, use.dtype), x)[..., None]
    powers = mapped(exp, shifted)
    sums = by_row(lambda row: total(row, use.dtype) if row[1:] else row[0], powers)[..., None]
    if is_log:
        return shifted - mapped(log, sums)
    return mapped(partial(roughly, tag=OR_ZERO), powers / sums)  # oneDNN has zeros beside an Inf.


SUM, MEAN, MAX, MIN = map(reduction, (total, mean, greatest, _least))
PROD, ALL = reduction(_folded(mul, lambda _: 1)), reduction(_folded(and_, lambda _: 1))
ANY = reduction(_folded(or_, lambda _: 0))
ADD_ALL, RUNNING_SUM = Whole(_add_all), Whole(_running_sum)
SOFTMAX, LOG_SOFTMAX = (Whole(partial(_softmax, is_log=is_log)) for is_log in (False, True))
