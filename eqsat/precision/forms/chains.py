"""Layers in int8, which hand each other bytes wherever nothing else needs the floats."""

from collections.abc import Sequence

import numpy as np

from eqsat.graphs import copies
from eqsat.graphs.names import Edge
from eqsat.precision.forms.kernels import alone, chained, quantized, reshaped, widened
from eqsat.precision.forms.recipes import UNSIGNED, Code, Form, Plan, Rounded
from eqsat.precision.forms.sites import LayerSite, Site
from eqsat.precision.forms.view import INT, Draft, FloatGraph
from rewrites.ops import names

_MOVES = names("Identity Reshape ExpandDims Squeeze Pad")
_POOLS = names("MaxPool AvgPool")


def is_move(view: FloatGraph, name: str) -> bool:
    """Whether a node does to bytes what it does to floats, each staying in its channel."""
    op = view.nodes[name].op
    if name in view.opaque or (op not in _MOVES and op not in _POOLS):
        return False
    if op in _POOLS:
        only_picks = op == "MaxPool" or max(view.attr(name, "ksize")) == 1
        is_planar = all(view.attr(name, key)[::3] == (1, 1) for key in ("ksize", "strides"))
        is_usual = view.attr(name, "data_format", "NHWC") == "NHWC"
        return only_picks and is_planar and is_usual and view.attr(name, "padding") != "EXPLICIT"
    before, after = view.sizes(view.inputs[name][0])[-1:], view.sizes(Edge(name, 0))[-1:]
    return before == after and before not in ([], [None])


def origin(view: FloatGraph, edge: Edge) -> Edge:
    return copies.origin(view.nodes, edge, _MOVES | _POOLS, lambda x: not is_move(view, x.node))


class Chains:
    def __init__(self, view: FloatGraph, sites: Sequence[Site], plan: Plan) -> None:
        layers = (site for site in sites if isinstance(site, LayerSite))
        recipes = {a: r for a in layers if isinstance(r := plan.get(a.key), Rounded)}
        self._view, self._recipes = view, recipes
        self._fixed = {a.name: r.code for a, r in recipes.items() if r.form == Form.INT8}
        self._sums = {layer.tail[0]: layer for layer in recipes if layer.summand}
        self._wanted: dict[Edge, Code] = {}
        """The code in which all readers of a tensor would take it."""
        for name in reversed(view.nodes):
            edge = Edge(name, 0)
            codes = {self._taken(reader, at) for reader, at in view.readers[edge]}
            if name not in view.kept and len(codes) == 1 and (code := codes.pop()):
                self._wanted[edge] = code

    def _taken(self, reader: str, at: int) -> Code | None:
        if layer := self._sums.get(reader):
            is_fused = self._view.inputs[reader][at] == layer.summand and self.given(layer)
            return self._recipes[layer].summand if is_fused else None
        if at == 0 and (code := self._wanted.get(Edge(reader, 0))) and is_move(self._view, reader):
            return None if self._view.nodes[reader].op == "Pad" and code.zero else code
        return self._fixed.get(reader) if at == 0 else None

    def given(self, layer: LayerSite) -> Code | None:
        """The code of a layer's result, unless that has to be float32."""
        code, summand = self._wanted.get(layer.last), self._recipes[layer].summand
        if code is None or layer.name not in self._fixed:
            return None
        if layer.activation and (code.zero or code.dtype != UNSIGNED):
            return None
        if layer.activation == "Relu6" and 255 * code.steps.max() > 6.0001:
            return None
        if layer.summand:
            if summand is None or not summand.dtype == code.dtype == UNSIGNED:
                return None
            ratios = summand.steps / code.steps
            return code if np.allclose(ratios, ratios[0], rtol=1e-4, atol=0) else None
        return code

    def write(self, draft: Draft) -> None:
        view, coded = self._view, dict[Edge, Edge]()

        def as_bytes(edge: Edge, code: Code) -> Edge:
            return coded.get(edge) or draft.once((edge, code), lambda: quantized(draft, edge, code))

        ends = {(a.last.node if self.given(a) else a.body[-1]): a for a in self._recipes}
        for name in view.nodes:
            edge = Edge(name, 0)
            if layer := ends.get(name):
                draft.beside(layer.name)
                recipe, [x] = self._recipes[layer], layer.inputs
                if recipe.form != Form.INT8:
                    draft.replace(name, alone(draft, layer, recipe, x))
                    continue
                x = as_bytes(x, recipe.code)
                if code := self.given(layer):
                    added = layer.summand and recipe.summand
                    summand = as_bytes(layer.summand, added) if layer.summand and added else None
                    coded[edge] = chained(draft, layer, recipe, x, code, summand)
                else:
                    draft.replace(name, widened(draft, layer, recipe, x))
            elif edge in self._wanted and is_move(view, name) and view.inputs[name][0] in coded:
                draft.beside(name)
                coded[edge] = _moved(draft, name, coded[view.inputs[name][0]], self._wanted[edge])


def _moved(draft: Draft, name: str, x: Edge, code: Code) -> Edge:
    view = draft.view
    op, others = view.nodes[name].op, view.inputs[name][1:]
    if op in _POOLS:
        window = {key: view.attr(name, key) for key in ("ksize", "strides", "padding")}
        awaited = view.awaited([name])
        return draft.op("QuantizedMaxPool", x, *code.bounds, *awaited, T=code.dtype, **window)
    if op == "Reshape":
        x = draft.op("Identity", x, *view.awaited([name]), T=code.dtype)
        return reshaped(draft, x, others[0], code.dtype, view.attr(name, "Tshape", INT))
    return draft.copy(name, [x, *others], code.dtype)
