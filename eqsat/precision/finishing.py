"""Carrying a plan out on each flat graph that the rules have optimized."""

from collections.abc import Collection

from eqsat.graphs.edits import needed
from eqsat.models.assembly import Flat
from eqsat.precision.forms.lowering import lowered
from eqsat.precision.forms.recipes import Form, Plan
from eqsat.precision.forms.sites import LayerSite, Lookup, Site, sites_of
from eqsat.precision.forms.view import FloatGraph
from eqsat.reports.precision import SitePrecision
from eqsat.stages.context import Context


def parts_of(sites: Collection[Site], plan: Plan, where: str = "") -> list[SitePrecision]:
    """A product without weights is only of note once it is lowered."""
    forms = {site: plan[site.key].form if site.key in plan else Form.FLOAT32 for site in sites}
    return [
        SitePrecision(site.name, _kind(site), form.value, where)
        for site, form in forms.items()
        if isinstance(site, LayerSite | Lookup) or form != Form.FLOAT32
    ]


def _kind(site: Site) -> str:
    if isinstance(site, LayerSite):
        return "depthwise" if site.is_depthwise else "convolution" if site.window else "dense"
    return "table" if isinstance(site, Lookup) else "product"


class Finisher:
    """It lowers only the entries on which the error is measured."""

    def __init__(self, plan: Plan, entries: Collection[str]) -> None:
        self._plan, self._entries = plan, entries
        self.parts: list[SitePrecision] = []
        self.unmeasured: dict[str, None] = {}
        """The signatures and methods that stay float32 for want of requests."""

    def lower(self, graph: Flat, context: Context) -> None:
        """A stage."""
        interface = graph.interface
        origin = interface.origin
        if origin.kind == "function":
            return
        view = FloatGraph(needed(graph.nodes, interface.names), interface, context.library)
        sites = sites_of(view)
        if origin.kind != "graph" and origin.name not in self._entries:
            if sites:
                self.unmeasured[origin.name] = None
            return
        # A graph may come again with more inlined, and then has its float32 layers still.
        self.parts = [
            p for p in self.parts if (p.entry, p.precision) != (origin.name, Form.FLOAT32)
        ]
        self.parts += parts_of(sites, self._plan, origin.name)
        if any(site.key in self._plan for site in sites):
            graph.nodes, graph.whole = lowered(view, sites, self._plan), None
