"""Spellings that steer oneDNN's fusions: around those that hurt, and into one that is missed."""

from functools import reduce
from math import prod

from rewrites.language import *
from rewrites.language.families import NOT_REGROUPED
from rewrites.layers.samples import CONV, DEPTHWISE_OP, IMAGE
from rewrites.ops import PLANAR

steering = RuleSet("fusion_steering", level=2, priority=Phase.STEERING)

MANY_LAYERS = 8
"""With fewer, the few microseconds are not worth the form that converters and readers expect."""

MUCH_WORK = 2**22
"""From so many multiplications on, what counts is which kernel is the quicker on the CPU."""


@computed
def is_worth_it(x: Value, w: Value) -> bool:
    is_large = prod(x.example_shape[:1]) * int(w.size) >= MUCH_WORK
    require(is_large or x.count_in_graph("MatMul") >= MANY_LAYERS, "the model has few dense layers")
    return True


_DEEP = reduce(lambda x, _: x @ f32[3, 3].const, range(MANY_LAYERS), op.Neg(f32[None, 3]))
_LAYER = {"w": f32[3, 2].const, "bias": f32[2].const, "layer": "MatMul"}


@steering(
    EXACT,
    cpu_only=True,
    example=[case(x=_DEEP, add=add, **_LAYER) for add in ("BiasAdd", "AddV2")],
    declines=case(x=f32[None, 3], add="BiasAdd", **_LAYER),
)
def subtract_negated_bias(
    x: Tensor,
    w: Const,
    bias: Const,
    layer: Like = like("MatMul"),
    add: Like = like("BiasAdd", "AddV2"),
) -> Rewrite:
    """The fused kernel starts slowly, copies weights that steps share, and lags on AVX2."""
    product = layer(x, w)
    rewrite = add(product, bias).to(product - (-bias.value))
    return rewrite.when(x.dtype == "float32", bias.rank == 1).pays_if(is_worth_it(x, w))


_SUMMED = {"x": IMAGE, "w": f32[3, 3, 3, 1].const, "bias": f32[3].const, "layer": DEPTHWISE_OP()}


@steering(
    EXACT,
    cpu_only=True,
    example=case(y=op.Neg(IMAGE), **_SUMMED),
    declines=case(y=f32[6, 3], **_SUMMED),
)
def subtract_bias_before_sum(
    x: Tensor, w: Tensor, bias: Const, y: Tensor, layer: Like = like("MatMul", PLANAR)
) -> Rewrite:
    """Some sums of a biased layer make the runtime give up every fusion in the graph."""
    biased = op.BiasAdd(layer(x, w), bias)
    rewrite = (biased + y).to(layer(x, w) - (-bias) + y)
    return rewrite.when(y.same_shape(biased), y.dtype == "float32")


@steering(
    ROUNDING,
    cpu_only=True,
    example=case(h=op.BiasAdd(CONV, f32[4].const)),
    declines=case(h=f32[2, 3]),
)
def fusable_hard_swish(h: Tensor) -> Rewrite:
    """Only this grouping is fused, and the runtime regroups the factors unless told not to."""
    fusable = op.Mul(h * (1 / 6), op.Relu6(h + 3.0), **{NOT_REGROUPED: True})
    rewrite = (h * (1 / 6) * op.Relu6(h + 3.0)).to(fusable).when(h.dtype == "float32")
    return rewrite.pays_if(matches(h, Op("BiasAdd", Op(sorted(PLANAR)), Any())))
