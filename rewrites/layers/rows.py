"""A slice of some rows moves before the ops that treat each row by itself.

A transformer that is read at one position then runs its last feed-forward block on that alone.
"""

from rewrites.arithmetic.casts import movable
from rewrites.language import *
from rewrites.language.dims import is_static, product, reshape_target
from rewrites.language.slicing import WHOLE, Index, indexed
from rewrites.ops import COPIES, DENSE, ELEMENTWISE, RESHAPES, names

earlier = RuleSet("slice_rows_earlier", level=2, priority=Phase.FEWER_ROWS)

CUT = like("StridedSlice")
POINTWISE = ELEMENTWISE | {"BiasAdd"}

ROWWISE = POINTWISE | RESHAPES | COPIES | names("Mean Transpose")
PRODUCTS = DENSE | {"BatchMatMul", "Einsum"}

_X = f32[None, 4, 3]
FIRST_ROW = {
    "bounds": [[0, 0], [0, 1], [1, 1]],
    "cut": op.StridedSlice(begin_mask=1, end_mask=1, shrink_axis_mask=2),
}


def _is_rowwise(node: Node) -> bool:
    return node.op in ROWWISE or (node.op in PRODUCTS and node.inputs[1].is_const)


@computed
def ends_in_slices(x: Value) -> bool:
    """Whether the original graph seems to need no more of it than slices take."""
    return read_only_by(x, ("StridedSlice", "Shape"), beyond=_is_rowwise)


@computed
def taken(cut: Node) -> Index:
    """What it takes along the middle one of three axes, leaving the others whole."""
    x, index = cut.inputs[0], cut.index
    require(x.rank == len(index) == 3 and index[0] == index[2] == WHOLE, "it takes no rows")
    require(read_by(x, CUT.types) < 2, "other rows are taken too")
    require(2 * product(cut.output.example_shape) <= product(x.example_shape), "most rows stay")
    return index[1]


def _rows(x: Value, rows: Index) -> Op:
    return indexed(x, [WHOLE, rows, WHOLE])


@computed
def on_rows_taken(f: Node, cut: Node) -> Op:
    rows, out = taken(cut), f.output
    require(f.attrs.get("data_format", "NHWC") == "NHWC", "the bias lies along the rows")
    operands: list[Expr] = []
    for x in f.inputs:
        require(x.rank < 2 or (x.rank == 3 and x.shape[1] == out.shape[1]), "rows are broadcast")
        operands.append(x if x.rank < 2 else _rows(x, rows))
    return f(*operands)


@earlier(
    ROUNDING,
    example=[
        case(xs=[_X], f="Erf", **FIRST_ROW),
        case(xs=[f32[2, 4, 1], f32[3]], f="Mul", **FIRST_ROW),
    ],
    declines=case(xs=[_X, f32[4, 1]], f="Mul", **FIRST_ROW),
)
def slice_before_elementwise(
    xs: Many, bounds: Many, f: Like = movable(POINTWISE), cut: Like = CUT
) -> Rewrite:
    rewrite = cut(f(*xs), *bounds).to(on_rows_taken(f, cut))
    return rewrite.pays_if(ends_in_slices(f.output))


@earlier(
    EXACT,
    example=case(xs=[_X, f32[3]], f="BiasAdd", **FIRST_ROW),
    declines=case(xs=[_X, f32[4, 1]], f="Mul", **FIRST_ROW),
)
def slice_before_arithmetic(
    xs: Many, bounds: Many, f: Like = like("BiasAdd", "AddV2", "Sub", "Mul"), cut: Like = CUT
) -> Rewrite:
    """These round alike wherever an element stands, so the slice also moves ahead of an ArgMax."""
    rewrite = cut(f(*xs), *bounds).to(on_rows_taken(f, cut)).when(f.output.dtype.is_floating)
    return rewrite.pays_if(ends_in_slices(f.output))


@computed
def mean_of_rows_taken(x: Value, axes: Value, cut: Node) -> Op:
    require(axes.ints in ([2], [-1]), "it mixes rows")
    # The spelling stays, for it decides whether the runtime fuses a layer norm.
    last = -1 if axes.ints == [-1] else cut.output.rank - 1
    return op.Mean(_rows(x, taken(cut)), [last], keep_dims=True)


@earlier(
    ROUNDING, example=case(x=_X, axes=[2], **FIRST_ROW), declines=case(x=_X, axes=[0], **FIRST_ROW)
)
def slice_before_mean(x: Tensor, axes: Const, bounds: Many, cut: Like = CUT) -> Rewrite:
    mean = op.Mean(x, axes, keep_dims=True)
    return cut(mean, *bounds).to(mean_of_rows_taken(x, axes, cut)).pays_if(ends_in_slices(mean))


@computed
def product_of_rows_taken(matmul: Node, x: Value, cut: Node) -> Op:
    flat, w = matmul.inputs
    stacked, rows = cut.inputs[0].shape, taken(cut)
    require(not matmul["transpose_a"] and x.shape[:2] == stacked[:2], "the rows are regrouped")
    depth = product(x.shape[2:])
    require(is_static([depth]) and flat.shape[1] == depth != 0, "the rows are regrouped")
    require(matmul.output.shape[1] == stacked[2], "the rows are regrouped")
    fewer = matmul(op.Reshape(indexed(x, [WHOLE, rows]), [-1, depth]), w)
    return op.Reshape(fewer, reshape_target(cut.output.shape))


_DENSE = {"x": _X, "w": f32[3, 2], "flat": [-1, 3], "matmul": "MatMul"}


@earlier(
    ROUNDING,
    same_terms=True,
    example=case(**_DENSE, stacked=[-1, 4, 2], **FIRST_ROW),
    declines=case(**_DENSE, stacked=[-1, 2, 4], **FIRST_ROW),
)
def slice_before_dense(
    x: Tensor,
    w: Const,
    flat: Tensor,
    stacked: Tensor,
    bounds: Many,
    matmul: Like = like("MatMul"),
    cut: Like = CUT,
) -> Rewrite:
    dense = op.Reshape(matmul(op.Reshape(x, flat), w), stacked)
    rewrite = cut(dense, *bounds).to(product_of_rows_taken(matmul, x, cut))
    return rewrite.pays_if(ends_in_slices(dense))
