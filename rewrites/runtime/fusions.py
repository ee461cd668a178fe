"""The groups of nodes that the runtime turns into one kernel."""

from math import prod
from typing import Any as Pattern

from rewrites.language import *
from rewrites.language.families import NOT_REGROUPED
from rewrites.layers.samples import CONV_OP, DEPTHWISE_OP
from rewrites.ops import names
from rewrites.runtime.entries import BOTH, FUSED, ONEDNN, RuntimeRewrite
from rewrites.runtime.hazards import RECTIFIERS, pads_explicitly
from rewrites.runtime.parts import SUM


def _inner(ops: Pattern, *inputs: Pattern, priced_as: str = "") -> Op:
    """A part that loses its own kernel. A number among its inputs need only be close."""
    operands = [near(x, 1e-5) if isinstance(x, float) else x for x in inputs]
    is_symmetric = ops in (SUM, "Mul")
    part = CommutativeOp(ops, *operands) if is_symmetric else Op(ops, *operands)
    part.priced_as = names(priced_as)
    return part


def _has_channel_constant(node: Node) -> bool:
    channels = node.output.example_shape[-1:]
    shapes = (x.example_shape for x in node.inputs if x.is_const)
    return any((prod(shape),) == shape[-1:] == channels for shape in shapes)


def _is_scaling(node: Node) -> bool:
    return _has_channel_constant(node) or any(x.is_const and x.size == 1 for x in node.inputs)


def _biased(layer: Pattern) -> Op:
    return Op("BiasAdd", layer, Any())


def _shifted(layer: Pattern) -> Expr:
    added = _inner(SUM, layer, Any(), priced_as="BiasAdd").where(_has_channel_constant)
    return one_of(_biased(layer), added)


def _kept(x: Pattern, y: Pattern) -> Op:
    """A product whose factors the runtime leaves where they are."""
    product = _inner("Mul", x, y)
    product.attrs[NOT_REGROUPED] = True
    return product


def _hard_swish(x: Pattern) -> Expr:
    return _kept(Op("Relu6", _inner(SUM, x, 3.0)), _inner("Mul", x, 1 / 6))


def _gelu(x: Pattern) -> Expr:
    cubic = _inner(SUM, _kept(_kept(x, 0.044715), _inner("Square", x)), x)
    by_tanh = _kept(_kept(_inner(SUM, Op("Tanh", _kept(cubic, 0.797885)), 1.0), 0.5), x)
    scaled = one_of(_inner("Mul", x, 0.5**0.5), _inner("RealDiv", x, 2**0.5))
    erf = _inner("Erf", scaled, priced_as="Tanh")
    erfc = _inner("Erfc", _inner("Mul", _inner("Neg", x), 0.5**0.5), priced_as="Tanh")
    gate = one_of(_inner(SUM, erf, 1.0), erfc)
    halved_last = _inner("Mul", _inner("Mul", _inner(SUM, erf, 1.0), 0.5), x)
    return one_of(_inner("Mul", gate, _inner("Mul", x, 0.5)), halved_last, by_tanh)


_MATMUL, _CONV = Op("MatMul"), Op("Conv2D")
_DEPTHWISE = Op("DepthwiseConv2dNative").where(lambda conv: not pads_explicitly(conv))
_SCALED = _inner("Mul", Op("Conv2D", Any(), Const()), Any()).where(_is_scaling)
_PADDED = Op("Conv2D", _inner("Pad"), Any(), attrs={"padding": "VALID"})
_PLAIN = _biased(one_of(_MATMUL, _CONV, _SCALED))
_DENSE, _CHANNELWISE = _shifted(_MATMUL), _shifted(_DEPTHWISE)
_LAYER = _shifted(one_of(_CONV, _SCALED, _PADDED))
_RESIDUAL = CommutativeOp("AddN", _biased(_CONV), Any()).where(
    lambda node: node.inputs[0].example_shape == node.inputs[1].example_shape
)
_BARE_SWISH = _inner("Mul", Op("Sigmoid", Any("x")), Any("x"))
_SWISH = _inner("Mul", _inner("Sigmoid", _LAYER, priced_as="Elu"), _LAYER)
_ACTIVATIONS = (*RECTIFIERS, "LeakyRelu")

_IMAGE, _FILTER, _BIAS = f32[1, 6, 6, 8], f32[3, 3, 8, 8].const, f32[8].const
_C = op.BiasAdd(CONV_OP(_IMAGE, _FILTER), _BIAS)
_D = op.BiasAdd(DEPTHWISE_OP(_IMAGE, f32[3, 3, 8, 1].const), _BIAS)
_M = op.BiasAdd(f32[4, 8] @ f32[8, 8].const, _BIAS)
_BORDERED = op.Pad(_IMAGE, [[0, 0], [1, 1], [1, 1], [0, 0]])
_HARD_SWISH = op.Mul(_C * (1 / 6), op.Relu6(_C + 3.0), **{NOT_REGROUPED: True})
_EIGEN = BOTH - ONEDNN

FUSIONS = [
    RuntimeRewrite(name, pattern, FUSED, runtimes, example, way_round, dtypes=names("float32"))
    for way_round in ["extraction prices the group as one kernel, beside its other spellings"]
    for name, runtimes, pattern, example in [
        ("scaled_conv", BOTH, _SCALED, CONV_OP(_IMAGE, _FILTER) * _BIAS),
        ("biased_layer", _EIGEN, _PLAIN, _C),
        ("activated_layer", _EIGEN, Op(_ACTIVATIONS, _PLAIN), op.Relu(_M)),
        ("padded_conv", ONEDNN, _PADDED, CONV_OP(_BORDERED, _FILTER, padding="VALID")),
        ("shifted_dense", ONEDNN, _DENSE, _M),
        ("shifted_depthwise", ONEDNN, _CHANNELWISE, _D),
        ("shifted_conv", ONEDNN, _LAYER, CONV_OP(_IMAGE, _FILTER) + _BIAS),
        ("residual", ONEDNN, _RESIDUAL, op.AddN(_IMAGE, _C)),
        ("activated", ONEDNN, Op(_ACTIVATIONS, one_of(_DENSE, _LAYER, _RESIDUAL)), op.Elu(_C)),
        ("rectified_depthwise", ONEDNN, Op(RECTIFIERS, _CHANNELWISE), op.Relu6(_D)),
        ("squashed_dense", ONEDNN, Op(("Tanh", "Sigmoid"), _DENSE), op.Tanh(_M)),
        ("swish", ONEDNN, _BARE_SWISH, _IMAGE * op.Sigmoid(_IMAGE)),
        ("conv_swish", ONEDNN, _SWISH, _C * op.Sigmoid(_C)),
        ("hard_swish", ONEDNN, _hard_swish(_biased(one_of(_CONV, _DEPTHWISE))), _HARD_SWISH),
        ("gelu", ONEDNN, _gelu(_biased(_MATMUL)), (op.Erf(_M * 0.5**0.5) + 1.0) * 0.5 * _M),
    ]
]
