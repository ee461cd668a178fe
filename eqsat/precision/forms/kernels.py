"""The nodes of one layer in int8.

`_QuantizedMatMul` also gives floats, and takes in any activation. But without AVX-512 it takes 700
times as long as float32, so dense layers then run as convolutions.
"""

from dataclasses import asdict, replace
from hashlib import sha256

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.precision.forms.moves import BYTE, reshaped
from eqsat.precision.forms.recipes import SIGNED, UNSIGNED, Code, Rounded
from eqsat.precision.forms.shaping import as_operand, restored, result_shape
from eqsat.precision.forms.sites import LayerSite, Window
from eqsat.precision.forms.view import FLOAT, INT, Draft
from rewrites.language import DType

CONVOLUTION, DEPTHWISE = "_FusedQuantizedConv2D", "_FusedQuantizedDepthwiseConv2D"
PRODUCT = "_QuantizedMatMul"
SUMS = DType("qint32")
EXCESS = ("GatherV2", "Sub", "ConcatV2")
"""The ops of spare channels."""


def quantized(draft: Draft, code: Code, x: Edge) -> Edge:
    if code.is_even:
        own = _bytes(draft, x, code, float(code.steps[0]))
    else:
        own = _bytes(draft, draft.op("Mul", x, 1 / code.steps, T=FLOAT), code, 1.0)
    if not code.excess:
        return own
    (channels, steps, starts), last = code.excess, draft.constant(-1, INT)
    types = {"Tparams": FLOAT, "Tindices": INT, "Taxis": INT}
    x = draft.op("GatherV2", x, draft.constant(channels, INT), last, **types)
    x = draft.op("Sub", draft.op("Mul", x, 1 / steps, T=FLOAT), starts, T=FLOAT)
    return draft.op("ConcatV2", own, _bytes(draft, x, Code(steps), 1.0), last, T=UNSIGNED, N=2)


def _bytes(draft: Draft, x: Edge, code: Code, step: float) -> Edge:
    """In the modes for which oneDNN has no kernel of its own, so that all servers round alike."""
    low, high = ((bound - code.zero) * step for bound in code.bounds)
    mode = {"mode": "SCALED", "round_mode": "HALF_TO_EVEN", "narrow_range": True}
    attrs = mode if code.dtype == SIGNED else {"mode": "MIN_COMBINED"}
    return draft.op("QuantizeV2", x, low, high, T=code.dtype, ensure_minimum_range=0.0, **attrs)


def is_product(layer: LayerSite, recipe: Rounded) -> bool:
    return recipe.is_native and not layer.window


def by_row(draft: Draft, layer: LayerSite, recipe: Rounded, x: Edge) -> Edge:
    """The layer's body, from float32 to float32, with a scale for each row."""
    code, axis = recipe.code, draft.constant([-1], INT)
    if recipe.centre is not None:
        x = draft.op("Sub", x, recipe.centre, T=FLOAT)
    if (code.steps != 1).any():
        x = draft.op("Mul", x, 1 / code.steps, T=FLOAT)
    sizes = draft.op("Max", x, axis, T=FLOAT, keep_dims=True)
    if code.zero:
        least = draft.op("Min", x, axis, T=FLOAT, keep_dims=True)
        least = draft.op("Mul", least, (code.zero - 255) / code.zero, T=FLOAT)
        sizes = draft.op("Maximum", sizes, least, T=FLOAT)
    sizes = draft.op("Maximum", sizes, 1e-30, T=FLOAT)
    step = 1 / (255 - code.zero)
    x = draft.op("Mul", x, draft.op("Reciprocal", sizes, T=FLOAT), T=FLOAT)
    x = _bytes(draft, x, code, step)
    y = _floats(draft, layer, recipe, x, recipe.scales * step, -recipe.offset * step, FLOAT, False)
    shape = draft.op("Shape", y, T=FLOAT)
    y = draft.op("Reshape", y, draft.constant([-1, layer.width], INT), T=FLOAT)
    sizes = draft.op("Reshape", sizes, draft.constant([-1, 1], INT), T=FLOAT)
    y = draft.op("Mul", y, sizes, T=FLOAT)
    if layer.bias is not None or recipe.centre is not None:
        y = draft.op("BiasAdd", y, _bias(layer, recipe), T=FLOAT)
    return reshaped(draft, y, shape, FLOAT)


def widened(
    draft: Draft, layer: LayerSite, recipe: Rounded, dtype: DType, has_tail: bool, x: Edge
) -> Edge:
    """From bytes to floats. Only a product has a tail here, or gives bfloat16."""
    layer = replace(layer, spare=recipe.code.spare)
    bias = _bias(layer, recipe) - recipe.offset
    return _floats(draft, layer, recipe, x, recipe.scales, bias, dtype, has_tail)


def gives(layer: LayerSite, recipe: Rounded, code: Code) -> bool:
    """Whether one kernel can compute the layer and its tail, and give bytes of this code."""
    if not layer.summand:
        return _saturates(layer, code) or (is_product(layer, recipe) and code.is_even)
    if not (recipe.summand and recipe.summand.dtype == code.dtype == UNSIGNED):
        return False
    ratios = recipe.summand.steps / code.steps
    return _saturates(layer, code) and np.allclose(ratios, ratios[0], rtol=1e-4, atol=0)


def _saturates(layer: LayerSite, code: Code) -> bool:
    """Whether the ends of the code do all that the activation does."""
    if layer.activation not in ("Relu", "Relu6"):
        return layer.activation is None
    is_capped = layer.activation == "Relu" or 255 * code.steps.max() <= 6.0001
    return is_capped and not code.zero and code.dtype == UNSIGNED


def chained(
    draft: Draft,
    layer: LayerSite,
    recipe: Rounded,
    code: Code,
    has_tail: bool,
    x: Edge,
    summand: Edge | None = None,
) -> Edge:
    """From bytes to bytes."""
    layer = replace(layer, spare=recipe.code.spare)
    bias, scales = _bias(layer, recipe) - recipe.offset, recipe.scales
    steps, activation = layer.body + layer.tail * has_tail, None
    if has_tail and not _saturates(layer, code):
        activation = layer.activation
        ranges = [(bound - code.zero) * float(code.steps[0]) for bound in code.bounds]
    else:
        bias, scales, ranges = bias / code.steps + code.zero, scales / code.steps, [*code.bounds]
    if is_product(layer, recipe) and not summand:
        return _multiplied(
            draft, layer, recipe, x, scales, bias, code.dtype, activation, ranges, steps
        )
    ranges[0] = _signature(scales)[1]
    if summand and recipe.summand:
        ratio = float(recipe.summand.steps[0] / code.steps[0])
        bias, ranges = bias - recipe.summand.zero * ratio, [0.0, 255 * ratio, *ranges]
    y = _convolved(draft, layer, recipe, x, scales, bias, code.dtype, ranges, summand, steps)
    return restored(draft, layer, y, code.dtype, x, recipe.code.dtype, 4)


def _bias(layer: LayerSite, recipe: Rounded) -> np.ndarray:
    return recipe.drift if layer.bias is None else layer.bias + recipe.drift


def _floats(
    draft: Draft,
    layer: LayerSite,
    recipe: Rounded,
    x: Edge,
    scales: np.ndarray,
    bias: np.ndarray,
    dtype: DType,
    has_tail: bool,
) -> Edge:
    """A convolution counts in units of each scale. With oneDNN, Dequantize cannot take those."""
    steps, activation = layer.body + layer.tail * has_tail, layer.activation if has_tail else None
    if is_product(layer, recipe):
        return _multiplied(draft, layer, recipe, x, scales, bias, dtype, activation, [], steps)
    is_fused = (np.abs(bias) < 2**28 * scales).all()
    units = bias / scales if is_fused else 0 * bias
    y = _convolved(draft, layer, recipe, x, np.ones_like(scales), units, SUMS, [], None, steps)
    y = draft.op("Bitcast", y, T=SUMS, type=INT)
    y = draft.cast(restored(draft, layer, y, INT, x, recipe.code.dtype, 4), INT, FLOAT)
    y = draft.op("Mul", y, scales, T=FLOAT)
    return y if is_fused else draft.op("AddV2", y, bias, T=FLOAT)


def weights_of(draft: Draft, layer: LayerSite, recipe: Rounded, rank: int) -> Edge:
    taps = layer.filter_shape[-rank:-2]
    weights = recipe.weights.reshape(*taps, -1, layer.filter_shape[3])
    weights = weights.T if rank == 2 and recipe.is_table else weights
    return draft.once((recipe, rank), lambda: draft.constant(weights, SIGNED))


def _multiplied(
    draft: Draft,
    layer: LayerSite,
    recipe: Rounded,
    x: Edge,
    scales: np.ndarray,
    bias: np.ndarray,
    result: DType,
    activation: str | None,
    ranges: list[float],
    steps: tuple[str, ...],
) -> Edge:
    dtype, peaks = recipe.code.dtype, draft.constant(127 * scales)
    # It goes by the larger end of a range alone.
    floats: list[Edge | float] = [*recipe.code.bounds, peaks, peaks, *ranges]
    y = draft.op(
        PRODUCT,
        as_operand(draft, layer, x, dtype, 2),
        weights_of(draft, layer, recipe, 2),
        bias,
        *floats,
        *draft.view.awaited(steps),
        Thost_inputs=[dtype, SIGNED, FLOAT, *[FLOAT] * len(floats)],
        Thost_outputs=[result, *[FLOAT] * len(ranges)],
        T1=dtype,
        T2=SIGNED,
        Tbias=FLOAT,
        Tout=result,
        transpose_b=recipe.is_table,
        fused_ops=[
            "BiasAdd",
            *filter(None, [activation]),
            "Requantize" if ranges else "Dequantize",
        ],
        output_quant_mode="MIN_FIRST" if result == UNSIGNED else "SCALED",
    )
    return restored(draft, layer, y, result, x, dtype, 2)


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
    steps: tuple[str, ...],
) -> Edge:
    dtype = recipe.code.dtype
    x = as_operand(draft, layer, x, dtype, 4)
    summed = [_room(draft, summand, result_shape(draft, layer, x, dtype, 4))] if summand else []
    floats = [_signature(scales)[0], recipe.code.bounds[1], -127 * scales, 127 * scales, *ranges]
    return draft.op(
        DEPTHWISE if layer.is_depthwise else CONVOLUTION,
        x,
        weights_of(draft, layer, recipe, 4),
        bias,
        *summed,
        *floats,
        *draft.view.awaited(steps),
        Thost_inputs=[dtype, SIGNED, FLOAT, *[UNSIGNED] * len(summed), *[FLOAT] * len(floats)],
        Thost_outputs=[result, FLOAT, FLOAT],
        Tinput=dtype,
        Tfilter=SIGNED,
        Tbias=FLOAT,
        Tsummand=result,
        out_type=result,
        fused_ops=["BiasAdd", *["Sum", "Relu"] * len(summed), *["Requantize"] * (result != SUMS)],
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
