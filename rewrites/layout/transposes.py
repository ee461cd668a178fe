"""Transposes move downstream, past the ops that can work in any layout, until two of them meet."""

import numpy as np

from rewrites.arithmetic.casts import movable
from rewrites.arithmetic.transposes import permutation
from rewrites.batching.stacking import MAX_RANK
from rewrites.language import *
from rewrites.language.dims import reshape_target
from rewrites.language.slicing import indexed
from rewrites.layers.layer_norms import escapes_fusion
from rewrites.ops import ELEMENTWISE, PADS, REDUCTIONS
from rewrites.runtime.hazards import takes_bias

motion = RuleSet("move_transposes", level=2, priority=Phase.LAYOUT)

POINTWISE = movable(ELEMENTWISE, "AddN", "SelectV2")

_NCHW = [0, 3, 1, 2]
_IMAGE = f32[None, 2, 3, 4]


@computed
def inverse(perm: list[int]) -> list[int]:
    return np.argsort(perm).tolist()


def _keeps_order(shape: Shape, perm: list[int]) -> bool:
    """Whether only axes of size 1 move."""
    moved = [axis for axis in perm if shape[axis] != 1]
    return moved == sorted(moved)


def _transposed_by(x: Value, perm: list[int]) -> Value | None:
    nodes = (node for node in x.nodes("Transpose") if node.inputs[1].is_const)
    return next((node.inputs[0] for node in nodes if permutation(node.inputs[1]) == perm), None)


@computed
def untransposed(x: Value, perm: list[int]) -> Expr:
    """What `perm` turns into this operand, if that can be had for nothing."""
    if source := _transposed_by(x, perm):
        return source
    require(x.rank <= len(perm), "an operand has more axes")
    if all(size == 1 for size in x.shape):
        return x
    back, shape = inverse(perm), (1,) * (len(perm) - x.rank) + x.shape
    if _keeps_order(shape, back):
        return op.Reshape(x, reshape_target([shape[axis] for axis in back]))
    turned = [node.inputs[1] for node in x.readers if node.op == "Transpose"]
    is_there = any(p.is_const and permutation(p) == back for p in turned)
    require(x.is_const or is_there, "an operand would need a transpose of its own")
    return op.Transpose(x if x.rank == len(perm) else op.Reshape(x, list(shape)), back)


@computed
def in_former_layout(operands: list[Value], p: Value) -> list[Expr]:
    require(p.size <= MAX_RANK, "there are too many axes")
    return [untransposed(x, permutation(p)) for x in operands]


@motion(
    ROUNDING,
    example=[
        case(head=[], x=_IMAGE, p=_NCHW, tail=[], f="Relu"),
        case(head=[f32[4, 1, 3].const], x=_IMAGE, p=_NCHW, tail=[], f="Sub"),
        case(head=[], x=_IMAGE, p=_NCHW, tail=[f32[None, 4, 1, 1]], f="Mul"),
        case(head=[], x=f32[2, 2], p=[1, 0], tail=[op.Transpose(f32[2, 2], [1, 0])], f="AddV2"),
    ],
    declines=case(head=[], x=f32[2, 2], p=[1, 0], tail=[f32[2, 2]], f="AddV2"),
)
def transpose_after_elementwise(
    head: Many, x: Tensor, p: Const, tail: Many, f: Like = POINTWISE
) -> Rewrite:
    """The last bit of a function such as Exp can depend on where an element stands."""
    found = f(*head, op.Transpose(x, p), *tail)
    return found.to(op.Transpose(f(*in_former_layout(f.inputs, p)), p))


@computed
def bias_in_former_layout(bias_add: Node, x: Value, perm: list[int]) -> Op:
    b = bias_add.inputs[1]
    axis = perm[-1 if bias_add["data_format"] == "NHWC" else 1]
    require(b.shape == (x.shape[axis],), "the bias is not known to fit")
    if axis == x.rank - 1 and takes_bias(x):
        return op.BiasAdd(x, b)
    return x + op.Reshape(b, [-1] + [1] * (x.rank - 1 - axis))


@motion(
    EXACT,
    example=[
        case(x=_IMAGE, p=_NCHW, b=f32[4], f=op.BiasAdd(data_format="NCHW")),
        case(x=_IMAGE, p=_NCHW, b=f32[3], f="BiasAdd"),
    ],
)
def transpose_after_bias(x: Tensor, p: Const, b: Tensor, f: Like = like("BiasAdd")) -> Rewrite:
    return f(op.Transpose(x, p), b).to(op.Transpose(bias_in_former_layout(f, x, permutation(p)), p))


@computed
def rows(table: Value, order: list[int]) -> np.ndarray:
    require(table.shape == (len(order), 2), "the paddings do not fit")
    return table.value[order]


_PADS = [[0, 0], [0, 1], [1, 2], [2, 0]]


@motion(EXACT, example=case(x=_IMAGE, p=_NCHW, pads=_PADS, rest=[], pad="Pad"))
def transpose_after_pad(
    x: Tensor, p: Const, pads: Const, rest: Many, pad: Like = like(PADS)
) -> Rewrite:
    padded = pad(x, rows(pads, inverse(permutation(p))), *rest)
    return pad(op.Transpose(x, p), pads, *rest).to(op.Transpose(padded, p))


@motion(EXACT, example=case(x=_IMAGE, p=_NCHW, pads=_PADS))
def transpose_before_pad(x: Tensor, p: Const, pads: Const) -> Rewrite:
    """So that the padding comes to stand before the convolution that can take it in."""
    padded = op.Pad(op.Transpose(x, p), rows(pads, permutation(p)))
    return op.Transpose(op.Pad(x, pads), p).to(padded)


@motion(EXACT, example=case(xs=[_IMAGE, _IMAGE], p=_NCHW, axis=1))
def transpose_after_concat(xs: Many, p: Const, axis: Axis) -> Rewrite:
    joined = op.Concat(*xs, axis=permutation(p)[axis])
    return op.Concat(*each(op.Transpose(xs, p)), axis=axis).to(op.Transpose(joined, p))


@motion(EXACT, example=case(axis=1, x=_IMAGE, p=_NCHW, k=1, split=op.Split(num_split=2)))
def transpose_after_split(
    axis: Axis, x: Tensor, p: Const, k: Attr, split: Like = like("Split")
) -> Rewrite:
    part = split(permutation(p)[axis], x)[k]
    return split(axis, op.Transpose(x, p))[k].to(op.Transpose(part, p))


def _remaining(x: Op, perm: list[int], dropped: set[int]) -> Op:
    """The transpose that is left once these axes of its input are gone."""
    kept = [axis for axis in perm if axis not in dropped]
    return x if kept == sorted(kept) else op.Transpose(x, list(map(sorted(kept).index, kept)))


@computed
def reduced_first(reduce: Node, x: Value, perm: list[int], axes: tuple[int, ...]) -> Op:
    require(x.dtype.is_full_precision or reduce.op not in ("Sum", "Mean", "Prod"), "order matters")
    is_fusable = reduce.op == "Mean" and not escapes_fusion(*reduce.inputs)
    require(not is_fusable, "it may be part of a layer norm that the runtime fuses")
    own = sorted(perm[axis] for axis in axes)
    # Counted from the end, the last axis does not bring that fusion about either.
    reduced = reduce(x, [-1] if own == [len(perm) - 1] else own)
    return _remaining(reduced, perm, set() if reduce["keep_dims"] else set(own))


@motion(
    ROUNDING,
    example=[
        case(x=_IMAGE, p=_NCHW, axes=[2, 3], f="Mean"),
        case(x=_IMAGE, p=_NCHW, axes=[-1], f="Max"),
        case(x=_IMAGE, p=_NCHW, axes=[1], f=op.Sum(keep_dims=True)),
    ],
)
def transpose_after_reduction(
    x: Tensor, p: Const, axes: Axes, f: Like = like(REDUCTIONS - {"Prod"})
) -> Rewrite:
    return f(op.Transpose(x, p), axes).to(reduced_first(f, x, permutation(p), axes))


@computed
def sliced_first(cut: Node, x: Value, perm: list[int]) -> Op:
    index = cut.index
    require(None not in index, "it adds an axis")
    dropped = {perm[at] for at, item in enumerate(index) if isinstance(item, int)}
    return _remaining(indexed(x, [index[at] for at in inverse(perm)]), perm, dropped)


_CUT = op.StridedSlice(begin_mask=1, end_mask=1, shrink_axis_mask=4)


@motion(EXACT, example=case(x=_IMAGE, p=_NCHW, bounds=[[0, 1, 1], [0, 3, 2], [1, 1, 1]], cut=_CUT))
def transpose_after_slice(
    x: Tensor, p: Const, bounds: Many, cut: Like = like("StridedSlice")
) -> Rewrite:
    return cut(op.Transpose(x, p), *bounds).to(sliced_first(cut, x, permutation(p)))


@motion(
    EXACT, example=case(x=f32[None, 1, 1, 4], p=_NCHW), declines=case(x=f32[None, 1, 2, 4], p=_NCHW)
)
def transpose_as_reshape(x: Tensor, p: Const, out: Result) -> Rewrite:
    rewrite = op.Transpose(x, p).to(op.Reshape(x, computed(reshape_target)(out.shape)))
    return rewrite.when(computed(_keeps_order)(x.shape, permutation(p)))
