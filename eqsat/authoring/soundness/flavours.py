"""The kinds of value on which wrong rules show themselves."""

from enum import Enum, auto

import numpy as np

from eqsat.tfapi import tf
from rewrites.language.examples import Spec


class Flavour(Enum):
    ORDINARY = auto()
    """Within the example's range. No other flavour is, since no rule can know of that range."""
    POSITIVE = auto()
    SIGNED = auto()
    TIES = auto()
    SPECIAL = auto()
    """Nothing but zeros, ones, infinities and NaN, so that each of them meets each other."""
    SPOILED = auto()
    """One infinity or NaN among ordinary values."""
    TINY = auto()
    CLOSE = auto()
    """Far from zero and near each other, so that differences cancel."""
    OPPOSED = auto()
    """Large values that cancel exactly, among small ones that a wrong order of sums would lose."""
    STEEP = auto()
    """Enough to saturate an activation."""
    VAST = auto()
    """Their squares overflow. For integers, the ends of the type."""


POOLS = {
    Flavour.TIES: [-2, -1, -0.5, -0.0, 0, 0.5, 1, 1, 2, 3],
    Flavour.SPECIAL: [0, -0.0, 1, -1, np.inf, -np.inf, np.nan],
}


def sample(
    spec: Spec, shape: tuple[int, ...], flavour: Flavour, rng: np.random.Generator
) -> np.ndarray:
    dtype = spec.dtype
    if flavour is Flavour.ORDINARY or not dtype.is_numeric:
        return _ordinary(spec, shape, rng)
    if dtype.is_integer:
        return _integers(spec, shape, flavour, rng)
    largest = float(tf.as_dtype(str(dtype)).real_dtype.max)
    values = np.empty(shape, dtype.numpy)
    if dtype.is_complex:
        parts = (_floats(shape, flavour, largest, rng) for _ in range(2))
        # No infinities: on complex ones, a kernel's vector and scalar paths already disagree.
        values.real, values.imag = (
            np.nan_to_num(x, nan=np.nan, posinf=2, neginf=-2) for x in parts
        )
    else:
        values[...] = _floats(shape, flavour, largest, rng)
    return values


def _ordinary(spec: Spec, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if spec.dtype == "string":
        return np.array(rng.choice([b"a", b"bc", b"def"], shape), object)
    if spec.dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    low = (-4 if spec.dtype.is_signed else 0) if spec.low is None else spec.low
    high = 4 if spec.high is None else spec.high
    values = rng.uniform(low, high, shape)
    if spec.dtype.is_complex:
        values = values + 1j * rng.uniform(low, high, shape)
    values = np.floor(values) if spec.dtype.is_integer else values
    return np.asarray(values).astype(spec.dtype.numpy)


def _floats(
    shape: tuple[int, ...], flavour: Flavour, largest: float, rng: np.random.Generator
) -> np.ndarray:
    # Not near zero, where scaling would give denormals: TensorFlow's kernels flush those.
    signed = np.asarray(rng.uniform(0.1, 3, shape) * rng.choice([-1, 1], shape))
    match flavour:
        case Flavour.POSITIVE:
            return rng.uniform(0.05, 0.95, shape)
        case Flavour.TIES | Flavour.SPECIAL:
            return rng.choice(POOLS[flavour], shape)
        case Flavour.SPOILED if signed.size and rng.random() < 0.7:
            signed.flat[rng.integers(signed.size)] = rng.choice([np.nan, np.nan, np.inf, -np.inf])
        case Flavour.TINY:
            return signed * max(1e-12, largest**-0.4)
        case Flavour.CLOSE:
            return signed + min(3000, largest**0.25)
        case Flavour.OPPOSED:
            large = 2.0 ** int(np.log2(largest) * 0.3)
            return np.full(shape, rng.choice([large, -large])) if rng.random() < 0.67 else signed
        case Flavour.STEEP:
            return signed * min(40, largest**0.15)
        case Flavour.VAST:
            return signed * largest ** rng.choice([0.55, 0.55, 0])
    return signed


def _integers(
    spec: Spec, shape: tuple[int, ...], flavour: Flavour, rng: np.random.Generator
) -> np.ndarray:
    limits = np.iinfo(spec.dtype.numpy)
    if flavour is Flavour.VAST:
        pool = [limits.min, limits.max, limits.max // 2 + 2, 2**24 + 1, 2**53 + 1, 300, 3, 1]
    elif spec.high is not None and flavour is not Flavour.SIGNED:
        # Most runs keep ids valid, so that the other inputs get their turn.
        return _ordinary(spec, shape, rng)
    elif spec.high is not None:
        pool = [-1, *range(int(spec.low or 0), int(spec.high) + 1)[-8:]]
    else:
        pool = [1, 2, 3] if flavour is Flavour.POSITIVE else [-7, -2, -1, 0, 1, 2, 3, 5]
    held = np.array([n for n in pool if limits.min <= n <= limits.max], spec.dtype.numpy)
    return np.asarray(rng.choice(held, shape))
