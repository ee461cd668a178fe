"""Carrying out a plan."""

from collections.abc import Sequence

from eqsat.graphs.edits import Nodes, needed
from eqsat.graphs.names import Edge
from eqsat.precision.forms import kernels
from eqsat.precision.forms.chains import Chains
from eqsat.precision.forms.recipes import Form, Plan, Recipe, Rounded
from eqsat.precision.forms.regions import copied, write_regions
from eqsat.precision.forms.sites import LayerSite, Lookup, Site
from eqsat.precision.forms.tables import looked_up
from eqsat.precision.forms.view import Draft, FloatGraph
from rewrites.language import DType


def lowered(view: FloatGraph, sites: Sequence[Site], plan: Plan) -> Nodes:
    draft = Draft(view)
    planned = [site for site in sites if site.key in plan]
    for lookup in (site for site in planned if isinstance(site, Lookup)):
        draft.replace(lookup.name, alone(draft, lookup, plan[lookup.key], lookup.inputs))
    Chains(view, sites, plan).write(draft)
    halved = (site for site in planned if plan[site.key].form == Form.BFLOAT16)
    write_regions(draft, [site for site in halved if not isinstance(site, Lookup)])
    return needed(draft.nodes, (name for name in view.nodes if name in view.named))


def alone(draft: Draft, site: Site, recipe: Recipe, inputs: Sequence[Edge]) -> Edge:
    """The body of one site for these inputs, with float32 all around it."""
    draft.beside(site.name)
    if isinstance(site, Lookup):
        return looked_up(draft, site, recipe.form, *inputs)
    if isinstance(site, LayerSite) and isinstance(recipe, Rounded):
        return kernels.alone(draft, site, recipe, *inputs)
    return copied(draft, site, inputs, DType(recipe.form.value))
