"""Optimizing a graph together with the functions in it, by an engine that sees one flat graph."""

import gc
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from eqsat.functions.arguments import (
    BOUND,
    constant_arguments,
    still_waiting,
    with_bound,
    with_constants,
    without_arguments,
    without_results,
)
from eqsat.functions.bodies import Body
from eqsat.functions.branches import take_branches
from eqsat.functions.callers import opened, retargeted
from eqsat.functions.compiled import may_have_groups, only_convolves, still_compiles, uncompiled
from eqsat.functions.idioms import with_idioms_protected, with_last_rounds_protected
from eqsat.functions.inline import Inliner
from eqsat.functions.library import IMPLEMENTS, Library
from eqsat.functions.loops import close_loops, may_unroll, open_loops, opens_loops
from eqsat.functions.marks import is_for_another_tool, with_marks_protected
from eqsat.functions.shapes import CallShapes, Sketch, with_shapes
from eqsat.functions.staying import XLA, escapes_onednn, is_compiled, is_marked, rounds_its_own_way
from eqsat.graphs.amplifying import amplified_nodes
from eqsat.graphs.calls import call_of
from eqsat.graphs.edits import Nodes, edited, names_of, needed, nodes_of, opaque_of, rewired
from eqsat.graphs.encoding import has_many_weights
from eqsat.graphs.fingerprint import fingerprint
from eqsat.graphs.index import Index
from eqsat.graphs.interface import Interface, Origin
from eqsat.graphs.names import Edge
from eqsat.ops.targets import may_reshape_loops
from eqsat.options import Options
from eqsat.shields.hazards import exposure, shielded, shielded_within
from eqsat.shields.mended import Mended
from eqsat.tfapi import GraphDef, NodeDef, tf
from rewrites.ops import CALLS, VARIABLES, WHILES

Examples = Mapping[str, np.ndarray]
Engine = Callable[[GraphDef, Interface, Examples], GraphDef]


class NestedOptimizer:
    def __init__(self, library: Library, options: Options, engine: Engine, mended: Mended) -> None:
        self.library, self._mended = library, mended
        self._engine = engine
        self._options, self._level = options, options.level
        self._inliner = Inliner(library, options.inline, options.inline_device, options.level < 2)
        self._shapes = CallShapes(library)
        self._bodies: dict[object, Body] = {}
        self._shared: set[str] = set()
        self._variables = {node.name for node in library.source.node if node.op in VARIABLES}

    def flatten(self, nodes: Nodes, interface: Interface) -> Nodes:
        """Inline calls and the branches that constants choose; `nodes` itself if none."""
        opaque = opaque_of(interface)
        while True:
            nodes = self._inliner.inline(nodes, interface)
            fixed = [n for n in nodes if self._level < 2 and escapes_onednn(nodes[n], self.library)]
            taken = take_branches(nodes, {*opaque, *fixed}) if self._level >= 1 else nodes
            if "xla" in self._inliner.also:
                taken = self._uncompile_ungrouped(taken, interface)
            if taken is nodes:
                return nodes
            nodes = taken

    def _uncompile_ungrouped(self, nodes: Nodes, interface: Interface) -> Nodes:
        """Release the compiled convolutions, which the inliner cannot judge without shapes."""
        released = {}
        for name, given in self._shapes.arguments(nodes, interface.feeds, {}).items():
            found = opened(nodes[name], self.library) if nodes[name].op in CALLS else None
            if found and is_marked(nodes[name], found[1][0], XLA):
                call, (body,) = found
                flat = self._inliner.flat(call.functions[0], body)
                if name not in opaque_of(interface) and not may_have_groups(
                    flat, given, self._shapes
                ):
                    node = edited(nodes[name])
                    released[name] = retargeted(node, call, [uncompiled(node, flat)], self.library)
        return nodes | released if released else nodes

    def optimize(
        self, nodes: Nodes, interface: Interface, examples: Examples, passed: Collection[str] = ()
    ) -> Nodes:
        """`passed` names the constants that a function's body used to take as arguments."""
        nodes = self.flatten(nodes, interface)
        interface = with_marks_protected(nodes, interface)
        interface = with_idioms_protected(nodes, interface, self._options.target)
        hidden = passed or self._variables
        before = exposure(nodes, interface, self.library, self._shapes, hidden, self._level)
        # Once such a call no longer needs XLA it is inlined, and the engine sees through it.
        if self._level >= 2 and (early := {n for n in nodes if self._convolves(nodes[n])}):
            nodes = self._optimize_callees(nodes, interface, examples, early)
            nodes = self.flatten(nodes, interface)
        if opens_loops(self._options):
            closed, nodes = nodes, open_loops(nodes, interface, self._shapes, self._flat)
            before.add_inner(closed, nodes, interface, self.library, self._shapes)
            del closed
        is_settled = False
        while not is_settled:
            interface = with_last_rounds_protected(nodes, interface)
            graph = self.library.graph(nodes)
            del nodes  # The weights are in the graph now, and need not be held twice.
            amplifying = self.library.amplifying({f.signature.name for f in graph.library.function})
            graph = self._engine(graph, replace(interface, amplifying=amplifying), examples)
            interface = interface.rerun
            if has_many_weights(graph):
                gc.collect()  # Garbage with cycles may still hold the weights that were replaced.
            flat = nodes_of(graph)
            nodes = self.flatten(flat, interface)
            before.add_inner(flat, nodes, interface, self.library, self._shapes)
            is_settled = nodes is flat
            del flat
            if is_settled:
                # No rule has yet seen the rounds of an unrolled loop side by side.
                unroll = self._options.objective == "latency"
                unroll = unroll and may_unroll(nodes, self._options.target)
                nodes, has_unrolled = close_loops(
                    nodes, interface, self._shapes, self.library, unroll=unroll
                )
                is_settled = not has_unrolled
        nodes = shielded(nodes, interface, self.library, self._shapes, before, self._options)
        before.add_mended(self._mended)
        return self._optimize_callees(nodes, interface, examples, nodes)

    def _flat(self, function: str) -> Body | None:
        body = self.library.body(function)
        return body and self._inliner.flat(function, body)

    def _convolves(self, node: NodeDef) -> bool:
        found = opened(node, self.library) if node.op in CALLS else None
        body = found[1][0] if found else None
        return bool(body and is_compiled(node, body) and only_convolves(body, "Conv2D"))

    def _optimize_callees(
        self, nodes: Nodes, interface: Interface, examples: Examples, chosen: Container[str]
    ) -> Nodes:
        functions = self.library.functions
        calls = [n for n, node in nodes.items() if n in chosen and call_of(node, functions)]
        if not calls:
            return nodes
        sketches = self._shapes.arguments(nodes, interface.feeds, examples)
        graph = Index(nodes, interface)
        amplifying = self.library.amplifying(self.library.used_by(nodes[name] for name in calls))
        amplified = amplified_nodes(nodes, interface, amplifying)
        result = dict(nodes)
        moves: dict[Edge, Edge] = {}
        for name in calls:
            node = nodes[name]
            is_bound_to_bits = self._level < 2 and rounds_its_own_way(node, self.library)
            if is_bound_to_bits or is_for_another_tool(node, self.library):
                if self._variables or self._level >= 2:
                    result[name] = shielded_within(
                        node,
                        nodes,
                        sketches[name],
                        self.library,
                        self._shapes,
                        self._options,
                        self._mended,
                    )
                continue
            found = opened(node, self.library)
            if found is None:
                self._optimize_in_place(node)
                continue
            call, bodies = found
            compiled = any(is_compiled(node, body) for body in bodies)
            if compiled and self._level < 2:
                continue  # XLA rounds a computation differently as soon as it changes at all.
            constants = {}
            is_fixed = name in graph.named or not may_reshape_loops(self._options.target)
            if self._level >= 1 and not (node.op in WHILES and is_fixed):
                constants = constant_arguments(node, call, bodies, graph)
            if node.op in WHILES and BOUND in constants:
                bodies[0] = with_bound(bodies[0], constants.pop(BOUND))
            given = [sketch for at, sketch in enumerate(sketches[name]) if at not in constants]
            if node.op in WHILES:
                bodies[1] = without_results(bodies[1], constants)
            passed = {body.arguments[at] for body in bodies for at in constants}
            bodies = [with_constants(body, constants) for body in bodies]
            reads_itself = node.op in WHILES and not amplifying.isdisjoint(call.functions)
            is_amplified = (name in amplified or reads_itself) and not self._convolves(node)
            optimized = [self._optimize_body(b, given, name, is_amplified, passed) for b in bodies]
            if compiled and not all(map(still_compiles, bodies, optimized)):
                continue
            shorter, moved = without_arguments(node, call, constants)
            if self._convolves(node) and only_convolves(optimized[0], "DepthwiseConv2dNative"):
                optimized = [uncompiled(shorter, optimized[0])]
            result[name] = retargeted(shorter, call, optimized, self.library)
            moves |= moved
        return needed(rewired(result, moves), names_of(interface))

    def _optimize_in_place(self, node: NodeDef) -> None:
        """One implementation among several must go on serving any caller, under its own name."""
        call = call_of(node, self.library.functions)
        for name in call.functions if call else ():
            body = self.library.body(name)
            is_due = name not in self._shared and body and not is_compiled(node, body)
            if is_due and body and IMPLEMENTS in body.attrs:
                self._shared.add(name)
                unknown = [Sketch()] * len(body.arguments)
                self.library.replace(name, self._optimize_body(body, unknown, node.name))

    def _optimize_body(
        self,
        body: Body,
        given: Sequence[Sketch],
        caller: str,
        is_amplified: bool = False,
        passed: Collection[str] = (),
    ) -> Body:
        key = (fingerprint(body.nodes, body.interface), is_amplified, *given)
        if key not in self._bodies:
            nodes, examples = with_shapes(body, given), {}
            for name, (_, example) in zip(body.arguments, given, strict=True):
                dtype = tf.as_dtype(nodes[name].attr["dtype"].type)
                if example and dtype.is_numpy_compatible:
                    one = np.ones((), dtype.as_numpy_dtype)
                    examples[f"{name}:0"] = np.broadcast_to(one, example)
            interface = replace(
                body.interface, origin=Origin("function", caller), is_amplified=is_amplified
            )
            nodes = self.optimize(nodes, interface, examples, passed)
            self._bodies[key] = still_waiting(body.for_any_caller(nodes), body)
        return replace(self._bodies[key], attrs=body.attrs)
