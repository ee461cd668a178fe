"""Lookups in many tables as one lookup. An id outside its own table must still fail."""

from contextlib import suppress

import numpy as np

from rewrites.batching.hoisting import differ, several
from rewrites.batching.stacking import is_shared, moved, stacked
from rewrites.concats import end_to_end
from rewrites.folding.bounds import are_places
from rewrites.language import *

merging = RuleSet("lookup_merging", level=2, priority=Phase.BATCHING)

MAX_ROWS = 2**30
"""The arithmetic on ids stays well within int32."""


def _of_one_size(tables: list[Value]) -> None:
    require(all(t.is_const for t in tables), "the tables would be copied on every run")
    require(all(t.shape == tables[0].shape for t in tables), "the tables differ in size")


def _per_table(numbers: list[int], ids: Value, axis: int) -> np.ndarray:
    """One number for each table, to broadcast against the packed ids."""
    return np.reshape(numbers, [-1, *[1] * (ids.rank - axis)])


def _shifted(packed: Op, numbers: list[int], ids: Value, axis: int) -> Op:
    if ids.rank == axis > 0 and ids.may_use("BiasAdd"):
        return op.BiasAdd(packed, numbers)
    return packed + _per_table(numbers, ids, axis)


def _in_one_table(tables: list[Value], ids: list[Value], axis: int) -> Op:
    require(is_shared(tables), "the tables differ")
    return op.GatherV2(tables[0], stacked(ids, axis), 0)


def _side_by_side(tables: list[Value], ids: list[Value], axis: int) -> Op:
    """One id for all tables finds their rows next to each other."""
    require(is_shared(ids) and axis == ids[0].rank, "the ids differ")
    _of_one_size(tables)
    return op.GatherV2(op.Pack(*tables, axis=1), ids[0], 0)


def _batched(tables: list[Value], ids: list[Value], axis: int) -> Op:
    """The kernel checks each table's ids by itself."""
    require(axis == 0, "the tables would not be on the first axis")
    _of_one_size(tables)
    return op.GatherV2(op.Pack(*tables, axis=0), stacked(ids, 0), 1, batch_dims=1)


def _interleaved(tables: list[Value], ids: list[Value], axis: int) -> Op:
    """Row i of table k is row i * n + k, which is out of range exactly if i is."""
    _of_one_size(tables)
    require(ids[0].may_use("ClipByValue"), "the target cannot clip ids")
    count, (rows, *row) = len(tables), tables[0].shape
    merged = op.Reshape(op.Pack(*tables, axis=1), [rows * count, *row])
    scaled = op.ClipByValue(stacked(ids, axis), -1, rows) * count
    return op.GatherV2(merged, _shifted(scaled, list(range(count)), ids[0], axis), 0)


def _are_in_range(tables: list[Value], ids: list[Value]) -> bool:
    return all(are_places(x, table.shape[0]) for table, x in zip(tables, ids, strict=True))


def _end_to_end(tables: list[Value], ids: list[Value], axis: int) -> Op:
    """Each table starts at an offset. An id outside its table becomes a negative row."""
    require(all(t.is_const for t in tables), "the tables would be copied on every run")
    require(len({t.shape[1:] for t in tables}) == 1, "the rows differ in shape")
    (merged, starts), packed = end_to_end(tables), stacked(ids, axis)
    rows = _shifted(packed, starts, ids[0], axis)
    if not _are_in_range(tables, ids):
        last = _per_table([int(t.shape[0]) - 1 for t in tables], ids[0], axis)
        margin = op.Minimum(packed, last - packed)
        rows = op.Select(op.Less(margin, 0), margin, rows)
    return op.GatherV2(merged, rows, 0)


@computed
def looked_up(tables: list[Value], ids: list[Value], out: Value, axis: int) -> Expr | None:
    """In the first of these forms that applies: each is cheaper than those after it."""
    require(all(i.dtype == ids[0].dtype for i in ids), "the ids differ in type")
    require(ids[0].dtype in ("int32", "int64"), "the ids are too narrow for offsets")
    forms = [_in_one_table]
    if not is_shared(tables):
        require(all(t.size for t in tables), "a table is empty")
        require(sum(int(t.shape[0]) for t in tables) < MAX_ROWS, "there are too many rows")
        is_repeated = len(set(tables)) < len(tables)
        checking = () if _are_in_range(tables, ids) else (_interleaved,)
        forms = [*(() if is_repeated else (_side_by_side, _batched, *checking)), _end_to_end]
    at = min(axis, ids[0].rank)
    for form in forms[:-1]:
        with suppress(Declined):
            return moved(form(tables, ids, at), out.rank, at, axis)
    return moved(forms[-1](tables, ids, at), out.rank, at, axis)


_IDS = i32[None].between(0, 4)
_TABLES = several(f32[4, 2].const)
_UNEQUAL = [f32[rows, 2].const for rows in (4, 6, 5)]


@merging(
    EXACT,
    example=[
        case(tables=[f32[4, 2]] * 3, ids=several(_IDS), axis=1),
        case(tables=_TABLES, ids=[_IDS] * 3, axis=1),
        *(case(tables=_TABLES, ids=several(_IDS), axis=axis) for axis in (0, 1, 2)),
        case(tables=_UNEQUAL, ids=several(_IDS), axis=1),
        case(tables=_UNEQUAL, ids=several(i64[2, 3].between(0, 4)), axis=0),
        case(tables=_UNEQUAL, ids=[op.FloorMod(i32[2], rows) for rows in (4, 6, 5)], axis=1),
    ],
    declines=case(tables=several(f32[4, 2]), ids=several(_IDS), axis=1),
)
def pack_lookup(tables: Many, ids: Many, axis: Axis, out: Result) -> Rewrite:
    lookups = op.Pack(*each(op.GatherV2(tables, ids, 0)), axis=axis)
    return lookups.to(looked_up(tables, ids, out, axis)).when(differ(tables, ids))


@merging(
    EXACT,
    cpu_only=True,
    example=case(c=boolean[2, 3], a=i32[2, 3], b=i32[2, 3]),
    declines=case(c=boolean[2], a=i32[2, 2], b=i32[2, 2]),
)
def select_without_broadcast(c: Tensor, a: Tensor, b: Tensor) -> Rewrite:
    """Keras wraps every id with a SelectV2, whose kernel broadcasts even where nothing needs it."""
    return op.SelectV2(c, a, b).to(op.Select(c, a, b)).when(c.same_shape(a), c.same_shape(b))
