"""Feature columns, which take ids through a sparse tensor even where each row has just one."""

import numpy as np

from rewrites.language import *
from rewrites.language.expressions import AFTER
from rewrites.language.slicing import WHOLE, indexed
from rewrites.ops import PARSERS, RESHAPES, SPARSE_SEGMENTS, TOTAL

columns = RuleSet("feature_columns", priority=Phase.ABSORBING)

COUNTED = {op: f"{op}WithNumSegments" for op in SPARSE_SEGMENTS if "WithNum" not in op}

MAX_STEPS = 8


def _kept(x: Value) -> tuple[Value, Value] | None:
    """If it is what a mask keeps of a tensor's rows: that tensor, and the mask."""
    for gather in x.nodes("GatherV2"):
        whole, ids, axis = gather.inputs
        wheres = [w for flat in ids.nodes(*RESHAPES) for w in flat.inputs[0].nodes("Where")]
        if wheres and axis.is_all(0) and ids.rank == wheres[0].inputs[0].rank == 1:
            return whole, wheres[0].inputs[0]
    return None


@computed
def is_in_row_order(at: Value, steps: int = MAX_STEPS) -> bool:
    if at.nodes("Where") or any(map(_is_indices, at.nodes(*PARSERS))):
        return True
    source = _kept(at) or next((n.inputs for n in at.nodes("SparseReshape") if not n.port), None)
    return source is not None and steps > 1 and is_in_row_order(source[0], steps - 1)


def _is_indices(parser: Node) -> bool:
    return parser.port < len(parser["sparse_types"])


@computed
def takes_rows(take: Node) -> bool:
    return take.index == [WHOLE, 0]


_IDS = i64[None, 1].between(-1, 4)
_AT = op.Where(op.NotEqual(_IDS, -1))
_VALUES = op.GatherNd(_IDS, _AT)
_ROWS = {
    "spans": [[0, 0], [0, 1], [1, 1]],
    "take": op.StridedSlice(begin_mask=1, end_mask=1, shrink_axis_mask=2),
}
_SPARSE = {"ids": _VALUES, "shape": op.Shape(_IDS, out_type="int64"), "default": np.int64(0)}
_LOOKUP = {"table": f32[4, 2], "column": [-1, 1], "zero": 0.0, "f": "SparseSegmentMean"}
_FILLING, _COLUMN = _ROWS | _SPARSE | _LOOKUP, {"spans": [[0, 1], [0, 2], [1, 1]]}


@columns(
    EXACT, example=case(**_FILLING, at=_AT), declines=case(**_FILLING, at=op.ReverseV2(_AT, [0]))
)
def leave_rows_empty(
    table: Tensor,
    at: Tensor,
    ids: Tensor,
    shape: Tensor,
    default: Const,
    spans: Many,
    column: Const,
    zero: Uniform,
    take: Like = like("StridedSlice"),
    f: Like = like(COUNTED),
) -> Rewrite:
    """Empty rows are given an id, only for its vector to be zeroed. An empty segment is zero."""
    filled = op.SparseFillEmptyRows(at, ids, shape, default)
    found = f(table, filled[1], take(filled[0], *spans))
    zeroed = op.SelectV2(op.Reshape(filled[2], column), zero, found)
    counted = f.renamed(COUNTED)(table, ids, take(at, *spans), indexed(shape, [0]))
    fits = table.rank == 2, zero.is_scalar, zero.is_positive_zero, column.ints == [-1, 1]
    is_known_id = (default.ints[0] >= 0) & (default.ints[0] < table.shape[0])
    return zeroed.to(counted).when(*fits, is_known_id, takes_rows(take), is_in_row_order(at))


@columns(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(**_FILLING, at=_AT),
    declines=case(**_FILLING | _COLUMN, at=_AT),
)
def keep_rows_wide(
    table: Tensor,
    at: Tensor,
    ids: Tensor,
    shape: Tensor,
    default: Tensor,
    spans: Many,
    take: Like = like("StridedSlice"),
    f: Like = like(COUNTED),
) -> Rewrite:
    """Every row is there, so a number too large for the cast would turn negative, and fail."""
    filled = op.SparseFillEmptyRows(at, ids, shape, default)
    found, rows = filled[1], take(filled[0], *spans)
    narrowed = f(table, found, op.Cast(rows, DstT="int32"))
    return narrowed.to(f(table, found, rows)).when(takes_rows(take))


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
    if (places := _kept(at)) and (values := _kept(x)) and places[1] == values[1]:
        return _dense(values[0], places[0], mask, steps - 1)
    for node in x.nodes(*TOTAL)[:1]:
        return node(*[_dense(operand, at, mask, steps - 1) for operand in node.inputs])
    raise Declined("the ids are not made elementwise from a dense tensor")


@computed
def looked_up(table: Value, ids: Value, at: Value, count: Value) -> Expr:
    places = at
    prunings: list[tuple[Value, Value]] = []
    while len(prunings) < MAX_STEPS and not places.nodes("Where") and (kept := _kept(places)):
        prunings.append(kept)
        places = kept[0]
    wheres = places.nodes("Where")
    require(wheres, "the places are not those of a mask")
    mask = wheres[0].inputs[0]
    require(mask.dtype == "bool" and mask.shape == (*count.items, 1), "a row may have many ids")
    holds: Expr = mask
    for before, keeps in prunings:
        holds = op.LogicalAnd(holds, _dense(keeps, before, mask))
    safe = op.Reshape(op.SelectV2(holds, _dense(ids, at, mask), 0), [-1])
    return op.SelectV2(holds, op.GatherV2(table, safe, 0), 0)


_ONE = _ROWS | {"table": f32[4, 2], "f": "SparseSegmentSumWithNumSegments"}
_MANY = i64[None, 2].between(0, 4)
_KEEP = op.Reshape(op.Where(op.Less(_VALUES, 3)), [-1])


@columns(
    ROUNDING,
    example=[
        case(**_ONE, at=at, ids=ids, count=indexed(op.Shape(_IDS), [0]))
        for at, ids in [
            (_AT, op.Minimum(_VALUES, 2)),
            [op.GatherV2(x, _KEEP, 0) for x in (_AT, _VALUES)],
        ]
    ],
    declines=[
        case(**_ONE, at=op.Where(op.Less(_MANY, 9)), ids=op.Reshape(_MANY, [-1]), count=9),
        case(**_ONE, at=_AT, ids=op.Minimum(_VALUES, [2, 2]), count=indexed(op.Shape(_IDS), [0])),
    ],
)
def look_up_one_id_a_row(
    table: Tensor,
    ids: Tensor,
    at: Tensor,
    spans: Many,
    count: Tensor,
    take: Like = like("StridedSlice"),
    f: Like = like(COUNTED.values()),
) -> Rewrite:
    """A plain Gather, which can then be batched with those of the other columns."""
    guards = takes_rows(take), table.rank == 2, table.shape[0] > 0
    return f(table, ids, take(at, *spans), count).to(looked_up(table, ids, at, count)).when(*guards)
