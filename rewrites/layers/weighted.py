"""The ops that multiply by constant weights, behind one face."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rewrites.language import *
from rewrites.layers.downstream import ends_in_sums, is_flipped
from rewrites.ops import DENSE
from rewrites.runtime.hazards import pads_explicitly

DEPTHWISE = "DepthwiseConv2dNative"

HEADROOM = 1e6
"""The most by which a rule brings a value closer to the largest float, or to the smallest."""


def channel_axis(node: Node) -> int:
    """Counted from the end."""
    is_first = node.attrs.get("data_format", "NHWC").startswith("NC")
    return 1 - node.output.rank if is_first else -1


def biased(x: Expr, bias: Expr | np.ndarray, axis: int = -1) -> Op:
    return op.BiasAdd(x, bias, data_format="NHWC" if axis == -1 else "NCHW")


def _least_from(weights: np.ndarray, bound: float) -> float:
    sizes = np.abs(weights)
    if (least := sizes.min(initial=np.inf)) < bound:
        least = sizes.min(where=sizes >= bound, initial=np.inf)
    return float(least)


@computed
def bears_scale(w: Value, scale: np.ndarray | float, out: Value, *, of_inputs: bool) -> bool:
    """Whether `w * scale` keeps each weight that counts towards `out`. Kernels flush denormals.

    Training leaves dead channels, whose weights may go if the live ones hide that. But a tiny
    factor of an input is no sign of death: the input may be huge.
    """
    tiny, factors = float(np.finfo(w.dtype.numpy).tiny), np.abs(np.asarray(scale, np.float64))
    least = factors.min(where=factors > 0, initial=np.inf)
    if least >= tiny and w.measure(_least_from, tiny) * least >= tiny:
        return True
    sizes = np.abs(w.value)
    scaled = sizes * factors
    lost = (sizes >= tiny) & (factors > 0) & ((scaled < tiny) | (factors < tiny))
    if not lost.any():
        return True
    if of_inputs and (lost & (factors * HEADROOM < 1)).any():
        return False
    return bool(scaled.max() * HEADROOM >= 1) and ends_in_sums(out)


@dataclass(frozen=True)
class Layer:
    """A node that is linear in its input `x`, with finite constant weights `w`."""

    node: Node
    x: Value
    w: Value

    @classmethod
    def of(cls, node: Node) -> Layer:
        """Declines the layers that the runtime gets wrong once a BiasAdd follows them."""
        x, w = node.inputs[2 if node.op == "Conv2DBackpropInput" else 0], node.inputs[1]
        require(w.is_const and w.dtype.is_full_precision, "the weights are no float constant")
        require(w.size and w.magnitude < np.inf, "there is no weight, or one is not finite")
        require(not (node.attrs.get("transpose_a") or node.attrs.get("adj_x")), "x is transposed")
        layer = cls(node, x, w)
        if node.op == DEPTHWISE:
            require(not pads_explicitly(node), "oneDNN's fusion drops explicit padding")
        elif node.op not in DENSE:
            require(x.shape[layer.axis] == layer.inputs, "the fused kernel lacks groups")
        return layer

    def __call__(self, x: Expr, w: Expr | None = None, /, **attrs: object) -> Op:
        w = self.w if w is None else w
        if self.node.op == "Conv2DBackpropInput":
            return self.node(self.node.inputs[0], w, x, **attrs)
        return self.node(x, w, **attrs)

    @property
    def axis(self) -> int:
        return channel_axis(self.node)

    @property
    def is_flipped(self) -> bool:
        return is_flipped(self.node)

    @property
    def inputs(self) -> int:
        return int(self.w.shape[-1 if self.is_flipped else -2])

    @property
    def outputs(self) -> int:
        width = int(self.w.shape[-2 if self.is_flipped else -1])
        return width * self.inputs if self.node.op == DEPTHWISE else width

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel of an NHWC image is mapped on its own, and none is added."""
        is_plain = self.node.op == "Conv2D" and self.node["padding"] != "EXPLICIT"
        return is_plain and self.axis == -1 and self.w.shape[:2] == (1, 1)

    @property
    def reads_only_input(self) -> bool:
        """Whether every result sums all of the weights, each times an element of the input."""
        if self.node.op in DENSE:
            return self.w.rank == 2
        is_valid = self.node["padding"] == "VALID" and self.node.op != "Conv2DBackpropInput"
        return is_valid or self.is_pointwise

    def scaling_outputs(self, scale: np.ndarray, out: Value) -> Expr:
        """The weights that give each output channel times its factor, on the way to `out`."""
        if self.node.op == DEPTHWISE:
            scale = scale.reshape(self.inputs, -1)
        return self._times(scale[:, None] if self.is_flipped else scale, out, of_inputs=False)

    def scaling_inputs(self, scale: np.ndarray) -> Expr:
        """The weights that act as if each input channel had been multiplied by its factor."""
        scale = scale if self.is_flipped else scale[:, None]
        return self._times(scale, self.node.output, of_inputs=True)

    def response(self, pixel: np.ndarray) -> np.ndarray:
        """The output channels for an input that is `pixel` everywhere."""
        w = self.w.value
        taps, pixel = w if w.ndim == 2 else w.sum((0, 1)), pixel.astype(w.dtype)
        if self.node.op == DEPTHWISE:
            return (taps * pixel[:, None]).ravel()
        return taps @ pixel if self.is_flipped else pixel @ taps

    def _times(self, scale: np.ndarray, out: Value, *, of_inputs: bool) -> Expr:
        if (scale == 1).all():
            return self.w
        require(bears_scale(self.w, scale, out, of_inputs=of_inputs), "a weight would underflow")
        return self.w * scale
