"""The layers, products and lookups of a flat graph that have a form of lower precision."""

from dataclasses import dataclass, replace
from hashlib import sha256
from math import prod

import numpy as np

from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.names import Edge
from eqsat.ops.constants import Constant
from eqsat.precision.forms.view import FloatGraph
from rewrites.language.scans import ENDS, STEP
from rewrites.ops import names

DEPTHWISE = "DepthwiseConv2dNative"
BAGS = names("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN")
LEAST_TABLE = 1024
"""Elements. The nodes that widen a smaller one take as much as it would save."""

_PRODUCTS = names("MatMul BatchMatMul BatchMatMulV2")
_SUMS = names("Add AddV2 AddN")


@dataclass(frozen=True, eq=False)
class Site:
    """As it is, a product of two computed tensors."""

    key: str
    """The same in every graph of a model, and for all uses of one weight."""
    body: tuple[str, ...]
    """The nodes that its lowered form stands for, each reading the one before."""
    inputs: tuple[Edge, ...]
    """The computed ones."""

    @property
    def name(self) -> str:
        return self.body[0]


@dataclass(frozen=True, eq=False)
class Lookup(Site):
    table: Constant
    axis: int
    """A row is what lies behind this axis."""

    @property
    def rows(self) -> np.ndarray:
        return self.table.array.reshape(prod(self.table.shape[: self.axis + 1]), -1)


@dataclass(frozen=True)
class Window:
    strides: tuple[int, ...] = (1, 1, 1, 1)
    dilations: tuple[int, ...] = (1, 1, 1, 1)
    padding: str = "VALID"
    explicit_paddings: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class LayerSite(Site):
    """Its body is a product with constant weights, and perhaps a bias."""

    weights: Constant
    window: Window | None
    """None for a dense layer."""
    is_depthwise: bool
    is_transposed: bool
    bias: np.ndarray | None = None
    tail: tuple[str, ...] = ()
    """The residual sum and the activation that follow, as far as a kernel can take them in."""
    summand: Edge | None = None
    activation: str | None = None

    @property
    def filter_shape(self) -> tuple[int, ...]:
        """As a convolution has it."""
        shape = self.weights.shape
        return shape if self.window else (1, 1, *shape[-2:][:: -1 if self.is_transposed else 1])

    @property
    def matrix(self) -> np.ndarray:
        """By tap, input channel and output channel. A depthwise one has a single output."""
        array = self.weights.array
        array = array.swapaxes(-1, -2) if self.is_transposed else array
        return array.reshape(-1, *self.filter_shape[2:])

    @property
    def width(self) -> int:
        return self.filter_shape[2 if self.is_depthwise else 3]

    @property
    def is_padded(self) -> bool:
        if not self.window or self.window.padding == "VALID":
            return False
        return self.window.padding == "EXPLICIT" or self.filter_shape[:2] != (1, 1)

    @property
    def is_pointwise(self) -> bool:
        is_plain = not (self.is_padded or self.is_depthwise) and self.filter_shape[:2] == (1, 1)
        return is_plain and (not self.window or max(self.window.strides) == 1)

    @property
    def last(self) -> Edge:
        return Edge((self.body + self.tail)[-1], 0)


def sites_of(view: FloatGraph) -> list[Site]:
    """In the order of the graph. What lies in a loop or a branch cannot be observed."""
    sites: list[Site] = []
    latest: dict[str, str] = {}
    tables: dict[Edge, str | None] = {}
    in_scans = view.following(view.by_op.get(STEP, ()), ENDS)
    hidden = in_v1_flow(view.nodes) | view.opaque | in_scans
    for name, node in view.nodes.items():
        latest[name] = max((latest.get(edge.node, "") for edge in view.inputs[name]), default="")
        if name in hidden or "GPU" in node.device.upper() or not view.is_float(Edge(name, 0)):
            continue
        if layer := _layer(view, name):
            sites.append(layer)
            latest[name] = layer.key
        elif lookup := _lookup(view, name, hidden, tables):
            sites.append(lookup)
        elif node.op in _PRODUCTS and not any(map(view.constant, view.inputs[name])):
            sites.append(Site(f"after {latest[name]}", (name,), tuple(view.inputs[name])))
    claimed: set[str] = set()
    by_key = sorted((s for s in sites if isinstance(s, LayerSite)), key=lambda layer: layer.key)
    whole: dict[Site, Site] = {layer: _with_tail(view, layer, claimed) for layer in by_key}
    return [whole.get(site, site) for site in sites]


def _key(constant: Constant, *more: object) -> str | None:
    """None for weights that no scale fits."""
    array = np.ascontiguousarray(constant.array)
    if not array.size or not np.isfinite([array.min(), array.max()]).all():
        return None
    digest = sha256(array.data)
    digest.update(repr((array.shape, more)).encode())
    return digest.hexdigest()


def _layer(view: FloatGraph, name: str) -> LayerSite | None:
    op = view.nodes[name].op
    if op not in _PRODUCTS and op not in ("Conv2D", DEPTHWISE):
        return None
    x, source = view.inputs[name]
    weights = view.constant(source)
    if weights is None or view.constant(x):
        return None
    shape, sizes, window = weights.shape, view.sizes(x), None
    if op in _PRODUCTS:
        is_plain = not (view.attr(name, "transpose_a") or view.attr(name, "adj_x"))
        fits = is_plain and prod(shape[:-2]) == 1 and (op == "MatMul" or len(sizes) >= len(shape))
    else:
        window = _window(view, name)
        is_ungrouped = shape[3:] == (1,) if op == DEPTHWISE else sizes[3:] == [*shape[2:3]]
        fits = is_ungrouped and view.attr(name, "data_format", "NHWC") == "NHWC"
    is_transposed = bool(view.attr(name, "transpose_b") or view.attr(name, "adj_y"))
    key = fits and len(shape) > 1 and _key(weights, window, op == DEPTHWISE, is_transposed)
    if not key:
        return None
    return _with_bias(
        view, LayerSite(key, (name,), (x,), weights, window, op == DEPTHWISE, is_transposed)
    )


def _window(view: FloatGraph, name: str) -> Window:
    padding, explicit = view.attr(name, "padding"), view.attr(name, "explicit_paddings", ())
    if padding == "EXPLICIT" and not any(explicit):
        padding, explicit = "VALID", ()
    dilations = view.attr(name, "dilations", Window.dilations)
    return Window(view.attr(name, "strides"), dilations, padding, explicit)


def _with_bias(view: FloatGraph, layer: LayerSite) -> LayerSite:
    if not (found := view.only_reader(layer.name)):
        return layer
    node, at = found
    is_added = node.op in ("Add", "AddV2") or (node.op in ("BiasAdd", "Sub") and at == 0)
    if not is_added or view.attr(node.name, "data_format", "NHWC") != "NHWC":
        return layer
    bias = view.constant(view.inputs[node.name][1 - at])
    rank = len(view.sizes(Edge(layer.name, 0)))
    if bias is None or len(bias.shape) > rank or bias.shape[-1:] != (bias.size,):
        return layer
    if bias.size != layer.width or not np.isfinite(bias.array).all():
        return layer
    values = bias.array.ravel() * (-1 if node.op == "Sub" else 1)
    return replace(layer, body=(layer.name, node.name), bias=values)


def _with_tail(view: FloatGraph, layer: LayerSite, claimed: set[str]) -> LayerSite:
    """A sum of two layers goes to one of them."""
    found = view.only_reader(layer.body[-1])
    if found and found[0].op in _SUMS and found[0].name not in claimed and not layer.is_depthwise:
        name = found[0].name
        shapes = [view.shape(edge) for edge in view.inputs[name]]
        if len(shapes) == 2 and (found[0].op == "AddN" or shapes[0] == shapes[1] is not None):
            claimed.add(name)
            layer = replace(layer, tail=(name,), summand=view.inputs[name][1 - found[1]])
            found = view.only_reader(name)
    if found and found[0].op in ("Relu", "Relu6"):
        return replace(layer, tail=(*layer.tail, found[0].name), activation=found[0].op)
    return layer


def _lookup(
    view: FloatGraph, name: str, hidden: set[str], keys: dict[Edge, str | None]
) -> Lookup | None:
    """Only of a table that nothing else reads, since it would otherwise be stored twice."""
    if (axis := _axis(view, name)) is None:
        return None
    source, indices = view.inputs[name][:2]
    table = view.constant(source)
    if table is None or table.size < LEAST_TABLE or source.node in view.kept:
        return None
    if not all(
        at == 0 and r not in hidden and _axis(view, r) == axis for r, at in view.readers[source]
    ):
        return None
    axis %= len(table.shape)
    if source not in keys:
        keys[source] = _key(table, axis)
    return Lookup(key, (name,), (indices,), table, axis) if (key := keys[source]) else None


def _axis(view: FloatGraph, name: str) -> int | None:
    """Along which a node picks from its first input, if it does."""
    op = view.nodes[name].op
    if op != "GatherV2":
        return 0 if op == "Gather" or op in BAGS else None
    axis = view.constant(view.inputs[name][2])
    # With an axis of 0, the kernel picks along the one that follows its batch.
    batch = view.attr(name, "batch_dims", 0)
    return None if axis is None or batch < 0 else int(axis.array.item()) or batch
