"""Drawing the values of one input."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from eqsat.checking.inputs.domains import UNBOUNDED, Domain
from eqsat.checking.inputs.encodings import encoded
from eqsat.tfapi import tf

_WORDS = (b"a", b"b c", b"Hello, world", b"7", b"x/y/z", b"")
_CASES = (str.upper, str.title, str.lower, str.swapcase, str)
_DRESSES = ("{}", "{}", "{}", "{}!", "{},", "'{}'", "{}.", " {} ", "{}\t", "<b>{}</b>", "É{}")


class Kind(Enum):
    UNIT = auto()
    """What nearly every model accepts: floats between 0 and 1, small ids, true predicates."""
    BINARY = auto()
    """The same, with integers of 0 or 1."""
    SIGNED = auto()
    WIDE = auto()
    ZEROS = auto()
    TIES = auto()
    LANDMARKS = auto()
    """Whole numbers, the graph's own constants, and the ends of an integer type."""
    KEYS = auto()
    """What the model's tables hold, and numbers just beside its boundaries; otherwise as UNIT."""
    VARIED = auto()
    """The same, but words have other letter cases and punctuation, and ids may be one off."""
    TINY = auto()
    STEEP = auto()
    """Large enough to saturate an activation."""
    HUGE = auto()
    VAST = auto()
    """One value at a quarter of the largest float, where a factor that came later overflows."""
    LIMITS = auto()
    """The ends of a float type and the negative zero, for levels that promise the same bits."""
    INF = auto()
    NAN = auto()


@cache
def can_draw(dtype: tf.DType) -> bool:
    is_number = dtype.is_floating or (dtype.is_numeric and not dtype.is_quantized)
    return is_number or dtype in (tf.bool, tf.string)


def draw(domain: Domain, shape: tuple[int, ...], kind: Kind, rng: Generator) -> np.ndarray:
    values = _drawn(domain, shape, kind, rng)
    for key in domain.reserved:
        values[values == key] = domain.tables[-1][0]
    return values


def _drawn(domain: Domain, shape: tuple[int, ...], kind: Kind, rng: Generator) -> np.ndarray:
    dtype, example = domain.dtype, domain.example
    is_float = dtype.is_floating or dtype.is_complex
    if kind in (Kind.KEYS, Kind.VARIED):
        if dtype == tf.string and not domain.encoding:
            return _strings(domain, shape, kind, rng)
        if domain.tables or domain.boundaries:
            return _numbers(domain, shape, kind, rng)
        kind = Kind.UNIT
    if example is not None and example.size and (domain.sizing or domain.encoding):
        return np.resize(example, shape)
    if example is not None and example.size and _follows_example(domain, kind):
        values = rng.choice(example.ravel(), shape)
    elif dtype.is_bool:
        chance = 1 if kind is Kind.UNIT and math.prod(shape) == 1 else 0.5
        values = rng.random(shape) < (0 if kind is Kind.ZEROS else chance)
    elif is_float:
        values = _floats(domain, shape, kind, rng)
        if dtype.is_complex:
            imaginary = _floats(domain, shape, kind, rng)
            values = values + 1j * np.nan_to_num(imaginary, posinf=1, neginf=-1)
    elif dtype.is_numeric:
        values = _integers(domain, shape, kind, rng)
    else:
        values = _strings(domain, shape, kind, rng)
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype.as_numpy_dtype)


def beyond(domain: Domain, above: bool) -> float | None:
    """The number just out of bounds, if the dtype has it."""
    bad = domain.bounds[1] + 1 if above else domain.bounds[0] - 1
    return bad if float(domain.dtype.min) <= bad <= float(domain.dtype.max) else None


def _follows_example(domain: Domain, kind: Kind) -> bool:
    """An example is the only guide to integers that the graph does not visibly bound."""
    unbounded = domain.dtype.is_integer and math.isinf(domain.bounds[1])
    return kind in (Kind.UNIT, Kind.BINARY) or (unbounded and kind is not Kind.LANDMARKS)


def _floats(domain: Domain, shape: tuple[int, ...], kind: Kind, rng: Generator) -> np.ndarray:
    values = _unbounded_floats(domain, shape, kind, rng)
    if domain.bounds == UNBOUNDED:
        return values
    low, high = domain.bounds
    outside = ~((low <= values) & (values <= high))
    if math.isfinite(high - low):
        return np.where(outside | (kind is Kind.UNIT), rng.uniform(low, high, shape), values)
    depth = np.abs(np.nan_to_num(values))
    return np.where(outside, low + depth if high == math.inf else high - depth, values)


def _unbounded_floats(
    domain: Domain, shape: tuple[int, ...], kind: Kind, rng: Generator
) -> np.ndarray:
    if domain.sizing and math.prod(shape) <= 4:
        return rng.uniform(0.5, 0.75, shape)  # A scale or a step: neither near 0 nor near 1.
    normal = rng.normal(0, 1.5, shape)
    largest = float(_ends(domain.dtype)[1])
    match Kind.SIGNED if domain.sizing and kind not in (Kind.UNIT, Kind.TIES) else kind:
        case Kind.SIGNED:
            return normal
        case Kind.WIDE:
            return normal * 4
        case Kind.ZEROS:
            return np.zeros(shape)
        case Kind.TIES:
            return rng.choice([-2, -1, -0.5, 0, 0, 0.5, 1, 1, 2], shape)
        case Kind.LANDMARKS:
            return _near_landmarks(domain, shape, rng)
        case Kind.TINY:
            return normal * 1e-12
        case Kind.STEEP:
            return rng.uniform(-40, 120, shape)
        case Kind.HUGE:
            return normal * min(10 ** rng.uniform(2, 4), largest**0.4)
        case Kind.VAST if largest > 1e38 and all(shape):
            normal = np.array(normal)
            normal.flat[rng.integers(normal.size)] = largest / 4 * rng.choice([1, 1, 1, -1])
            return normal
        case Kind.LIMITS:
            return _sprinkled(normal, [largest, -largest, 1 / largest, -0.0, -0.0], rng)
        case Kind.INF:
            return _sprinkled(normal, [np.inf, -np.inf], rng)
        case Kind.NAN:
            return _sprinkled(normal, [np.nan], rng)
    return rng.uniform(0.05, 0.95, shape)


def _integers(domain: Domain, shape: tuple[int, ...], kind: Kind, rng: Generator) -> np.ndarray:
    least, most = map(int, _ends(domain.dtype))
    low, high = int(max(domain.bounds[0], least)), int(min(domain.bounds[1], most))
    if kind is Kind.BINARY:
        window = 0, 1
    elif domain.sizing and (not math.isfinite(domain.bounds[1]) or math.prod(shape) <= 4):
        window = (1, 3) if kind is Kind.UNIT else (0, 4)
    elif kind is Kind.LANDMARKS:
        small = np.clip(_near_landmarks(domain, shape, rng), low, min(high, 2**31))
        ends = [end for end in (low, high, 2**24 + 1, 2**53 + 1) if low <= end <= high]
        return _sprinkled(small.astype(domain.dtype.as_numpy_dtype), ends, rng)
    elif kind is Kind.ZEROS:
        window = 0, 0
    elif math.isfinite(domain.bounds[1] - domain.bounds[0]) or most <= 255:
        window = low, high
    else:
        windows = {Kind.SIGNED: (-9, 9), Kind.WIDE: (-1000, 1000), Kind.TIES: (-1, 2)}
        window = windows.get(kind, (0, 3))
    first, last = (min(max(end, low), high) for end in window)
    return rng.integers(first, last, shape, endpoint=True)


def _strings(domain: Domain, shape: tuple[int, ...], kind: Kind, rng: Generator) -> np.ndarray:
    size = math.prod(shape)
    if domain.encoding:
        values = [encoded(domain.encoding, rng) for _ in range(size)]
    elif domain.is_text and kind in (Kind.KEYS, Kind.VARIED):
        counts = rng.choice([1, 1, 2, 3, 6], size)
        words = iter(_words(domain, counts.sum(), kind, rng))
        values = [b" ".join(islice(words, count)) for count in counts]
    else:
        values = _words(domain, size, kind, rng)
    return np.array(values, object).reshape(shape)


def _words(domain: Domain, count: int, kind: Kind, rng: Generator) -> list[bytes]:
    marks = [word for word in domain.landmarks if isinstance(word, bytes)] or _WORDS
    words = _keys(domain.tables or [np.array(marks, object)], count, rng)
    others = np.flatnonzero(rng.random(count) > (0.9 if kind in (Kind.KEYS, Kind.VARIED) else 0.6))
    words[others] = rng.choice(np.array(_WORDS, object), len(others))
    if domain.is_id:  # A few words would reach only a few of a hash's buckets.
        fresh = others[::2] if domain.tables else np.flatnonzero(rng.random(count) < 0.5)
        words[fresh] = [b"%d" % number for number in rng.integers(10**9, size=len(fresh))]
    if kind is not Kind.VARIED:
        return words.tolist()
    cases, dresses = (rng.integers(len(of), size=count) for of in (_CASES, _DRESSES))
    texts = (word.decode(errors="surrogateescape") for word in words)
    return [
        _DRESSES[dress].format(_CASES[case](text)).encode(errors="surrogateescape")
        for text, case, dress in zip(texts, cases, dresses, strict=True)
    ]


def _keys(tables: Sequence[np.ndarray], count: int, rng: Generator) -> np.ndarray:
    """Each table is drawn from as often, whatever its size."""
    keys, which = np.empty(count, tables[0].dtype), rng.integers(len(tables), size=count)
    for number, table in enumerate(tables):
        keys[which == number] = rng.choice(table, np.count_nonzero(which == number))
    return keys


def _numbers(domain: Domain, shape: tuple[int, ...], kind: Kind, rng: Generator) -> np.ndarray:
    """Keys of the tables, or numbers beside a boundary: on it, rounding would decide."""
    dtype, count = domain.dtype, math.prod(shape)
    steps, edges = rng.integers(-1, 2, count), rng.choice(domain.boundaries or [1], count)
    gaps = rng.choice([-0.2, -1e-2, -1e-3, 1e-3, 1e-2, 0.2], count) * np.where(edges, abs(edges), 1)
    # As Python's numbers, since a float cannot hold every key.
    numbers = (np.round(edges) + steps if dtype.is_integer else edges + gaps).astype(object)
    if domain.tables:
        keys = _keys(domain.tables, count, rng).astype(object) + steps * (kind is Kind.VARIED)
        numbers = np.where(rng.random(count) < (0.8 if domain.boundaries else 1), keys, numbers)
    least, most = _ends(dtype)
    numbers = np.clip(numbers, max(domain.bounds[0], least), min(domain.bounds[1], most))
    return numbers.astype(dtype.as_numpy_dtype).reshape(shape)


@cache
def _ends(dtype: tf.DType) -> tuple[Any, Any]:
    """TensorFlow works them out anew each time, which takes longer than drawing a number."""
    return dtype.real_dtype.min, dtype.real_dtype.max


def _near_landmarks(domain: Domain, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    marks = rng.choice(domain.landmarks or [1], shape) * rng.choice([1, 1, -1, 2], shape)
    if domain.boundaries:
        marks = np.where(rng.random(shape) < 0.5, marks, rng.choice(domain.boundaries, shape))
    return np.where(rng.random(shape) < 0.4, marks, rng.integers(-15, 64, shape))


def _sprinkled(values: np.ndarray, special: list, rng: Generator) -> np.ndarray:
    """A few special values among ordinary ones, so that most of the result still says something."""
    values = np.array(values)
    if values.size and rng.random() < (0.7 if values.size <= 8 else 1):
        for place in rng.integers(values.size, size=1 + (values.size > 3)):
            values.flat[place] = special[rng.integers(len(special))]
    return values
