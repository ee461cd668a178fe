"""Hazards of the remapper: arithmetic that oneDNN takes for one of its activations."""

from collections.abc import Iterator
from math import pi, prod

from rewrites.layers.samples import CONV_OP
from rewrites.runtime.entries import ONEDNN, WRONG, Barrier, Mark, hazard
from rewrites.runtime.parts import *

SLACK = 0.0101
"""The remapper takes a constant for the usual one if the two are at most 0.01 apart."""

_DIGITS = {"float16": 1e-3, "bfloat16": 8e-3}
"""How far off a constant may be, as a share, and still be the usual one. Others have five."""


@computed
def _share_node(x: Loaded, y: Loaded) -> bool:
    return x.source[0] == y.source[0] and x.dtype in ("float32", "float16", "bfloat16")


@unless
def _is_no_leaky_relu(x: Loaded, y: Loaded, path: tuple[tuple[Node, int], ...]) -> bool:
    slope = prod(factor_of(node) or 0 for node, _ in path)
    factors = [factor for node, _ in path for factor in node.inputs if factor.is_const]
    fits = all(factor.broadcasts_into(x) for factor in factors)
    return not path or slope < 0 or (slope <= 1 and fits and not on_later_port(x, y))


_X = f32[3, 4]


@hazard(WRONG, ONEDNN, Barrier("product"), example=op.Maximum(_X, _X * 1.5))
def false_leaky_relu(x: Tensor, y: Tensor, path: Through = scalings()) -> Expr:
    """`max(x, a*x)` becomes a LeakyRelu even if `a` is above 1 or widens, or `x` a later output."""
    top = CommutativeOp("Maximum", named("product", path(x)), y)
    return top.where(_share_node(x, y), _is_no_leaky_relu(x, y, path))


def _around(gate: Node, layer: Value, ops: tuple[str, ...]) -> list[Node]:
    """The nodes of these ops that hang together with the gate, after the layer."""
    found = {gate.output: gate}
    pending = [gate]
    while pending and len(found) < MAX_STEPS:
        node = pending.pop()
        below = [n for x in node.inputs if x != layer and not x.is_const for n in x.nodes(*ops)]
        for other in below + (node.output.readers if sole_reader(node.output) else []):
            is_part = other.op in PRODUCT or _is_of_layer(other, layer, found)
            if other.op in ops and is_part and other.output not in found:
                found[other.output] = other
                pending.append(other)
    return list(found.values())


def _is_of_layer(node: Node, layer: Value, found: dict[Value, Node]) -> bool:
    """Not a residual, by which the next block would be reached."""
    return any(x == layer or x.is_const for x in node.inputs) or node.output in found


def _numbers(nodes: list[Node], layer: Value) -> Iterator[float]:
    """Each term and factor, and those of one product together, as folding would leave them."""
    for node in nodes:
        if node.op in PRODUCT:
            yield abs(prod(factor_of(n) or 1 for n in _around(node, layer, (*PRODUCT, "Neg"))))
        if len(node.inputs) == 2:
            yield abs(factor_of(node) or 0)


@computed
def _is_bent(gate: Value, layer: Value, rank: int, *usual: float) -> bool:
    """Whether a constant of the activation is near a usual one but not equal, or widens."""
    nodes = _around(gate.nodes()[0], layer, (*SUM, *PRODUCT, "Neg"))
    if any(x.is_const and x.rank > rank for node in nodes for x in node.inputs):
        return True
    share = _DIGITS.get(layer.dtype, 3e-5)
    return any(
        share * u < abs(number - u) < SLACK for number in _numbers(nodes, layer) for u in usual
    )


_DENSE = op.BiasAdd(f32[3, 5] @ f32[5, 4].const, f32[4].const)


@hazard(WRONG, ONEDNN, Mark("gate"), example=(op.Erf(_DENSE * 0.5**0.5) + 1.0) * 0.509 * _DENSE)
def false_gelu(out: Result) -> Expr:
    """A dense layer is fused with a gelu whose constants are up to 0.01 off, or widen."""
    layer = shifted("MatMul")
    erf = Op(("Erf", "Erfc"), scalings()(layer), alias="gate")
    tanh = Op("Tanh", scalings()(CommutativeOp(SUM, layer, Op(PRODUCT))), alias="gate")
    return one_of(
        erf.where(_is_bent(out, layer, 2, 0.5**0.5, 1, 0.5)),
        tanh.where(_is_bent(out, layer, 2, (2 / pi) ** 0.5, 0.044715, 1, 0.5)),
    )


_LOW = op.BiasAdd(f32[3, 5].between(-0.01, 0.01) @ f32[5, 4].const, f32[4].between(-7, -6).const)


@hazard(WRONG, ONEDNN, Mark("gate"), example=op.Log(op.Abs(0.5 * _LOW * op.Erfc(-_LOW * 0.5**0.5))))
def gelu_tail(out: Result) -> Expr:
    """The fused gelu is 0 far below zero, where one spelled with Erfc still has all its digits."""
    return Op("Erfc", scalings()(shifted("MatMul")), alias="gate").where(nears_pole(out))


_CONV = op.BiasAdd(CONV_OP(f32[2, 4, 4, 3], f32[2, 2, 3, 4].const), f32[4].const)


@hazard(WRONG, ONEDNN, Mark("gate"), example=_CONV * op.Relu6(_CONV + 3.0) * 0.16)
def false_hard_swish(out: Result, three: Const) -> Expr:
    """A convolution is fused with a hard swish whose constants are up to 0.01 off, or widen."""
    layer = shifted("Conv2D", "DepthwiseConv2dNative")
    gate = Op("Relu6", CommutativeOp(SUM, layer, three), alias="gate")
    return gate.where(_is_bent(out, layer, 4, 1 / 6, 3))
