"""Layers in bfloat16, and the nodes between them.

Matrix products and plain convolutions add up in float32. Other kernels round after each term.
"""

from dataclasses import asdict
from math import prod

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.precision.forms.moves import reshaped
from eqsat.precision.forms.recipes import HALF, Recipe
from eqsat.precision.forms.shaping import as_operand, restored, result_shape
from eqsat.precision.forms.sites import DEPTHWISE, LayerSite, Window
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from rewrites.language import DType
from rewrites.ops import names

PRODUCT, CONVOLUTION = "_MklNativeFusedMatMul", "_MklNativeFusedConv2D"
"""They pack their weights once, even those that come from a variable."""

MOST_TERMS = 25
"""Of a sum that is rounded after each. Its error is then about 1%, and 50% for a thousand."""
LARGEST = 3e38
"""A larger float32, such as a mask's, may be rounded to infinity."""

_BETWEEN = names(
    "Identity Snapshot Reshape ExpandDims Squeeze Transpose Split SplitV ConcatV2 Pack Unpack "
    "StridedSlice Slice Pad MaxPool AvgPool BiasAdd Add AddV2 AddN Sub Mul Relu Relu6 LeakyRelu "
    "Elu Tanh Sigmoid Erf Erfc Softmax"
)
_PACKING = {"_kernel": "MklNameChangeOp", "is_filter_const": True}


def is_long_sum(view: FloatGraph, name: str) -> bool:
    """Whether a node would add up too many terms in bfloat16, on some input."""
    op, inputs = view.nodes[name].op, view.inputs[name]
    if op == "AvgPool":
        return prod(view.attr(name, "ksize")) > MOST_TERMS
    if op == DEPTHWISE:
        return prod(size or 1 for size in view.sizes(inputs[1])[:2]) > MOST_TERMS
    return op == "AddN" and len(inputs) > MOST_TERMS


def is_between(view: FloatGraph, name: str) -> bool:
    """Whether a node may run in bfloat16, if all that it reads has been computed so."""
    if view.nodes[name].op not in _BETWEEN or name in view.hidden or is_long_sum(view, name):
        return False
    constants = filter(None, map(view.constant, filter(view.is_float, view.inputs[name])))
    return view.is_float(Edge(name, 0)) and all(x.magnitude < LARGEST for x in constants)


def copied(draft: Draft, name: str, *computed: Edge) -> Edge:
    """A node in bfloat16, given those of its float inputs that are no constants."""
    view, given = draft.view, iter(computed)

    def operand(edge: Edge) -> Edge:
        if not view.is_float(edge):
            return edge
        if constant := view.constant(edge):
            return draft.once((edge, HALF), lambda: draft.constant(constant.array, HALF))
        return next(given)

    return draft.copy(name, map(operand, view.inputs[name]), HALF)


def takes_tail(layer: LayerSite, recipe: Recipe) -> bool:
    is_product = recipe.is_native and not (layer.window or layer.summand)
    return is_product or layer.activation in (None, "Relu", "Relu6")


def weights_of(draft: Draft, layer: LayerSite, recipe: Recipe, rank: int) -> Edge:
    shape, dtype = layer.filter_shape[-rank:], DType(recipe.form.value)
    return draft.once((recipe, rank), lambda: draft.constant(layer.matrix.reshape(shape), dtype))


def layer_in(
    draft: Draft,
    layer: LayerSite,
    recipe: Recipe,
    has_tail: bool,
    x: Edge,
    summand: Edge | None = None,
) -> Edge:
    """The body and perhaps the tail, in the dtype of a recipe that needs no calibration."""
    dtype, rank = DType(recipe.form.value), 4 if layer.window or summand else 2
    rows, weights = as_operand(draft, layer, x, dtype, rank), weights_of(draft, layer, recipe, rank)
    bias = draft.constant(np.zeros(layer.width) if layer.bias is None else layer.bias, dtype)
    if summand:  # The kernel would write beyond one that is too small.
        summand = reshaped(draft, summand, result_shape(draft, layer, rows, dtype, 4), dtype)
    activation = layer.activation if has_tail else None
    awaited = draft.view.awaited(layer.body + layer.tail * has_tail)
    window = asdict(layer.window or Window()) if rank == 4 else {}
    if recipe.is_native and not layer.is_depthwise:
        # It copies a shared summand through fields of its own, which two requests then overwrite.
        terms = [bias, draft.op("DeepCopy", summand, T=dtype)] if summand else [bias]
        fused = ["BiasAdd", *["Add"] * bool(summand), *filter(None, [activation])]
        attrs = {"T": dtype, "num_args": len(terms), "fused_ops": fused, **window, **_PACKING}
        if rank == 4:
            attrs["TArgs"] = [dtype] * len(terms)
        elif dtype != FLOAT:
            terms[0] = draft.op("AddV2", bias, draft.once(PRODUCT, lambda: _probe(draft)), T=dtype)
        y = draft.op(CONVOLUTION if window else PRODUCT, rows, weights, *terms, *awaited, **attrs)
    else:
        op = DEPTHWISE if layer.is_depthwise else "Conv2D" if window else "MatMul"
        y = draft.op(
            "BiasAdd", draft.op(op, rows, weights, *awaited, T=dtype, **window), bias, T=dtype
        )
        if summand:
            y = reshaped(draft, y, draft.op("Shape", summand, T=dtype), dtype)
            y = draft.op("AddN", y, summand, T=dtype, N=2)
        y = draft.op(activation, y, T=dtype) if activation else y
    return restored(draft, layer, y, dtype, x, dtype, rank)


def _probe(draft: Draft) -> Edge:
    """A zero. Without AVX-512 it fails the request, where the product would end the process."""
    zero, bias = (draft.constant(np.zeros([1] * rank), HALF) for rank in (4, 1))
    attrs = {"TArgs": [HALF], "num_args": 1, "fused_ops": ["BiasAdd"], **asdict(Window())}
    y = draft.op(CONVOLUTION, zero, zero, bias, T=HALF, **attrs, **_PACKING)
    return draft.op("Squeeze", y, T=HALF)
