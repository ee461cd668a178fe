"""The nodes of one layer in int8.

Dense layers run as convolutions too: `_QuantizedMatMul` has only a reference kernel on AVX2, which
takes 600 times as long as float32.
"""

from dataclasses import asdict
from hashlib import sha256

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.ops.attrs import encode
from eqsat.ops.operations import MARK
from eqsat.precision.forms.recipes import SIGNED, UNSIGNED, Code, Form, Rounded
from eqsat.precision.forms.sites import LayerSite, Window
from eqsat.precision.forms.view import FLOAT, INT, Draft
from rewrites.language import DType

CONVOLUTION, DEPTHWISE = "_FusedQuantizedConv2D", "_FusedQuantizedDepthwiseConv2D"
WIDE, BYTE = DType("qint32"), DType("uint8")


def quantized(draft: Draft, x: Edge, code: Code) -> Edge:
    step = float(code.steps[0])
    if (code.steps != step).any():
        x, step = draft.op("Mul", x, 1 / code.steps, T=FLOAT), 1.0
    return _bytes(draft, x, code, step)


def _bytes(draft: Draft, x: Edge, code: Code, step: float) -> Edge:
    """In the modes for which oneDNN has no kernel of its own, so that all servers round alike."""
    low, high = ((bound - code.zero) * step for bound in code.bounds)
    mode = {"mode": "SCALED", "round_mode": "HALF_TO_EVEN", "narrow_range": True}
    attrs = mode if code.dtype == SIGNED else {"mode": "MIN_COMBINED"}
    return draft.op("QuantizeV2", x, low, high, T=code.dtype, ensure_minimum_range=0.0, **attrs)


def alone(draft: Draft, layer: LayerSite, recipe: Rounded, x: Edge) -> Edge:
    """The layer's body, from float32 to float32."""
    if recipe.form == Form.INT8:
        return widened(draft, layer, recipe, quantized(draft, x, recipe.code))
    code = recipe.code
    if (code.steps != 1).any():
        x = draft.op("Mul", x, 1 / code.steps, T=FLOAT)
    sizes = draft.op("Abs", x, T=FLOAT) if code.zero else x
    sizes = draft.op("Max", sizes, draft.constant([-1], INT), T=FLOAT, keep_dims=True)
    sizes = draft.op("Maximum", sizes, 1e-30, T=FLOAT)
    step = 1 / (255 - code.zero)
    x = draft.op("Mul", x, draft.op("Reciprocal", sizes, T=FLOAT), T=FLOAT)
    x = _bytes(draft, x, code, step)
    y = _floats(draft, layer, recipe, x, recipe.scales * step, -recipe.offset * step)
    y = draft.op("Mul", y, sizes, T=FLOAT)
    return y if layer.bias is None else draft.op("AddV2", y, _bias(layer, recipe), T=FLOAT)


def widened(draft: Draft, layer: LayerSite, recipe: Rounded, x: Edge) -> Edge:
    """The layer's body, from bytes to float32."""
    return _floats(draft, layer, recipe, x, recipe.scales, _bias(layer, recipe) - recipe.offset)


def chained(
    draft: Draft, layer: LayerSite, recipe: Rounded, x: Edge, code: Code, summand: Edge | None
) -> Edge:
    """The layer and its tail, from bytes to bytes. Saturation is the activation."""
    bias = (_bias(layer, recipe) - recipe.offset) / code.steps + code.zero
    scales = recipe.scales / code.steps
    ranges = [_signature(scales)[1], code.bounds[1]]
    if summand and recipe.summand:
        ratio = float(recipe.summand.steps[0] / code.steps[0])
        bias, ranges = bias - recipe.summand.zero * ratio, [0.0, 255 * ratio, *ranges]
    y = _convolved(draft, layer, recipe, x, scales, bias, code.dtype, ranges, summand)
    return _restored(draft, layer, y, code.dtype, x, recipe.code.dtype)


def reshaped(draft: Draft, x: Edge, shape: Edge, dtype: DType, index: DType = INT) -> Edge:
    """A Reshape that the runtime keeps even if it seems idle."""
    hidden = draft.op("Identity", shape, T=index, **{MARK: True})
    return draft.op("Reshape", x, hidden, T=dtype, Tshape=index, **{MARK: True})


def _bias(layer: LayerSite, recipe: Rounded) -> np.ndarray:
    return recipe.drift if layer.bias is None else layer.bias + recipe.drift


def _floats(
    draft: Draft, layer: LayerSite, recipe: Rounded, x: Edge, scales: np.ndarray, bias: np.ndarray
) -> Edge:
    """The kernel counts in units of each scale. With oneDNN, Dequantize cannot take its int32."""
    is_fused = (np.abs(bias) < 2**28 * scales).all()
    units = bias / scales if is_fused else 0 * bias
    y = _convolved(draft, layer, recipe, x, np.ones_like(scales), units, WIDE, [], None)
    y = draft.op("Bitcast", y, T=WIDE, type=INT)
    y = draft.cast(_restored(draft, layer, y, INT, x, recipe.code.dtype), INT, FLOAT)
    y = draft.op("Mul", y, scales, T=FLOAT)
    return y if is_fused else draft.op("AddV2", y, bias, T=FLOAT)


def _convolved(
    draft: Draft,
    layer: LayerSite,
    recipe: Rounded,
    x: Edge,
    scales: np.ndarray,
    bias: np.ndarray,
    result: DType,
    ranges: list[float],
    summand: Edge | None,
) -> Edge:
    dtype, shape = recipe.code.dtype, layer.filter_shape
    if not layer.window:
        x = reshaped(draft, x, draft.constant([1, 1, -1, shape[2]], INT), dtype)
    summed = [_room(draft, summand, _shape(draft, layer, x, dtype, 4))] if summand else []
    weights = draft.once(recipe, lambda: draft.constant(recipe.weights.reshape(shape), SIGNED))
    floats = [_signature(scales)[0], recipe.code.bounds[1], -127 * scales, 127 * scales, *ranges]
    return draft.op(
        DEPTHWISE if layer.is_depthwise else CONVOLUTION,
        x,
        weights,
        bias,
        *summed,
        *floats,
        *draft.view.awaited(layer.body + layer.tail * (result != WIDE)),
        Thost_inputs=[dtype, SIGNED, FLOAT, *[UNSIGNED] * len(summed), *[FLOAT] * len(floats)],
        Thost_outputs=[result, FLOAT, FLOAT],
        Tinput=dtype,
        Tfilter=SIGNED,
        Tbias=FLOAT,
        Tsummand=result,
        out_type=result,
        fused_ops=["BiasAdd", *["Sum", "Relu"] * len(summed), *["Requantize"] * (result != WIDE)],
        **asdict(layer.window or Window()),
    )


def _signature(scales: np.ndarray) -> np.ndarray:
    """Two tiny numbers that depend on the scales, as the lower ends of a kernel's ranges.

    It computes with the larger end alone. But TensorFlow 2.13 caches it by both ends and by the
    address of its scales, which those of another layer may have after a reload.
    """
    digest = np.frombuffer(sha256(scales.astype(np.float32).tobytes()).digest(), "<u4")
    return (digest[:2] % (100 << 23) + (1 << 23)).view(np.float32)


def _room(draft: Draft, summand: Edge, shape: Edge) -> Edge:
    """The kernel writes its result into the summand, and crashes if that is shared or too small.

    A DeepCopy counts as stateful, so no optimizer folds it, drops it or merges it with another.
    """
    plain = draft.op("Bitcast", summand, T=UNSIGNED, type=BYTE)
    copy = draft.op("DeepCopy", reshaped(draft, plain, shape, BYTE), T=BYTE)
    return draft.op("Bitcast", copy, T=BYTE, type=UNSIGNED)


def _restored(draft: Draft, layer: LayerSite, y: Edge, dtype: DType, x: Edge, given: DType) -> Edge:
    """In the layer's own shape. Given an empty tensor, the kernel returns one of that shape."""
    sizes = draft.view.sizes(Edge(layer.name, 0))
    if sizes.count(None) <= 1 and sizes and 0 not in sizes:
        return reshaped(draft, y, draft.constant([size or -1 for size in sizes], INT), dtype)
    y = reshaped(draft, y, _shape(draft, layer, x, given, len(sizes)), dtype)
    return draft.op("EnsureShape", y, T=dtype, shape=encode(sizes, "shape"))


def _shape(draft: Draft, layer: LayerSite, x: Edge, dtype: DType, rank: int) -> Edge:
    """Of the layer's result for this input."""
    if window := layer.window:
        strides = np.array(window.strides)
        spans = (np.array([1, *layer.filter_shape[:2], 1]) - 1) * window.dilations + 1
        padding = np.reshape(window.explicit_paddings or [0] * 8, (4, 2)).sum(1)
        added = strides - 1 if window.padding == "SAME" else padding - spans + strides
    else:
        strides, added = np.ones(rank, int), np.zeros(rank, int)
    added[-1] = layer.width - layer.filter_shape[2]
    shape = draft.op("Shape", x, T=dtype)
    if added.any():
        shape = draft.op("AddV2", shape, draft.constant(added, INT), T=INT)
    if strides.max() > 1:
        shape = draft.op("FloorDiv", shape, draft.constant(strides, INT), T=INT)
    return shape
