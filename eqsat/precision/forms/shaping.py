"""Giving a kernel the shapes that it takes, and its result that of the layer."""

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.ops.attrs import encode
from eqsat.precision.forms.moves import moved, reshaped
from eqsat.precision.forms.sites import LayerSite
from eqsat.precision.forms.view import INT, Draft
from rewrites.language import DType
from rewrites.ops import RESHAPES


def as_operand(draft: Draft, layer: LayerSite, x: Edge, dtype: DType, rank: int) -> Edge:
    """The rows of a dense layer as a matrix, or as an image for a convolution's kernel."""
    if layer.window or (rank == 2 and draft.view.nodes[layer.name].op == "MatMul"):
        return x
    sizes = [1, 1, -1, layer.filter_shape[2]][-rank:]
    return reshaped(draft, x, draft.constant(sizes, INT), dtype)


def restored(
    draft: Draft, layer: LayerSite, y: Edge, dtype: DType, x: Edge, given: DType, rank: int
) -> Edge:
    """In the shape of the body's end. For an empty one, a convolution gives that of `x`."""
    view = draft.view
    sizes = [*view.sizes(Edge(layer.name, 0))[:-1], layer.width]
    may_vanish = layer.window and layer.window.padding != "SAME" and None in sizes[1:]
    if rank == 2 and view.nodes[layer.name].op == "MatMul":
        pass
    elif sizes.count(None) <= 1 and 0 not in sizes and not may_vanish:
        y = reshaped(draft, y, draft.constant([size or -1 for size in sizes], INT), dtype)
    else:
        shape = result_shape(draft, layer, x, given, len(sizes))
        if may_vanish:
            first = draft.constant([0], INT)
            count = draft.op("Prod", shape, first, T=INT, keep_dims=True)
            y = reshaped(draft, y, draft.constant([-1], INT), dtype)
            y = draft.op("Slice", y, first, count, T=dtype, Index=INT)
        y = reshaped(draft, y, shape, dtype)
        y = draft.op("EnsureShape", y, T=dtype, shape=encode(sizes, "shape"))
    for name in layer.body:
        y = moved(draft, name, dtype, y) if view.nodes[name].op in RESHAPES else y
    return y


def result_shape(draft: Draft, layer: LayerSite, x: Edge, dtype: DType, rank: int) -> Edge:
    """Of the layer's product for this input."""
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
