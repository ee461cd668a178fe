"""Feature columns take ids through a sparse tensor even where each row has just one."""

import numpy as np

from rewrites.language import *
from rewrites.language.expressions import AFTER
from rewrites.language.slicing import indexed
from rewrites.ops import TOTAL
from rewrites.sparse.filling import COUNTED, columns
from rewrites.sparse.places import MAX_STEPS, kept, one_a_row, places_of, rows_in
from rewrites.sparse.samples import column, diagonal, masked


def _dense(x: Value, at: Value, mask: Value, steps: int = MAX_STEPS) -> Expr | np.ndarray:
    """The tensor in the shape of the mask, of which `x` holds the elements at the places `at`."""
    if x.is_scalar:
        return x
    if x.is_uniform:
        require(not x.is_const or x.size == 1, "a vector's length does not follow the ids")
        return np.array(x.fill)
    require(steps, "the ids take too many steps")
    for node in x.nodes(AFTER):
        return op.After(_dense(node.inputs[0], at, mask, steps - 1), *node.inputs[1:])
    for node in x.nodes("GatherNd"):
        if node.inputs[1] == at and node.inputs[0].same_shape(mask):
            return node.inputs[0]
    if (places := kept(at)) and (values := kept(x)) and places[1] == values[1]:
        return _dense(values[0], places[0], mask, steps - 1)
    for node in x.nodes(*TOTAL)[:1]:
        return node(*[_dense(operand, at, mask, steps - 1) for operand in node.inputs])
    raise Declined("the ids are not made elementwise from a dense tensor")


_SIZES = Any("sizes")
_CHECKED = indexed(op.SparseReshape(Any(), op.Abs(_SIZES), _SIZES)[1], [0])


@computed
def looked_up(table: Value, ids: Value, rows: Value, count: Value) -> Expr | None:
    if not (at := places_of(rows)):
        return None
    found, height = _gathered(table, ids, at)
    if count.items == (height,):
        return found
    checked = match_of(count, _CHECKED)
    require(checked and checked["sizes"].items[0] == height, "the rows differ in number")
    assert checked
    # This count fails on an empty batch, so the result adds a zero that is made of it.
    return found + op.Cast(count - indexed(checked["sizes"], [0]), DstT=table.dtype)


def _gathered(table: Value, ids: Value, at: Value) -> tuple[Op, Dim]:
    """With the number of its rows."""
    if (each_row := one_a_row(at)) and each_row.shape == ids.shape:
        return op.GatherV2(table, ids, 0), ids.shape[0]
    places = at
    prunings: list[tuple[Value, Value]] = []
    while len(prunings) < MAX_STEPS and not places.nodes("Where") and (pruned := kept(places)):
        prunings.append(pruned)
        places = pruned[0]
    wheres = places.nodes("Where")
    require(wheres, "the places are not those of a mask")
    mask = wheres[0].inputs[0]
    require(mask.dtype == "bool" and mask.shape[1:] == (1,), "a row may have many ids")
    holds: Expr = mask
    for before, keeps in prunings:
        holds = op.LogicalAnd(holds, _dense(keeps, before, mask))
    safe = op.Reshape(op.SelectV2(holds, _dense(ids, at, mask), 0), [-1])
    return op.SelectV2(holds, op.GatherV2(table, safe, 0), 0), mask.shape[0]


_IDS, _VECTOR = i64[None, 1].between(-1, 4), i32[None].between(0, 4)
_ONE, _MANY = column(_IDS), column()
_KEEP = op.Less(_ONE.values, 3)


def _lookup(at: Expr, ids: Expr, x: Expr | None = _IDS) -> object:
    count = 3 if x is None else indexed(op.Shape(x), [0])
    f = "SparseSegmentSumWithNumSegments"
    return case(table=f32[4, 2], ids=ids, rows=rows_in(at), count=count, f=f)


@columns(
    ROUNDING,
    example=[
        _lookup(_ONE.at, op.Minimum(_ONE.values, 2)),
        _lookup(masked(_ONE.at, _KEEP), masked(_ONE.values, _KEEP)),
        _lookup(diagonal(_VECTOR), _VECTOR, _VECTOR),
    ],
    declines=[
        _lookup(_MANY.at, _MANY.values, None),
        _lookup(_ONE.at, op.Minimum(_ONE.values, [2, 2])),
    ],
)
def look_up_one_id_a_row(
    table: Tensor, ids: Tensor, rows: Tensor, count: Tensor, f: Like = like(COUNTED.values())
) -> Rewrite:
    """A plain Gather, which can then be batched with those of the other columns."""
    rewrite = f(table, ids, rows, count).to(looked_up(table, ids, rows, count))
    return rewrite.when(table.rank == 2, table.shape[0] > 0).simplifying()


@computed
def fills_a_column(at: Value, values: Value, out: Value) -> bool:
    rows = one_a_row(at)
    return rows is not None and out.shape == (*rows.shape, 1) == (*values.shape, 1)


_DENSE = {"at": diagonal(_VECTOR), "values": _VECTOR, "default": -1}
_ROWS = indexed(op.Shape(_VECTOR, out_type="int64"), [0])


@columns(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(**_DENSE, shape=op.Pack(_ROWS, 1)),
    declines=case(**_DENSE, shape=op.Pack(_ROWS, 2)),
)
def one_value_a_row(
    at: Tensor,
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    out: Result,
    f: Like = like("SparseToDense"),
) -> Rewrite:
    dense = f(at, shape, values, default).to(op.ExpandDims(values, 1))
    return dense.when(fills_a_column(at, values, out))
