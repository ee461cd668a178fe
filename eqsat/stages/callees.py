"""The stage that sends the bodies of the branches, loops and calls that stay through all stages."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqsat.functions import arguments
from eqsat.functions.bodies import Body
from eqsat.functions.callers import bodies_of, retargeted
from eqsat.functions.compiled import compiled_functions, still_compiles
from eqsat.functions.library import IMPLEMENTS
from eqsat.functions.loops.rounds import Values, rounds_of_while
from eqsat.functions.marks import is_for_another_tool
from eqsat.functions.shapes import CallShapes, Sketch, with_shapes
from eqsat.functions.staying import is_compiled, rounds_its_own_way
from eqsat.graphs.amplifying import amplified_nodes
from eqsat.graphs.calls import callees_of
from eqsat.graphs.edits import needed, rewired
from eqsat.graphs.fingerprint import fingerprint
from eqsat.graphs.index import Index
from eqsat.graphs.interface import Origin
from eqsat.graphs.names import Edge
from eqsat.graphs.runs import Cost
from eqsat.models.assembly import Flat
from eqsat.ops.targets import may_reshape_loops
from eqsat.progress import counted
from eqsat.stages.context import Context
from eqsat.tfapi import NodeDef, tf
from rewrites.ops import WHILES


class Setting(NamedTuple):
    """What a body inherits from its caller, as `Interface` names it."""

    is_amplified: bool = False
    is_compiled: bool = False


def optimize_callees(graph: Flat, context: Context) -> None:
    nodes, interface = graph.nodes, graph.interface
    library, level, shielder = context.library, context.options.level, context.shielder
    calls = [n for n in nodes if library.functions and callees_of(nodes[n], library.functions)]
    if not calls:
        return
    facts, sketches = context.shapes.up_to(calls, nodes, interface.feeds, graph.examples)
    values = Values.of(nodes, interface, graph.examples, CallShapes(library), facts)
    index = Index(nodes, interface)
    amplifying = library.amplifying(library.used_by(nodes[name] for name in calls))
    amplified = amplified_nodes(nodes, interface, amplifying)
    result = dict(nodes)
    moves: dict[Edge, Edge] = {}
    for name in counted("call", calls):
        node = nodes[name]
        if (level < 2 and rounds_its_own_way(node, library)) or is_for_another_tool(node, library):
            if shielder.variables or level >= 2:
                result[name] = shielder.within(node, nodes, sketches[name])
            continue
        if not (bodies := bodies_of(node, library)):
            graph.bodies += _optimize_in_place(node, context)
            continue
        compiled = interface.is_compiled or any(is_compiled(node, body) for body in bodies)
        if compiled and level < 2:
            continue  # XLA rounds a computation differently as soon as it changes at all.
        constants, times = {}, _times(node, bodies, values)
        is_fixed = name in index.named or not may_reshape_loops(context.options.target)
        if level >= 1 and not (node.op in WHILES and is_fixed):
            constants = arguments.constant_arguments(node, bodies, index)
        if node.op in WHILES and arguments.BOUND in constants:
            bodies[0] = arguments.with_bound(bodies[0], constants.pop(arguments.BOUND))
        given = [sketch for at, sketch in enumerate(sketches[name]) if at not in constants]
        if node.op in WHILES:
            bodies[1] = arguments.without_results(bodies[1], constants)
        passed = {body.arguments[at] for body in bodies for at in constants}
        bodies = [arguments.with_constants(body, constants) for body in bodies]
        reads_itself = node.op in WHILES and not amplifying.isdisjoint(callees_of(node, ()))
        setting = Setting(name in amplified or reads_itself, compiled)
        is_rolled = name in graph.rolled
        done = [optimized_body(b, given, name, context, setting, passed, is_rolled) for b in bodies]
        optimized, cost = [body for body, _ in done], sum((c for _, c in done), Cost()) * times
        if compiled and not still_compiles(bodies, optimized, library):
            graph.bodies += Cost(cost.before, cost.before)
            continue
        graph.bodies += cost
        shorter, moved = arguments.without_arguments(node, constants)
        result[name] = retargeted(shorter, optimized, library)
        moves |= moved
    graph.nodes = needed(rewired(result, moves), interface.names)


def _times(node: NodeDef, bodies: Sequence[Body], values: Values) -> float:
    """How often each of the bodies runs. Branches are taken equally often."""
    return rounds_of_while(node, bodies, values) if node.op in WHILES else 1 / len(bodies)


def _optimize_in_place(node: NodeDef, context: Context) -> Cost:
    """One implementation among several must go on serving any caller, under its own name."""
    names = callees_of(node, context.library.functions)
    for name in names:
        body = context.library.body(name)
        is_due = name not in context.replaced and body and IMPLEMENTS in body.attrs
        if is_due and body and name not in compiled_functions(context.library):
            context.replaced[name] = Cost()
            unknown = [Sketch()] * len(body.arguments)
            optimized, context.replaced[name] = optimized_body(body, unknown, node.name, context)
            context.library.replace(name, optimized)
    return sum((context.replaced.get(name, Cost()) for name in names), Cost())


def optimized_body(
    body: Body,
    given: Sequence[Sketch],
    caller: str,
    context: Context,
    setting: Setting = Setting(),
    passed: Collection[str] = (),
    was_scan: bool = False,
) -> tuple[Body, Cost]:
    """With what one run of it adds to the latency of its caller, if that is the objective."""
    key = (fingerprint(body.nodes, body.interface), setting, was_scan, *given)
    if key not in context.bodies:
        nodes, examples = with_shapes(body, given), {}
        for name, (_, example) in zip(body.arguments, given, strict=True):
            dtype = tf.as_dtype(nodes[name].attr["dtype"].type)
            if example and dtype.is_numpy_compatible:
                examples[f"{name}:0"] = np.broadcast_to(np.ones((), dtype.as_numpy_dtype), example)
        origin = Origin("function", caller)
        interface = replace(body.interface, origin=origin, **setting._asdict())
        is_flat = not any(callees_of(node, context.library.functions) for node in nodes.values())
        graph = Flat(nodes, interface, examples, passed, is_extracted=was_scan and is_flat)
        cost = context.run(graph)
        if was_scan and graph.runs:  # Its caller has paid for all but its own callees.
            paid = context.engine.cost_of(context.library.graph(nodes), interface, examples)
            cost += Cost(-paid, -paid)
        done = arguments.still_waiting(body.for_any_caller(graph.nodes), body)
        context.bodies[key] = done, cost * (context.options.objective == "latency")
    done, cost = context.bodies[key]
    return replace(done, attrs=body.attrs), cost
