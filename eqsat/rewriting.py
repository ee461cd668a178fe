"""Rewriting a model once: split → the stages, on each flat graph → place → assemble."""

import gc
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from eqsat.costs import CostModel
from eqsat.egraph.engine import Engine, Witness
from eqsat.files import Model
from eqsat.graphs.runs import Run
from eqsat.models.placement.placer import Placer, has_heavy_filters
from eqsat.models.saved_model import with_files
from eqsat.models.splitting import split
from eqsat.ops.store import storing
from eqsat.options import Options
from eqsat.progress import counted
from eqsat.rulebook import select_rules
from eqsat.shields.mended import Mended, note_on
from eqsat.stages import callees, convolutions, optimizing, parsing, preparing, spreading, streaming
from eqsat.stages.context import Context, Stage, repeated
from rewrites.language import Rule

STAGES: tuple[Stage, ...] = (
    preparing.freeze,
    preparing.inline,
    preparing.release_reads,
    preparing.protect,
    preparing.prune,
    preparing.note_hazards,
    convolutions.inline_convolutions,
    spreading.note_spreading,
    preparing.open_loops,
    repeated(
        preparing.open_tables,
        optimizing.saturate,
        optimizing.close_tables,
        optimizing.inline_more,
        preparing.restate,
        streaming.lay_out_weights,
        optimizing.close_loops,
        convolutions.inline_convolutions,
    ),
    spreading.forget_spreading,
    parsing.parse_less,
    preparing.await_reads,
    optimizing.shield,
    callees.optimize_callees,
)
"""What each flat graph goes through."""


@dataclass(frozen=True)
class Candidate:
    """A model, and how it came about."""

    model: Model
    runs: Sequence[Run]
    rules: Sequence[Rule]
    costs: CostModel


@contextmanager
def rarely_collecting() -> Iterator[None]:
    """By default Python would spend a third of the time scanning a large graph for garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(10_000_000, 50, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@rarely_collecting()
def rewrite(
    model: Model,
    options: Options,
    rules: Sequence[Rule],
    costs: CostModel | None = None,
    stages: Sequence[Stage] = STAGES,
    *,
    witness: Witness | None = None,
    watched: Collection[str] = (),
) -> Candidate:
    deadline = None if options.time_limit is None else time.monotonic() + options.time_limit
    watched = {rule.name for rule in rules} & {*watched}
    engine = Engine(rules, costs or CostModel(options), options, deadline, witness, watched)
    placer, mended = Placer(model, options, engine.costs), Mended()
    is_seen = options.can_merge or options.can_fold or options.debug  # Users get whole nodes.
    with storing() if model.is_saved_model and not is_seen else nullcontext():
        result, assemblies = split(model, options, placer)
        for assembly in assemblies:
            context = Context(stages, assembly, engine, mended)
            for graph in counted("graph", assembly.graphs(), assembly.size):
                interface = graph.interface
                context.run(graph)
                if assembly.accept(graph):
                    assembly.add(graph, placer.place(graph, interface, context.shielder))
                graph.nodes = {}  # The next one's weights need the room.
            result = assembly.finish(result)
        result = replace(result, notes=(*result.notes, *map(note_on, mended, mended.values())))
        if model.is_saved_model:
            result = with_files(result, model, placer)
    return Candidate(result, engine.runs, rules, engine.costs)


def rules_for(model: Model, options: Options, known: Sequence[Rule] | None = None) -> list[Rule]:
    are_variables = options.lowers_precision or options.packs_filters
    spares_filters = not are_variables and has_heavy_filters(model, options)
    return select_rules(options, known, spares_filters=spares_filters)
