"""Putting scans in the place of the loops that are proven to be some."""

import logging
import re
from collections.abc import Mapping

from eqsat.functions.inline import Inliner
from eqsat.functions.loops.closing import EMITTED
from eqsat.functions.loops.counting import check_shapes, count, ending
from eqsat.functions.loops.drafting import Draft, draft
from eqsat.functions.loops.reading import LIST_OPS, Loop, read_frame, read_while
from eqsat.functions.loops.scan import Writer
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.edits import (
    Nodes,
    after,
    data_inputs,
    edges_of,
    fresh_name,
    identity,
    make_node,
    needed,
    rewired,
    type_list,
)
from eqsat.graphs.index import Index
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder
from eqsat.ops.facts import Facts
from eqsat.ops.inference import checks_indices
from eqsat.ops.operations import Operations
from eqsat.ops.purity import is_pure
from eqsat.ops.targets import may_reshape_loops
from eqsat.options import Options
from eqsat.tfapi import NodeDef, tf
from rewrites.language import Declined, require
from rewrites.language.scans import FINAL, LAST, LOOP, STACK, STEP
from rewrites.ops import INDEX_CHECKS, PLACEHOLDERS, WHILES

log = logging.getLogger(__name__)

RULE_SET = "loops"
_STARTS = WHILES | {"Enter"}

MAX_LOOPS = 64
"""Each loop takes a pass over the graph."""


def opens_loops(options: Options) -> bool:
    is_wanted = RULE_SET in options.only if options.only else options.level >= 2
    is_wanted = (is_wanted or RULE_SET in options.enable) and RULE_SET not in options.disable
    is_allowed = EMITTED.isdisjoint(options.forbid_ops) and may_reshape_loops(options.target)
    return is_wanted and is_allowed


def open_loops(nodes: Nodes, interface: Interface, shapes: CallShapes, inliner: Inliner) -> Nodes:
    """Returns its argument if no loop is a scan."""
    if not any(node.op in _STARTS for node in nodes.values()):
        return nodes
    roots = interface.names
    result = ordered = needed(nodes, roots)
    starts = (node for node in ordered.values() if node.op in _STARTS)
    loops = dict.fromkeys(n.name if n.op in WHILES else n.attr["frame_name"].s for n in starts)
    for key in list(loops)[:MAX_LOOPS]:
        try:
            if isinstance(key, bytes):
                loop = read_frame(result, key)
            else:
                require(key in result, "nothing needs the loop any more")
                loop = read_while(result, result[key], inliner)
            result = needed(_opened(result, loop, interface, shapes), roots)
        except Declined as reason:
            log.debug("loop %r stays as it is: %s", key, reason)
    return nodes if result is ordered else result


def _opened(nodes: Nodes, loop: Loop, interface: Interface, shapes: CallShapes) -> Nodes:
    before = needed(nodes, (edge.node for edge in loop.waits))
    require(not in_v1_flow(before), "the loop may lie in a v1 branch or loop")
    scope = re.sub(r"[^\w./-]", "_", loop.name, flags=re.ASCII)
    step = fresh_name(f"{scope}/step", nodes.keys() | loop.inner.keys())
    graph = Index(nodes, interface)
    drafted = draft(loop, graph, Edge(step, 0))
    _check_free(graph, loop, drafted)
    unknown = placeholder(step, tf.int32.as_datatype_enum, tf.TensorShape([]).as_proto())
    trial = nodes | drafted.inner | {step: unknown}
    shapes_read = (data_inputs(output.stack)[1].node for output in drafted.outputs)
    trial = needed(trial, [*before, *drafted.inner, *shapes_read])
    drafted.inner = {name: node for name, node in trial.items() if name in drafted.inner}
    facts = shapes.facts(trial, interface.feeds)
    require(not any(_checks(node, facts) for node in drafted.inner.values()), "it checks an index")
    # The loop ran after these, although the scan may not read them.
    guards = [name for name, node in before.items() if _matters(node, facts)]
    return _as_scan(loop, drafted, after(guards), facts, Writer(nodes | drafted.inner, scope))


def _check_free(graph: Index, loop: Loop, drafted: Draft) -> None:
    nodes, opaque = graph.nodes, graph.opaque
    going = {name for name in loop.parts if nodes[name].op != "Exit"} | {*drafted.copies}
    lists = {e.node for v in loop.variables if v.dtype == tf.variant for e in v.exits}
    require((going | lists).isdisjoint(graph.named), "a part of the loop is named")
    ends = [*loop.parts, *(output.stack.name for output in drafted.outputs)]
    require(opaque.isdisjoint(ends), "a part of the loop is fed or protected")
    require(not any(_is_list(nodes[name]) for name in opaque), "a list is fed or protected")
    devices = {node.device for node in loop.inner.values()}
    require(all("CPU" in device.upper() for device in devices if device), "it is not on the CPU")


def _is_list(node: NodeDef) -> bool:
    return node.op in LIST_OPS or (node.op == "Identity" and node.attr["T"].type == tf.variant)


def _checks(node: NodeDef, facts: Mapping[Edge, Facts]) -> bool:
    return node.op in INDEX_CHECKS and checks_indices(
        Operations().of_node(node), [facts.get(edge, Facts()) for edge in data_inputs(node)]
    )


def _matters(node: NodeDef, facts: Mapping[Edge, Facts]) -> bool:
    """Whether it has an effect or is a check."""
    is_idle = node.op in LIST_OPS or node.op in PLACEHOLDERS or node.op == "NoOp"
    return not is_idle and (not is_pure(node.op) or _checks(node, facts))


def _as_scan(
    loop: Loop, drafted: Draft, guards: list[Edge], facts: Mapping[Edge, Facts], writer: Writer
) -> Nodes:
    counted = count(drafted, loop.condition, facts)
    check_shapes(drafted, counted, facts)
    nodes, step = writer.nodes, drafted.step
    nodes[step.node] = make_node(step.node, STEP, [counted.edge, *guards], loop=step.node)
    states = [v for v in drafted.states if v.current not in counted.counters]
    pairs = [edge for v in states for edge in (v.current, v.following)]
    knot = writer.add(LOOP, [step, *pairs], T=type_list(v.dtype for v in states for _ in range(2)))
    moves = dict.fromkeys(counted.counters, step)
    for name in (*loop.parts, *drafted.copies):
        if name not in drafted.inner:  # Something may wait for it.
            waits = edges_of(nodes[name]) if name in drafted.copies else []
            nodes[name] = make_node(name, "NoOp", guards + after(edge.node for edge in waits))
    for v in drafted.states:
        if v.current in counted.counters:
            value = counted.edge
        elif counted.is_positive:
            value = writer.add(LAST, [v.following, knot], T=tf.DType(v.dtype))
        else:
            value = writer.add(FINAL, [v.current, knot], T=tf.DType(v.dtype))
        for edge in v.exits:
            if edge.node == loop.name:
                moves[edge] = writer.insert(identity("exit", [value, *guards], v.dtype))
            else:
                nodes[edge.node] = identity(edge.node, [value, *guards], v.dtype)
    for output in drafted.outputs:
        value, stack = data_inputs(output.write)[2], output.stack
        dtype = stack.attr["element_dtype"]
        if ending(output, counted, facts) == STACK:
            rows = writer.add(STACK, [value, knot, counted.edge], T=dtype)
        else:
            axis = writer.constant(0, "axis")
            last = writer.add(LAST, [value, knot], T=dtype)
            rows = writer.add("ExpandDims", [last, axis], T=dtype)
        nodes[stack.name] = identity(stack.name, [rows, *output.waits], dtype.type, stack.device)
    return rewired(nodes, moves)
