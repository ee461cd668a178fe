"""Layers that read one input are one wider layer, whose result is split."""

from math import prod

from rewrites.batching.hoisting import several
from rewrites.batching.products import flips
from rewrites.batching.stacking import without
from rewrites.language import *
from rewrites.layers.samples import CONV_OP, HALVING
from rewrites.ops import ACTIVATIONS, DENSE

widening = RuleSet("layer_merging", level=2, priority=Phase.BATCHING)

WIDENED = like(DENSE, "Conv2D")

MAX_WORK = 2**24
"""Beyond so many multiplications, what it costs to start a layer no longer shows."""


def _output_axis(layer: Node, w: Value) -> int:
    return 0 if layer.op != "Conv2D" and flips(layer)[1] else w.rank - 1


@computed
def fit(layer: Node, x: Value, w: Value, out: Value) -> tuple[Dim, ...]:
    """What weights must have in common to stand side by side."""
    require(w.is_const, "the weights would be copied on every run")
    require(0 not in x.shape, "the input is empty")
    if layer.op == "Conv2D":
        require(layer["data_format"] == "NHWC", "the channels are not last")
        require(w.shape[2] == x.shape[3], "the convolution has groups")
    else:
        require(w.rank == 2, "the weights are not one matrix")
    work = prod(out.example_shape[:-1]) * int(w.size)
    require(work <= MAX_WORK, "the layer is too large to gain")
    return tuple(without(w.shape, _output_axis(layer, w)))


@computed
def fit_with_bias(layer: Node, x: Value, w: Value, bias: Value, out: Value) -> tuple[Dim, ...]:
    require(bias.shape == (w.shape[_output_axis(layer, w)],), "the bias does not fit")
    return fit(layer, x, w, out)


@computed
def wide(layer: Node, x: Value, ws: list[Value]) -> Op:
    return layer(x, op.Concat(*ws, axis=_output_axis(layer, ws[0])))


@computed
def split(whole: Expr, outs: list[Value]) -> list[Op]:
    parts = op.SplitV(whole, [out.shape[-1] for out in outs], -1, num_split=len(outs))
    return [parts[k] for k in range(len(outs))]


@computed
def has_no_bias(out: Value) -> bool | None:
    return None if read_only_by(out, {"BiasAdd"}) else True


_X, _WEIGHTS = f32[None, 3], [f32[3, 2].const, f32[3, 4].const]
_BIASES = [f32[2].const, f32[4].const]


@widening(
    ROUNDING,
    example=[
        case(x=_X, ws=_WEIGHTS, layer="MatMul"),
        case(x=_X, ws=several(f32[2, 3].const), layer=op.MatMul(transpose_b=True)),
        case(x=f32[1, 5, 5, 2], ws=several(f32[3, 3, 2, 2].const), layer=CONV_OP(strides=HALVING)),
    ],
)
def merge_layers(x: Tensor, ws: Many, out: Result, layer: Like = WIDENED) -> Rewrite:
    alike = siblings(Op(layer, x, ws), by=[has_no_bias(out), fit(layer, x, ws, out)])
    return alike.to(split(wide(layer, x, ws), out))


@computed
def with_biases(
    layer: Node, x: Value, ws: list[Value], biases: list[Value], outs: list[Value], *, all_: bool
) -> list[Op | None]:
    """All of them, or only those which do not merge together with their activations."""
    chosen = [k for k, out in enumerate(outs) if all_ or not read_only_by(out, ACTIVATIONS)]
    require(len(chosen) > 1, "there are too few")
    bias = op.Concat(*[biases[k] for k in chosen], axis=0)
    whole = op.BiasAdd(wide(layer, x, [ws[k] for k in chosen]), bias)
    parts = dict(zip(chosen, split(whole, [outs[k] for k in chosen]), strict=True))
    return [parts.get(k) for k in range(len(outs))]


@widening(ROUNDING, example=case(x=_X, ws=_WEIGHTS, biases=_BIASES, layer="MatMul"))
def merge_biased_layers(
    x: Tensor, ws: Many, biases: Many, out: Result, layer: Like = WIDENED
) -> Rewrite:
    key = fit_with_bias(layer, x, ws, biases, out)
    forms = [with_biases(layer, x, ws, biases, out, all_=all_) for all_ in (True, False)]
    return siblings(op.BiasAdd(Op(layer, x, ws), biases), by=[key]).to(either(*forms))


@widening(ROUNDING, example=case(x=_X, ws=_WEIGHTS, biases=_BIASES, layer="MatMul", f="Relu"))
def merge_activated_layers(
    x: Tensor,
    ws: Many,
    biases: Many,
    out: Result,
    layer: Like = WIDENED,
    f: Like = like(ACTIVATIONS),
) -> Rewrite:
    """The runtime goes on fusing the three."""
    key = fit_with_bias(layer, x, ws, biases, out)
    whole = f(op.BiasAdd(wide(layer, x, ws), op.Concat(*biases, axis=0)))
    return siblings(f(op.BiasAdd(Op(layer, x, ws), biases)), by=[key]).to(split(whole, out))
