"""The stage that applies the rules, and those that finish what it returns."""

import gc
from dataclasses import replace

from eqsat.functions.idioms import with_last_rounds_protected
from eqsat.functions.loops import closing
from eqsat.graphs.edits import nodes_of
from eqsat.graphs.encoding import has_many_weights
from eqsat.models.assembly import Flat
from eqsat.stages.context import Context
from eqsat.stages.preparing import inline


def saturate(graph: Flat, context: Context) -> None:
    """Lift the graph into an e-graph, saturate that, and extract the cheapest form."""
    interface = with_last_rounds_protected(graph.nodes, graph.interface)
    whole = graph.whole or context.library.graph(graph.nodes)
    graph.nodes = {}  # The weights are in the GraphDef now, and need not be held twice.
    amplifying = context.library.amplifying({f.signature.name for f in whole.library.function})
    whole, run = context.engine(whole, replace(interface, amplifying=amplifying), graph.examples)
    graph.nodes, graph.interface, graph.cost = nodes_of(whole), interface.rerun, run.cost_after
    if graph.whole:
        graph.whole = whole
    elif has_many_weights(whole):
        gc.collect()  # Garbage with cycles may still hold the weights that were replaced.


def inline_more(graph: Flat, context: Context) -> bool:
    """The rules may have made a predicate constant."""
    before = graph.nodes
    inline(graph, context)
    context.shielder.note_inner(graph.hazards, before, graph.nodes, graph.interface)
    return graph.nodes is not before


def close_loops(graph: Flat, context: Context) -> bool:
    """No rule has yet seen the rounds of an unrolled loop side by side."""
    shapes, options = context.shapes, context.options
    graph.nodes, has_unrolled = closing.close_loops(graph.nodes, graph.interface, shapes, options)
    return has_unrolled


def shield(graph: Flat, context: Context) -> None:
    graph.nodes = context.shielder.shielded(graph.nodes, graph.interface, graph.hazards)
