"""Dilated convolutions as `tf.nn.convolution` spells them: between SpaceToBatch and its inverse."""

from rewrites.language import *
from rewrites.layers.affine import WITH_CONSTANT
from rewrites.layers.samples import CONV_OP, IMAGE
from rewrites.layers.weighted import Layer
from rewrites.layers.windows import Window, placement, windows_of
from rewrites.ops import BATCH_NORMS, RESHAPES
from rewrites.runtime.hazards import takes_bias

dilation = RuleSet("space_to_batch_as_dilation", level=2, priority=Phase.SIMPLIFYING)

CONV = like("Conv2D")

_VALID = CONV_OP(padding="VALID")


@computed
def dilated(conv: Node, x: Value, block: Value, pads: Value, crops: Value) -> Op:
    """For an image, or for a sequence as an image of one row."""
    rates, margins = block.ints, (pads.value - crops.value).tolist()
    require(len(rates) == len(margins) == x.rank - 2 and min(crops.ints) >= 0, "they do not fit")
    image: Expr = x
    sizes = x.shape[1:-1]
    if x.rank == 3:
        image, sizes = op.ExpandDims(x, 1), (1, *sizes)
        rates, margins = [1, *rates], [[0, 0], *margins]
    windows = []
    for w, size, rate, margin in zip(windows_of(conv), sizes, rates, margins, strict=True):
        require(w.stride == 1 and not (w.before or w.after), "the convolution pads or strides")
        windows.append(Window(size, (w.extent - 1) * rate + 1, 1, *margin))
    require(set(conv["dilations"]) == {1}, "it is dilated already")
    return Layer.of(conv)(image, dilations=[1, *rates, 1], **placement(conv, windows))


_IMAGE, _NONE = {"x": IMAGE, "conv": _VALID}, [[0, 0], [0, 0]]
_PADDED = {"block": [2, 4], "pads": [[2, 2], [4, 6]], "crops": [[0, 0], [0, 2]]}


@dilation(
    ROUNDING,
    example=case(**_IMAGE, **_PADDED, w=f32[3, 3, 3, 2]),
    declines=case(**_IMAGE, block=[2, 2], pads=_NONE, crops=[[1, 0], [0, 0]], w=f32[2, 2, 3, 2]),
)
def dilate_image_conv(
    x: Tensor, block: Const, pads: Const, crops: Const, w: Const, conv: Like = CONV
) -> Rewrite:
    """Not for depthwise convolutions, whose CPU kernel ignores dilations."""
    found = op.BatchToSpaceND(conv(op.SpaceToBatchND(x, block, pads), w), block, crops)
    return found.to(dilated(conv, x, block, pads, crops)).when(x.rank == 4)


@computed
def adds_one_row(expand: Node, squeeze: Node) -> bool:
    pairs = (expand.inputs[0], expand.output), (squeeze.output, squeeze.inputs[0])
    return all(a.rank == 3 and b.shape == (a.shape[0], 1, *a.shape[1:]) for a, b in pairs)


_SEQUENCE = {"x": f32[None, 7, 3], "block": [2], "pads": [[4, 1]], "crops": [[0, 1]]}
_ROW = _SEQUENCE | {"expand": "ExpandDims", "conv": _VALID}


@dilation(
    ROUNDING,
    example=case(**_ROW, rest=[1], w=f32[1, 3, 3, 2], squeeze=op.Squeeze(squeeze_dims=[1])),
    declines=case(**_ROW, rest=[2], w=f32[3, 1, 3, 2], squeeze=op.Squeeze(squeeze_dims=[2])),
)
def dilate_sequence_conv(
    x: Tensor,
    block: Const,
    pads: Const,
    crops: Const,
    w: Const,
    rest: Many,
    conv: Like = CONV,
    expand: Like = like(RESHAPES),
    squeeze: Like = like("Squeeze"),
) -> Rewrite:
    rows = squeeze(conv(expand(op.SpaceToBatchND(x, block, pads), *rest), w))
    result = op.Squeeze(dilated(conv, x, block, pads, crops), squeeze_dims=[1])
    return op.BatchToSpaceND(rows, block, crops).to(result).when(adds_one_row(expand, squeeze))


@computed
def is_per_channel(f: Node, block: Value) -> bool:
    x, *constants = f.inputs
    is_last = f.attrs.get("data_format", "NHWC") == "NHWC" and not f.attrs.get("is_training")
    fits = (c.is_const and c.broadcasts_into(x) and set(c.shape[:-1]) <= {1} for c in constants)
    return is_last and block.size < x.rank - 1 and all(fits)


_BLOCKS = {"x": f32[4, 2, 2, 3], "block": [2, 2], "crops": [[0, 1], [0, 0]]}


@dilation(
    ROUNDING,
    example=[case(**_BLOCKS, rest=[f32[3].const], f="Mul"), case(**_BLOCKS, rest=[], f="Relu6")],
    declines=case(**_BLOCKS, rest=[f32[4, 1].const], f="Mul"),
)
def channelwise_before_batch_to_space(
    x: Tensor,
    block: Tensor,
    crops: Tensor,
    rest: Many,
    f: Like = like(WITH_CONSTANT, BATCH_NORMS, "Relu", "Relu6"),
) -> Rewrite:
    """Where the convolution stays between the two, its batch norm and activation join it there."""
    found = f(op.BatchToSpaceND(x, block, crops), *rest)
    rewrite = found.to(op.BatchToSpaceND(f(x, *rest), block, crops))
    return rewrite.when(is_per_channel(f, block), takes_bias(x))
