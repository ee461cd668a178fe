"""Subsampling, moved earlier until a convolution takes it as a stride.

It is spelled as an average over one pixel: StridedSlice is ten times slower, and MaxPool hides NaN.
"""

from dataclasses import replace

from rewrites.language import *
from rewrites.language.slicing import WHOLE
from rewrites.layers.samples import CONV_OP, DEPTHWISE_OP, HALVING, IMAGE
from rewrites.layers.weighted import DEPTHWISE, Layer
from rewrites.layers.windows import placement, windows_of
from rewrites.ops import BINARY, PLANAR, STEEP, UNARY

earlier = RuleSet("subsample_earlier", level=2, priority=Phase.REORDERING)

PIXEL = (1, 1, 1, 1)
PIXELWISE = like((UNARY | BINARY) - STEEP - {"Cast"}, "BiasAdd", "AddN")
"""The average flushes a denormal, which would make Lgamma of it infinite."""

_HALVED = op.AvgPool(ksize=PIXEL, strides=HALVING, padding="VALID")


@computed
def subsampled(x: Expr, strides: tuple[int, ...]) -> Op:
    return op.AvgPool(x, ksize=PIXEL, strides=strides, padding="VALID")


@computed
def subsamples(node: Node) -> bool:
    """Whether it reads nothing but the pixels on a coarser grid."""
    if node.op not in ("AvgPool", "Conv2D") or set(node["strides"]) == {1}:
        return False
    taps = node["ksize"] if node.op == "AvgPool" else node.inputs[1].shape[:2]
    is_plain = node["padding"] != "EXPLICIT" and node["data_format"] == "NHWC"
    is_spatial = node["strides"][0] == node["strides"][3] == 1
    return is_plain and is_spatial and set(taps) == {1} and node.inputs[0].dtype == "float32"


@computed
def is_only_subsampled(x: Value) -> bool:
    """Whether the full image would go, as far as can be told from the original graph."""
    return sole_reader(x) or read_only_by(x, subsamples)


@earlier(
    ROUNDING,
    example=case(x=IMAGE, w=f32[1, 1, 3, 2], conv=CONV_OP(strides=HALVING)),
    declines=case(x=IMAGE, w=f32[2, 2, 3, 2], conv=CONV_OP(strides=HALVING)),
)
def stride_as_subsampling(x: Tensor, w: Tensor, conv: Like = like("Conv2D")) -> Rewrite:
    dense = conv(subsampled(x, conv["strides"]), w, strides=PIXEL)
    return conv(x, w).to(dense).when(subsamples(conv))


@earlier(
    ROUNDING,
    example=case(x=IMAGE, w=f32[1, 1, 3, 2], conv=CONV_OP(), pool=_HALVED),
    declines=case(x=IMAGE, w=f32[3, 3, 3, 2], conv=CONV_OP(), pool=_HALVED),
)
def subsampling_as_stride(
    x: Tensor, w: Const, conv: Like = like("Conv2D"), pool: Like = like("AvgPool")
) -> Rewrite:
    rewrite = conv(pool(x), w).to(conv(x, w, strides=pool["strides"]))
    is_pointwise = computed(Layer.of)(conv).is_pointwise
    return rewrite.when(subsamples(pool), conv["strides"] == PIXEL, is_pointwise)


@computed
def on_fewer_pixels(f: Node, pool: Node) -> Op:
    require(f.attrs.get("data_format", "NHWC") == "NHWC", "the channels are not last")
    operands: list[Expr] = []
    for x in f.inputs:
        is_flat = all(size == 1 for size in x.shape[-3:-1])
        is_full = x.rank == 4 and x.shape[1:3] == f.output.shape[1:3] and x.dtype == "float32"
        require(is_flat or is_full, "an operand is broadcast over a part of the image")
        operands.append(x if is_flat else subsampled(x, pool["strides"]))
    return f(*operands)


@earlier(
    ROUNDING,
    example=[
        case(xs=[IMAGE], f="Relu", pool=_HALVED),
        case(xs=[IMAGE, f32[3]], f="BiasAdd", pool=_HALVED),
        case(xs=[f32[2, 5, 6, 3], f32[2, 5, 6, 1]], f="Mul", pool=_HALVED),
    ],
    declines=[
        case(xs=[IMAGE, f32[6, 3]], f="Mul", pool=_HALVED),
        case(xs=[IMAGE], f="Lgamma", pool=_HALVED),
    ],
)
def subsample_operands(xs: Many, f: Like = PIXELWISE, pool: Like = like("AvgPool")) -> Rewrite:
    rewrite = pool(f(*xs)).to(on_fewer_pixels(f, pool))
    return rewrite.when(subsamples(pool)).pays_if(is_only_subsampled(f.output))


@computed
def with_longer_strides(conv: Node, pool: Node) -> Op:
    require(pool.output != conv.output, "the image is one pixel, whatever the strides")
    steps = zip(windows_of(conv), pool["strides"][1:3], strict=True)
    windows = [replace(window, stride=window.stride * step) for window, step in steps]
    require(set(conv["dilations"]) == {1}, "no kernel takes both strides and dilations")
    require(conv.op != DEPTHWISE or windows[0].stride == windows[1].stride, "the strides differ")
    return Layer.of(conv)(conv.inputs[0], **placement(conv, windows))


@earlier(
    ROUNDING,
    example=[
        case(x=IMAGE, w=f32[3, 3, 3, 2], conv=CONV_OP(), pool=_HALVED),
        case(x=f32[1, 5, 7, 3], w=f32[3, 3, 3, 1], conv=DEPTHWISE_OP(), pool=_HALVED),
    ],
    declines=case(x=IMAGE, w=f32[3, 3, 3, 1], conv=DEPTHWISE_OP(), pool=_HALVED),
)
def subsample_into_conv(
    x: Tensor, w: Const, conv: Like = like(PLANAR), pool: Like = like("AvgPool")
) -> Rewrite:
    rewrite = pool(conv(x, w)).to(with_longer_strides(conv, pool))
    return rewrite.when(subsamples(pool)).pays_if(is_only_subsampled(conv.output))


@computed
def slice_as_subsampling(cut: Node) -> Op:
    x, index = cut.inputs[0], cut.index
    require(x.dtype == "float32" and x.rank == len(index) == 4, "it slices no image")
    steps = [i.step for i in index if isinstance(i, slice) and i.start is None is i.stop]
    is_grid = len(steps) == 4 and index[0] == index[3] == WHOLE and min(steps) > 0
    require(is_grid and max(steps) > 1, "it takes no grid of pixels")
    require(all(int(size) > 0 for size in x.shape[1:]), "the image is empty")
    return subsampled(x, tuple(steps))


_EVERY = op.StridedSlice(begin_mask=15, end_mask=15)


@earlier(
    ROUNDING,
    cpu_only=True,
    example=case(x=IMAGE, bounds=[[0] * 4, [0] * 4, HALVING], cut=_EVERY),
    declines=case(x=IMAGE, bounds=[[0] * 4, [0] * 4, [1, 2, 2, 2]], cut=_EVERY),
)
def strided_slice_as_pool(x: Tensor, bounds: Many, cut: Like = like("StridedSlice")) -> Rewrite:
    return cut(x, *bounds).to(slice_as_subsampling(cut))
