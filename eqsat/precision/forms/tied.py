"""Lookups in a table that is also a layer's weights. They read the layer's own narrow copy."""

from eqsat.graphs.names import Edge
from eqsat.precision.forms import halves, kernels
from eqsat.precision.forms.moves import reshaped
from eqsat.precision.forms.recipes import HALF, SIGNED, Recipe, Rounded
from eqsat.precision.forms.sites import Lookup
from eqsat.precision.forms.view import FLOAT, INT, Draft
from rewrites.language import DType

_BYTE = DType("int8")


def read_from_layer(draft: Draft, lookup: Lookup, recipe: Recipe, ids: Edge) -> Edge:
    layer, view = lookup.layer, draft.view
    assert layer
    index, depth = view.attr(lookup.name, "Tindices"), layer.filter_shape[2]
    flat = draft.op("Reshape", ids, draft.constant([-1], INT), T=index)
    swap = draft.constant([1, 0], INT)

    def picked(table: Edge, dtype: DType, axis: int) -> Edge:
        operands = [table, flat, draft.constant(axis, INT), *view.awaited([lookup.name])]
        return draft.op("GatherV2", *operands, Tparams=dtype, Tindices=index, Taxis=INT)

    def columns(table: Edge, dtype: DType, rank: int, height: int) -> Edge:
        y = reshaped(
            draft, picked(table, dtype, rank - 1), draft.constant([height, -1], INT), dtype
        )
        return draft.op("Transpose", y, swap, T=dtype)

    if isinstance(recipe, Rounded):
        rank = 2 if kernels.is_product(layer, recipe) else 4
        table = draft.op(
            "Bitcast", kernels.weights_of(draft, layer, recipe, rank), T=SIGNED, type=_BYTE
        )
        height = depth + recipe.code.spare
        has_rows = rank == 2 and recipe.is_table
        y = picked(table, _BYTE, 0) if has_rows else columns(table, _BYTE, rank, height)
        if height > depth:
            corner, sizes = draft.constant([0, 0], INT), draft.constant([-1, depth], INT)
            y = draft.op("Slice", y, corner, sizes, T=_BYTE, Index=INT)
        scales = draft.once((recipe, "scales"), lambda: draft.constant(recipe.scales))
        scales = draft.op(
            "Reshape", picked(scales, FLOAT, 0), draft.constant([-1, 1], INT), T=FLOAT
        )
        y = draft.op("Mul", draft.cast(y, _BYTE, FLOAT), scales, T=FLOAT)
        y = draft.op("Mul", y, 1 / recipe.code.steps, T=FLOAT)
    else:
        y = columns(halves.weights_of(draft, layer, recipe, 2), HALF, 2, depth)
        y = draft.cast(y, HALF, FLOAT)
    if layer.is_centred:
        y = draft.op("AddV2", y, lookup.table.array.mean(lookup.axis), T=FLOAT)
    parts = [draft.op("Shape", ids, T=index), draft.constant([depth], INT)]
    if lookup.axis:
        y, parts = draft.op("Transpose", y, swap, T=FLOAT), parts[::-1]
    shape = draft.op("ConcatV2", *parts, draft.constant(0, INT), T=INT, N=2)
    return reshaped(draft, y, shape, FLOAT)
