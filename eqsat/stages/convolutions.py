"""The stage that frees convolutions from the compiled calls that Keras writes around them."""

from eqsat.functions import arguments
from eqsat.functions.callers import bodies_of, retargeted
from eqsat.functions.compiled import uncompiled
from eqsat.functions.convolutions import (
    ignores_padding,
    is_compiled_convolution,
    only_convolves,
    runs_plainly,
)
from eqsat.graphs.edits import needed
from eqsat.graphs.index import Index
from eqsat.models.assembly import Flat
from eqsat.stages.callees import Setting, optimized_body
from eqsat.stages.context import Context
from eqsat.stages.preparing import inline


def inline_convolutions(graph: Flat, context: Context) -> bool:
    """Each is optimized by itself. If it then needs no XLA, it is inlined for the rules to see."""
    nodes, interface, library = graph.nodes, graph.interface, context.library
    if context.options.level < 2 or not library.functions:
        return False
    opaque = interface.opaque
    calls = [n for n in nodes if n not in opaque and is_compiled_convolution(nodes[n], library)]
    if not calls:
        return False
    _, sketches = context.shapes.up_to(calls, nodes, interface.feeds, graph.examples)
    index, frees, freed = Index(nodes, interface), context.engine.frees_from_xla(interface), {}
    for name in calls:
        (body,) = bodies_of(node := nodes[name], library)
        # The copies of a filter that several calls share merge again once those are inlined.
        constants = arguments.constant_arguments(node, [body], index, copies=True)
        given = [sketch for at, sketch in enumerate(sketches[name]) if at not in constants]
        passed = {body.arguments[at] for at in constants}
        body = arguments.with_constants(body, constants)
        if not ignores_padding(body):
            continue
        done, cost = optimized_body(body, given, name, context, Setting(False, not frees), passed)
        is_depthwise = only_convolves(done, {"DepthwiseConv2dNative"})
        if is_depthwise or (frees and runs_plainly(done, given, context.shapes)):
            shorter, _ = arguments.without_arguments(node, constants)
            freed[name] = retargeted(shorter, [uncompiled(shorter, done)], library)
            graph.bodies += cost.saving
    if freed:
        graph.nodes = needed(nodes | freed, interface.names)
        inline(graph, context)
    return bool(freed)
