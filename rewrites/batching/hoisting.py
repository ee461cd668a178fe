"""A Pack moves above like ops. Each rule says how one kind of op takes one more axis."""

from rewrites.arithmetic.casts import movable
from rewrites.batching.stacking import inserted, is_shared, moved, operand, reshaped, stacked
from rewrites.language import *
from rewrites.language.dims import product
from rewrites.language.slicing import WHOLE, indexed, read_index
from rewrites.ops import BINARY, REDUCTIONS, ROUNDED_ALIKE, SELECTS, SOFTMAXES, UNARY

hoisting = RuleSet("pack_hoisting", level=2, priority=Phase.BATCHING)


def several(spec: Expr, count: int = 3) -> list[Expr]:
    """For examples: so many different tensors of one description."""
    return [spec[spec.shape] for _ in range(count)]  # type: ignore[attr-defined]


@computed
def differ(*operands: list[Value]) -> bool:
    """If all operands were shared, none would bring the new axis."""
    return not all(map(is_shared, operands))


def _unary(xs: Many, axis: Axis, f: Like) -> Rewrite:
    return op.Pack(*each(f(xs)), axis=axis).to(f(op.Pack(*xs, axis=axis)))


@hoisting(
    ROUNDING,
    example=case(xs=several(f32[None, 2]), axis=-1, f="Tanh"),
    declines=case(xs=several(c64[2]), axis=0, f="Tanh"),
)
def pack_unary(xs: Many, axis: Axis, f: Like = movable(UNARY - ROUNDED_ALIKE)) -> Rewrite:
    return _unary(xs, axis, f)


@hoisting(
    EXACT,
    example=case(xs=several(f32[2]), axis=0, f=op.Cast(DstT="int32")),
    declines=case(xs=several(f32[2]), axis=0, f=op.Cast(DstT="uint8")),
)
def pack_exact_unary(xs: Many, axis: Axis, f: Like = movable(UNARY & ROUNDED_ALIKE)) -> Rewrite:
    """These keep their bits, so they are batched also ahead of a Bucketize or a cast to ids."""
    return _unary(xs, axis, f)


def _binary(xs: Many, ys: Many, axis: Axis, out: Result, f: Like) -> Rewrite:
    hoisted = f(operand(xs, out, axis), operand(ys, out, axis))
    can_fail = f.attrs.get("incompatible_shape_error", True)
    return op.Pack(*each(Op(f, xs, ys)), axis=axis).to(hoisted).when(differ(xs, ys), can_fail)


@hoisting(
    ROUNDING,
    example=case(xs=several(f32[2, 3]), ys=several(f32[3]), axis=0, f="Maximum"),
    declines=case(xs=[f32[2]] * 2, ys=[f32[2]] * 2, axis=0, f="Maximum"),
)
def pack_binary(
    xs: Many, ys: Many, axis: Axis, out: Result, f: Like = like(BINARY - ROUNDED_ALIKE)
) -> Rewrite:
    return _binary(xs, ys, axis, out, f)


@hoisting(
    EXACT,
    example=[
        case(xs=several(f32[2, 3]), ys=several(f32[3]), axis=0, f="Sub"),
        case(xs=several(f32[3, 3]), ys=[f32[3]] * 3, axis=2, f="Mul"),
        case(xs=several(i32[2, 1]), ys=several(i32[()]), axis=1, f="Less"),
    ],
    declines=case(xs=[f32[2]] * 2, ys=[f32[2]] * 2, axis=0, f="Sub"),
)
def pack_exact_binary(
    xs: Many, ys: Many, axis: Axis, out: Result, f: Like = like(BINARY & ROUNDED_ALIKE)
) -> Rewrite:
    return _binary(xs, ys, axis, out, f)


@computed
def selected(f: Node, operands: list[list[Value]], out: Value, axis: int) -> Op:
    """Select aligns a vector of conditions with the first axis, and SelectV2 with the last."""
    is_elementwise = f.op != "Select" or all(c.rank in (0, out.rank - 1) for c in operands[0])
    require(is_elementwise, "it picks rows")
    require(differ(*operands), "the inputs are all the same")
    return op.SelectV2(*[operand(values, out, axis) for values in operands])


@hoisting(
    EXACT,
    example=case(cs=several(boolean[2]), xs=several(f32[3, 2]), ys=[0.0] * 3, axis=1, f="SelectV2"),
    declines=case(
        cs=several(boolean[2]), xs=several(f32[2, 2]), ys=several(f32[2, 2]), axis=0, f="Select"
    ),
)
def pack_select(
    cs: Many, xs: Many, ys: Many, axis: Axis, out: Result, f: Like = like(SELECTS)
) -> Rewrite:
    return op.Pack(*each(f(cs, xs, ys)), axis=axis).to(selected(f, [cs, xs, ys], out, axis))


@computed
def biased(add: Node, xs: list[Value], biases: list[Value], axis: int) -> Op:
    x, rank = stacked(xs, axis), xs[0].rank
    channel = rank - 1 if add["data_format"] == "NHWC" else 1
    if is_shared(biases) and axis <= channel == rank - 1:
        return op.BiasAdd(x, biases[0])
    shape = inserted([1] * (rank - 1), channel, biases[0].size)
    return x + reshaped(stacked(biases, int(axis > channel)), inserted(shape, axis, len(xs)))


_CHANNELS_FIRST = op.BiasAdd(data_format="NCHW")


@hoisting(
    EXACT,
    example=[
        case(xs=several(f32[None, 3]), biases=several(f32[3]), axis=2),
        case(xs=several(f32[2, 3]), biases=[f32[3]] * 3, axis=1),
        case(xs=several(f32[2, 3, 3]), biases=[f32[3]] * 3, axis=0, add=_CHANNELS_FIRST),
    ],
)
def pack_bias(xs: Many, biases: Many, axis: Axis, add: Like = like("BiasAdd")) -> Rewrite:
    return op.Pack(*each(Op(add, xs, biases)), axis=axis).to(biased(add, xs, biases, axis))


@computed
def along_last_axis(f: Node, xs: list[Value], axis: int) -> Expr:
    rank = xs[0].rank
    at = min(axis, rank - 1)
    return moved(f(stacked(xs, at)), rank + 1, at, axis)


@hoisting(ROUNDING, example=[case(xs=several(f32[2, 3]), axis=a, f="Softmax") for a in (0, -1)])
def pack_softmax(xs: Many, axis: Axis, f: Like = like(SOFTMAXES)) -> Rewrite:
    return op.Pack(*each(f(xs)), axis=axis).to(along_last_axis(f, xs, axis))


@computed
def reduced(f: Node, xs: list[Value], axes: tuple[int, ...], axis: int) -> Op:
    kept = [at for at in range(xs[0].rank) if f["keep_dims"] or at not in axes]
    at = kept[axis - 1] + 1 if axis else 0
    return f(stacked(xs, at), [a + (a >= at) for a in axes])


@hoisting(
    ROUNDING,
    example=[
        case(xs=several(f32[2, 3, 4]), axes=[1], axis=2, f="Sum"),
        case(xs=several(f32[2, 3]), axes=[-1], axis=1, f=op.Max(keep_dims=True)),
    ],
)
def pack_reduction(xs: Many, axes: Axes, axis: Axis, f: Like = like(REDUCTIONS)) -> Rewrite:
    return op.Pack(*each(Op(f, xs, axes)), axis=axis).to(reduced(f, xs, axes, axis))


@computed
def regrouped(xs: list[Value], out: Value, axis: int) -> Expr:
    """The new axis goes where as many elements lie before it, if there is such a place."""
    shape, before = xs[0].shape, product(out.shape[:axis])
    places = [at for at in range(len(shape) + 1) if product(shape[:at]) == before]
    if places:
        return reshaped(stacked(xs, places[0]), out.shape)
    leading = [len(xs), *out.shape[:axis], *out.shape[axis + 1 :]]
    return moved(reshaped(stacked(xs, 0), leading), out.rank, 0, axis)


@hoisting(
    EXACT,
    example=[
        case(xs=several(f32[None, 2, 3]), hows=[[-1, 6]] * 3, axis=1, f="Reshape"),
        case(xs=several(f32[2, 3]), hows=[[3, 2]] * 3, axis=1, f="Reshape"),
        case(xs=several(f32[2, 3]), hows=[-1] * 3, axis=3, f="ExpandDims"),
    ],
)
def pack_reshape(
    xs: Many, hows: Many, axis: Axis, out: Result, f: Like = like("Reshape", "ExpandDims")
) -> Rewrite:
    return op.Pack(*each(Op(f, xs, hows)), axis=axis).to(regrouped(xs, out, axis))


@hoisting(EXACT, example=case(xs=several(f32[2, 1, 3]), axis=2))
def pack_squeeze(xs: Many, axis: Axis, out: Result, squeeze: Like = like("Squeeze")) -> Rewrite:
    return op.Pack(*each(squeeze(xs)), axis=axis).to(regrouped(xs, out, axis))


@computed
def permuted(xs: list[Value], order: Value, axis: int) -> Op:
    require(sorted(order.ints) == list(range(xs[0].rank)), "that is no permutation")
    return op.Transpose(stacked(xs, 0), inserted([at + 1 for at in order.ints], axis, 0))


@hoisting(EXACT, example=case(xs=several(f32[2, 3, 4]), order=[2, 0, 1], axis=-2))
def pack_transpose(xs: Many, order: Const, axis: Axis) -> Rewrite:
    return op.Pack(*each(op.Transpose(xs, order)), axis=axis).to(permuted(xs, order, axis))


@computed
def strided(f: Node, xs: list[Value], vectors: list[Value], axis: int) -> Op:
    begin, end, strides = (vector.ints for vector in vectors)
    index = read_index(xs[0].rank, begin, end, strides, f.attrs)
    shown = [at for at, item in enumerate(index) if not isinstance(item, int)]
    place = shown[axis - 1] + 1 if axis else 0
    at = sum(item is not None for item in index[:place])
    return indexed(stacked(xs, at), inserted(index, place, WHOLE))


_CUT = {"begin": [1, 3], "end": [2, 0], "strides": [1, -2]}
_SHRINK = op.StridedSlice(shrink_axis_mask=1)


@hoisting(EXACT, example=case(xs=several(f32[3, 4, 5]), axis=1, f=_SHRINK, **_CUT))
def pack_strided_slice(
    xs: Many, begin: Const, end: Const, strides: Const, axis: Axis, f: Like = like("StridedSlice")
) -> Rewrite:
    hoisted = strided(f, xs, [begin, end, strides], axis)
    return op.Pack(*each(f(xs, begin, end, strides)), axis=axis).to(hoisted)


@computed
def per_axis(vector: Value, axis: int, neutral: object) -> list[object]:
    """An op's argument that has an entry for each axis, with one that leaves the new axis alone."""
    return inserted(vector.value.tolist(), axis, neutral)


@hoisting(EXACT, example=case(xs=several(f32[3, 4]), begin=[1, 2], size=[-1, 2], axis=1))
def pack_slice(xs: Many, begin: Const, size: Const, axis: Axis) -> Rewrite:
    hoisted = op.Slice(stacked(xs, axis), per_axis(begin, axis, 0), per_axis(size, axis, -1))
    return op.Pack(*each(op.Slice(xs, begin, size)), axis=axis).to(hoisted)


@hoisting(EXACT, example=case(xs=several(f32[2, 3]), paddings=[[1, 0], [0, 2]], axis=1))
def pack_pad(xs: Many, paddings: Const, axis: Axis) -> Rewrite:
    hoisted = op.Pad(stacked(xs, axis), per_axis(paddings, axis, [0, 0]))
    return op.Pack(*each(op.Pad(xs, paddings)), axis=axis).to(hoisted)


@hoisting(EXACT, example=case(xs=several(f32[2, 3]), multiples=[2, 1], axis=1))
def pack_tile(xs: Many, multiples: Const, axis: Axis) -> Rewrite:
    hoisted = op.Tile(stacked(xs, axis), per_axis(multiples, axis, 1))
    return op.Pack(*each(op.Tile(xs, multiples)), axis=axis).to(hoisted)


@computed
def joined_together(xs: list[Value], axis: int) -> Op | None:
    """For ops of any number of inputs, which no pattern can repeat."""
    first = xs[0].node("ConcatV2", "Pack", "AddN")
    if first is None or is_shared(xs):
        return None
    nodes = [x.node(first.op) for x in xs]
    rows = [
        n.inputs for n in nodes if n and n.is_like(first) and len(n.inputs) == len(first.inputs)
    ]
    require(len(rows) == len(xs), "not all of the inputs are alike")
    columns = [list(column) for column in zip(*rows, strict=True)]
    if first.op == "AddN":
        return op.AddN(*[stacked(column, axis) for column in columns])
    if first.op == "Pack":
        own = first["axis"] % xs[0].rank
        parts = [stacked(column, axis - (axis > own)) for column in columns]
        return op.Pack(*parts, axis=own + (axis <= own))
    own, *others = {given.ints[0] % xs[0].rank for given in columns.pop()}
    require(not others, "the axes differ")
    return op.Concat(*[stacked(column, axis) for column in columns], axis=own + (axis <= own))


@hoisting(
    ROUNDING,
    example=[
        case(xs=[op.Concat(f32[2, 1], f32[2, 3], axis=-1) for _ in range(3)], axis=1),
        case(xs=[op.Pack(f32[2, 3], f32[2, 3], axis=1) for _ in range(3)], axis=2),
        case(xs=[op.AddN(f32[2], f32[2]) for _ in range(3)], axis=1),
    ],
    declines=case(xs=[op.Concat(f32[k], f32[3 - k], axis=0) for k in (1, 2)], axis=0),
)
def pack_joins(xs: Many, axis: Axis) -> Rewrite:
    return op.Pack(*xs, axis=axis).to(joined_together(xs, axis))
