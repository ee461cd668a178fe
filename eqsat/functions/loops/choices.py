"""The branches of an If or a Case as scans of at most one round, and back. No rule sees these."""

from collections.abc import Sequence

from eqsat.functions.bodies import Body, returning
from eqsat.functions.callers import bodies_of
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library, State
from eqsat.functions.loops.scan import Writer, scopes_of
from eqsat.functions.staying import LOWERED_FLOW, is_compiled, is_lowered
from eqsat.graphs.calls import callees_of
from eqsat.graphs.controls import FLOW_STARTS, in_v1_flow, without_implied_controls
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import (
    Nodes,
    after,
    control_inputs,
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
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.specialize import placeholder
from eqsat.ops.definitions import attr_of, input_dtypes
from eqsat.tfapi import AttrValue, NodeDef, registered_op, tf
from rewrites.language.scans import CHOICE, LOOP, STEP
from rewrites.ops import CASES, IFS


def open_branches(nodes: Nodes, interface: Interface, inliner: Inliner) -> Nodes:
    """The nodes must be in order. Returns its argument if no If or Case can be opened."""
    result, fixed = nodes, in_v1_flow(nodes) | {*interface.names}
    for name, node in nodes.items():
        if not (node.op in IFS or node.op in CASES) or name in fixed:
            continue
        functions = zip(callees_of(node, ()), bodies_of(node, inliner.library), strict=False)
        bodies = [inliner.flat(function, body) for function, body in functions]
        ops = {inner.op for body in bodies for inner in body.nodes.values()}
        is_plain = ops.isdisjoint(FLOW_STARTS) and all(map(registered_op, ops))
        if bodies and bodies[0].results and is_plain and not is_compiled(node, bodies[0]):
            result = _opened(Writer(dict(result), name), result[name], bodies)
    if result is nodes:
        return nodes
    # An edge that waited for a weight would keep that when its layers have another.
    result = without_implied_controls(needed(result, interface.names), interface.opaque)
    return needed(result, interface.names)


def _opened(writer: Writer, node: NodeDef, bodies: Sequence[Body]) -> Nodes:
    selector, *given = data_inputs(node)
    waits, knots, results = after(edge.node for edge in edges_of(node)), [], []
    for at, body in enumerate(bodies):
        gate = writer.add(STEP, [writer.constant(1), *waits], loop=f"{node.name}/{at}")
        names = {name: fresh_name(f"{gate.node}/{name}", writer.nodes) for name in body.nodes}
        passed = dict(zip(body.arguments, given, strict=True))
        for name, inner in body.nodes.items():
            edges = [Edge(names[edge.node], edge.port) for edge in edges_of(inner)]
            if name in passed:
                is_const = writer.nodes[origin(writer.nodes, passed[name]).node].op == "Const"
                edges = [passed[name], *after([gate.node] * (not is_const))]
                inner = identity(name, [], inner.attr["dtype"].type)
            elif inner.op not in ("Const", "Identity"):
                edges += after([gate.node])
            writer.nodes[names[name]] = edited(inner, edges, names[name])
        knots.append(writer.add(LOOP, [gate, *after([names[body.done]])], T=type_list(())))
        results.append([Edge(names[name], 0) for name in body.results])
    attrs = {"N": len(bodies), "S": attr_of(node, "Tcond"), "kind": "If"}
    if node.op in CASES:
        attrs |= {"S": tf.int32, "kind": "Case"}
    attrs[LOWERED_FLOW] = is_lowered(node)
    moves = {
        Edge(node.name, port): writer.add(CHOICE, [selector, *knots, *xs], T=tf.DType(T), **attrs)
        for port, (T, *xs) in enumerate(zip(node.attr["Tout"].list.type, *results, strict=True))
    }
    writer.nodes[node.name] = make_node(node.name, "NoOp", after(x.node for x in moves.values()))
    return rewired(writer.nodes, moves)


def gates_of(choice: NodeDef, nodes: Nodes) -> list[str]:
    knots = data_inputs(choice)[1 : 1 + choice.attr["N"].i]
    return [data_inputs(nodes[knot.node])[0].node for knot in knots]


def close_branches(nodes: Nodes, gates: list[str], library: Library) -> Nodes:
    """Those of one If or Case, which must hold no scan. The nodes must be in order."""
    choices = [n for n in nodes.values() if n.op == CHOICE and gates_of(n, nodes) == gates]
    scopes, (selector, *knots) = scopes_of(nodes), data_inputs(choices[0])[: 1 + len(gates)]
    captured: dict[Edge, int] = {}
    drafts = []
    for at, gate in enumerate(gates):
        inner = {n: x for n, x in nodes.items() if scopes[n][-1:] == (gate,) and n != gate}
        results = [(data_inputs(x)[1 + len(gates) + at], x.attr["T"].type) for x in choices]
        reads = (zip(data_inputs(x), input_dtypes(x) or (), strict=True) for x in inner.values())
        pairs = (*(pair for own in reads for pair in own), *results)
        captured |= {edge: dtype for edge, dtype in pairs if edge.node not in inner}
        drafts.append((inner, results, control_inputs(nodes[knots[at].node])))
    names = {edge: Edge(fresh_name(f"given_{at}", nodes), 0) for at, edge in enumerate(captured)}
    arguments = {x.node: placeholder(x.node, captured[edge]) for edge, x in names.items()}
    functions, waits = [], control_inputs(nodes[gates[0]])
    for inner, results, effects in drafts:
        own = dict(arguments)
        for name, node in inner.items():
            kept = (e for e in edges_of(node) if e.port != CONTROL or e.node in inner)
            own[name] = edited(node, (names.get(edge, edge) for edge in kept))
        named = [("result", names.get(edge, edge), dtype) for edge, dtype in results]
        body = returning(own, arguments, named, (e.node for e in effects if e.node in inner))
        functions.append({"name": library.add(body.holding(body.nodes), "branch")})
    first, writer = choices[0], Writer(dict(nodes), choices[0].name)
    attrs = {"Tin": type_list(captured.values()), LOWERED_FLOW: first.attr[LOWERED_FLOW]}
    attrs["Tout"] = type_list(choice.attr["T"].type for choice in choices)
    if (op := first.attr["kind"].s.decode()) == "Case":
        attrs["branches"] = AttrValue(list={"func": functions})
    else:
        attrs["then_branch"], attrs["else_branch"] = (AttrValue(func=f) for f in functions)
        attrs["Tcond"] = first.attr["S"]
    is_pure = all(library.state(x) == State.PURE for inner, *_ in drafts for x in inner.values())
    made = writer.add("Stateless" * is_pure + op, [selector, *captured, *waits], **attrs).node
    for port, choice in enumerate(choices):
        inputs = [Edge(made, port), *after([made] * (not is_pure))]
        writer.nodes[choice.name] = identity(choice.name, inputs, choice.attr["T"].type)
    return writer.nodes
