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

    def picked(table: Edge, dtype: DType, rank: int) -> Edge:
        operands = [table, flat, draft.constant(rank - 1, INT), *view.awaited([lookup.name])]
        return draft.op("GatherV2", *operands, Tparams=dtype, Tindices=index, Taxis=INT)

    if isinstance(recipe, Rounded):
        rank = 2 if kernels.is_product(layer, recipe) else 4
        y = picked(kernels.weights_of(draft, layer, recipe, rank), SIGNED, rank)
        y = draft.cast(draft.op("Bitcast", y, T=SIGNED, type=_BYTE), _BYTE, FLOAT)
        scales = draft.once((recipe, "scales"), lambda: draft.constant(recipe.scales))
        y = draft.op("Mul", y, picked(scales, FLOAT, 1), T=FLOAT)
        y = draft.op("Mul", y, 1 / recipe.code.steps[:, None], T=FLOAT)
    else:
        y = draft.cast(picked(halves.weights_of(draft, layer, recipe, 2), HALF, 2), HALF, FLOAT)
    if layer.is_centred:
        y = draft.op("AddV2", y, lookup.table.array.mean(lookup.axis)[:, None], T=FLOAT)
    sizes = [draft.constant([depth], INT), draft.op("Shape", ids, T=index)]
    if not lookup.axis:
        y = reshaped(draft, y, draft.constant([depth, -1], INT), FLOAT)
        y, sizes = draft.op("Transpose", y, draft.constant([1, 0], INT), T=FLOAT), sizes[::-1]
    shape = draft.op("ConcatV2", *sizes, draft.constant(0, INT), T=INT, N=2)
    return reshaped(draft, y, shape, FLOAT)
