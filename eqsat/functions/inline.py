"""Writing functions out at their calls, with their effects in the order that the calls gave."""

from collections.abc import Container
from dataclasses import dataclass, field

from eqsat.functions.bodies import Body
from eqsat.functions.library import Library, State
from eqsat.functions.marks import is_for_another_tool
from eqsat.functions.staying import escapes_onednn, reasons_to_stay, rounds_its_own_way
from eqsat.graphs.calls import callees_of
from eqsat.graphs.controls import FLOW_STARTS, in_v1_flow, without_implied_controls
from eqsat.graphs.edits import (
    Nodes,
    after,
    bypassed,
    control_inputs,
    data_inputs,
    edges_of,
    edited,
    fresh_name,
    identity,
    insert,
    make_node,
    needed,
    recolocate,
    rewired,
    type_list,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.tfapi import NodeDef
from rewrites.ops import CALLS


@dataclass(frozen=True)
class Inliner:
    library: Library
    also: Container[str] = frozenset()
    """The kinds of call to inline although they stay by default."""
    device: str = "caller"
    same_bits: bool = False
    wrappers_only: bool = False
    """Inline only functions that do nothing but call another."""
    _flat: dict[str, Body] = field(default_factory=dict)

    def inline(self, nodes: Nodes, interface: Interface) -> Nodes:
        """Inline calls at any depth. Returns its argument if there is none to inline."""
        opaque = interface.opaque
        bodies = {
            n: b for n, node in nodes.items() if n not in opaque and (b := self._callee(node))
        }
        if not bodies:
            return nodes
        roots = dict.fromkeys(interface.names)
        nodes = needed(nodes, nodes)
        flowing = in_v1_flow(nodes)
        upstream = self._upstream_states(nodes)
        result = dict(nodes)
        moves: dict[Edge, Edge] = {}
        joints = set()
        for name, body in bodies.items():
            call = nodes[name]
            names = self._copy(call, body, result)
            if name in flowing or _has_flow(body) or _reads_reference(call, nodes):
                _gate_everything(call, body, names, result)
            else:
                self._gate_state(call, body, names, result, upstream)
            result[name] = _stand_in(call, body, names, name in roots)
            moves |= {Edge(name, i): Edge(names[r], 0) for i, r in enumerate(body.results)}
            joints |= {names[joint] for joint in (*body.arguments, *body.results)}
        result |= rewired({name: result[name] for name in (*nodes, *joints)}, moves)
        result = without_implied_controls(needed(result, roots), opaque)
        return bypassed(needed(result, roots), joints)[0]

    def _callee(self, node: NodeDef) -> Body | None:
        if (op := node.op) not in CALLS and op not in self.library.functions:
            return None
        function = callees_of(node, self.library.functions)[0]
        body = self.library.body(function)
        if body is None or (self.wrappers_only and not _is_wrapper(body)):
            return None
        if "marked" not in self.also and is_for_another_tool(node, self.library):
            return None
        reasons = reasons_to_stay(node, body)
        if any(reason not in self.also for reason in reasons):
            return None
        kinds = (rounds_its_own_way, escapes_onednn) if self.same_bits and not reasons else ()
        if any(changes_bits(node, self.library) for changes_bits in kinds):
            return None
        flat = self.flat(function, body)
        # Outside XLA the runtime fuses a Conv2D into a kernel that fails on groups.
        convolves = "xla" in reasons and any(n.op == "Conv2D" for n in flat.nodes.values())
        return None if convolves else flat

    def flat(self, function: str, body: Body) -> Body:
        """The function's body with its own calls inlined."""
        if function not in self._flat:
            nodes = self.inline(body.nodes, body.interface)
            self._flat[function] = body if nodes is body.nodes else body.holding(nodes)
        return self._flat[function]

    def _copy(self, call: NodeDef, body: Body, into: Nodes) -> dict[str, str]:
        """Add the body's nodes, with an Identity for each argument, and return their new names."""
        names, scope, device = {}, call.name, call.device
        for name, node in body.nodes.items():
            names[name] = fresh_name(f"{scope}/{name}", into)
            into[names[name]] = node
        given = dict(zip(body.arguments, data_inputs(call), strict=True))
        for name, node in body.nodes.items():
            if name in given:
                copy = identity(names[name], [given[name]], node.attr["dtype"].type)
            else:
                copy = edited(
                    node, (Edge(names[e.node], e.port) for e in edges_of(node)), names[name]
                )
                recolocate(copy, names)
            if "frame_name" in copy.attr:
                copy.attr["frame_name"].s = f"{scope}/".encode() + copy.attr["frame_name"].s
            if device and (self.device == "caller" or not copy.device):
                copy.device = device
            into[names[name]] = copy
        return names

    def _upstream_states(self, nodes: Nodes) -> dict[str, State]:
        states: dict[str, State] = {}
        for name, node in nodes.items():
            before = (states.get(edge.node, State.PURE) for edge in edges_of(node))
            states[name] = max(self.library.state(node), *before, State.PURE)
        return states

    def _gate_state(
        self,
        call: NodeDef,
        body: Body,
        names: dict[str, str],
        into: Nodes,
        upstream: dict[str, State],
    ) -> None:
        """A call starts after all its inputs and ends after all its effects.

        Only state can tell, so pure nodes wait for nothing, and reads do not wait for reads.
        """
        inputs = [(edge, upstream[edge.node]) for edge in edges_of(call)]
        effects = after(edge.node for edge, state in inputs if state == State.EFFECT)
        reads = after(edge.node for edge, state in inputs if state == State.READS)
        waits = {State.READS: effects, State.EFFECT: effects + reads + control_inputs(call)}
        for name, node in body.nodes.items() if waits[State.EFFECT] else ():
            _wait(into[names[name]], waits.get(self.library.state(node), []))
        _wait(into[names[body.done]], effects + control_inputs(call))
        for name in body.results:
            _wait(into[names[name]], after([names[body.done]]))


def _gate_everything(call: NodeDef, body: Body, names: dict[str, str], into: Nodes) -> None:
    """In a v1 branch or loop, each node must get its frame and its deadness from the call."""
    waits = control_inputs(call) + after(names[name] for name in body.arguments)
    gate = insert(into, make_node(f"{call.name}/start", "NoOp", waits, call.device)).node
    arguments = set(body.arguments)
    for name, node in body.nodes.items():
        if name not in arguments and all(edge.node in arguments for edge in edges_of(node)):
            _wait(into[names[name]], after([gate]))
    if body.nodes[body.done].input:
        for name in body.results:
            _wait(into[names[name]], after([names[body.done]]))


def _stand_in(call: NodeDef, body: Body, names: dict[str, str], is_named: bool) -> NodeDef:
    """What takes the call's name, for those who fetch it or wait for it."""
    results = [Edge(names[name], 0) for name in body.results]
    done = after([names[body.done]])
    dtypes = [body.nodes[name].attr["T"].type for name in body.results]
    if is_named and len(results) == 1:
        return identity(call.name, results, dtypes[0], call.device)
    if is_named and results:
        return make_node(call.name, "IdentityN", results, call.device, T=type_list(dtypes))
    # Functions that are called directly predate control outputs: their results stand for them.
    if call.op not in CALLS or _has_flow(body):
        done += after(edge.node for edge in results)
    return make_node(call.name, "NoOp", done, call.device)


def _wait(node: NodeDef, sources: list[Edge]) -> None:
    if sources:
        present = set(node.input)
        node.input.extend(text for text in dict.fromkeys(map(str, sources)) if text not in present)


def _is_wrapper(body: Body) -> bool:
    return all(
        n.op in CALLS or n.op in ("Placeholder", "Identity", "NoOp") for n in body.nodes.values()
    )


def _has_flow(body: Body) -> bool:
    return any(node.op in FLOW_STARTS for node in body.nodes.values())


def _reads_reference(call: NodeDef, nodes: Nodes) -> bool:
    for edge in edges_of(call):
        dtypes = output_dtypes(nodes[edge.node])
        if edge.port != CONTROL and dtypes and dtypes[edge.port] > REF:
            return True
    return False
