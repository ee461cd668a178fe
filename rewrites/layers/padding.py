"""Zero padding that the convolution or pool after it can do by itself."""

from dataclasses import replace
from math import prod

import numpy as np

from rewrites.language import *
from rewrites.language.slicing import WHOLE, indexed
from rewrites.layers.samples import CONV_OP, DEPTHWISE_OP, HALVING, IMAGE
from rewrites.layers.weighted import DEPTHWISE, Layer
from rewrites.layers.windows import Window, padded_apart, placement, windows_of
from rewrites.ops import NON_NEGATIVE, PLANAR
from rewrites.runtime.hazards import EXPLICIT_OP, pads_explicitly

padding = RuleSet("fold_padding", level=2, priority=Phase.PADDING)

AROUND = [[0, 0], [1, 1], [1, 1], [0, 0]]
BEHIND = [[0, 0], [0, 1], [0, 1], [0, 0]]
_SHRINKING = {"strides": HALVING, "padding": "VALID"}
_POOL = {"ksize": [1, 3, 3, 1], **_SHRINKING}


def _widened(node: Node, x: Value, pads: Value) -> list[Window]:
    """The node's windows, seen from the image before it was padded."""
    require(pads.shape == (4, 2), "it pads no image")
    batch, *spatial, channels = pads.value.tolist()
    require(batch == channels == [0, 0], "it pads the batch or the channels")
    require(min(pads.ints) >= 0 and 0 not in x.shape, "there is nothing to pad")
    windows = [
        replace(w, size=size, before=w.before + before, after=w.after + after)
        for w, size, (before, after) in zip(windows_of(node), x.shape[1:3], spatial, strict=True)
    ]
    require(all(max(w.before, w.after) < w.extent for w in windows), "a window sees only padding")
    return windows


@computed
def padding_itself(conv: Node, x: Value, pads: Value) -> Expr:
    return Layer.of(conv)(x, **placement(conv, _widened(conv, x, pads)))


@padding(
    ROUNDING,
    example=[
        case(x=IMAGE, pads=AROUND, w=f32[3, 3, 3, 2], conv=CONV_OP(padding="VALID")),
        case(x=IMAGE, pads=AROUND, w=f32[3, 3, 3, 2], conv=CONV_OP(strides=HALVING)),
        case(x=IMAGE, pads=BEHIND, w=f32[3, 3, 3, 1], conv=DEPTHWISE_OP(**_SHRINKING)),
    ],
    declines=case(x=IMAGE, pads=AROUND, w=f32[3, 3, 3, 1], conv=DEPTHWISE_OP()),
)
def fold_pad_into_conv(x: Tensor, pads: Const, w: Const, conv: Like = like(PLANAR)) -> Rewrite:
    return conv(op.Pad(x, pads), w).to(padding_itself(conv, x, pads)).simplifying()


@computed
def after_own_pad(conv: Node) -> Op:
    x, valid = padded_apart(conv)
    return conv(x, conv.inputs[1], padding=valid, explicit_paddings=[])


@padding(
    ROUNDING,
    priority=Phase.SIMPLIFYING,
    cpu_only=True,
    example=case(x=IMAGE, w=f32[3, 3, 3, 1], conv=EXPLICIT_OP()),
    declines=case(x=IMAGE, w=f32[3, 3, 3, 1], conv=DEPTHWISE_OP()),
)
def pad_before_depthwise(x: Tensor, w: Const, conv: Like = like(DEPTHWISE)) -> Rewrite:
    """Taken whatever it costs: with explicit padding, oneDNN aborts once a bias comes next."""
    guards = pads_explicitly(conv), w.magnitude < np.inf
    return conv(x, w).to(after_own_pad(conv)).when(*guards).one_way()


@computed
def pooling_unpadded(pool: Node, x: Value, pads: Value) -> Expr:
    return pool(x, **placement(pool, _widened(pool, x, pads)))


@padding(
    FAST_MATH,
    example=case(x=IMAGE, f="Relu", pads=BEHIND, pool=op.MaxPool(**_POOL)),
    declines=case(x=IMAGE, f="Tanh", pads=BEHIND, pool=op.MaxPool(**_POOL)),
)
def fold_pad_into_max_pool(
    x: Tensor, pads: Const, f: Like = like(NON_NEGATIVE), pool: Like = like("MaxPool")
) -> Rewrite:
    """Where nothing is negative, a zero changes no maximum, unless it is beside only NaN."""
    return pool(op.Pad(f(x), pads)).to(pooling_unpadded(pool, f.output, pads))


@computed
def box_filter(pool: Node, x: Value, pads: Value) -> Expr:
    _, height, width, _ = pool["ksize"]
    require(pool["padding"] == "VALID" and x.dtype.is_full_precision, "it leaves some taps out")
    require(pool["strides"][1] == pool["strides"][2], "the depthwise kernel needs equal strides")
    box = np.full((height, width, int(x.shape[3]), 1), 1 / prod(pool["ksize"]))
    return Op(DEPTHWISE, x, box, attrs=placement(pool, _widened(pool, x, pads)))


@padding(
    ROUNDING,
    example=case(x=IMAGE, pads=BEHIND, pool=op.AvgPool(**_POOL)),
    declines=case(x=IMAGE, pads=BEHIND, pool=op.AvgPool(**_POOL | {"padding": "SAME"})),
)
def fold_pad_into_avg_pool(x: Tensor, pads: Const, pool: Like = like("AvgPool")) -> Rewrite:
    """The zeros count towards the average, as they do in a convolution but not in a pool."""
    return pool(op.Pad(x, pads)).to(box_filter(pool, x, pads))


@computed
def without_idle_taps(conv: Node) -> Expr:
    cuts, windows = [], []
    for w, taps in zip(windows_of(conv), conv.inputs[1].shape, strict=False):
        idle = max(min(w.before, w.after) - (max(w.size, w.count) - 1), 0)
        require(not idle or (w.extent == taps and w.stride == 1), "the taps are spread out")
        cuts.append(slice(idle, taps - idle, 1))
        before, after = w.before - idle, w.after - idle
        windows.append(Window(w.size, w.extent - 2 * idle, w.stride, before, after))
    require(any(cut.start for cut in cuts), "every tap reaches the image")
    layer = Layer.of(conv)
    return layer(layer.x, indexed(layer.w, [*cuts, WHOLE, WHOLE]), **placement(conv, windows))


@padding(
    ROUNDING,
    example=case(x=f32[None, 2, 1, 3], w=f32[5, 3, 3, 1], conv=DEPTHWISE_OP()),
    declines=case(x=f32[None, 3, 2, 3], w=f32[5, 3, 3, 1], conv=DEPTHWISE_OP()),
)
def crop_filter(x: Tensor, w: Const, conv: Like = like(PLANAR)) -> Rewrite:
    """On an image that is smaller than the filter, the outer taps see nothing but padding."""
    return conv(x, w).to(without_idle_taps(conv)).simplifying()


@computed
def with_axis(pads: Value, axis: int) -> np.ndarray:
    return np.insert(pads.value, axis, 0, axis=0)


@padding(
    EXACT,
    priority=Phase.LAYOUT,
    example=case(x=f32[None, 4, 3], pads=[[0, 0], [2, 0], [0, 0]], axis=-3),
    declines=case(x=f32[None, 4], pads=[[0, 0], [2, 0]], axis=1),
)
def pad_sequence_as_image(x: Tensor, pads: Const, axis: Axis) -> Rewrite:
    """A 1-D convolution is a 2-D one behind an ExpandDims, which would keep its padding from it."""
    padded = op.Pad(op.ExpandDims(x, axis), with_axis(pads, axis))
    return op.ExpandDims(op.Pad(x, pads), axis).to(padded).when(x.rank == 3, pads.shape == (3, 2))
