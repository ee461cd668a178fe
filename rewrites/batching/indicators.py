"""A product of one-hot rows and weights is a lookup in the weights."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rewrites.batching.products import flips
from rewrites.batching.stacking import reshaped
from rewrites.concats import concatenated
from rewrites.language import *
from rewrites.ops import RESHAPES

indicators = RuleSet("one_hot_lookup", level=2, priority=Phase.REORDERING)


class Indicator(NamedTuple):
    """A matrix whose rows count how often each id occurs."""

    ids: Expr
    is_bag: bool
    """Whether there is a row of ids for each row, rather than one id."""


def _one_hot_ids(x: Value) -> Value | None:
    for node in x.nodes("OneHot"):
        ids, _, on, off = node.inputs
        if node["axis"] in (-1, ids.rank) and on.is_all(1) and off.is_all(0):
            return ids if ids.dtype in ("int32", "int64") else None
    return None


def _indicator(x: Value) -> Indicator | None:
    if ids := _one_hot_ids(x):
        return Indicator(ids, is_bag=False)
    for node in x.nodes("Sum", *RESHAPES):
        hot = node.inputs[0]
        if not (ids := _one_hot_ids(hot)) or hot.shape[-1] != x.shape[-1]:
            continue
        if node.op != "Sum":
            return Indicator(reshaped(ids, x.shape[:1]), is_bag=False)
        if hot.rank == 3 and node.inputs[1].ints in ([1], [-2]):
            return Indicator(ids, is_bag=True)
    return None


def _rows_for(indicator: Indicator, table: Expr, start: int, stop: int, dtype: DType) -> Op:
    """OneHot takes an id that is out of range for none, where Gather would fail."""
    nearest = op.Minimum(op.Maximum(indicator.ids, 0), stop - start - 1)
    counts = op.Cast(op.Equal(nearest, indicator.ids), DstT=dtype)
    rows = op.GatherV2(table, nearest + start, 0) * op.ExpandDims(counts, -1)
    return op.Sum(rows, 1) if indicator.is_bag else rows


@computed
def by_lookups(f: Node, x: Value, w: Value) -> Op:
    concats = [n for n in x.nodes("ConcatV2") if n.inputs[-1].ints in ([1], [-1])]
    parts = max((n.inputs[:-1] for n in concats), key=len, default=[x])
    hot = {at: found for at, part in enumerate(parts) if (found := _indicator(part))}
    require(hot, "no input is one-hot")
    require(not any(flips(f)) and w.dtype.is_full_precision, "it is no plain product of floats")
    require(w.magnitude < np.inf, "a zero times an infinite weight is NaN")
    widths = [int(part.shape[1]) for part in parts]
    require(all(widths) and w.size and sum(widths) == w.shape[0], "the weights do not fit")
    # In one step each, since every cut reads all of the weights.
    is_hot = np.repeat([at in hot for at in range(len(parts))], widths)
    table = w if is_hot.all() else op.GatherV2(w, np.flatnonzero(is_hot), 0)
    ends = accumulate(widths[at] for at in hot)
    terms = [
        _rows_for(hot[at], table, end - widths[at], end, w.dtype)
        for at, end in zip(hot, ends, strict=True)
    ]
    if rest := [at for at in range(len(parts)) if at not in hot]:
        dense = concatenated([parts[at] for at in rest], 1)
        terms.append(dense @ op.GatherV2(w, np.flatnonzero(~is_hot), 0))
    return op.AddN(*terms) if len(terms) > 1 else terms[0]


def _hot(ids: Expr, on: float = 1.0) -> Op:
    return op.OneHot(ids, 3, on, 0.0)


@indicators(
    ROUNDING,
    example=[
        case(x=_hot(i32[None]), w=f32[3, 2]),
        case(x=op.Reshape(_hot(i64[None, 1]), [-1, 3]), w=f32[3, 2]),
        case(x=op.Concat(_hot(i32[2]), f32[2, 1], op.Sum(_hot(i64[2, 4]), 1), axis=1), w=f32[7, 2]),
    ],
    declines=case(x=_hot(i32[None], on=2.0), w=f32[3, 2]),
)
def one_hot_times_weights(x: Tensor, w: Const, f: Like = like("MatMul")) -> Rewrite:
    return Op(f, x, w).to(by_lookups(f, x, w))
