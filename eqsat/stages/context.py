"""What a stage is, and what it has to work with."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from eqsat.egraph.engine import Engine
from eqsat.functions.bodies import Body
from eqsat.functions.inline import Inliner
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.runs import Cost, GraphRuns
from eqsat.models.assembly import Assembly, Flat
from eqsat.shields.hazards import Shielder
from eqsat.shields.mended import Mended

Stage = Callable[[Flat, "Context"], bool | None]
"""Within `repeated`, it returns True if it has brought nodes that the rules have not seen."""


class Context:
    """Shared by the flat graphs of one assembly, and by the bodies of their functions."""

    def __init__(
        self, stages: Sequence[Stage], assembly: Assembly, engine: Engine, mended: Mended
    ) -> None:
        self._stages, self.assembly, self.engine = stages, assembly, engine
        self.options, self.library = options, library = engine.options, assembly.library
        self.inliner = Inliner(library, options.inline, options.inline_device, options.level < 2)
        self.shapes = CallShapes(library)
        self.shielder = Shielder(self.shapes, options, mended)
        self.bodies: dict[object, tuple[Body, Cost]] = {}
        """Those that are optimized, by their content and by what their callers give them."""
        self.replaced: dict[str, Cost] = {}
        """The functions that are optimized under their own names."""

    def run(self, graph: Flat) -> Cost:
        """Returns the estimate for one run of the graph."""
        for stage in self._stages:
            stage(graph, self)
        if not graph.runs:
            return Cost()
        runs, last = self.engine.runs, graph.runs[-1]
        runs[last] = replace(runs[last], estimate=runs[last].estimate + graph.bodies)
        return GraphRuns(tuple(runs[at] for at in graph.runs)).cost


def repeated(*stages: Stage) -> Stage:
    """They start again from the first whenever one returns True."""

    def run(graph: Flat, context: Context) -> None:
        while any(stage(graph, context) for stage in stages):
            pass

    return run
