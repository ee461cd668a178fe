"""Lookup tables that are stored in lower precision, and whose rows become float32 once picked."""

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.precision.forms.recipes import HALF, Form, Recipe
from eqsat.precision.forms.sites import SPARSE_PRODUCT, Lookup
from eqsat.precision.forms.tied import read_from_layer
from eqsat.precision.forms.view import FLOAT, INT, Draft
from rewrites.language import DType
from rewrites.ops import SPARSE_SEGMENTS

LEAST_ROW = 8
"""A scale for a shorter row would take much of what is saved."""
SAMPLE = 4096
SMALL_ROWS = (0.1, 4), (0.002, 16)
"""Rows differ much if such a share of them is so many times as small as the columns."""
SPARSE_OPS = ("Unpack", "Pack", "Transpose", "Range", "Size")
"""What the form of a sparse product needs."""
_BYTE, _LONG = DType("int8"), DType("int64")


def int8_form(lookup: Lookup) -> Form:
    """Scales by row cost a second lookup, and pay if the rows differ much in size."""
    rows = lookup.rows
    if rows.shape[1] < LEAST_ROW:
        return Form.INT8
    by_row = np.abs(rows[:: max(len(rows) // SAMPLE, 1)]).max(1)
    by_column = np.sqrt(np.mean(np.square(_scales(rows, 0, Form.INT8), dtype=float))) * 127
    sizes = by_row[by_row > 0]
    is_uneven = sizes.size and any(by_column > x * np.quantile(sizes, q) for q, x in SMALL_ROWS)
    return Form.INT8_BY_ROW if is_uneven else Form.INT8


def looked_up(draft: Draft, lookup: Lookup, recipe: Recipe, indices: Edge) -> Edge:
    if lookup.layer:
        return read_from_layer(draft, lookup, recipe, indices)
    view, name, ids, form = draft.view, lookup.name, indices, recipe.form
    op = view.nodes[name].op
    index = view.attr(name, "Tidx" if op in SPARSE_SEGMENTS else "Tindices", INT)
    if op == SPARSE_PRODUCT:
        index = view.attr(name, "Tindices", _LONG)
        bags, ids = _columns(draft, indices, index)

    def rows_of(table: Edge, dtype: DType) -> Edge:
        operands = [table, ids, draft.constant(lookup.axis, INT), *view.awaited([name])]
        types = {"Tparams": dtype, "Tindices": index, "Taxis": INT}
        return draft.op("GatherV2", *operands, batch_dims=view.attr(name, "batch_dims", 0), **types)

    def scales() -> np.ndarray:
        return _scales(lookup.table.array, lookup.axis, form)

    def stored() -> Edge:
        table = lookup.table.array
        return draft.constant(table if dtype == HALF else np.rint(table / scales()), dtype)

    def factor() -> Edge:
        return draft.once((lookup.key, form, FLOAT), lambda: draft.constant(scales()))

    dtype = HALF if form == Form.BFLOAT16 else _BYTE
    y = draft.cast(rows_of(draft.once((lookup.key, form), stored), dtype), dtype, FLOAT)
    if form == Form.INT8_BY_ROW:
        y = draft.op("Mul", y, rows_of(factor(), FLOAT), T=FLOAT)
    if op == SPARSE_PRODUCT or op in SPARSE_SEGMENTS:
        count = draft.op("Size", ids, T=index, out_type=index)
        each = draft.op(
            "Range", *(draft.constant(0, index), count, draft.constant(1, index)), Tidx=index
        )
        if op == SPARSE_PRODUCT:
            _, values, shape, _ = view.inputs[name]
            count = draft.op("Size", ids, T=index, out_type=_LONG)
            shape = draft.op("Pack", draft.op("Unpack", shape, T=_LONG, num=2), count, T=_LONG, N=2)
            # Twice as fast as packing them along the last axis.
            places = draft.op("Pack", bags, each, T=index, N=2)
            places = draft.op("Transpose", places, draft.constant([1, 0], INT), T=index)
            y = draft.copy(name, [places, values, shape, y])
        else:
            y = draft.copy(name, [y, each, *view.inputs[name][2:]])
    return draft.op("Mul", y, factor(), T=FLOAT) if form == Form.INT8 else y


def _columns(draft: Draft, indices: Edge, dtype: DType) -> list[Edge]:
    """Both of a sparse matrix's. Rules have often just put them together."""
    view = draft.view
    if (turn := view.nodes.get(indices.node)) and turn.op == "Transpose":
        pair, order = view.inputs[turn.name]
        is_turned = (perm := view.constant(order)) and perm.array.tolist() == [1, 0]
        is_pair = view.nodes[pair.node].op == "Pack" and not view.attr(pair.node, "axis")
        is_free = view.named.isdisjoint(both := [turn.name, pair.node]) and not view.awaited(both)
        if is_turned and is_pair and is_free and len(view.inputs[pair.node]) == 2:
            return view.inputs[pair.node]
    both_columns = draft.op("Unpack", indices, T=dtype, num=2, axis=1)
    return [both_columns, Edge(both_columns.node, 1)]


def _scales(table: np.ndarray, axis: int, form: Form) -> np.ndarray:
    by_row = form == Form.INT8_BY_ROW
    axes = tuple(range(axis + 1, table.ndim) if by_row else range(axis + 1))
    sizes = np.maximum(table.max(axes, keepdims=by_row), -table.min(axes, keepdims=by_row))
    return np.maximum(sizes / 127, np.finfo(np.float32).tiny)
