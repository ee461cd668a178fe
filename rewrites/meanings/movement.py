"""Ops that move, choose or check elements. Where each one goes is asked of the kernel itself."""

from functools import partial
from itertools import pairwise

import numpy as np

from rewrites.meanings.elementwise import is_finite
from rewrites.meanings.kinds import Unmeant, Use, Whole, by_row, mapped, numbers
from rewrites.meanings.scalars import (
    PARTS,
    Scalar,
    cast,
    conjugate,
    constant,
    equal,
    make,
    parts,
    pick,
    select,
)

MAX_ROWS = 64
"""Of a table whose ids are not known."""


def _looked_up(
    use: Use, keys: np.ndarray, values: np.ndarray, default: np.ndarray, x: np.ndarray
) -> np.ndarray:
    if keys.size > MAX_ROWS or any(key.op != "Const" for key in keys.flat):
        raise Unmeant

    def value_of(word: Scalar) -> Scalar:
        found = default.flat[0]
        for key, value in zip(keys.flat, values.flat, strict=True):
            found = select(equal(word, key), value, found)
        return found

    return mapped(value_of, x)


def _gather(use: Use, table: np.ndarray, ids: np.ndarray, *rest: np.ndarray) -> list[np.ndarray]:
    if all(x.op == "Const" for x in ids.flat) or 0 in use.shape:
        return use.moved(table, mapped(lambda x: x if x.op == "Const" else x.like(0), ids), *rest)
    axis = int(numbers(rest[0])) % table.ndim if rest else 0
    batch = use.attrs.get("batch_dims", 0)
    batch, rows = batch + ids.ndim * (batch < 0), table.shape[axis]
    if rows > MAX_ROWS:
        raise Unmeant
    wide = mapped(lambda x: cast(x, "int64"), ids)
    for x in wide.flat:
        use.fails((x < 0) | ~(x < rows))
    options = [
        use.moved(table, np.full(ids.shape, ids.flat[0].like(row)), *rest)[0] for row in range(rows)
    ]
    shape = (*ids.shape[:batch], *[1] * (axis - batch), *ids.shape[batch:])
    spread = wide.reshape(*shape, *[1] * (table.ndim - axis - 1), 1)
    return [by_row(lambda index, row: pick(index[0], row), spread, np.stack(options, -1))]


def _one_hot(use: Use, ids: np.ndarray, _: np.ndarray, on: np.ndarray, off: np.ndarray) -> list:
    axis = use.attrs["axis"]
    places = np.arange(use.shape[axis]).astype(object)
    hot = mapped(
        lambda x, at: select(equal(cast(x, "int64"), at), on.item(), off.item()),
        ids[..., None],
        places,
    )
    return [np.moveaxis(hot, -1, axis)]


def _bincount(use: Use, ids: np.ndarray, _: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if weights.size:
        raise Unmeant
    wide = mapped(lambda x: cast(x, "int64"), ids)
    for x in wide.flat:
        use.fails(x < 0)

    def count(row: list[Scalar], place: list[int]) -> Scalar:
        """A choice among the whole numbers, since no sum of them rounds."""
        limit = 1 if use.attrs["binary_output"] else len(row)
        counts = [constant(min(seen, limit), use.dtype) for seen in range(len(row) + 1)]
        for x in row:
            counts = [select(equal(x, place[0]), more, same) for same, more in pairwise(counts)]
        return counts[0]

    return by_row(count, wide[..., None, :], np.arange(use.shape[-1])[:, None])


def _select_rows(use: Use, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    spread = condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim))
    return mapped(select, spread, a, b)


def _bytes(x: Scalar) -> list[Scalar]:
    if x.dtype in PARTS:
        return [byte for part in parts(x) for byte in _bytes(part)]
    if x.op == "Join":
        return list(x.args)
    return [make("Byte", "uint8", (x,), at) for at in range(np.dtype(x.dtype).itemsize)]


def _joined(dtype: str, row: list[Scalar]) -> Scalar:
    if dtype in PARTS:
        halves = row[: len(row) // 2], row[len(row) // 2 :]
        return make("Complex", dtype, tuple(_joined(PARTS[dtype], half) for half in halves))
    source = row[0].args[0]
    is_same = source.dtype == dtype and row == _bytes(source)
    return source if is_same else make("Join", dtype, tuple(row), dtype)


def _bitcast(use: Use, x: np.ndarray) -> np.ndarray:
    flat = np.array([byte for element in x.flat for byte in _bytes(element)], object)
    rows = flat.reshape(*use.shape, np.dtype(use.dtype).itemsize)
    return by_row(partial(_joined, use.dtype), rows)


def _assert(use: Use, condition: np.ndarray, *_: np.ndarray) -> list[np.ndarray]:
    use.fails(~condition.flat[0])
    return []


def _check_numerics(use: Use, x: np.ndarray) -> np.ndarray:
    for element in x.flat:
        use.fails(~is_finite(element))
    return x


def _shuffle(use: Use, x: np.ndarray) -> np.ndarray:
    if x.ndim and len(x) > 1 and x.size:
        raise Unmeant
    return x


def _uniform(use: Use, *_: np.ndarray) -> np.ndarray:
    """The kernel draws the digits of a number from 1 to below 2."""
    return mapped(lambda x: select((x >= 1) & (x < 2), x, 1) - 1, use.unknown())


MOVED = Whole(lambda use, *inputs: use.moved(*inputs))
COPIED = Whole(lambda use, *inputs: list(inputs))
CONJUGATED = Whole(lambda use, x, order: mapped(conjugate, use.moved(x, order)[0]))
ZEROS = Whole(lambda use, _: np.full(use.shape, constant(0, use.dtype)))
ONES = Whole(lambda use, _: np.full(use.shape, constant(1, use.dtype)))
GATHER, ONE_HOT, SELECT_ROWS = Whole(_gather), Whole(_one_hot), Whole(_select_rows)
BITCAST, SHUFFLE, UNIFORM = Whole(_bitcast), Whole(_shuffle), Whole(_uniform)
ASSERT, CHECK_NUMERICS = Whole(_assert), Whole(_check_numerics)
VOCABULARY, BINCOUNT = Whole(_looked_up), Whole(_bincount)
