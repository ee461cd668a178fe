"""One-hot, multi-hot and count inputs: matrices that stand for a few ids in each row."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rewrites.batching.likeness import lineages
from rewrites.batching.stacking import stacked
from rewrites.concats import concatenated
from rewrites.folding.bounds import bounds
from rewrites.language import *
from rewrites.ops import RESHAPES

IDS = ("int32", "int64")
COUNTERS = (*IDS, "float32", "float64")
"""The types that hold any count, and that DenseBincount gives."""

MAX_STEPS = 6


class Indicator(NamedTuple):
    """A matrix whose rows count how often each id occurs. Ids from `depth` on count nowhere."""

    ids: Value
    """In any shape if each row has one. Otherwise the first axis is that of the rows."""
    depth: int
    each: Dim = 1
    """How many ids a row has."""
    is_spread: bool = False
    """Each of a row's ids has `depth` columns of its own."""
    is_set: bool = False
    """An id that is repeated in a row counts once."""
    checks_sign: bool = False
    """A negative id fails, where otherwise it counts nowhere."""

    @property
    def width(self) -> int:
        return self.depth * (int(self.each) if self.is_spread else 1)

    @property
    def may_miss(self) -> bool:
        """Whether there may be an id that counts nowhere."""
        low, high = bounds(self.ids)
        return high >= self.depth or (low < 0 and not self.checks_sign)


def _bare(x: Value, dtypes: Sequence[str], *, is_flat: bool = True) -> Value:
    """Before the casts that keep its values, and if `is_flat` before the reshapes."""
    for _ in range(MAX_STEPS):
        node = x.node()
        if node is None or not (node.op == "Cast" or (is_flat and node.op in RESHAPES)):
            break
        source = node.inputs[0]
        if source.dtype not in dtypes or not source.has_rank:
            break
        if dtypes is IDS and (source.dtype, x.dtype) == ("int64", "int32"):
            low, high = bounds(source)
            if low < -(2**31) or high >= 2**31:
                break
        x = source
    return x


def _one_hot(x: Value) -> Value:
    for node in x.nodes("OneHot"):
        ids, _, on, off = node.inputs
        if node["axis"] in (-1, ids.rank) and on.is_all(1) and off.is_all(0):
            return ids
    raise Declined("it is not one-hot")


def _read(x: Value, steps: int = 2) -> Indicator:
    require(x.rank == 2 and x.dtype in COUNTERS, "it is no matrix of counts")
    inner, width = _bare(x, COUNTERS), int(x.shape[1])
    depth = int(inner.shape[-1]) if inner.rank else 0
    require(depth and width, "it is empty")
    if inner.node("OneHot"):
        require(width % depth == 0, "the rows do not stay whole")
        ids = _one_hot(inner)
        require(width == depth or ids.shape[:1] == x.shape[:1], "the rows are regrouped")
        return Indicator(ids, depth, width // depth, is_spread=True)
    require(width == depth, "the rows do not stay whole")
    for node in inner.nodes("Minimum", "Maximum") if steps else ():
        counts, limit = node.inputs
        if limit.is_scalar and limit.is_all(node.op == "Minimum") and counts.shape == x.shape:
            found = _read(counts, steps - 1)
            is_clipped = node.op == "Minimum" and not found.is_spread
            return found._replace(is_set=found.is_set or is_clipped)
    for node in inner.nodes("DenseBincount"):
        ids, _, weights = node.inputs
        if ids.rank == 2 and weights.size == 0:
            return Indicator(ids, depth, ids.shape[1], False, node["binary_output"], True)
    for node in inner.nodes("Sum", "Max"):
        hot = _bare(node.inputs[0], COUNTERS, is_flat=False)
        if hot.rank == 3 and node.inputs[1].ints in ([1], [-2]):
            require(node.op == "Sum" or hot.shape[1] > 0, "the maximum of nothing is not 0")
            return Indicator(_one_hot(hot), depth, hot.shape[1], is_set=node.op == "Max")
    raise Declined("it does not count ids")


def indicator_of(x: Value) -> Indicator | None:
    with suppress(Declined):
        found = _read(x)
        require(found.ids.dtype in IDS and found.each != 0, "there are no ids")
        if found.each == 1:
            return found._replace(ids=_bare(found.ids, IDS), is_set=False)
        if found.is_spread:
            return found
        return found._replace(ids=_bare(found.ids, IDS, is_flat=False))
    return None


Placed = tuple[Indicator, int]
"""With the column at which it starts."""


def hot_columns(indicators: Sequence[Indicator]) -> Expr:
    """For each row, the columns of their Concat that its ids count in, in no particular order.

    An id that counts nowhere gets the column after the last, and one that fails a negative one.
    """
    *starts, width = accumulate((hot.width for hot in indicators), initial=0)
    require(width < 2**30, "there are too many columns")
    dtype = "int32" if all(hot.ids.dtype == "int32" for hot in indicators) else "int64"
    groups: dict[Hashable, list[Placed]] = {}
    open_ended = []
    kinds = lineages([hot.ids for hot in indicators])
    for hot, start, kind in zip(indicators, starts, kinds, strict=True):
        if isinstance(hot.each, int):
            groups.setdefault((hot.each, kind), []).append((hot, start))
        else:
            open_ended.append(_shifted(_as(hot.ids, dtype), [(hot, start)], width))
    single = [group for group in groups.values() if group[0][0].each == 1]
    wide = [group for group in groups.values() if group[0][0].each != 1]
    blocks = [_side_by_side(group, dtype) for group in wide]
    if single:
        rows = [op.Reshape(_packed(group, 0, dtype), [len(group), -1]) for group in single]
        blocks.append(op.Transpose(concatenated(rows, 0), [1, 0]))
    placed = [entry for group in (*wide, *single) for entry in group]
    fixed = [_shifted(concatenated(blocks, 1), placed, width)] if blocks else []
    return concatenated([*fixed, *open_ended], 1)


def _as(ids: Value, dtype: str) -> Expr:
    return ids if ids.dtype == dtype else op.Cast(ids, DstT=dtype)


def _packed(group: list[Placed], axis: int, dtype: str) -> Expr:
    ids = [hot.ids for hot, _ in group]
    packed = stacked(ids, axis) if len(ids) > 1 else ids[0]
    return packed if ids[0].dtype == dtype else op.Cast(packed, DstT=dtype)


def _side_by_side(group: list[Placed], dtype: str) -> Expr:
    return op.Reshape(_packed(group, 1, dtype), [-1, len(group) * int(group[0][0].each)])


def _shifted(ids: Expr, placed: list[Placed], width: int) -> Expr:
    """The ids of these indicators, side by side, as columns of the whole."""
    table = np.array(
        [
            (start + hot.is_spread * at * hot.depth, hot.depth, -1 if hot.checks_sign else width)
            for hot, start in placed
            for at in range(hot.each if isinstance(hot.each, int) else 1)
        ]
    )
    starts, depths, for_negative = (x if np.ptp(x) else int(x[0]) for x in table.T)
    ranges = [(hot, *bounds(hot.ids)) for hot, _ in placed]
    is_whole = (table[:, 1] == width).all()
    columns = ids if is_whole else ids + starts
    if any(high >= hot.depth for hot, _, high in ranges):
        is_inside = op.Less(ids, depths)
        columns = op.Minimum(ids, width) if is_whole else op.SelectV2(is_inside, columns, width)
    if any(low < 0 and not (is_whole and hot.checks_sign) for hot, low, _ in ranges):
        columns = op.SelectV2(op.Less(ids, 0), for_negative, columns)
    return columns
