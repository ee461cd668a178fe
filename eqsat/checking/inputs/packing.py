"""Drawing the lengths of bags, and packing values as Examples or as the parts of a tensor."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from eqsat.checking.inputs.bags import Bag, Role
from eqsat.checking.inputs.domains import Domain
from eqsat.checking.inputs.encodings import Feature, list_of
from eqsat.tfapi import tf

SHORT = 3
"""No bag within another is longer."""
FILLED_ROWS = 256
"""Of a tensor whose shape demands more, the other rows stay empty."""
WIDER = 16
"""A row of a known width may get so many times the entries, since its columns are ids."""


class Fill(Enum):
    MIXED = auto()
    LONGEST = auto()
    """The same, but one row is as long as may be."""
    SEVERAL = auto()
    GAPS = auto()
    """Every row is empty but the last of several."""
    EMPTY = auto()


@dataclass(frozen=True)
class Bagging:
    """How many entries the rows of the bags get. By default, one each."""

    gapped: frozenset[Bag] = frozenset()
    """Those that may have none."""
    long: frozenset[Bag] = frozenset()
    """Those that may have several."""
    longest: int = SHORT
    ends_empty: bool = False
    """Even the last row may have none."""
    apart: bool = False
    """Each bag has lengths of its own."""
    shuffled: bool = False
    """Segment ids are out of order, where the ops allow that."""
    fill: Fill = Fill.MIXED


class Packer:
    """Makes the inputs of one call, so that the parts of each bag fit together."""

    def __init__(
        self,
        bagging: Bagging | None,
        batch: int,
        draw: Callable[[Domain, tuple[int, ...]], np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        self._packs, self._bagging = bagging is not None, bagging or Bagging()
        self._batch, self._draw, self._rng = batch, draw, rng
        self._patterns: dict[tuple[Bag | None, int], np.ndarray] = {}
        self._lengths: dict[tuple[Bag, int], np.ndarray] = {}
        self._dims: dict[Bag, tuple[int, ...]] = {}
        # Among hundreds of features, frequent gaps would leave no row whole.
        self._gaps = rng.choice([0.05, 0.25, 0.4]) if self._bagging.gapped else 0

    def packed(self, domain: Domain, shape: tuple[int, ...]) -> np.ndarray:
        """The input, whose shape is that given as far as its bag leaves it open."""
        if domain.features and domain.example is not None and not self._packs:
            return np.resize(domain.example, shape)
        if domain.features:
            return np.array(self._examples(domain, math.prod(shape)), object).reshape(shape)
        if domain.bag is None or not self._packs:
            return self._draw(domain, shape)
        bag = domain.bag
        outermost = bag.outwards[-1]
        rows = max(self._batch, math.ceil((outermost.total or 0) / outermost.room))
        lengths = self._lengths_of(bag, outermost.dims[0] or rows)
        if domain.role is Role.VALUES:
            return self._draw(domain, (lengths.sum(), *(shape[1:] if domain.shape else ())))
        if domain.role is Role.INDICES:
            part = self._indices(bag, lengths)
        elif domain.role is Role.SHAPE:
            is_count = Role.INDICES not in bag.roles if domain.shape is None else not shape
            part = np.array(len(lengths) if is_count else self._dims_of(bag, lengths))
        else:
            part = _partition(domain.role, lengths)
            if domain.role is Role.ROWS and self._bagging.shuffled and bag.is_unsorted:
                self._rng.shuffle(part)
        return part.astype(domain.dtype.as_numpy_dtype)

    def _lengths_of(self, bag: Bag, outer_rows: int) -> np.ndarray:
        if (bag, outer_rows) not in self._lengths:
            rows = self._lengths_of(bag.within, outer_rows).sum() if bag.within else outer_rows
            is_free = bag in self._bagging.gapped or bag in self._bagging.long
            # Segment ids may belong to the batch itself, and then have to be as long as that.
            is_bound = not is_free and Role.ROWS in bag.roles and Role.INDICES not in bag.roles
            total = bag.total or is_bound * (rows if bag.within else self._batch)
            found = self._dealt(bag, total, rows) if total and rows else self._drawn(bag, rows)
            self._lengths[bag, outer_rows] = found
        return self._lengths[bag, outer_rows]

    def _dealt(self, bag: Bag, total: int, rows: int) -> np.ndarray:
        """So many entries in all, and one of them in the last row."""
        owners = np.append(self._rng.integers(rows, size=total - 1), rows - 1)
        return np.bincount(np.arange(total) % rows if bag.room < total else owners, minlength=rows)

    def _drawn(self, bag: Bag, rows: int) -> np.ndarray:
        if bag.length:
            return np.full(rows, bag.length)
        bagging = self._bagging
        most = (SHORT if bag.within else bagging.longest) if bag in bagging.long else 1
        key = bag if bagging.apart else None, rows
        if key not in self._patterns:
            self._patterns[key] = self._pattern(rows)
        lengths = self._patterns[key].clip(int(bag not in bagging.gapped), min(most, bag.room))
        if bagging.fill is Fill.LONGEST and bag in bagging.long and bag.room < math.inf:
            lengths[:1] = min(bag.room, WIDER * bagging.longest)
        if bag.dims[0] and rows > FILLED_ROWS:
            lengths[self._rng.random(rows) > FILLED_ROWS / rows] = 0
        return lengths

    def _pattern(self, rows: int) -> np.ndarray:
        bagging, rng = self._bagging, self._rng
        if bagging.fill is Fill.SEVERAL:
            return rng.integers(2, SHORT, rows, endpoint=True)
        if bagging.fill in (Fill.GAPS, Fill.EMPTY):
            lengths = np.zeros(rows, int)
            lengths[1:][-1:] = bagging.fill is Fill.GAPS
            return lengths
        lengths = rng.choice([1, 1, 1, 2, 2, 3, 5, 9], rows) * (rng.random(rows) >= self._gaps)
        lengths[-1:] = lengths[-1:].clip(int(not bagging.ends_empty))
        if bagging.fill is Fill.LONGEST:
            lengths[:1] = bagging.longest
        return lengths

    def _dims_of(self, bag: Bag, lengths: np.ndarray) -> tuple[int, ...]:
        """The last open size makes room for the longest row, and at times for more."""
        if bag not in self._dims:
            is_long = bag in self._bagging.long
            inner = [size or 1 + is_long for size in bag.dims[1:]]
            if None in bag.dims[1:]:
                at = max(axis for axis, size in enumerate(bag.dims[1:]) if size is None)
                inner[at] = 1
                spare = is_long and self._bagging.longest > SHORT and self._rng.random() < 0.3
                inner[at] = -(-lengths.max(initial=1) // math.prod(inner)) + 2 * spare
            self._dims[bag] = (len(lengths), *inner)
        return self._dims[bag]

    def _indices(self, bag: Bag, lengths: np.ndarray) -> np.ndarray:
        """In order. Where the width was given or has room to spare, the entries are scattered."""
        dims = self._dims_of(bag, lengths)
        width = min(math.prod(dims[1:]), 2**62)
        is_scattered = width > lengths.max(initial=1)
        strides = [math.prod(dims[axis + 1 :]) for axis in range(1, len(dims))]
        indices = [
            (row, *(place // stride % size for stride, size in zip(strides, dims[1:], strict=True)))
            for row in np.flatnonzero(lengths)
            for place in sorted(
                self._rng.choice(width, lengths[row], False).tolist()
                if is_scattered
                else range(lengths[row])
            )
        ]
        return np.array(indices, np.int64).reshape(-1, len(dims))

    def _examples(self, domain: Domain, count: int) -> list[bytes]:
        """A SequenceExample without lists is an Example, byte for byte."""
        examples = [tf.train.SequenceExample() for _ in range(count)]
        for feature, inner in domain.features.items():
            key, dtype = feature.key.decode(errors="replace"), feature.dtype
            # What has no entries may be left out, or be there and empty.
            omits = self._rng.random(count) < 0.7
            for example, rows, omit in zip(
                examples, self._rows(feature, inner, count), omits, strict=True
            ):
                if feature.is_list and (rows or feature.is_required or not omit):
                    steps = example.feature_lists.feature_list[key].feature
                    for row in rows:
                        list_of(steps.add(), dtype).value.extend(row)
                elif not feature.is_list and (any(rows) or not (feature.is_fixed or omit)):
                    held = list_of(example.context.feature[key], dtype)
                    held.value.extend(value for row in rows for value in row)
        return [example.SerializeToString(deterministic=True) for example in examples]

    def _rows(self, feature: Feature, domain: Domain, count: int) -> Iterator[list[list[Any]]]:
        """For each Example, the feature's values in each of its steps."""
        bag = domain.bag
        lengths = self._lengths_of(bag, count) if bag else np.ones(count, int)
        if bag and bag.within:
            steps = self._lengths_of(bag.within, count)
        else:
            steps, lengths = lengths, np.ones(lengths.sum(), int)
        if domain.role is not Role.VALUES and bag and bag.within:
            return ([_partition(domain.role, of).tolist()] for of in _split(lengths, steps))
        size = lengths.sum() * feature.count
        is_nested = bool(domain.features)
        values = self._examples(domain, size) if is_nested else self._draw(domain, (size,)).tolist()
        return _split([*_split(values, lengths * feature.count)], steps)


def nudged_examples(strings: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """If these are Examples, the same with each float moved by up to this share of itself."""
    if strings.dtype != object:
        return strings
    try:
        examples = [tf.train.SequenceExample.FromString(string) for string in strings.flat]
    except DecodeError:
        return strings
    moved = strings.copy()
    for at, example in enumerate(examples):
        steps = (step for of in example.feature_lists.feature_list.values() for step in of.feature)
        held = [feature.float_list.value for feature in (*example.context.feature.values(), *steps)]
        for floats in filter(None, held):
            floats[:] = rng.uniform(1 - share, 1 + share, len(floats)) * np.array(floats)
        if any(held):
            moved.flat[at] = example.SerializeToString()
    return moved


def _partition(role: Role, lengths: np.ndarray) -> np.ndarray:
    if role is Role.SPLITS:
        return np.cumsum([0, *lengths])
    return np.repeat(np.arange(len(lengths)), lengths) if role is Role.ROWS else lengths


def _split(items: Any, counts: np.ndarray) -> Iterator[Any]:
    return (items[start:end] for start, end in pairwise([0, *np.cumsum(counts).tolist()]))
