"""The lower precisions that each site is offered, and the graphs of ways among them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod

from eqsat.costs.machine import this_cpu
from eqsat.options import Options
from eqsat.precision.forms import halves, kernels
from eqsat.precision.forms.lowering import Mix
from eqsat.precision.forms.norms import NORM, norms_of
from eqsat.precision.forms.prices import Prices, Typical
from eqsat.precision.forms.recipes import WIDE, Form, Menu, Recipe, Rounded, Step
from eqsat.precision.forms.sites import SPARSE_PRODUCT, LayerSite, Lookup, Shapes, Site
from eqsat.precision.forms.tables import SPARSE_OPS, int8_form
from eqsat.precision.forms.view import FloatGraph
from eqsat.precision.forms.ways import Ways
from eqsat.precision.lab import Lab
from eqsat.precision.observing import Observations
from eqsat.precision.rounding import int8_recipes
from eqsat.precision.settings import Goal
from eqsat.tfapi import registered_op

BYTES = 0.1
"""What a share of the weights' bytes is worth in a table, against that share of the time."""
BYTES_FIRST = 1e4
"""And in any weight, if the objective is size."""
LEAST_SAVING = 0.05
"""Of a site's own time."""

NO_FASTER = "it is no faster in a lower precision"

_INT8 = (kernels.CONVOLUTION, kernels.DEPTHWISE, "QuantizeV2", "Bitcast", "DeepCopy")


class Offers:
    def __init__(self, lab: Lab, seen: Observations, goal: Goal, options: Options) -> None:
        self._goal, self._options = goal, options
        self.typical = {
            site.use: Typical(_middling(shapes), len(shapes) / seen.calls[site])
            for site, shapes in seen.shapes.items()
        }
        self.reasons = {site.key: "no request reaches it" for site in lab.sites}
        """Why a site has no lower form, by its key."""
        self._finite = {
            key for (key, is_sum), x in seen.ranges.items() if x.is_finite and not is_sum
        }
        self._tied = {site.key for site in lab.sites if isinstance(site, Lookup) and site.layer}
        self.menu: dict[str, list[Recipe]] = {}
        prices = Prices(lab.view, lab.sites, self.typical, goal.costs)
        layers = [s for s in seen.shapes if s in lab.free and isinstance(s, LayerSite)]
        has_int8 = goal.precision != "bfloat16" and self._has(*_INT8)
        rounded = int8_recipes(lab.view, layers, seen.ranges) if has_int8 else {}
        own = (site for site in seen.shapes if not (isinstance(site, Lookup) and site.layer))
        sites = {site.key: site for site in sorted(own, key=lambda site: site.depth)}
        for key, site in sites.items():
            recipes = self._forms(lab.view, site, rounded.get(key, ())) if site in lab.free else []
            if paying := [recipe for recipe in recipes if self._may_pay(site, recipe, prices)]:
                self.menu[key] = paying
            self.reasons[key] = NO_FASTER if recipes else self._why_none(lab, seen, site)
        self.mix = self.mix_of(lab.view, lab.sites, self.menu)
        by_size, total = options.objective == "size", sum(map(_elements, sites.values())) or 1
        worth = (BYTES_FIRST if by_size else BYTES) * self.mix.microseconds / total
        counted = (site for site in sites.values() if by_size or isinstance(site, Lookup))
        self._held = {site.key: worth * _elements(site) for site in counted}
        self.whole = self.mix.microseconds + sum(self._held.values())
        """What the float32 graph costs."""
        self.unlike_entries = _unlike(lab, dict.fromkeys(call.entry for call in seen.held_out))

    def holding(self, step: Step) -> float:
        """What the bytes of a form are worth, in microseconds."""
        key, recipe = step
        share = {Form.FLOAT32: 1, Form.BFLOAT16: 0.5}.get(recipe.form, 0.25)
        return self._held.get(key, 0) * share * recipe.growth

    def mix_of(self, view: FloatGraph, sites: Sequence[Site], menu: Menu) -> Mix:
        """Tables alone need no kernel of oneDNN's, and get none."""
        layers = any(isinstance(site, LayerSite) and site.key in menu for site in sites)
        norms = norms_of(view) if layers and self._has(NORM) else ()
        prices = Prices(view, sites, self.typical, self._goal.costs)
        return Mix(view, Ways(view, sites, menu, prices, norms, self._has_bfloat16))

    def _forms(self, view: FloatGraph, site: Site, rounded: Sequence[Rounded]) -> list[Recipe]:
        precision = self._goal.precision
        if "Cast" in self._options.forbid_ops:
            return []
        if isinstance(site, Lookup):
            if view.nodes[site.name].op == SPARSE_PRODUCT and not self._has(*SPARSE_OPS):
                return []
            forms = {"bfloat16": int8_form(site), "int8": Form.BFLOAT16}
            return [Recipe(form) for unless, form in forms.items() if precision != unless]
        is_native = self._runs_natively("avx512f", kernels.PRODUCT)
        recipes: list[Recipe] = [
            replace(recipe, is_native=is_native, is_table=site.key in self._tied)
            for recipe in rounded
            if not recipe.code.excess or self._has(*kernels.EXCESS)
        ]
        if self._has_bfloat16 and not halves.is_long_sum(view, site.name):
            is_native = self._runs_natively(
                "avx512_bf16", halves.PRODUCT, halves.CONVOLUTION, "DeepCopy"
            )
            is_native &= isinstance(site, LayerSite) and not site.is_depthwise
            is_native &= site.key in self._finite  # Such a kernel's Relu makes a zero of a NaN.
            recipes.append(Recipe(Form.BFLOAT16, is_native=is_native))
        return recipes

    def _may_pay(self, site: Site, recipe: Recipe, prices: Prices) -> bool:
        """A slower one may still spare its neighbours their conversions."""
        if isinstance(site, Lookup) or self._options.objective == "size":
            return True
        spared = 2 * prices.of("to int8", site.inputs[0])
        return prices.site(site, recipe) - spared < (1 - LEAST_SAVING) * prices.site(site, WIDE)

    def _why_none(self, lab: Lab, seen: Observations, site: Site) -> str:
        if site in lab.exact:
            return lab.exact[site]
        if self._goal.precision != "bfloat16" and site.key in seen.unfit:
            return seen.unfit[site.key]
        if self._goal.precision == "bfloat16" and not self._has_bfloat16:
            if self._goal.costs.machine.named_features:
                return "the CPU of --cpu-features has no bfloat16, which is avx512_bf16 or amx_bf16"
            return "the CPU has no bfloat16; --cpu-features names another"
        if self._goal.precision == "bfloat16" and halves.is_long_sum(lab.view, site.name):
            return "its kernel would round after each of many terms"
        return "the ops of its lower forms are forbidden, or missing from this TensorFlow"

    @property
    def _has_bfloat16(self) -> bool:
        return self._goal.precision != "int8" and self._goal.has_bfloat16

    def _has(self, *ops: str) -> bool:
        return all(map(registered_op, ops)) and {*ops}.isdisjoint(self._options.forbid_ops)

    def _runs_natively(self, feature: str, *ops: str) -> bool:
        """On the server, and also here, where the error is measured."""
        serves = any(
            name.startswith(("avx512", "amx")) for name in self._goal.costs.machine.features
        )
        return serves and self._has(*ops) and feature in this_cpu()[1]


def _unlike(lab: Lab, entries: Iterable[str]) -> list[str]:
    """One of those that have the same sites and outputs, as signatures for other dtypes do."""
    found: dict[tuple[frozenset[str], ...], str] = {}
    for name in entries:
        live = lab.needed_by(entry := lab.subject.entries[name])
        keys = frozenset(site.key for site in lab.sites if site.name in live)
        found.setdefault((keys, frozenset(entry.fetches)), name)
    return list(found.values())


def _middling(shapes: Sequence[Shapes]) -> Shapes:
    return sorted(shapes, key=lambda own: prod(own[-1]))[len(shapes) // 2]


def _elements(site: Site) -> int:
    if isinstance(site, Lookup):
        return site.table.size
    return site.weights.size if isinstance(site, LayerSite) else 0
