"""A 1x1 convolution commutes with what mixes only pixels, so it can run on the smaller image."""

from math import prod

from rewrites.language import *
from rewrites.language.dims import reshape_target
from rewrites.layers.downstream import meets_steep_op
from rewrites.layers.samples import CONV_OP, HALVING, IMAGE, STILL
from rewrites.layers.weighted import HEADROOM, Layer
from rewrites.layers.windows import pools_pixels
from rewrites.ops import RESIZES, names
from rewrites.runtime.hazards import takes_bias

pointwise = RuleSet("move_pointwise_conv", level=2, priority=Phase.REORDERING)

AVERAGES = RESIZES | names("AvgPool Mean")
"""Each pixel of the result is a weighted average of pixels, with weights that add up to one."""

MAX_BIAS = 32
"""A larger bias may be there to cancel digits, which an average before it would have lost."""

SMALL = 2**21
"""Beside so many multiplications, the time to call a kernel still counts."""

_POOL = op.AvgPool(ksize=[1, 2, 2, 1], strides=HALVING, padding="VALID")
_BLUR = op.AvgPool(ksize=[1, 3, 3, 1], strides=STILL, padding="SAME")


@computed
def keeps_pixels(conv: Node) -> bool:
    is_still = conv.inputs[1].shape[:2] == (1, 1) and set(conv["strides"]) == {1}
    return is_still and Layer.of(conv).is_pointwise


@computed
def mixes_only_pixels(mix: Node) -> bool:
    x = mix.inputs[0]
    if x.rank != 4 or not x.dtype.is_full_precision or x.dtype != mix.output.dtype:
        return False
    if mix.op == "Mean":
        return mix["keep_dims"] and {axis % 4 for axis in mix.inputs[1].ints} <= {1, 2}
    return mix.op in RESIZES or pools_pixels(mix)


@computed
def shrinks(mix: Node) -> bool:
    before, after = mix.inputs[0].example_shape, mix.output.example_shape
    return after[1] * after[2] < before[1] * before[2]


@pointwise(
    ROUNDING,
    example=case(x=IMAGE, w=f32[1, 1, 3, 2], rest=[], conv=CONV_OP(), mix=_POOL),
    declines=case(x=IMAGE, w=f32[3, 3, 3, 2], rest=[], conv=CONV_OP(), mix=_POOL),
)
def average_before_conv(
    x: Tensor, w: Const, rest: Many, conv: Like = like("Conv2D"), mix: Like = like(AVERAGES)
) -> Rewrite:
    rewrite = mix(conv(x, w), *rest).to(conv(mix(x, *rest), w))
    return rewrite.when(keeps_pixels(conv), mixes_only_pixels(mix)).pays_if(shrinks(mix))


@pointwise(
    ROUNDING,
    example=[
        case(x=IMAGE, w=f32[1, 1, 3, 2], rest=[], conv=CONV_OP(), mix=_BLUR),
        case(x=IMAGE, w=f32[1, 1, 3, 4], rest=[[8, 9]], conv=CONV_OP(), mix="ResizeBilinear"),
    ],
    declines=case(x=IMAGE, w=f32[1, 1, 3, 2], rest=[], conv=CONV_OP(), mix=_POOL),
)
def conv_before_average(
    x: Tensor, w: Const, rest: Many, conv: Like = like("Conv2D"), mix: Like = like(AVERAGES)
) -> Rewrite:
    """Before the image is enlarged, or so that fewer channels are averaged."""
    rewrite = conv(mix(x, *rest), w).to(mix(conv(x, w), *rest))
    guards = keeps_pixels(conv), mixes_only_pixels(mix), w.magnitude < HEADROOM
    return rewrite.when(*guards).pays_if(~shrinks(mix))


@pointwise(
    ROUNDING,
    example=case(x=IMAGE, b=f32[3], rest=[], mix=_POOL),
    declines=case(x=IMAGE, b=f32[3], rest=[], mix=_BLUR),
)
def average_before_bias(
    x: Tensor, b: Const, rest: Many, out: Result, mix: Like = like(AVERAGES)
) -> Rewrite:
    rewrite = mix(op.BiasAdd(x, b), *rest).to(op.BiasAdd(mix(x, *rest), b))
    guards = mixes_only_pixels(mix), b.magnitude <= MAX_BIAS, ~meets_steep_op(out)
    return rewrite.when(*guards).pays_if(shrinks(mix))


@pointwise(
    ROUNDING,
    example=case(x=IMAGE, b=f32[3], rest=[], mix=_BLUR),
    declines=case(x=IMAGE, b=f32[3], rest=[], mix=_POOL),
)
def bias_before_average(x: Tensor, b: Const, rest: Many, mix: Like = like(AVERAGES)) -> Rewrite:
    """The bias follows its convolution, to be fused with it."""
    rewrite = op.BiasAdd(mix(x, *rest), b).to(mix(op.BiasAdd(x, b), *rest))
    guards = mixes_only_pixels(mix), b.magnitude < HEADROOM, takes_bias(x)
    return rewrite.when(*guards).pays_if(~shrinks(mix))


@computed
def as_matmul(conv: Node) -> Op:
    x, w = conv.inputs
    work = prod(x.example_shape) * int(w.shape[3])
    require(0 < work <= SMALL and w.size != 0, "the call is not what it costs")
    rows = op.Reshape(x, [-1, w.shape[2]]) @ op.Reshape(w, w.shape[2:])
    return op.Reshape(rows, reshape_target(conv.output.shape))


@pointwise(
    ROUNDING,
    priority=Phase.KERNEL_FORMS,
    cpu_only=True,
    example=case(x=IMAGE, w=f32[1, 1, 3, 2], b=f32[2], conv=CONV_OP()),
    declines=case(x=IMAGE, w=f32[1, 1, 3, 2], b=f32[2], conv=CONV_OP(strides=HALVING)),
)
def pointwise_as_matmul(x: Tensor, w: Const, b: Const, conv: Like = like("Conv2D")) -> Rewrite:
    """oneDNN takes longer to set up a small fused convolution than to multiply and add apart."""
    image = conv(x, w)
    rewrite = together(image, op.BiasAdd(image, b)).to([as_matmul(conv), None])
    return rewrite.when(keeps_pixels(conv))
