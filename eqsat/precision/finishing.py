"""Carrying a plan out on each flat graph of the float32 result."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from eqsat.costs import CostModel
from eqsat.files import Model
from eqsat.graphs.edits import bypassed
from eqsat.graphs.names import Edge
from eqsat.models.assembly import Flat
from eqsat.ops.operations import MARK
from eqsat.options import Options
from eqsat.precision.forms.finding import sites_of
from eqsat.precision.forms.recipes import WIDE, Plan
from eqsat.precision.forms.stacks import with_plain_layers, without_panels
from eqsat.precision.forms.view import FloatGraph
from eqsat.precision.listing import parts_of
from eqsat.precision.menu import Offers
from eqsat.precision.nesting import closed, laid_open
from eqsat.reports.precision import SitePrecision
from eqsat.rewriting import rewrite
from eqsat.stages import optimizing, preparing
from eqsat.stages.callees import optimize_callees
from eqsat.stages.context import Context
from eqsat.stages.streaming import lay_out_weights


class Finisher:
    """It lowers only the entries on which the error is measured."""

    def __init__(
        self, plan: Plan, offers: Offers, reasons: Mapping[str, str], entries: Collection[str]
    ) -> None:
        self._plan, self._offers, self._reasons, self._entries = plan, offers, reasons, entries
        self.parts: list[SitePrecision] = []
        self.unmeasured: list[str] = []
        """The signatures and methods that stay float32 for want of requests."""

    def lowered(self, wide: Model, options: Options, costs: CostModel) -> Model:
        """No rule runs again. The result has its pinned inputs and its shapes already."""
        pinned = {Edge.parse(name) for name in options.pin}
        inputs = tuple(name for name in options.inputs if Edge.parse(name) not in pinned)
        options = replace(options, inputs=inputs, pin={}, input_shapes={}, checkpoint=None)
        stages = (
            preparing.freeze,
            preparing.inline,
            self._lower,
            optimizing.shield,
            optimize_callees,
        )
        model = rewrite(wide, options, (), costs, stages).model
        return replace(model, notes=wide.notes)

    def _lower(self, graph: Flat, context: Context) -> None:
        interface, origin = graph.interface, graph.interface.origin
        if origin.kind == "function":
            return
        nodes = laid_open(graph.nodes, interface, context.inliner, context.options)
        idle = {name for name, node in nodes.items() if MARK not in node.attr} - {*interface.names}
        stacked = without_panels(FloatGraph(bypassed(nodes, idle)[0], interface, context.library))
        view, origins = with_plain_layers(stacked)
        sites = sites_of(view)
        is_measured = origin.kind == "graph" or origin.name in self._entries
        plan, reasons = (self._plan, self._reasons) if is_measured else ({}, {})
        self.unmeasured += [origin.name] * bool(sites and not is_measured)
        self.parts += parts_of(view, sites, plan, reasons, origin.name)
        planned = [site for site in sites if site.key in plan]
        chosen = {origins[site.name] for site in planned if site.name in origins}
        if chosen != {*origins.values()}:
            sites = sites_of(view := with_plain_layers(stacked, chosen)[0])
        mix = self._offers.mix_of(view, sites, {site.key: [plan[site.key]] for site in planned})
        graph.cost = mix.microseconds
        if planned:
            graph.nodes = mix.written(lambda step: mix.dear if step[1] is WIDE else 0.0)
            graph.whole = None
            lay_out_weights(graph, context)
            graph.nodes = closed(graph.nodes, interface, context.shapes)
            graph.rolled = graph.nodes.keys() - nodes.keys()
