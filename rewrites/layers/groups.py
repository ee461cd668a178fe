"""Convolutions with a group for each channel."""

from math import inf

from rewrites.language import *
from rewrites.layers.samples import CONV_OP, IMAGE
from rewrites.layers.windows import padded_apart

grouped = RuleSet("grouped_to_depthwise", level=2, priority=Phase.SIMPLIFYING)


@computed
def depthwise(conv: Node) -> Expr:
    x, w = conv.inputs
    require(conv["data_format"] == "NHWC" and x.dtype.is_floating, "it is no NHWC image of floats")
    (height, width, depth, outputs), channels = w.shape, int(x.shape[3])
    require(depth == 1 < channels and outputs % channels == 0, "the groups are not single channels")
    require(set(conv["dilations"]) == {1}, "the depthwise kernel ignores dilations")
    require(conv["strides"][1] == conv["strides"][2], "the depthwise kernel needs equal strides")
    source, padding = padded_apart(conv)
    filters = op.Reshape(w, [height, width, channels, outputs // channels])
    return op.DepthwiseConv2dNative(source, filters, strides=conv["strides"], padding=padding)


@computed
def ignores_padding(conv: Node) -> bool:
    w = conv.inputs[1]
    return conv["padding"] == "VALID" or (w.is_const and w.magnitude < inf)


@grouped(
    ROUNDING,
    example=[
        case(x=IMAGE, w=f32[3, 3, 1, 3].const, conv=CONV_OP()),
        case(x=IMAGE, w=f32[3, 2, 1, 6], conv=CONV_OP(strides=[1, 2, 2, 1], padding="VALID")),
    ],
    declines=[
        case(x=f32[1, 5, 5, 4], w=f32[3, 3, 2, 4].const, conv=CONV_OP()),
        case(x=IMAGE, w=f32[3, 3, 1, 3].const, conv=CONV_OP(dilations=[1, 2, 2, 1])),
        case(x=IMAGE, w=f32[3, 3, 1, 3], conv=CONV_OP()),
    ],
)
def grouped_to_depthwise(x: Tensor, w: Tensor, conv: Like = like("Conv2D")) -> Rewrite:
    """Taken whatever it costs: this kernel is made for them, and needs no XLA.

    One kernel multiplies the padding and another skips it, which shows if a weight is not finite.
    """
    rewrite = conv(x, w).to(depthwise(conv)).one_way()
    return rewrite.when(ignores_padding(conv))
