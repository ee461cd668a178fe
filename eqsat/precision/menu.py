"""The lower precisions that pay, and what each is worth."""

from collections import defaultdict
from collections.abc import Sequence
from math import isfinite, prod

from eqsat.costs import CostModel
from eqsat.options import Options
from eqsat.precision.forms import kernels
from eqsat.precision.forms.chains import Chains, origin
from eqsat.precision.forms.recipes import Code, Form, Recipe
from eqsat.precision.forms.regions import is_long_sum
from eqsat.precision.forms.sites import LayerSite, Lookup, Site
from eqsat.precision.forms.tables import int8_form
from eqsat.precision.gains import Ends, Shapes, Timer
from eqsat.precision.lab import Lab
from eqsat.precision.observing import Observations
from eqsat.precision.rounding import int8_recipes
from eqsat.precision.settings import Goal
from eqsat.progress import counted
from eqsat.tfapi import registered_op

Menu = dict[str, list[Recipe]]
Worths = dict[str, dict[Recipe, float]]
"""By the key of a site, the share of the whole that each of its forms saves."""

BYTES = 0.1
"""What a share of the weights' bytes is worth, against the same share of the layers' time."""
LEAST_SAVING = 0.05
"""Of a site's own time."""


def worths_of(lab: Lab, seen: Observations, goal: Goal, options: Options) -> Worths:
    menu, by_size = _menu(lab, seen, goal, options), options.objective == "size"
    saved = {} if by_size else _time_saved(lab, seen, menu, goal.costs, options)
    sites = {site.key: site for site in seen.shapes}
    total = sum(map(_elements, sites.values())) or 1

    def worth(site: Site, recipe: Recipe) -> float:
        share = _elements(site) * (0.5 if recipe.form == Form.BFLOAT16 else 0.75) / total
        if by_size:
            return share
        return BYTES * share if isinstance(site, Lookup) else saved.get((site.key, recipe), 0.0)

    worths = {k: {r: w for r in own if (w := worth(sites[k], r)) > 0} for k, own in menu.items()}
    return {key: own for key, own in worths.items() if own}


def typical(shapes: Sequence[Shapes]) -> Shapes:
    return sorted(shapes, key=lambda own: prod(own[-1]))[len(shapes) // 2]


def _elements(site: Site) -> int:
    if isinstance(site, Lookup):
        return site.table.size
    return site.weights.size if isinstance(site, LayerSite) else 0


def _menu(lab: Lab, seen: Observations, goal: Goal, options: Options) -> Menu:
    menu: Menu = {site.key: [] for site in seen.shapes}
    needs = {kernels.CONVOLUTION, kernels.DEPTHWISE, "QuantizeV2", "Bitcast", "DeepCopy"}
    has_kernels = all(map(registered_op, needs)) and needs.isdisjoint(options.forbid_ops)
    if "Cast" in options.forbid_ops:
        return menu
    sites = [site for site in seen.shapes if site in lab.free]
    if goal.precision != "bfloat16" and has_kernels:
        layers = [site for site in sites if isinstance(site, LayerSite)]
        for key, recipes in int8_recipes(lab.view, layers, seen.ranges).items():
            menu[key] += recipes
    for key, site in {site.key: site for site in sites}.items():
        if goal.precision != "bfloat16" and isinstance(site, Lookup):
            menu[key].append(Recipe(int8_form(site)))
        if goal.precision != "int8" and (
            isinstance(site, Lookup) or (goal.has_bfloat16 and not is_long_sum(lab.view, site.name))
        ):
            menu[key].append(Recipe(Form.BFLOAT16))
    return menu


def _time_saved(
    lab: Lab, seen: Observations, menu: Menu, costs: CostModel, options: Options
) -> dict[tuple[str, Recipe], float]:
    """Each site is timed by itself. Among lowered neighbours, the float32 one converts."""
    sites = [site for site in seen.shapes if menu[site.key] and not isinstance(site, Lookup)]
    fixed = {key: r for key, recipes in menu.items() for r in recipes if r.form == Form.INT8}
    layers = [site for site in sites if isinstance(site, LayerSite)]
    chains = Chains(lab.view, layers, fixed)
    codes: dict[Site, Code | None] = {a: chains.given(a) for a in layers if a.key in fixed}
    lowered = {
        Form.INT8: {layer.last for layer in layers if codes.get(layer)},
        Form.BFLOAT16: {layer.last for layer in layers},
    }
    timer, total = Timer(lab.view, costs, options), 0.0
    saved: dict[tuple[str, Recipe], float] = defaultdict(float)
    for site in counted("layer", sites):
        shapes, recipes = typical(seen.shapes[site]), menu[site.key]
        source = origin(lab.view, site.inputs[0])
        is_fed = source in lowered[Form.INT8]
        wide, *lower = timer.microseconds(site, shapes, recipes, Ends(is_fed, codes.get(site)))
        if not isfinite(wide):
            continue
        total += wide
        times = {recipe.form: time for recipe, time in zip(recipes, lower, strict=True)}
        if {
            Form.INT8,
            Form.INT8_BY_ROW,
        } <= times.keys():  # It does more, whatever a noisy clock says.
            times[Form.INT8_BY_ROW] = max(times[Form.INT8_BY_ROW], 1.05 * times[Form.INT8])
        for recipe in recipes:
            time = times[recipe.form]
            if source in lowered.get(recipe.form, ()):
                time -= costs.conversion(prod(shapes[0]))
            if recipe.form == Form.INT8 and codes.get(site):
                time -= costs.conversion(prod(shapes[-1]))
            saved[site.key, recipe] += (1 - LEAST_SAVING) * wide - time
    return {key: time / (total or 1) for key, time in saved.items()}
