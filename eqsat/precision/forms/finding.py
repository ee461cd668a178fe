"""Finding the sites of a flat graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from math import prod

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.ops.constants import Constant
from eqsat.precision.forms.following import centred, extended, ignores_offset, with_tail
from eqsat.precision.forms.sites import (
    DEPTHWISE,
    PRODUCTS,
    SPARSE_PRODUCT,
    LayerSite,
    Lookup,
    Site,
    Window,
)
from eqsat.precision.forms.view import FloatGraph
from rewrites.ops import GATHERS, SPARSE_SEGMENTS

LEAST_TABLE = 1024
"""Elements. The nodes that widen a smaller one take as much as it would save."""


def sites_of(view: FloatGraph) -> list[Site]:
    """In the order of the graph."""
    sites: list[Site] = []
    layers = _layers(view)
    latest: dict[str, str] = {}
    tables: dict[Edge, str | None] = {}
    for name, node in view.nodes.items():
        latest[name] = max((latest.get(edge.node, "") for edge in view.inputs[name]), default="")
        if name in view.hidden or not view.is_float(Edge(name, 0)):
            continue
        if site := layers.get(name):
            sites.append(site)
            latest[name] = site.key
        elif lookup := _lookup(view, name, tables):
            sites.append(lookup)
        elif node.op in PRODUCTS and not any(map(view.constant, view.inputs[name])):
            latest[name] = f"~{latest[name]}"
            sites.append(Site(latest[name], (name,), tuple(view.inputs[name])))
    claimed: set[str] = set()
    by_key = sorted((s for s in sites if isinstance(s, LayerSite)), key=lambda layer: layer.key)
    whole: dict[Site, Site] = {layer: with_tail(view, layer, claimed) for layer in by_key}
    found = {site.name: whole.get(site, site) for site in (*sites, *_tied(view, by_key))}
    return [replace(found[n], depth=len(view.scopes[n])) for n in view.nodes if n in found]


def _tied(view: FloatGraph, layers: Sequence[LayerSite]) -> Iterator[Lookup]:
    """The lookups in weights that only they and the layers of one key read."""
    by_name = {layer.name: layer for layer in layers}
    for source, layer in {view.inputs[layer.name][1]: layer for layer in layers}.items():
        readers, axis = [name for name, _ in view.readers[source]], int(not layer.is_transposed)
        lookups = [name for name in readers if name not in by_name]
        is_whole = layer.weights.shape[axis:][:1] == (layer.width,) and layer.scale is None
        is_plain = is_whole and len(layer.weights.shape) == 2 and source.node not in view.kept
        if not is_plain or any(by_name[n].key != layer.key for n in readers if n in by_name):
            continue
        if all(_picks_rows(view, name, axis) for name in lookups):
            for name in lookups:
                ids = view.inputs[name][1]
                yield Lookup(layer.key, (name,), (ids,), layer.weights, axis, layer)


def _picks_rows(view: FloatGraph, name: str, axis: int) -> bool:
    is_plain = view.nodes[name].op in GATHERS and not view.attr(name, "batch_dims")
    return is_plain and name not in view.hidden and table_of(view, name) == (0, axis)


def _key(constant: Constant, *more: object) -> str | None:
    """None for weights that no scale fits."""
    array = np.ascontiguousarray(constant.array)
    if not array.size or not np.isfinite([array.min(), array.max()]).all():
        return None
    digest = sha256(array.data)
    digest.update(repr((array.shape, more)).encode())
    return digest.hexdigest()


def _layers(view: FloatGraph) -> dict[str, LayerSite]:
    """Those of one weight are centred together or not at all, so that it is stored once."""
    free = (name for name in view.nodes if name not in view.hidden and view.is_float(Edge(name, 0)))
    uses: dict[Edge, list[LayerSite]] = defaultdict(list)
    for layer in filter(None, (_layer(view, name) for name in free)):
        uses[view.inputs[layer.name][1]].append(layer)
    found, keys = {}, dict[tuple[object, ...], str | None]()
    for source, own in uses.items():
        is_blind = all(ignores_offset(view, layer.body[-1]) for layer in own)
        for layer in own:
            layer = (
                centred(layer) if is_blind and layer.width > 1 and not layer.is_depthwise else layer
            )
            scale = None if layer.scale is None else layer.scale.tobytes()
            form = layer.window, layer.is_depthwise, layer.is_transposed, layer.width, scale
            if (source, form) not in keys:
                keys[source, form] = _key(layer.weights, *form, layer.is_centred)
            if key := keys[source, form]:
                found[layer.name] = replace(layer, key=key)
    return found


def _layer(view: FloatGraph, name: str) -> LayerSite | None:
    op = view.nodes[name].op
    if op not in PRODUCTS and op not in ("Conv2D", DEPTHWISE):
        return None
    x, source = view.inputs[name]
    weights = view.constant(source)
    if weights is None or view.constant(x) or len(weights.shape) < 2:
        return None
    shape, sizes, window = weights.shape, view.sizes(x), None
    is_transposed = bool(view.attr(name, "transpose_b") or view.attr(name, "adj_y"))
    if op in PRODUCTS:
        is_plain = not (view.attr(name, "transpose_a") or view.attr(name, "adj_x"))
        fits = is_plain and prod(shape[:-2]) == 1 and (op == "MatMul" or len(sizes) >= len(shape))
    else:
        window = _window(view, name)
        is_ungrouped = shape[3:] == (1,) if op == DEPTHWISE else sizes[3:] == [*shape[2:3]]
        fits = is_ungrouped and view.attr(name, "data_format", "NHWC") == "NHWC"
    if not fits:
        return None
    width = shape[-2 if is_transposed or op == DEPTHWISE else -1]
    layer = LayerSite("", (name,), (x,), weights, window, op == DEPTHWISE, is_transposed, width)
    return extended(view, layer)


def _window(view: FloatGraph, name: str) -> Window:
    padding, explicit = view.attr(name, "padding"), view.attr(name, "explicit_paddings", ())
    if padding == "EXPLICIT" and not any(explicit):
        padding, explicit = "VALID", ()
    dilations = view.attr(name, "dilations", Window.dilations)
    return Window(view.attr(name, "strides"), dilations, padding, explicit)


def _lookup(view: FloatGraph, name: str, keys: dict[Edge, str | None]) -> Lookup | None:
    """Only of a table that nothing else reads, since it would otherwise be stored twice."""
    if not (picking := table_of(view, name)):
        return None
    at, axis = picking
    source, indices = view.inputs[name][at], view.inputs[name][at == 0]
    table = view.constant(source)
    if table is None or table.size < LEAST_TABLE or source.node in view.kept:
        return None
    if any(r in view.hidden or table_of(view, r) != (own, axis) for r, own in view.readers[source]):
        return None
    axis %= len(table.shape)
    if source not in keys:
        keys[source] = _key(table, axis)
    return Lookup(key, (name,), (indices,), table, axis) if (key := keys[source]) else None


def table_of(view: FloatGraph, name: str) -> tuple[int, int] | None:
    """From which of its inputs a node picks, and along which axis, if it does."""
    op = view.nodes[name].op
    if op == SPARSE_PRODUCT:
        return None if view.attr(name, "adjoint_a") or view.attr(name, "adjoint_b") else (3, 0)
    if op != "GatherV2":
        return (0, 0) if op == "Gather" or op in SPARSE_SEGMENTS else None
    axis = view.constant(view.inputs[name][2])
    # With an axis of 0, the kernel picks along the one that follows its batch.
    batch = view.attr(name, "batch_dims", 0)
    return None if axis is None or batch < 0 else (0, int(axis.array.item()) or batch)
