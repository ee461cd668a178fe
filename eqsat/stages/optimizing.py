"""The stage that applies the rules, and those that finish what it returns."""

import gc
from dataclasses import replace

from eqsat.functions.idioms import with_last_rounds_protected
from eqsat.functions.loops import closing
from eqsat.functions.loops.rounds import rounds_of_frames
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.edits import nodes_of
from eqsat.graphs.encoding import has_many_weights
from eqsat.models.assembly import Flat
from eqsat.stages.context import Context
from eqsat.stages.preparing import inline


def saturate(graph: Flat, context: Context) -> None:
    """Lift the graph into an e-graph, saturate that, and extract the cheapest form."""
    if graph.is_extracted:
        return
    interface = with_last_rounds_protected(graph.nodes, graph.interface)
    shapes, engine = CallShapes(context.library), context.engine
    frames = rounds_of_frames(graph.nodes, interface, graph.examples, shapes)
    whole = graph.whole or context.library.graph(graph.nodes)
    graph.nodes = {}  # The weights are in the GraphDef now, and need not be held twice.
    amplifying = context.library.amplifying({f.signature.name for f in whole.library.function})
    first = len(engine.runs)
    whole, run = engine(whole, replace(interface, amplifying=amplifying), graph.examples, frames)
    graph.runs += range(first, len(engine.runs))
    graph.nodes, graph.interface, graph.cost = nodes_of(whole), interface.rerun, run.cost_after
    if graph.whole:
        graph.whole = whole
    elif has_many_weights(whole):
        gc.collect()  # Garbage with cycles may still hold the weights that were replaced.


def close_tables(graph: Flat, context: Context) -> None:
    opened = graph.nodes
    graph.nodes = context.assembly.vocabularies.closed(opened, graph.interface)
    if graph.nodes is not opened:
        graph.whole = None


def inline_more(graph: Flat, context: Context) -> bool:
    """The rules may have made a predicate constant."""
    before = graph.nodes
    inline(graph, context)
    context.shielder.note_inner(graph.hazards, before, graph.nodes, graph.interface)
    return graph.nodes is not before


def close_loops(graph: Flat, context: Context) -> bool:
    """No rule has yet seen the rounds of an unrolled loop side by side."""
    shapes, options, before = context.shapes, context.options, graph.nodes
    graph.nodes, has_unrolled = closing.close_loops(before, graph.interface, shapes, options)
    graph.rolled = () if graph.nodes is before else graph.nodes.keys() - before.keys()
    return has_unrolled


def shield(graph: Flat, context: Context) -> None:
    graph.nodes = context.shielder.shielded(graph.nodes, graph.interface, graph.hazards)
