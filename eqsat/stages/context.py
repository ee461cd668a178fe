"""What a stage is, and what it has to work with."""

from collections.abc import Callable, Sequence

from eqsat.egraph.engine import Engine
from eqsat.functions.bodies import Body
from eqsat.functions.inline import Inliner
from eqsat.functions.shapes import CallShapes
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
        self.bodies: dict[object, Body] = {}
        """Those that are optimized, by their content and by what their callers give them."""
        self.replaced: set[str] = set()
        """The functions that are optimized under their own names."""

    def run(self, graph: Flat) -> None:
        for stage in self._stages:
            stage(graph, self)


def repeated(*stages: Stage) -> Stage:
    """They start again from the first whenever one returns True."""

    def run(graph: Flat, context: Context) -> None:
        while any(stage(graph, context) for stage in stages):
            pass

    return run
