"""The tables of many columns as one. An id outside its own table must still fail."""

from itertools import accumulate

import numpy as np

from rewrites.batching.stacking import is_shared
from rewrites.concats import concatenated
from rewrites.folding.bounds import bounds
from rewrites.language import *
from rewrites.sparse.forms import joined
from rewrites.sparse.lengths import Vector, lengths, spread, wide


def in_one_table(tables: list[Value], ids: list[Value], counts: Expr) -> tuple[Expr, Expr]:
    """The table, and the ids in it, as int64. Each column has `counts` ids."""
    require(all(t.shape[1:] == tables[0].shape[1:] for t in tables), "the rows differ in shape")
    require(0 not in tables[0].shape[1:], "a gather of nothing checks no ids")
    require(all(x.dtype == ids[0].dtype for x in ids), "the ids differ in type")
    own = wide(joined(ids))
    if is_shared(tables):
        return tables[0], own
    sizes: Vector
    starts: Vector
    if all(table.is_const for table in tables):
        distinct = {table: int(table.shape[0]) for table in tables}
        first = dict(zip(distinct, accumulate(distinct.values(), initial=0), strict=False))
        sizes, starts = (np.array([of[t] for t in tables], np.int64) for of in (distinct, first))
        table, limits = concatenated(list(distinct), 0), zip(map(bounds, ids), sizes, strict=True)
        if all(low >= 0 and high < size for (low, high), size in limits):
            return table, own + spread(starts, counts)
    else:
        is_light = all(x.has_rank and not isinstance(x.shape[0], int) for x in tables)
        require(is_light, "the tables would be copied on every run")
        table, sizes = joined(tables), lengths(tables)
        starts = op.Cumsum(sizes, 0, exclusive=True)
    is_inside = op.LogicalAnd(op.GreaterEqual(own, 0), op.Less(own, spread(sizes, counts)))
    return table, op.SelectV2(is_inside, own + spread(starts, counts), -1)
