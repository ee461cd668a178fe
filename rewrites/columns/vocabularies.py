"""Many columns are looked up at once, each in its own vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewrites.batching.stacking import stacked
from rewrites.columns.layout import Each, along
from rewrites.columns.packs import columns_of, dense_columns, makers
from rewrites.language import *
from rewrites.language.examples import Spec
from rewrites.language.lookups import LOOKUP

MAX_WORDS = 2**16
"""Of the vocabularies that are merged. In large tables the time goes to waiting for memory, which
one kernel does no better than many."""

WORDS_A_TABLE, FREE_WORDS = 2**8, 2**11
"""A merged table may have so many. As a constant, they take more memory than in a file."""

SLOTS_A_WORD, FREE_SLOTS = 4, 2**13
"""A map may have so many entries. It then takes less memory than the tables that it replaces."""

MAX_KEY = 2**30
"""Up to here, an integer key can be shifted to its place in a map without overflow."""


class Entries(NamedTuple):
    """The pairs of all the different tables, in a row."""

    keys: np.ndarray
    values: np.ndarray
    tables: np.ndarray
    """The number of each pair's table."""
    defaults: np.ndarray
    """For each table."""
    columns: np.ndarray
    """The number of each column's table."""

    def require_room(self, slots: int) -> None:
        require(self.has_room(slots), "the map from words to ids would be too large")

    def has_room(self, slots: int) -> bool:
        return slots <= FREE_SLOTS + SLOTS_A_WORD * len(self.keys)

    def rows(self, places: np.ndarray, width: int) -> np.ndarray:
        """For each table so many values: those of its pairs at these places, or its default."""
        rows = np.repeat(self.defaults[:, None], width, axis=1)
        rows[self.tables, places] = self.values
        return rows.ravel()


def looked_up(nodes: list[Node], x: Expr, each: Each) -> Expr:
    """What these lookups give, where `x` has the words of them all."""
    tables = [tuple(node.inputs[:3]) for node in nodes]
    if len(set(tables)) == 1:
        return nodes[0](*tables[0], x)
    entries = _entries(tables)
    if entries.keys.dtype.kind == "i":
        low, high = int(entries.keys.min()) - 1, int(entries.keys.max()) + 1
        if max(-low, high) < MAX_KEY and entries.has_room((high - low + 1) * len(entries.defaults)):
            return _by_key(entries, x, each, low, high)
    words, numbers = np.unique(entries.keys, return_inverse=True)
    room = FREE_WORDS + WORDS_A_TABLE * len(entries.defaults)
    require(len(words) <= room, "the merged table would take more memory than it saves")
    is_dense = entries.has_room((len(words) + 1) * len(entries.defaults))
    return (_by_word if is_dense else _by_span)(entries, x, each, words, numbers)


def _entries(tables: Sequence[tuple[Value, ...]]) -> Entries:
    numbers = {table: at for at, table in enumerate(dict.fromkeys(tables))}
    for keys, values, default in numbers:
        require(keys.rank == 1 and keys.same_shape(values) and default.rank == 0, "it is no table")
    sizes = [int(keys.size) for keys, _, _ in numbers]
    require(min(sizes) and sum(sizes) <= MAX_WORDS, "the vocabularies are empty or too large")
    all_keys, all_values, defaults = (
        np.concatenate([table[at].value.ravel() for table in numbers]) for at in range(3)
    )
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return Entries(all_keys, all_values, owners, defaults, np.array([numbers[t] for t in tables]))


def _by_key(entries: Entries, x: Expr, each: Each, low: int, high: int) -> Op:
    """Integers are their own places. Those of no table end up at `low` or at `high`."""
    width = high - low + 1
    starts = (entries.columns * width - low).astype(entries.keys.dtype)
    places = op.ClipByValue(x, low, high) + each(starts)
    return _mapped(entries.rows(entries.keys - low, width), places)


def _by_word(entries: Entries, x: Expr, each: Each, words: np.ndarray, numbers: np.ndarray) -> Op:
    """One table numbers all the words, and a map has each column's value for each number."""
    width = len(words) + 1
    number = _lookup(words, np.arange(len(words)), len(words), x)
    places = number + each((entries.columns * width).astype(np.int32))
    return _mapped(entries.rows(numbers, width), places)


def _by_span(entries: Entries, x: Expr, each: Each, words: np.ndarray, numbers: np.ndarray) -> Op:
    """If most words have few tables, each gets only the slots from its first table to its last.

    A word's slot for a table is its base plus the table's number, and notes which table it is for.
    No two words have one base, so a table finds its own number only in the slot of its own word.
    """
    count = len(entries.defaults)
    first, last = np.full(len(words), count), np.zeros(len(words), int)
    np.minimum.at(first, numbers, entries.tables)
    np.maximum.at(last, numbers, entries.tables)
    order = np.argsort(-first, kind="stable")
    spans, bases = (last - first + 1)[order], np.empty(len(words), int)
    bases[order] = count + np.cumsum(spans) - spans - first[order]
    # The slots of the base 0, which unknown words get, hold the defaults and are nobody's.
    size, slots = 2 * count + int(spans.sum()), bases[numbers] + entries.tables
    entries.require_room(2 * size)
    owners, values = np.full(size, -1, np.int32), np.resize(entries.defaults, size)
    owners[slots], values[slots] = entries.tables, entries.values
    table, owners = each(entries.columns.astype(np.int32)), _narrow(owners)
    slot = _lookup(words, bases, 0, x) + table
    is_own = op.Equal(op.GatherV2(owners, slot, 0), each(entries.columns.astype(owners.dtype)))
    return _mapped(values, op.SelectV2(is_own, slot, table))


def _mapped(values: np.ndarray, places: Expr) -> Op:
    """Ids are stored in few bytes, or the file would grow."""
    narrow = _narrow(values)
    found = op.GatherV2(narrow, places, 0)
    return found if narrow is values else op.Cast(found, DstT=values.dtype.name)


def _narrow(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "i" and values.nbytes > FREE_SLOTS:
        for dtype in (np.int8, np.int16, np.int32):
            if (narrow := values.astype(dtype)).nbytes < values.nbytes and (narrow == values).all():
                return narrow
    return values


def _lookup(words: np.ndarray, numbers: np.ndarray, default: int, x: Expr) -> Op:
    return op.VocabularyLookup(words, numbers.astype(np.int32), np.int32(default), x)


@computed
def packed_lookups(xs: list[Value], axis: int) -> Expr:
    nodes = makers(xs, [LOOKUP])
    return looked_up(nodes, stacked(columns_of(nodes), axis), along(axis, xs[0].rank + 1))


def _ids(spec: Spec, *vocabularies: Sequence[bytes | int]) -> list[Op]:
    kind = object if spec.dtype == "string" else np.int64
    return [
        op.VocabularyLookup(np.array(keys, kind), np.arange(len(keys)), -1, spec[spec.shape])
        for keys in vocabularies
    ]


_AB, _BC = [b"a", b"b"], [b"b", b"", b"c"]


@dense_columns(
    EXACT,
    example=[
        case(xs=_ids(string[None], _AB, _AB), axis=1),
        case(xs=_ids(string[2, 1], _AB, _BC, _AB), axis=0),
        case(xs=_ids(i64[None], [0, 3, 1], [-1, 2]), axis=-1),
        case(xs=_ids(i64[2], [0, 10**6], [1, 0]), axis=0),
    ],
)
def pack_vocabularies(xs: Many, axis: Axis) -> Rewrite:
    return op.Pack(*xs, axis=axis).to(packed_lookups(xs, axis))
