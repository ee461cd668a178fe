"""Putting scans in the place of loops."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.functions.inline import Inliner
from eqsat.functions.loops.closing import EMITTED
from eqsat.functions.loops.counting import Count, check_lists, count, ending
from eqsat.functions.loops.drafting import Draft, draft
from eqsat.functions.loops.reading import LIST_OPS, Loop, read_frame, read_while
from eqsat.functions.loops.rounds import Values, rounds_of_loop
from eqsat.functions.loops.scan import Writer, can_leave, checks, scopes_of
from eqsat.functions.loops.stopping import stopping
from eqsat.functions.loops.varying import Known, settled
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.edits import (
    Nodes,
    after,
    data_inputs,
    edges_of,
    edited,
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
from eqsat.ops.definitions import attr_of
from eqsat.ops.purity import is_pure
from eqsat.ops.targets import may_reshape_loops
from eqsat.options import Options
from eqsat.tfapi import NodeDef, tf
from rewrites.language import Declined, require
from rewrites.language.scans import FINAL, LAST, LOOP, STACK, STEP
from rewrites.ops import PLACEHOLDERS, WHILES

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


@dataclass(frozen=True)
class Opener:
    interface: Interface
    examples: Mapping[str, np.ndarray]
    shapes: CallShapes
    inliner: Inliner

    def open_loops(self, nodes: Nodes) -> Nodes:
        """Returns its argument if no loop is a scan."""
        if not any(node.op in _STARTS for node in nodes.values()):
            return nodes
        roots = self.interface.names
        result = ordered = needed(nodes, roots)
        starts = (node for node in ordered.values() if node.op in _STARTS)
        keys = dict.fromkeys(n.name if n.op in WHILES else n.attr["frame_name"].s for n in starts)
        for key in list(keys)[:MAX_LOOPS]:
            try:
                if isinstance(key, bytes):
                    loop = read_frame(result, key, self.shapes.library)
                else:
                    require(key in result, "nothing needs the loop any more")
                    loop = read_while(result, result[key], self.inliner)
                result = needed(self._either(result, loop), roots)
            except Declined as reason:
                log.debug("loop %r stays as it is: %s", key, reason)
        return nodes if result is ordered else result

    def _either(self, nodes: Nodes, loop: Loop) -> Nodes:
        try:
            return self._opened(nodes, loop, None)
        except Declined as reason:
            log.debug("loop %r does not count: %s", loop.name, reason)
        stopped, around = stopping(loop, nodes)
        return self._opened(around, stopped, loop.condition)

    def _opened(self, nodes: Nodes, loop: Loop, test: Edge | None) -> Nodes:
        """`test` is the condition that a loop had before it was made to stop by a state."""
        before = needed(nodes, (edge.node for edge in loop.waits))
        require(not in_v1_flow(before), "the loop may lie in a v1 branch or loop")
        step = fresh_name(f"{loop.scope}/step", nodes.keys() | loop.inner.keys())
        graph = Index(nodes, self.interface)
        drafted = draft(loop, graph, Edge(step, 0), has_lists=not test)
        _check_free(graph, loop, drafted)
        unknown = placeholder(step, tf.int32.as_datatype_enum, tf.TensorShape([]).as_proto())
        trial = nodes | drafted.inner | {step: unknown}
        shapes_read = (data_inputs(output.stack)[1].node for output in drafted.outputs)
        trial = needed(trial, [*before, *drafted.inner, *shapes_read])
        drafted.inner = {name: node for name, node in trial.items() if name in drafted.inner}

        def infer() -> Known:
            return self.shapes.facts(trial, self.interface.feeds, self.examples)

        facts = infer()
        outer = Values.of(trial, self.interface, self.examples, self.shapes, facts)
        rounds = rounds_of_loop(loop, test or loop.condition, outer)
        facts = settled(drafted, rounds, facts, infer)
        writer = Writer(nodes | drafted.inner, loop.scope)
        if test:
            require(facts[loop.condition].shape == (), "the condition is no scalar")
            counted = Count(writer.constant(max(rounds, 1), "rounds"), None, frozenset())
            may_skip = not facts[loop.variables[0].start].fill
        else:
            counted = count(drafted, loop.condition, facts)
            check_lists(drafted, counted, facts)
            may_skip = not counted.is_positive
        # The loop ran after these, although the scan may not read them.
        scopes = scopes_of(before)
        around = max((scopes[edge.node] for edge in loop.waits), key=len, default=())
        visible = (name for name in before if scopes[name] == around[: len(scopes[name])])
        guards = after(name for name in visible if self._matters(before[name], facts))
        flags: dict[str, Any] = {"loop": step, "stops": bool(test), "may_skip": may_skip}
        flags["parallel"] = loop.parallel
        writer.nodes[step] = make_node(step, STEP, [counted.edge, *guards], **flags)
        self._tie(drafted, facts, may_skip, writer)
        library = self.shapes.library
        awaited = [name for name, node in drafted.inner.items() if checks(node, facts, library)]
        return _as_scan(loop, drafted, counted, guards, awaited, facts, writer)

    def _matters(self, node: NodeDef, facts: Known) -> bool:
        """Whether it has an effect, is a check, or begins a scan around the loop."""
        is_idle = node.op in PLACEHOLDERS or node.op == "NoOp"
        is_plain = is_pure(node.op) and node.op != STEP
        return not (is_idle or is_plain) or checks(node, facts, self.shapes.library)

    def _tie(self, drafted: Draft, facts: Known, may_skip: bool, writer: Writer) -> None:
        """What must not leave the loop waits for the step."""
        staying, known = {drafted.step.node}, dict(facts)
        for name, node in drafted.inner.items():
            if not staying.isdisjoint(edge.node for edge in edges_of(node)):
                staying.add(name)
            elif not (can_leave(node, known, self.shapes) if may_skip else is_pure(node.op)):
                writer.nodes[name] = edited(node, [*edges_of(node), *after([drafted.step.node])])
                staying.add(name)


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


def _as_scan(
    loop: Loop,
    drafted: Draft,
    counted: Count,
    guards: list[Edge],
    awaited: list[str],
    facts: Known,
    writer: Writer,
) -> Nodes:
    nodes, step = writer.nodes, drafted.step
    states = [v for v in drafted.states if v.current not in counted.counters]
    pairs = [edge for v in states for edge in (v.current, v.following)]
    dtypes = type_list(v.dtype for v in states for _ in range(2))
    knot = writer.add(LOOP, [step, *pairs, *after(awaited)], T=dtypes)
    if awaited or not all(is_pure(node.op) for node in drafted.inner.values()):
        guards = [*guards, *after([knot.node])]
    moves = dict.fromkeys(counted.counters, step)
    for name in (*loop.parts, *drafted.copies):
        if name not in drafted.inner:  # Something may wait for it.
            waits = edges_of(nodes[name]) if name in drafted.copies else []
            nodes[name] = make_node(name, "NoOp", guards + after(edge.node for edge in waits))
    for v in drafted.states:
        state = drafted.inner[v.current.node]
        if v.current in counted.counters:
            value = counted.edge
        elif counted.is_positive and "varies" not in state.attr:
            value = writer.add(LAST, [v.following, knot], T=tf.DType(v.dtype))
        else:
            varies = attr_of(state, "varies")
            value = writer.add(FINAL, [v.current, knot], T=tf.DType(v.dtype), varies=varies)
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
