"""What follows a layer's product and can be done by its kernel."""

from dataclasses import replace
from math import erf

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.ops.constants import Constant
from eqsat.precision.forms.sites import LayerSite
from eqsat.precision.forms.view import FLOAT, FloatGraph
from rewrites.ops import (
    ARG_EXTREMA,
    BINARY,
    COPIES,
    READS_NO_VALUES,
    RESHAPES,
    SOFTMAXES,
    UNARY,
    names,
)

_SUMS = names("Add AddV2 AddN")
_SIGNS = {"Add": (1, 1), "AddV2": (1, 1), "BiasAdd": (1, 1), "Sub": (1, -1)}

_X = np.concatenate([np.linspace(-8, 8, 161), np.geomspace([-8, 8], [-1e9, 1e9], 40).ravel()])
_CURVES = {
    "Relu": np.maximum(_X, 0),
    "Relu6": np.clip(_X, 0, 6),
    "Elu": np.maximum(_X, np.expm1(np.minimum(_X, 0))),
    "Tanh": np.tanh(_X),
    "Sigmoid": (1 + np.tanh(_X / 2)) / 2,
    "GeluExact": _X / 2 * (1 + np.vectorize(erf)(_X / 2**0.5)),
    "GeluApproximate": _X / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (_X + 0.044715 * _X**3))),
}
LONGEST_CURVE = 16


def extended(view: FloatGraph, layer: LayerSite) -> LayerSite:
    """With the longest body: rules put slices and reshapes between a product and its bias."""
    while found := view.only_reader(layer.body[-1]):
        node, at = found
        if node.op in COPIES or (node.op in RESHAPES and keeps_channels(view, node.name)):
            longer = layer if at == 0 else None
        elif node.op == "Slice":
            longer = _narrowed(view, layer, node.name)
        elif step := affine_step(view, node.name, at, layer.width):
            factor, shift = step
            scale = None if (factor == 1).all() else factor
            scale = scale if layer.scale is None else layer.scale * factor
            bias = shift if layer.bias is None else layer.bias * factor + shift
            longer = replace(layer, scale=scale, bias=bias)
        else:
            longer = None
        if longer is None:
            break
        layer = replace(longer, body=(*layer.body, node.name))
    return layer


def keeps_channels(view: FloatGraph, name: str) -> bool:
    before, after = view.sizes(view.inputs[name][0])[-1:], view.sizes(Edge(name, 0))[-1:]
    return before == after and before not in ([], [None])


def affine_step(
    view: FloatGraph, name: str, at: int, width: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The factor and the shift that a node applies to each channel of this input, if it does."""
    op = view.nodes[name].op
    if (op != "Mul" and op not in _SIGNS) or view.attr(name, "data_format", "NHWC") != "NHWC":
        return None
    other, rank = view.constant(view.inputs[name][1 - at]), len(view.sizes(view.inputs[name][at]))
    if other is None or len(other.shape) > rank or other.size not in (1, width):
        return None
    if other.shape[-1:] not in ((), (other.size,)) or not np.isfinite(other.array).all():
        return None
    values, ones = np.broadcast_to(other.array.ravel(), width), np.ones(width, np.float32)
    if op == "Mul":
        return values, 0 * ones
    return _SIGNS[op][at] * ones, _SIGNS[op][1 - at] * values


def _narrowed(view: FloatGraph, layer: LayerSite, name: str) -> LayerSite | None:
    """Without the spare channels that a Slice drops."""
    if layer.is_depthwise or any(view.nodes[step].op in RESHAPES for step in layer.body):
        return None
    if not 0 < (width := kept_channels(view, name)) <= layer.width:
        return None
    scale, bias = (None if x is None else x[:width] for x in (layer.scale, layer.bias))
    return replace(layer, width=width, scale=scale, bias=bias)


def kept_channels(view: FloatGraph, name: str) -> int:
    """Of a Slice that drops the last channels and nothing else. Otherwise 0."""
    starts, sizes = map(view.constant, view.inputs[name][1:])
    if not (starts and sizes) or starts.array.any() or (sizes.array[:-1] != -1).any():
        return 0
    return max(int(sizes.array[-1]), 0)


def ignores_offset(view: FloatGraph, name: str) -> bool:
    """Whether all that reads a tensor is blind to what its channels have in common."""
    edge = Edge(name, 0)
    rank, readers = len(view.sizes(edge)), view.readers[edge]

    def is_blind(reader: str, at: int) -> bool:
        op, inputs = view.nodes[reader].op, view.inputs[reader]
        if op in ARG_EXTREMA:
            axis = view.constant(inputs[1])
            return bool(axis and axis.array.item() in (-1, rank - 1))
        if op in COPIES or op in RESHAPES or op == "StridedSlice":
            is_whole = keeps_channels(view, reader) and (op != "StridedSlice" or cuts_rows(reader))
            return not at and is_whole and ignores_offset(view, reader)
        return op in SOFTMAXES or op in READS_NO_VALUES

    def cuts_rows(reader: str) -> bool:
        begin = view.constant(view.inputs[reader][1])
        masks = (view.attr(reader, f"{kind}_mask") for kind in ("ellipsis", "new_axis"))
        shrinks_last = view.attr(reader, "shrink_axis_mask", 0) >> (rank - 1)
        return bool(begin and not any(masks) and not shrinks_last)

    return name not in view.named and all(is_blind(*reader) for reader in readers)


def centred(layer: LayerSite) -> LayerSite:
    """A large offset of all logits would otherwise take most of their digits."""
    bias = None if layer.bias is None else layer.bias - layer.bias.mean()
    return replace(layer, is_centred=True, bias=bias)


def with_tail(view: FloatGraph, layer: LayerSite, claimed: set[str]) -> LayerSite:
    """A sum of two layers goes to one of them."""
    found = view.only_reader(layer.body[-1])
    if found and found[0].op in _SUMS and found[0].name not in claimed and not layer.is_depthwise:
        name = found[0].name
        shapes = [view.shape(edge) for edge in view.inputs[name]]
        if len(shapes) == 2 and (found[0].op == "AddN" or shapes[0] == shapes[1] is not None):
            claimed.add(name)
            layer = replace(layer, tail=(name,), summand=view.inputs[name][1 - found[1]])
    activation, nodes = _curve(view, layer.last)
    if layer.summand and activation not in ("Relu", "Relu6"):
        return layer
    return replace(layer, tail=(*layer.tail, *nodes), activation=activation)


def _curve(view: FloatGraph, start: Edge) -> tuple[str | None, list[str]]:
    """The activation of a tensor, and its nodes. Its values tell it, however it is spelled."""
    known = {start: Constant.of_array(_X.astype(np.float32), FLOAT)}
    order, activation, count = [start], None, 0
    for edge in order:
        for name, _ in view.readers[edge]:
            is_new = Edge(name, 0) not in known and len(order) <= LONGEST_CURVE
            if is_new and (values := _values(view, name, known)):
                order.append(Edge(name, 0))
                known[order[-1]] = values
                for curve, wanted in _CURVES.items():
                    if _is_curve(values.array, wanted):
                        activation, count = curve, len(order)
    return activation, [edge.node for edge in order[1:count]]


def _is_curve(values: np.ndarray, wanted: np.ndarray) -> bool:
    """The ends must be exact: an epsilon there keeps a logarithm or a quotient finite."""
    has_ends = (values[-2:] == wanted[-2:].astype(np.float32)).all()
    return has_ends and np.allclose(values, wanted, rtol=1e-5, atol=1e-5)


def _values(view: FloatGraph, name: str, known: dict[Edge, Constant]) -> Constant | None:
    op = view.nodes[name].op
    if name in view.hidden or not (op in UNARY or op in BINARY or op in COPIES):
        return None
    operands = []
    for edge in view.inputs[name]:
        x = known.get(edge) or view.constant(edge)
        if x is None or (edge not in known and x.shape not in ((), (1,))):
            return None
        operands.append(x)
    return view.computed(name, operands) if view.is_float(Edge(name, 0)) else None
