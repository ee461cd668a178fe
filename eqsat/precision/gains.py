"""What a site takes in each form: timed here, or estimated for a CPU that a user names."""

from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np

from eqsat.costs import CostModel
from eqsat.graphs.edits import data_inputs, edited, needed
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import encode
from eqsat.options import Options
from eqsat.precision.forms.kernels import BYTE, chained, quantized, widened
from eqsat.precision.forms.lowering import alone
from eqsat.precision.forms.recipes import Code, Form, Recipe, Rounded
from eqsat.precision.forms.sites import LayerSite, Site
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from eqsat.running.kernels import Specimen, clock, measure
from eqsat.tfapi.calls import session_config
from eqsat.tuning.profiling import ProfileFile

Shapes = Sequence[tuple[int, ...]]
"""Of a site's inputs, and of its result."""

PASSES = {Form.FLOAT32: 0, Form.BFLOAT16: 1, Form.INT8: 1, Form.INT8_BY_ROW: 3}
"""That a form makes over each of those tensors, to convert it."""


def products(site: Site, shapes: Shapes) -> int:
    depth = site.weights.size // site.width if isinstance(site, LayerSite) else shapes[0][-1]
    return prod(shapes[-1]) * depth


class Ends(NamedTuple):
    """Of a layer with fixed scales, if its neighbours have them too."""

    takes_bytes: bool
    gives: Code | None


class Timer:
    """With tuning, which is for an idle machine, its times are kept in the profile."""

    def __init__(self, view: FloatGraph, costs: CostModel, options: Options) -> None:
        self._view, self._costs = view, costs
        self._file = ProfileFile(options) if options.tune else None
        self._known = dict(self._file.profile.microseconds) if self._file else {}

    def microseconds(
        self, site: Site, shapes: Shapes, recipes: Sequence[Recipe], ends: Ends
    ) -> list[float]:
        """In float32, and then in each form with the conversions that it needs."""
        recipes, machine = [Recipe(Form.FLOAT32), *recipes], self._costs.machine
        if machine.named_features:
            return [self._estimate(site, shapes, recipe.form) for recipe in recipes]
        kind = (site.filter_shape, site.window) if isinstance(site, LayerSite) else ()
        layer = (*shapes, *kind, ends.takes_bytes, bool(ends.gives))
        keys = [f"{self._view.nodes[site.name].op}{layer} in {r.form}" for r in recipes]
        if not all(key in self._known for key in keys):
            specimens = [self._specimen(site, shapes, recipe, ends) for recipe in recipes]
            config = session_config(optimizers=True, threads=machine.threads)
            times = measure(specimens, config, clock(machine.threads))
            found = {key: t if 0 < t < inf else None for key, t in zip(keys, times, strict=True)}
            self._known |= found
            if self._file:
                self._file.save(found, {})
        return [self._known[key] or inf for key in keys]  # This TensorFlow may lack a kernel.

    def _estimate(self, site: Site, shapes: Shapes, form: Form) -> float:
        weights = site.weights.size if isinstance(site, LayerSite) else 0
        dtype = Form.INT8 if form == Form.INT8_BY_ROW else form
        converting = PASSES[form] * sum(self._costs.conversion(prod(shape)) for shape in shapes)
        return self._costs.layer(products(site, shapes), weights, dtype) + converting

    def _specimen(self, site: Site, shapes: Shapes, recipe: Recipe, ends: Ends) -> Specimen:
        draft = Draft(self._view)
        draft.beside(site.name)
        fixed = recipe if isinstance(recipe, Rounded) and recipe.form == Form.INT8 else None
        dtype = BYTE if fixed and ends.takes_bytes else FLOAT
        fed = {
            draft.op("Placeholder", dtype=dtype, shape=encode(s, "shape")): s for s in shapes[:-1]
        }
        if fixed and isinstance(site, LayerSite):
            result = _chained(draft, site, fixed, ends, *fed)
        else:
            result = alone(draft, site, recipe, [*fed])
        own = draft.nodes.keys() - self._view.nodes.keys()
        nodes = {name: edited(draft.nodes[name], data_inputs(draft.nodes[name])) for name in own}
        nodes = needed(nodes, [result.node, *(x.node for x in fed)])
        feeds = {x.tensor: np.ones(shape, dtype.numpy) for x, shape in fed.items()}
        return Specimen([*nodes.values()], fetches=[result.tensor], feeds=feeds)


def _chained(draft: Draft, layer: LayerSite, recipe: Rounded, ends: Ends, x: Edge) -> Edge:
    if ends.takes_bytes:
        x = draft.op("Bitcast", x, T=BYTE, type=recipe.code.dtype)
    else:
        x = quantized(draft, x, recipe.code)
    if ends.gives:
        return chained(draft, layer, recipe, x, ends.gives, None)
    return widened(draft, layer, recipe, x)
