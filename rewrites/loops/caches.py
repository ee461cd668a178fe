"""A decoder's cache of keys and values is read where it lies, and only its new rows are written."""

from rewrites.arithmetic.transposes import permutation
from rewrites.batching.stacking import without
from rewrites.language import *
from rewrites.language.slicing import WHOLE, indexed
from rewrites.layout.transposes import inverse
from rewrites.loops import loops

CUT = like("StridedSlice")
_OLD, _NEW = f32[2, None, 3], f32[2, 1, 3]


def _state(start: Expr, slot: int = 0) -> Op:
    return op.ScanState(start, op.ScanStep(3, loop="loop"), slot=slot)


_GROWN = [op.Concat(_state(f32[2, 3], slot), f32[2, 1], axis=1) for slot in (0, 1)]


def _cutting(index: slice, axis: int = 1) -> dict[str, object]:
    sliced = indexed(_OLD, [*[WHOLE] * axis, index])
    return {"bounds": sliced.inputs[1:], "cut": op.StridedSlice(**sliced.attrs)}


@computed
def part_taken(cut: Node, old: Value, new: Value, axis: int) -> Value | None:
    index = cut.index
    require(len(index) == old.rank == new.rank, "the slice changes the rank")
    require(all(item == WHOLE for item in without(index, axis)), "it cuts another axis")
    for part, sign in ((new, -1), (old, 1)):
        if isinstance(size := part.shape[axis], int) and size:
            if index[axis] == slice(None, sign * size, 1):
                return old
            if index[axis] == slice(sign * size, None, 1):
                return new
    return None


@loops(
    EXACT,
    example=[
        case(old=_state(_OLD), new=_NEW, axis=1, **_cutting(slice(None, -1))),
        case(old=_state(_OLD), new=_NEW, axis=-2, **_cutting(slice(-1, None))),
        case(old=_state(_NEW), new=_OLD, axis=1, **_cutting(slice(1, None))),
    ],
    declines=case(old=_state(_NEW), new=_OLD, axis=1, **_cutting(slice(None, -1))),
)
def part_of_concat(old: Tensor, new: Tensor, axis: Axis, bounds: Many, cut: Like = CUT) -> Rewrite:
    """To keep a cache's length, exporters cut off the rows that they have just appended."""
    joined = op.Concat(old, new, axis=axis)
    return cut(joined, *bounds).to(part_taken(cut, old, new, axis)).pays_if(old.is_in_loop)


@computed
def each_cut(cut: Node, xs: list[Value], axis: int) -> Expr:
    index = cut.index
    require(all(isinstance(item, slice) for item in index), "the slice changes the rank")
    require(index[axis] == WHOLE, "it leaves out some of the stacked tensors")
    require(all(x.same_shape(xs[0]) or x.shape[1:] == xs[0].shape[1:] for x in xs), "they differ")
    return op.Pack(*(indexed(x, without(index, axis)) for x in xs), axis=axis)


@computed
def are_joined(xs: list[Value]) -> bool:
    return all(x.is_in_loop and x.node("ConcatV2") for x in xs)


@loops(
    EXACT,
    example=case(xs=_GROWN, axis=0, **_cutting(slice(None, -1), 2)),
    declines=case(xs=_GROWN, axis=2, **_cutting(slice(None, -1), 2)),
)
def cut_before_pack(xs: Many, axis: Axis, bounds: Many, cut: Like = CUT) -> Rewrite:
    return cut(op.Pack(*xs, axis=axis), *bounds).to(each_cut(cut, xs, axis)).pays_if(are_joined(xs))


@computed
def by_parts(f: Node, old: Value, new: Value, axis: int) -> Expr:
    x, rank = f.inputs[0], f.inputs[1].rank
    require(axis >= rank - 2 and not f["adj_x"], "they are joined along the batch")
    if (axis == rank - 1) != f["adj_y"]:
        return op.Concat(f(x, old), f(x, new), axis=-1)
    shares = op.SplitV(x, [-1, int(new.shape[axis])], -1, num_split=2)
    return f(shares[0], old) + f(shares[1], new)


@loops(
    ROUNDING,
    example=[
        case(x=f32[2, 1, 3], old=_state(_OLD), new=_NEW, axis=1, f=op.BatchMatMulV2(adj_y=True)),
        case(x=f32[2, 1, 5], old=_state(f32[2, 4, 3]), new=_NEW, axis=-2, f="BatchMatMulV2"),
    ],
    declines=case(x=f32[4, 1, 1], old=_state(_NEW), new=_NEW, axis=0, f="BatchMatMulV2"),
)
def product_by_parts(
    x: Tensor, old: Tensor, new: Tensor, axis: Axis, f: Like = like("BatchMatMulV2")
) -> Rewrite:
    """Attention then reads a long cache without a copy that has the new row appended."""
    joined = op.Concat(old, new, axis=axis)
    rewrite = f(x, joined).to(by_parts(f, old, new, axis)).when(x.dtype.is_full_precision)
    return rewrite.pays_if(old.is_in_loop)


@computed
def updated_before(write: Node, x: Value, perm: list[int]) -> Expr:
    _, *box, rows = write.inputs
    masks, back = dict(write.attrs), inverse(perm)
    is_plain = not any(masks[f"{kind}_mask"] for kind in ("ellipsis", "new_axis", "shrink_axis"))
    require(is_plain and all(v.shape == (rows.rank,) == (len(perm),) for v in box), "it is no box")
    for key in ("begin_mask", "end_mask"):
        masks[key] = sum((masks[key] >> at & 1) << axis for at, axis in enumerate(perm))
    turned = (op.GatherV2(vector, back, 0) for vector in box)
    return op.Transpose(write(x, *turned, op.Transpose(rows, back), **masks), perm)


_BOX = {"begin": [0, 0, 1], "end": [2, 0, 2], "strides": [1, 1, 1]}


@loops(
    EXACT,
    example=case(
        x=f32[4, 2, 3],
        p=[1, 2, 0],
        rows=f32[2, 3, 1],
        write=op.TensorStridedSliceUpdate(end_mask=2),
        **_BOX,
    ),
)
def transpose_after_update(
    x: Tensor,
    p: Const,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    rows: Tensor,
    write: Like = like("TensorStridedSliceUpdate"),
) -> Rewrite:
    updated = write(op.Transpose(x, p), begin, end, strides, rows)
    return updated.to(updated_before(write, x, permutation(p)))


@loops(
    EXACT,
    example=case(x=_state(f32[2, 3, 4]), p=[1, 2, 0], rows=f32[3, 1, 2], axis=1),
    declines=case(x=_state(f32[2, 3, 4]), p=[1, 2, 0], rows=f32, axis=1),
)
def transpose_after_append(x: Tensor, p: Const, rows: Tensor, axis: Axis) -> Rewrite:
    perm = permutation(p)
    joined = op.Concat(x, op.Transpose(rows, inverse(perm)), axis=perm[axis])
    appended = op.Concat(op.Transpose(x, p), rows, axis=axis).to(op.Transpose(joined, p))
    return appended.when(rows.rank == p.size).pays_if(x.is_in_loop)
