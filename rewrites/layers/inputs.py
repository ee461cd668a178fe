"""Scales and shifts, folded into the layer after them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rewrites.language import *
from rewrites.layers.affine import MAX_STEPS, SCALES, STEPS, Affine, extended, may_be_step
from rewrites.layers.downstream import meets_steep_op
from rewrites.layers.samples import CONV_OP, IMAGE, POSITIVE
from rewrites.layers.weighted import Layer, biased
from rewrites.layers.windows import pools_pixels
from rewrites.ops import DENSE, LAYERS, PLANAR, RESHAPES, names

folding = RuleSet("fold_input_scaling", level=2, priority=Phase.INPUT_SCALING)

MAX_PASSAGES = 4

MAX_SHIFT = 8
"""Moved behind the layer, a larger shift would cancel too many digits of its sums."""

SHIFTS = (float(np.finfo(np.float32).tiny), 1e30)
"""A shift outside this range would vanish, or could make a finite value overflow."""


@dataclass(frozen=True)
class Pulled:
    """`x * scale + shift`, where `x` may be a value that the graph does not compute yet."""

    x: Expr
    scale: np.ndarray
    shift: np.ndarray

    def without_shift(self) -> "Pulled":
        if not self.shift.any():
            return self
        require(np.abs(self.scale).min() >= SCALES[0], "a channel is multiplied by zero")
        shift = self.shift / self.scale
        sizes = np.abs(shift[shift != 0])
        require(SHIFTS[0] <= sizes.min() and sizes.max() <= SHIFTS[1], "the shift is extreme")
        x = self.x + shift[0] if np.ptp(shift) == 0 else biased(self.x, shift)
        return Pulled(x, self.scale, np.zeros_like(shift))


def _rectified(node: Node, inner: Pulled) -> Pulled:
    require((inner.scale > 0).all() and (inner.scale != 1).any(), "no positive factor passes")
    require(abs(node.attrs.get("alpha", 0)) <= 1, "the slope could overflow before the factor")
    inner = inner.without_shift()
    return replace(inner, x=node(inner.x))


def _averaged(node: Node, inner: Pulled) -> Pulled:
    """Not a MaxPool: the lowest float that it gives for a window of -Inf would be scaled."""
    x, *axes = node.inputs
    keeps_channels = {-1, x.rank - 1}.isdisjoint(axes[0].ints) if axes else pools_pixels(node)
    require(keeps_channels, "it mixes channels")
    require(np.abs(inner.shift).max() <= MAX_SHIFT, "the shift is large")
    require(np.abs(inner.scale).min() >= 1, "the sum could overflow before the factor")
    return replace(inner, x=node(inner.x, *axes))


def _reshaped(node: Node, inner: Pulled) -> Pulled:
    repeats, rest = divmod(int(node.output.shape[-1]), len(inner.scale))
    require(not rest, "it splits the channels")
    x = node(inner.x, *node.inputs[1:])
    return Pulled(x, np.tile(inner.scale, repeats), np.tile(inner.shift, repeats))


PASSAGES: dict[str, Callable[[Node, Pulled], Pulled]] = {
    **dict.fromkeys(("Relu", "LeakyRelu"), _rectified),
    "AvgPool": _averaged,
    **dict.fromkeys(RESHAPES, _reshaped),
    "Mean": _averaged,
}
"""The ops that a scale and a shift can be pulled through."""

_ABSORBING = LAYERS | names("Shape Transpose Pad") | set(PASSAGES)


def _can_go(x: Value) -> bool:
    """Whether no reader is bound to need the value itself. Ask last: there may be thousands."""
    return sole_reader(x) or read_only_by(x, _ABSORBING)


def _pull(x: Value, passages: int) -> Pulled | None:
    """The value as a scaled and shifted simpler one. What follows a layer is left to that layer."""
    if not x.has_rank or x.rank < 2 or not isinstance(x.shape[-1], int):
        return None
    if not any(map(may_be_step, x.nodes(*STEPS))) and not (passages and x.nodes(*PASSAGES)):
        return None
    run = Affine.identity(x, -1)
    for _ in range(MAX_STEPS):
        if not (longer := extended(run, run.x.nodes(*STEPS), -1)) or not _can_go(run.x):
            break
        if longer.x.node(*LAYERS):
            break
        run = longer
    node = run.x.node(*PASSAGES) if passages else None
    if node and (inner := _pull(node.inputs[0], passages - 1)) and _can_go(run.x):
        try:
            inner = PASSAGES[node.op](node, inner)
            both = run.after(Affine(run.x, inner.scale, inner.shift))
            return Pulled(inner.x, both.scale, both.shift)
        except Declined:
            pass
    return Pulled(run.x, run.scale, run.shift) if run.scales or run.shifts else None


@computed
def absorbing(node: Node) -> Expr:
    pulled = _pull(node.inputs[0], MAX_PASSAGES)
    if pulled is None:
        raise Declined("no constant scales or shifts its input")
    layer = Layer.of(node)
    require(layer.axis == -1 and layer.inputs == len(pulled.scale), "the channels are not last")
    is_exposed = pulled.shift.any() and meets_steep_op(node.output)
    require(not is_exposed, "where the shift cancels the input, the result must stay exactly zero")
    largest = np.abs(pulled.shift).max() * max(layer.w.magnitude, 1)
    if not layer.reads_only_input or largest > MAX_SHIFT:
        require((pulled.scale != 1).any(), "a shift moves neither across padding nor if large")
        pulled = pulled.without_shift()
    scaled = layer(pulled.x, layer.scaling_inputs(pulled.scale))
    return biased(scaled, layer.response(pulled.shift)) if pulled.shift.any() else scaled


_NORMALIZED = IMAGE * POSITIVE[3].const + f32[3].const
_SMALL = f32.between(-1, 1)


@folding(
    ROUNDING,
    example=[
        case(x=_NORMALIZED, w=_SMALL[3, 3, 3, 2], f=CONV_OP(padding="VALID")),
        case(x=_NORMALIZED, w=_SMALL[3, 3, 3, 2], f=CONV_OP()),
        case(x=op.Relu(_NORMALIZED), w=_SMALL[1, 1, 3, 2], f=CONV_OP()),
        case(x=op.Reshape(_NORMALIZED, [-1, 6]), w=_SMALL[2, 6], f=op.MatMul(transpose_b=True)),
        case(x=op.Mean(IMAGE * 2.0 + f32[3].const, [1, 2]), w=_SMALL[3, 2], f="MatMul"),
    ],
    declines=[
        case(x=IMAGE + 1.0, w=_SMALL[3, 3, 3, 2], f=CONV_OP()),
        case(x=f32[2, 3] - 1e6, w=_SMALL[3, 2], f="MatMul"),
        case(x=op.Relu(f32[2, 3] * -2.0), w=_SMALL[3, 2], f="MatMul"),
        case(x=op.Mean(IMAGE * 0.01, [1, 2]), w=_SMALL[3, 2], f="MatMul"),
        case(x=f32[2, 2] * [1e-30, 1.0], w=[[1e-10], [1e-10]], f="MatMul"),
    ],
)
def fold_input_scaling(x: Tensor, w: Const, f: Like = like(PLANAR, DENSE)) -> Rewrite:
    """Also from before a Relu, a pool, a mean or a reshape. A shift stays if padding follows it."""
    return f(x, w).to(absorbing(f))
