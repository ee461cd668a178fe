"""What the runtime gets wrong. A pattern matches unless the graph is proven to be safe.

Here are the hazards that rules, extraction or emission know of, and the list of all.
"""

from collections.abc import Iterator
from functools import partial

from rewrites.layers.samples import CONV, CONV_OP, DEPTHWISE_OP, IMAGE
from rewrites.ops import ELEMENTWISE, MOVES
from rewrites.runtime import activations, arithmetic, fetches, folding, layers, norms
from rewrites.runtime.entries import (
    AVOID,
    BOTH,
    FAILS,
    ONEDNN,
    UNFUSES,
    WRONG,
    Barrier,
    Mark,
    RuntimeRewrite,
    hazard,
)
from rewrites.runtime.parts import *

MERGED = ("Conv2D", "Pad")
"""oneDNN merges these into their only reader."""

RECTIFIERS = ("Relu", "Relu6", "Elu")


def _squeezed(layer: Expr) -> Expr:
    return one_of(layer, Op("Squeeze", layer))


@computed
def pads_explicitly(conv: Node) -> bool:
    return bool(conv["padding"] == "EXPLICIT")


EXPLICIT_OP = partial(DEPTHWISE_OP, padding="EXPLICIT", explicit_paddings=[0, 0, 1, 1, 2, 0, 0, 0])


@hazard(
    FAILS,
    ONEDNN,
    Mark("convolution"),
    way_round=AVOID,
    example=op.BiasAdd(EXPLICIT_OP(IMAGE, f32[3, 3, 3, 1].const), f32[3]),
)
def shifted_explicit_depthwise() -> Expr:
    """The fused kernel of a depthwise convolution and a bias lacks explicit padding."""
    conv = Op("DepthwiseConv2dNative", alias="convolution").where(pads_explicitly)
    return one_of(biased(_squeezed(conv)), CommutativeOp(SUM, _squeezed(conv), Any()))


def may_have_groups(conv: Node) -> bool:
    x, w = conv.inputs
    channels = -1 if conv["data_format"] == "NHWC" else 1
    return not (x.has_rank and w.has_rank and x.shape[channels] == w.shape[2])


@computed
def takes_bias(x: Value) -> bool:
    """Whether a BiasAdd may follow it."""
    return not matches(x, _GROUPED)


_GROUPED = Op("Conv2D", alias="convolution").where(may_have_groups)


@hazard(
    FAILS,
    BOTH - ONEDNN,
    Mark("convolution"),
    way_round=AVOID,
    example=op.BiasAdd(CONV_OP(f32[1, 5, 5, 4], f32[3, 3, 2, 4].const), f32[4]),
)
def biased_groups() -> Expr:
    """The fused kernel of a convolution and a bias lacks groups."""
    return biased(_squeezed(weighted(_GROUPED)))


@hazard(
    WRONG,
    BOTH,
    Mark("product"),
    way_round=AVOID,
    example=op.BiasAdd(f32[2, 0] @ f32[0, 3].const, f32[3]),
)
def biased_empty_product() -> Expr:
    """The fused kernel of a product and a bias drops the bias, or fails, if the matrix is empty."""
    product = Op("MatMul", alias="product").where(lambda node: 0 in node.inputs[1].shape)
    return biased(_squeezed(product))


@computed
def loses_padding(conv: Node, pads: Value) -> bool:
    if conv["padding"] != "VALID":
        return conv.op == "Conv3D"
    if not pads.is_const:
        return True
    channels = pads.ints[-2:] if conv["data_format"].endswith("C") else pads.ints[2:4]
    return any(pads.ints[:2]) or any(channels)


MERGING = like("Conv2D", "Conv3D")
DEEPER = [[0, 0], [1, 1], [1, 1], [0, 2]]


@hazard(
    FAILS,
    ONEDNN,
    Barrier("pad"),
    way_round="extraction takes a PadV2, unless the original's Pad was merged too",
    example=CONV_OP(op.Pad(IMAGE, DEEPER), f32[3, 3, 5, 2], padding="VALID"),
)
def stray_padding(pads: Tensor, waits: Many, conv: Like = MERGING) -> Expr:
    """Merged into a convolution, a Pad loses batch and channels, and a Conv3D its own padding."""
    pad = Op("Pad", Any(), pads, alias="pad")
    return Op(conv, one_of(pad, op.After(pad, *waits)), Any()).where(loses_padding(conv, pads))


@named_pattern
def _stumbling_block(total: Expr) -> Iterator[Expr]:
    """The layers over which the remapper stumbles, given who reads their sum."""
    is_activated = read_by(total, (*RECTIFIERS, "LeakyRelu")) > 0
    yield Op("DepthwiseConv2dNative")
    yield Op("MatMul").where(is_activated)
    yield Op("Conv2D").where(is_activated, ~sole_reader(total))


_SQUARE = f32[1, 6, 6, 4]
_SUMMED = op.BiasAdd(DEPTHWISE_OP(_SQUARE, f32[3, 3, 4, 1].const), f32[4]) + _SQUARE


@hazard(
    UNFUSES,
    ONEDNN,
    Mark("layer"),
    way_round="with costs for oneDNN, extraction subtracts the bias instead",
    example=_SUMMED * op.Sigmoid(_SUMMED),
)
def summed_layer(out: Result, y: Tensor) -> Expr:
    """The remapper starts to fuse some sums of a biased layer, and then gives up the graph."""
    layer = Op("BiasAdd", _stumbling_block(out), Any(), alias="layer")
    is_alike = Tensor("layer").example_shape == y.example_shape
    total = CommutativeOp((*SUM, "AddN"), layer, y)
    return total.where(is_alike, sole_reader(layer, (*SUM, "AddN")))


@hazard(
    FAILS,
    ONEDNN,
    way_round="the edge leaves from an Identity, a second reader that keeps the two apart",
    example=op.BiasAdd(CONV, op.Exp(op.After(f32[4], CONV))),
)
def awaited_input(path: Through = through(ELEMENTWISE, MOVES)) -> Expr:
    """A node is merged with its only reader, whose other input waits for it: a cycle."""
    merged = Op(MERGED)
    return Op(("BiasAdd", "Conv2D"), merged, path(op.After(Any(), merged)))


_TOPICS = dict(globals()), *map(vars, (layers, activations, norms, folding, arithmetic, fetches))
HAZARDS = [x for topic in _TOPICS for x in topic.values() if isinstance(x, RuntimeRewrite)]
