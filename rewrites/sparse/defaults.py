"""Many columns are made dense, with a default for what is missing, by one kernel."""

import numpy as np

from rewrites.batching.stacking import is_shared, moved, stacked
from rewrites.columns.packs import makers
from rewrites.language import *
from rewrites.sparse.forms import by_form, joined, ragged_columns
from rewrites.sparse.lengths import common_lengths, spread
from rewrites.sparse.samples import column


@computed
def filled_together(xs: list[Value], axis: int) -> Expr:
    """The column is one more axis, so the kernel checks each place and their order as before."""
    nodes, rank = makers(xs, {"SparseToDense"}), xs[0].rank
    require(all(x.same_shape(xs[0]) for x in xs) and independent(xs), "the shapes may differ")
    order = by_form((node.inputs[0], node.inputs[2]) for node in nodes)
    ats, shapes, values, defaults = ([nodes[at].inputs[k] for at in order] for k in range(4))
    is_plain = all(x.dtype == "int64" and x.shape[1:] == (rank,) for x in ats)
    require(is_plain and all(x.rank == 1 for x in values), "they are no sparse tensors")
    columns = spread(np.arange(len(xs)), common_lengths(values, ats))
    axes = op.Concat(op.ExpandDims(columns, 0), op.Transpose(joined(ats), [1, 0]), axis=0)
    at, shape = op.Transpose(axes, [1, 0]), op.Concat([len(xs)], shapes[0], axis=0)
    dense: Expr = nodes[0](at, shape, joined(values), defaults[0])
    if not is_shared(defaults):
        is_given = op.SparseToDense(at, shape, True, False, validate_indices=False)
        dense = op.SelectV2(is_given, dense, op.Reshape(stacked(defaults, 0), [-1, *[1] * rank]))
    if order != sorted(order):
        dense = op.GatherV2(dense, np.argsort(order), 0)
    return moved(dense, rank + 1, 0, axis)


def _dense(default: int, width: int = 2) -> Op:
    c = column()
    return op.SparseToDense(c.at, np.array([3, width]), c.values, np.int64(default))


@ragged_columns(
    EXACT,
    example=[
        case(xs=[_dense(0) for _ in range(3)], axis=1),
        case(xs=[_dense(default) for default in (0, 7)], axis=0),
    ],
    declines=case(xs=[op.SparseToDense([at], [3], i32[1], 0) for at in (0, 1)], axis=0),
)
def pack_defaults(xs: Many, axis: Axis) -> Rewrite:
    return op.Pack(*xs, axis=axis).to(filled_together(xs, axis))
