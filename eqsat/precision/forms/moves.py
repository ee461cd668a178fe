"""The nodes that do to bytes what they do to floats, each staying in its channel."""

from eqsat.graphs import copies
from eqsat.graphs.names import Edge
from eqsat.ops.operations import MARK
from eqsat.precision.forms.following import keeps_channels
from eqsat.precision.forms.view import INT, Draft, FloatGraph
from rewrites.language import DType
from rewrites.ops import names

BYTE = DType("uint8")

_MOVES = names("Identity Snapshot Reshape ExpandDims Squeeze Pad")
_POOLS = names("MaxPool AvgPool")


def is_move(view: FloatGraph, name: str) -> bool:
    op = view.nodes[name].op
    if name in view.hidden or (op not in _MOVES and op not in _POOLS):
        return False
    if op in _POOLS:
        only_picks = op == "MaxPool" or max(view.attr(name, "ksize")) == 1
        is_planar = all(view.attr(name, key)[::3] == (1, 1) for key in ("ksize", "strides"))
        is_usual = view.attr(name, "data_format", "NHWC") == "NHWC"
        return only_picks and is_planar and is_usual and view.attr(name, "padding") != "EXPLICIT"
    return keeps_channels(view, name)


def origin(view: FloatGraph, edge: Edge) -> Edge:
    return copies.origin(view.nodes, edge, _MOVES | _POOLS, lambda x: not is_move(view, x.node))


def reshaped(draft: Draft, x: Edge, shape: Edge, dtype: DType, index: DType = INT) -> Edge:
    """A Reshape that the runtime keeps even if it seems idle, and does not merge with the next.

    For an empty tensor, that would change what a -1 in the next one stands for.
    """
    hidden = draft.op("Identity", shape, T=index, **{MARK: True})
    y = draft.op("Reshape", x, hidden, T=dtype, Tshape=index, **{MARK: True})
    return draft.op("Identity", y, T=dtype, **{MARK: True})


def moved(draft: Draft, name: str, dtype: DType, x: Edge) -> Edge:
    view = draft.view
    op, others, awaited = view.nodes[name].op, view.inputs[name][1:], view.awaited([name])
    if op in _POOLS:
        window = {key: view.attr(name, key) for key in ("ksize", "strides", "padding")}
        return draft.op("QuantizedMaxPool", x, 0.0, 1.0, *awaited, T=dtype, **window)
    if op == "Pad":  # Its kernel for a quantized dtype takes 150 times as long.
        x = draft.copy(name, [draft.op("Bitcast", x, T=dtype, type=BYTE), *others], BYTE)
        return draft.op("Bitcast", x, T=BYTE, type=dtype)
    if op in ("ExpandDims", "Squeeze"):
        return draft.copy(name, [x, *others], dtype)
    x = draft.op("Identity", x, *awaited, T=dtype)
    return reshaped(draft, x, others[0], dtype, view.attr(name, "Tshape", INT)) if others else x
