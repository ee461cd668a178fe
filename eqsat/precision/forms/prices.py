"""Microseconds for the kernels of a graph in each precision. Only their differences matter."""

from collections.abc import Mapping, Sequence
from math import prod
from statistics import median
from typing import NamedTuple

from eqsat.costs import CostModel
from eqsat.costs.machine import PASSES
from eqsat.graphs.names import Edge
from eqsat.precision.forms.recipes import Code, Form, Recipe
from eqsat.precision.forms.sites import LayerSite, Lookup, Shapes, Site, Use
from eqsat.precision.forms.view import FloatGraph
from rewrites import ops as traits
from rewrites.language.scans import SCANS
from rewrites.ops import names

_KINDS = {
    "view": traits.COPIES
    | traits.RESHAPES
    | traits.READS_NO_VALUES
    | traits.SOURCES
    | {"Const", *SCANS},
    "softmax": traits.SOFTMAXES,
    "curve": names("Elu Tanh Sigmoid Erf Erfc Exp"),
    "arithmetic": traits.ELEMENTWISE | traits.REDUCTIONS | names("BiasAdd AddN MaxPool AvgPool"),
}


class Typical(NamedTuple):
    shapes: Shapes
    rounds: float


def multiplications(site: Site, shapes: Shapes) -> int:
    if isinstance(site, LayerSite):
        return prod(shapes[-1][:-1]) * prod(site.filter_shape)
    return 0 if isinstance(site, Lookup) else prod(shapes[-1]) * shapes[0][-1]


class Prices:
    """Each is for one run of a node. Sizes that are not `typical` follow from those that are."""

    def __init__(
        self,
        view: FloatGraph,
        sites: Sequence[Site],
        typical: Mapping[Use, Typical],
        costs: CostModel,
    ) -> None:
        self._view, self._costs = view, costs
        self._shapes = shapes = {use: own.shapes for use, own in typical.items()}
        seen = [site for site in sites if site.use in shapes]
        self._rounds = {view.scopes[site.name]: typical[site.use].rounds for site in seen}
        self._sizes: dict[str, float] = {
            edge.node: prod(shape)
            for site in seen
            for edge, shape in zip(
                [*site.inputs, Edge(site.name, 0)], shapes[site.use], strict=True
            )
        }
        usual = median(self._sizes.values() or [0])
        for name in view.nodes:
            if name not in self._sizes:
                self._sizes[name] = self._size(name, usual)

    def rounds(self, name: str) -> float:
        """How often a node runs in a request."""
        return self._rounds.get(self._view.scopes[name], 1)

    def site(self, site: Site, recipe: Recipe) -> float:
        """Of its kernel, and of the passes that its form always needs."""
        if site.use not in self._shapes:
            return 0.0  # No request reaches it, but one reaches another use of its weights.
        shapes, form = self._shapes[site.use], recipe.form
        if isinstance(site, Lookup):
            return self._lookup(site, form)
        dtype = Form.INT8 if form == Form.INT8_BY_ROW else form
        weights = prod(site.filter_shape) if isinstance(site, LayerSite) else 0
        if form == Form.BFLOAT16 and not (recipe.is_native or self._costs.machine.onednn):
            dtype = Form.FLOAT32  # Eigen widens it.
        time = self._costs.layer(multiplications(site, shapes), weights, dtype) * recipe.growth
        if form == Form.INT8_BY_ROW:
            time += 4 * self.of("float32 arithmetic", site.inputs[0]) + 6 * PASSES["call"]
            time += 2 * self.of("float32 arithmetic", Edge(site.name, 0))
        return time + PASSES["narrow layer"] * (form != Form.FLOAT32)

    def _lookup(self, lookup: Lookup, form: Form) -> float:
        """Beyond float32, in which a bag's rows are never copied."""
        if form == Form.FLOAT32:
            return 0.0
        op, (ids, result) = self._view.nodes[lookup.name].op, self._shapes[lookup.use]
        is_bag = op not in traits.GATHERS
        picked = ids[0] * prod(result[1:]) if is_bag else prod(result)
        passes = ["to float32", *["float32 move"] * is_bag]
        passes += ["float32 arithmetic"] * (form == Form.INT8_BY_ROW)
        time = sum(PASSES["call"] + PASSES[kind] * picked for kind in passes)
        return time + self.of("to float32", Edge(lookup.name, 0)) * (form == Form.INT8)

    def excess(self, edge: Edge, code: Code) -> float:
        """Of the spare channels of a tensor in bytes."""
        if not code.excess:
            return 0.0
        picked = self._sizes[edge.node] * code.spare / len(code.steps)
        return 4 * PASSES["call"] + PASSES["picking"] * picked + self.of("int8 move", edge)

    def node(self, name: str, dtype: str) -> float:
        op, inputs = self._view.nodes[name].op, self._view.inputs[name]
        kind = next((kind for kind, ops in _KINDS.items() if op in ops), "move")
        if kind == "view":
            return 0.0
        is_read = op in traits.REDUCTIONS or op in traits.SPLITS
        edge = inputs[op == "Split"] if is_read else Edge(name, 0)
        return self.of("int8 move" if dtype == "int8" else f"{dtype} {kind}", edge)

    def of(self, kind: str, edge: Edge) -> float:
        """Of one pass over a tensor."""
        return PASSES["call"] + PASSES[kind] * self._sizes[edge.node]

    def _size(self, name: str, usual: float) -> float:
        view = self._view
        op, sizes = view.nodes[name].op, view.sizes(Edge(name, 0))
        if view.shape(Edge(name, 0)) is not None and None not in sizes:
            return _known(sizes)
        given = [edge for edge in view.inputs[name] if view.is_float(edge)]
        largest = max(given, key=lambda edge: self._sizes.get(edge.node, 0), default=None)
        if largest is None or largest.node not in self._sizes:
            return usual
        size, before = self._sizes[largest.node], view.sizes(largest)
        is_alike = len(before) == len(sizes) and op not in traits.PERMUTES
        return size * _known(sizes) / (_known(before) or 1) if is_alike else size


def _known(sizes: Sequence[int | None]) -> int:
    return prod(size for size in sizes if size is not None)
