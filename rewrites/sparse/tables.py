"""The tables of many columns as one. An id outside its own table must still fail."""

import numpy as np

from rewrites.batching.stacking import is_shared
from rewrites.concats import end_to_end
from rewrites.folding.bounds import are_places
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
        (table, first), heights = end_to_end(tables), [int(t.shape[0]) for t in tables]
        sizes, starts = np.array(heights, np.int64), np.array(first, np.int64)
        if all(map(are_places, ids, heights)):
            return table, own + spread(starts, counts)
    else:
        is_light = all(x.has_rank and not isinstance(x.shape[0], int) for x in tables)
        require(is_light, "the tables would be copied on every run")
        table, sizes = joined(tables), lengths(tables)
        starts = op.Cumsum(sizes, 0, exclusive=True)
    is_inside = op.LogicalAnd(op.GreaterEqual(own, 0), op.Less(own, spread(sizes, counts)))
    return table, op.SelectV2(is_inside, own + spread(starts, counts), -1)
