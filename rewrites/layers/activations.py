"""Activations and residual sums, in the spellings that the runtime fuses into the layer before."""

from math import pi, sqrt

import numpy as np

from rewrites.language import *
from rewrites.language.families import NOT_REGROUPED
from rewrites.layers.downstream import is_real_sum, meets_steep_op
from rewrites.layers.samples import CONV_OP
from rewrites.layers.weighted import Layer
from rewrites.ops import DENSE, PLANAR

lean = RuleSet("lean_activations", level=2, priority=Phase.LEAN_FORMS)
fused = RuleSet("fused_forms", level=2, priority=Phase.KERNEL_FORMS)

_X = f32[2, 3]


@lean(
    ROUNDING,
    example=[
        case(product_of=_X * (op.Relu6(_X + 3.0) / 6.0)),
        case(product_of=_X * op.Relu6(3.0 + _X) * (1 / 6)),
    ],
    declines=case(product_of=_X * (op.Relu6(_X + 2.0) / 6.0)),
)
def lean_hard_swish(x: Tensor, out: Result) -> Rewrite:
    """One spelling for all. The sixth comes first: `gate * x` could overflow."""
    gate = op.Relu6(x + 3.0)
    return product_of(x, gate, scale=1 / 6).to(x * (1 / 6) * gate).when(out.dtype == "float32")


@computed
def sixth_of(layer: Node, bias: Value, out: Value) -> Op:
    weighted = Layer.of(layer)
    require(weighted.axis == -1, "the channels are not last")
    weights = weighted.scaling_outputs(np.full(weighted.outputs, 1 / 6), out)
    return op.BiasAdd(weighted(weighted.x, weights), bias * (1 / 6))


_DENSE = {"x": _X, "bias": f32[2], "layer": "MatMul"}


@lean(
    ROUNDING,
    priority=Phase.INPUT_SCALING,
    cpu_only=True,
    example=case(w=f32[3, 2], **_DENSE),
    declines=case(w=[[2e-38, 1.0]] * 3, **_DENSE),
)
def clipped_hard_swish(
    x: Tensor, w: Const, bias: Const, out: Result, layer: Like = like(PLANAR, DENSE)
) -> Rewrite:
    """Where it is not fused, the layer before takes the sixth, and the one after the six."""
    h, sixth = op.BiasAdd(layer(x, w), bias), sixth_of(layer, bias, out)
    clipped = sixth * op.ClipByValue(sixth + 0.5, 0.0, 1.0) * 6.0
    return (h * (1 / 6) * op.Relu6(h + 3.0)).to(clipped).when(w.dtype == "float32")


_WIDE = f32[2, 16]
_GELU = 0.5 * _WIDE * op.Erfc(-_WIDE * sqrt(0.5))


@lean(
    ROUNDING,
    priority=Phase.ACTIVATIONS,
    example=case(product_of=_GELU, w=f32[16, 2], layer="MatMul"),
    declines=[
        case(product_of=op.Erfc(_X) * _X, w=f32[3, 2], layer="MatMul"),
        case(product_of=_GELU, w=[[1.0, 1.0]] + [[0.0, 1.0]] * 15, layer="MatMul"),
    ],
)
def gelu_by_erf(x: Tensor, w: Const, out: Result, layer: Like = like(PLANAR, DENSE)) -> Rewrite:
    """Erf is the cheaper kernel, but loses the digits of gelu's tail, which is close to zero.

    That is no more than rounding only within a sum, so a layer must follow that mixes channels.
    """
    gelu = product_of(x, op.Erfc(product_of(x, scale=-sqrt(0.5))), scale=0.5)
    by_erf = (op.Erf(x * sqrt(0.5)) + 1.0) * 0.5 * x
    rewrite = layer(gelu, w).to(layer(by_erf, w)).simplifying()
    return rewrite.when(w.dtype == "float32", is_real_sum(layer), ~meets_steep_op(out))


CUBIC, SLOPE = 0.044715, sqrt(2 / pi)


def _kept(x: Expr, y: Expr | float) -> Op:
    return op.Mul(x, y, **{NOT_REGROUPED: True})


@lean(
    ROUNDING,
    priority=Phase.ACTIVATIONS,
    cpu_only=True,
    example=case(product_of=0.5 * _X * (1.0 + op.Tanh(SLOPE * (_X + CUBIC * _X**3.0)))),
    declines=case(product_of=0.5 * _X * (1.0 + op.Tanh(SLOPE * (_X + 0.04 * _X**3.0)))),
)
def lean_tanh_gelu(x: Tensor, out: Result) -> Rewrite:
    """In six passes instead of nine, or in the one grouping that oneDNN always fuses.

    Whether it fuses the usual one depends on the alphabetical order of the nodes' names.
    """
    cube = one_of(product_of(x**3.0, scale=CUBIC), product_of(x, op.Square(x), scale=CUBIC))
    gelu = product_of(x, op.Tanh(product_of(x + cube, scale=SLOPE)) + 1.0, scale=0.5)
    by_sigmoid = x * op.Sigmoid(x * (op.Square(x) * (2 * SLOPE * CUBIC) + 2 * SLOPE))
    gate = op.Tanh(_kept(x + _kept(_kept(x, CUBIC), op.Square(x)), SLOPE)) + 1.0
    rewrite = gelu.to(either(by_sigmoid, _kept(_kept(gate, 0.5), x)))
    return rewrite.when(out.dtype == "float32", ~meets_steep_op(out))


@fused(
    ROUNDING,
    cpu_only=True,
    example=case(x=f32[2, 4, 4, 3], w=f32[1, 1, 3, 3], b=f32[3], y=f32[2, 4, 4, 3], conv=CONV_OP()),
    declines=case(x=f32[2, 4, 4, 3], w=f32[1, 1, 3, 3], b=f32[3], y=f32[4, 3], conv=CONV_OP()),
)
def residual_as_add_n(
    x: Tensor, w: Const, b: Const, y: Tensor, conv: Like = like("Conv2D")
) -> Rewrite:
    """oneDNN fuses an AddV2 only if the batch size is known, but an AddN always."""
    layer = op.BiasAdd(conv(x, w), b)
    return (layer + y).to(op.AddN(layer, y)).when(y.same_shape(layer), y.dtype == "float32")
