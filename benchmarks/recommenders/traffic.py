"""Features, and the requests that carry them."""

import base64
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

Random = np.random.Generator
Request = dict[str, np.ndarray]
Traffic = Callable[[Random, int], Request]
"""Makes a request with so many rows."""

ABSENT = 0.08
"""The share of the tf.Examples that lack a feature."""

LISTS = {"float32": "float_list", "int64": "int64_list", "string": "bytes_list"}


@dataclass(frozen=True)
class Feature:
    name: str
    dtype: str
    size: int = 0
    """Of its vocabulary. A few of its values lie beyond it."""
    most: int = 1
    """Values in a row."""

    @property
    def vocabulary(self) -> list[Any]:
        """Each feature has words of its own."""
        return [self._word(rank) for rank in range(self.size)]

    def _word(self, rank: int) -> str | int:
        return f"{self.name}={rank:x}" if self.dtype == "string" else 1000 + 7 * rank

    def draw(self, rng: Random, count: int) -> np.ndarray:
        if self.dtype == "float32":
            return rng.lognormal(size=count).astype(np.float32)
        words = map(self._word, rng.exponential(self.size / 3, count).astype(int).tolist())
        if self.dtype == "int64":
            return np.array([*words], np.int64)
        return np.array([str(word).encode() for word in words], object)


def features(prefix: str, count: int, dtype: str, *sizes: int, most: int = 1) -> list[Feature]:
    """They take the sizes in turn."""
    sizes = sizes or (0,)
    return [Feature(f"{prefix}_{k}", dtype, sizes[k % len(sizes)], most) for k in range(count)]


def quantiles(rng: Random, buckets: int) -> list[float]:
    """Boundaries for a feature of floats."""
    shares = np.linspace(0, 1, buckets + 1)[1:-1]
    return np.quantile(rng.lognormal(size=500), shares).astype(np.float32).tolist()


def as_tensors(given: Sequence[Feature], rng: Random, rows: int) -> Request:
    return {f.name: f.draw(rng, rows * f.most).reshape(rows, f.most) for f in given}


def as_examples(
    given: Sequence[Feature], rng: Random, rows: int, weights: Mapping[str, str] = {}
) -> np.ndarray:
    """`weights` names, for some features, another that has a float for each of their values."""
    examples = [tf.train.Example() for _ in range(rows)]
    for f in given:
        counts = rng.integers(1, f.most + 1, rows) * (rng.random(rows) > ABSENT)
        lists = np.split(f.draw(rng, int(counts.sum())), np.cumsum(counts)[:-1])
        for example, values in zip(examples, lists, strict=True):
            if len(values):
                held = example.features.feature
                getattr(held[f.name], LISTS[f.dtype]).value.extend(values.tolist())
                if f.name in weights:
                    held[weights[f.name]].float_list.value.extend(rng.random(len(values)))
    return np.array([e.SerializeToString(deterministic=True) for e in examples], object)


def write_requests(file: Path, traffic: Traffic, sizes: Sequence[int]) -> None:
    """One a line, as TensorFlow Serving's REST API takes them."""
    rng = np.random.default_rng(1)
    with file.open("w") as lines:
        for rows in sizes:
            inputs = {key: value.tolist() for key, value in traffic(rng, rows).items()}
            print(json.dumps({"inputs": inputs}, default=_encoded), file=lines)


def _encoded(raw: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(raw).decode()}
