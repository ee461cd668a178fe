"""The stages that lay a graph open to the rules."""

from eqsat.functions.branches import take_branches
from eqsat.functions.callers import bodies_of, retargeted
from eqsat.functions.compiled import uncompiled
from eqsat.functions.convolutions import may_have_groups
from eqsat.functions.freeze import Freezer
from eqsat.functions.idioms import with_idioms_protected
from eqsat.functions.library import State
from eqsat.functions.loops import opening
from eqsat.functions.loops.pruning import pruned
from eqsat.functions.loops.restating import restated
from eqsat.functions.loops.scan import Scan
from eqsat.functions.marks import with_marks_protected
from eqsat.functions.staying import XLA, escapes_onednn, is_marked
from eqsat.graphs.controls import FLOW_STARTS
from eqsat.graphs.edits import Nodes, after, edges_of, edited, needed
from eqsat.graphs.interface import Interface
from eqsat.models.assembly import Flat
from eqsat.models.weights import frozen_values, unfed_variables
from eqsat.ops.targets import may_reshape_loops
from eqsat.stages.context import Context
from rewrites.language.scans import STEP
from rewrites.ops import CALLS, VARIABLE_READS


def freeze(graph: Flat, context: Context) -> None:
    """Variables that are only read become constants. A body has its caller's already."""
    slices, checkpoint = context.assembly.slices, context.assembly.checkpoint
    if slices and checkpoint and graph.interface.origin.kind != "function":
        values = frozen_values(unfed_variables(graph.nodes, graph.interface), slices, checkpoint)
        graph.nodes = Freezer(context.assembly.tracer).freeze(graph.nodes, values)


def inline(graph: Flat, context: Context) -> None:
    """Calls, and the branches that constants choose. The nodes stay the same object if none."""
    library, level, opaque = context.library, context.options.level, graph.interface.opaque
    while library.functions:
        graph.nodes = nodes = context.inliner.inline(graph.nodes, graph.interface)
        fixed = [name for name in nodes if level < 2 and escapes_onednn(nodes[name], library)]
        if level >= 1:
            graph.nodes = take_branches(nodes, {*opaque, *fixed})
        if "xla" in context.inliner.also:
            graph.nodes = _uncompile_ungrouped(graph.nodes, graph.interface, context)
        if graph.nodes is nodes:
            break


def _runs_whole(graph: Flat) -> bool:
    """Whether it is a body of which every node runs."""
    return bool(graph.done) and not any(node.op in FLOW_STARTS for node in graph.nodes.values())


def release_reads(graph: Flat, context: Context) -> None:
    """While the end of a body waits for each lookup, none can be merged with another."""
    nodes, state = graph.nodes, context.library.state
    if _runs_whole(graph):
        effects = after(name for name, node in nodes.items() if state(node) == State.EFFECT)
        graph.nodes = nodes | {graph.done: edited(nodes[graph.done], effects)}


def await_reads(graph: Flat, context: Context) -> None:
    """The runtime inlines no function whose end does not wait for each of its lookups."""
    nodes, state = graph.nodes, context.library.state
    reads = [k for k, n in nodes.items() if state(n) == State.READS and n.op not in VARIABLE_READS]
    if reads and _runs_whole(graph):
        waits = dict.fromkeys([*edges_of(nodes[graph.done]), *after(reads)])
        graph.nodes, graph.whole = nodes | {graph.done: edited(nodes[graph.done], waits)}, None


def protect(graph: Flat, context: Context) -> None:
    """What another tool has marked, or understands in one form only, stays as it is."""
    marked = with_marks_protected(graph.nodes, graph.interface)
    graph.interface = with_idioms_protected(graph.nodes, marked, context.options.target)


def prune(graph: Flat, context: Context) -> None:
    """Loops and branches lose what the runtime would never compute for them."""
    options, interface = context.options, graph.interface
    is_free = options.level >= 1 and may_reshape_loops(options.target) and not interface.is_compiled
    if is_free and context.library.functions:
        nodes = pruned(graph.nodes, interface, context.inliner)
        if nodes is not graph.nodes:
            graph.nodes, graph.whole = nodes, None


def note_hazards(graph: Flat, context: Context) -> None:
    if not graph.is_extracted:  # Otherwise, its caller has noted them.
        graph.hazards = context.shielder.exposure(graph.nodes, graph.interface, graph.passed)


def open_loops(graph: Flat, context: Context) -> None:
    """Loops become scans."""
    if opening.opens_loops(context.options) and not graph.interface.is_compiled:
        closed = graph.nodes
        opener = opening.Opener(graph.interface, graph.examples, context.shapes, context.inliner)
        graph.nodes = opener.open_loops(closed)
        context.shielder.note_inner(graph.hazards, closed, graph.nodes, graph.interface)


def restate(graph: Flat, context: Context) -> bool:
    """Caches get the form in which their loop reads them."""
    before, interface = graph.nodes, graph.interface
    if any(node.op == STEP for node in before.values()):
        nodes = ordered = needed(before, interface.names)
        for step in [name for name, node in nodes.items() if node.op == STEP]:
            facts = context.shapes.facts(nodes, interface.feeds, graph.examples)
            nodes = restated(nodes, Scan.of(nodes, nodes[step]), interface.names, facts)
        if nodes is not ordered:
            graph.nodes, graph.whole = nodes, None
    return graph.nodes is not before


def open_tables(graph: Flat, context: Context) -> None:
    """Lookups in tables that never change become pure."""
    graph.nodes = context.assembly.vocabularies.opened(graph.nodes, graph.interface)


def _uncompile_ungrouped(nodes: Nodes, interface: Interface, context: Context) -> Nodes:
    """Release the compiled convolutions, which the inliner cannot judge without shapes."""
    library, shapes, released = context.library, context.shapes, {}
    for name, given in shapes.arguments(nodes, interface.feeds, {}).items():
        bodies = bodies_of(nodes[name], library) if nodes[name].op in CALLS else []
        if bodies and is_marked(nodes[name], bodies[0], XLA):
            flat = context.inliner.flat(nodes[name].attr["f"].func.name, bodies[0])
            images = [node for node in flat.nodes.values() if node.op == "Conv2D"]
            if name not in interface.opaque and not may_have_groups(images, flat, given, shapes):
                node = edited(nodes[name])
                released[name] = retargeted(node, [uncompiled(node, flat)], library)
    return nodes | released if released else nodes
