"""Layers that rules have stacked, joined or turned, written again as plain ones."""

from collections.abc import Container

import numpy as np

from eqsat.costs.streaming import PANEL
from eqsat.graphs.edits import needed, rewired
from eqsat.graphs.names import Edge
from eqsat.precision.forms.einsums import from_einsum
from eqsat.precision.forms.following import kept_channels
from eqsat.precision.forms.sites import PRODUCTS
from eqsat.precision.forms.view import FLOAT, INT, Draft, FloatGraph
from rewrites.ops import BINARY, COPIES, UNARY

LEAST_MEMBER = 1024
"""Weights. Smaller layers gain less than a kernel of their own would cost."""
LEAST_PART = 2**16
"""Likewise, for parts of one product, which gains without being taken apart."""


def with_plain_layers(
    view: FloatGraph, chosen: Container[str] | None = None
) -> tuple[FloatGraph, dict[str, str]]:
    """Of the `chosen` products, or of all. For each new one, also that from which it comes."""
    draft, origins = Draft(view), dict[str, str]()
    members: dict[Edge, list[Edge]] = {}
    moves: dict[Edge, Edge] = {}
    for name, node in view.nodes.items():
        if name in view.hidden or not view.is_float(edge := Edge(name, 0)):
            continue
        draft.beside(name)
        found = []
        if node.op in PRODUCTS and (chosen is None or name in chosen):
            if node.op == "MatMul" and (turned := _turned(draft, name)):
                origins[turned.node] = name
            elif node.op == "MatMul":
                moves |= (parts := _side_by_side(draft, name))
                origins |= {part.node: name for part in parts.values()}
            found = _layers(draft, name, members)
            origins |= {layer.node: name for layer in found}
        elif node.op == "Einsum" and (chosen is None or name in chosen):
            if product := from_einsum(draft, name):
                origins[product.node] = name
        elif node.op in UNARY or node.op in BINARY or node.op in COPIES or node.op == "BiasAdd":
            found = _elementwise(draft, name, members)
        elif node.op == "Unpack" and not view.attr(name, "axis") and name not in view.kept:
            moves |= {
                Edge(name, at): x for at, x in enumerate(members.get(view.inputs[name][0], ()))
            }
        if found:
            members[edge] = found
            draft.replace(name, draft.op("Pack", *found, T=FLOAT, N=len(found)))
    if not origins:
        return view, {}
    return view.of(needed(rewired(draft.nodes, moves), view.interface.names)), origins


def without_panels(view: FloatGraph) -> FloatGraph:
    """With one matrix for the weights that were laid out in panels."""
    draft, matrices = Draft(view), dict[Edge, Edge]()
    for name in view.by_op.get("BatchMatMulV2", ()):
        x, source = view.inputs[name]
        weights, turn = view.constant(source), view.only_reader(name)
        if not (weights and weights.shape[2:] == (PANEL,) and turn and len(view.sizes(x)) == 2):
            continue
        if turn[0].op != "Transpose" or not (flat := view.only_reader(turn[0].name)):
            continue
        (count, depth, _), order = weights.shape, view.constant(view.inputs[turn[0].name][1])
        is_plain = not any(view.attr(name, flag) for flag in ("adj_x", "adj_y"))
        is_whole = flat[0].op == "Reshape" and view.sizes(Edge(flat[0].name, 0))[1:] == [
            count * PANEL
        ]
        if is_plain and is_whole and order and order.array.tolist() == [1, 0, 2]:
            draft.beside(name)
            if source not in matrices:
                matrices[source] = draft.constant(weights.array.swapaxes(0, 1).reshape(depth, -1))
            awaited = view.awaited([name, turn[0].name, flat[0].name])
            draft.replace(flat[0].name, draft.op("MatMul", x, matrices[source], *awaited, T=FLOAT))
    return view.of(needed(draft.nodes, view.interface.names)) if matrices else view


def _turned(draft: Draft, name: str) -> Edge | None:
    """The product with its weights on the right, and with an input that is not transposed."""
    view = draft.view
    (a, b), flags = view.inputs[name], [bool(view.attr(name, f"transpose_{x}")) for x in "ab"]
    is_left = bool(view.constant(a))
    if is_left == bool(view.constant(b)) or not (is_left or flags[0]):
        return None

    def transposed(x: Edge) -> Edge:
        return draft.op("Transpose", x, draft.constant([1, 0], INT), T=FLOAT)

    if is_left:
        a, b, flags = b, a, [not flags[1], not flags[0]]
    operands = transposed(a) if flags[0] else a, b, *view.awaited([name])
    y = draft.op("MatMul", *operands, T=FLOAT, transpose_b=flags[1])
    draft.replace(name, transposed(y) if is_left else draft.op("Identity", y, T=FLOAT))
    return y


def _side_by_side(draft: Draft, name: str) -> dict[Edge, Edge]:
    """A layer for each part into which a product is split, so that each takes in its own bias."""
    view, (x, source) = draft.view, draft.view.inputs[name]
    found, weights = view.only_reader(name), view.constant(source)
    if found and found[0].op == "Slice" and kept_channels(view, found[0].name):
        found = view.only_reader(found[0].name)
    if not (found and weights and found[0].op in ("Split", "SplitV")) or found[0].name in view.kept:
        return {}
    split, is_transposed = found[0].name, bool(view.attr(name, "transpose_b"))
    axis = view.constant(view.inputs[split][2 * (found[0].op == "SplitV")])
    parts = [Edge(split, at) for at in range(view.attr(split, "num_split"))]
    widths = [(view.sizes(part) or [0])[-1] or 0 for part in parts]
    matrix = weights.array.T if is_transposed else weights.array
    if not axis or axis.array.item() not in (1, -1) or min(widths) * len(matrix) < LEAST_PART:
        return {}
    columns, awaited = np.split(matrix, np.cumsum(widths), 1), view.awaited([name, split])
    return {
        part: draft.op("MatMul", x, own, *awaited, T=FLOAT)
        for part, own in zip(parts, columns[:-1], strict=True)
    }


def _layers(draft: Draft, name: str, members: dict[Edge, list[Edge]]) -> list[Edge]:
    view = draft.view
    x, weights = view.inputs[name][0], view.constant(view.inputs[name][1])
    if weights is None or len(weights.shape) != 3 or view.attr(name, "adj_x") or view.constant(x):
        return []
    count, sizes, source = weights.shape[0], view.sizes(x), view.nodes[x.node]
    if count < 2 or weights.size < count * LEAST_MEMBER:
        return []
    if len(sizes) == 2:
        inputs = [x] * count
    elif len(sizes) != 3 or sizes[0] not in (1, count):
        return []
    elif x in members:
        inputs = members[x]
    elif source.op == "Pack" and not view.attr(x.node, "axis") and len(source.input) == sizes[0]:
        inputs = view.inputs[x.node]
    else:
        unpacked = draft.op("Unpack", x, T=FLOAT, num=sizes[0])
        inputs = [Edge(unpacked.node, at) for at in range(sizes[0] or 0)]
    attrs = {"T": FLOAT, "transpose_b": bool(view.attr(name, "adj_y"))}
    return [
        draft.op("MatMul", inputs[at % len(inputs)], own, *view.awaited([name]), **attrs)
        for at, own in enumerate(weights.array)
    ]


def _elementwise(draft: Draft, name: str, members: dict[Edge, list[Edge]]) -> list[Edge]:
    """Biases and activations go with their layers."""
    view = draft.view
    counts = {len(members[x]) for x in view.inputs[name] if x in members}
    if len(counts) != 1 or view.attr(name, "data_format", "NHWC") != "NHWC":
        return []
    [count], columns = counts, []
    for x in view.inputs[name]:
        if x in members:
            columns.append(members[x])
        elif (constant := view.constant(x)) is None or len(constant.shape) > 3:
            return []
        elif len(constant.shape) < 3:
            columns.append([x] * count)
        else:
            columns.append([draft.constant(own) for own in constant.array] * count)
    return [draft.copy(name, [column[at] for column in columns]) for at in range(count)]
