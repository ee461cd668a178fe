"""Putting loops, or their rounds one after the other, in the place of scans."""

from collections.abc import Callable

from eqsat.functions.loops.rolling import rolled
from eqsat.functions.loops.scan import Scan, Writer, can_leave, checks
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.edits import (
    Nodes,
    after,
    bypassed,
    data_inputs,
    edges_of,
    edited,
    identity,
    insert,
    make_node,
    needed,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import dtype_named
from eqsat.ops.facts import Facts
from eqsat.ops.purity import is_pure
from eqsat.ops.targets import is_available
from eqsat.options import Options
from rewrites.language.scans import FINAL, ITEM, STACK, STATE, STEP
from rewrites.ops import names

EMITTED = names("""
    StatelessWhile While TensorListReserve TensorListSetItem TensorListStack GatherV2 Less AddV2
    StridedSlice Unpack Pack
""")

MAX_UNROLLED = 3000
"""Nodes. Beyond, the time to load the model outweighs the few microseconds a round."""


def close_loops(
    nodes: Nodes, interface: Interface, shapes: CallShapes, options: Options
) -> tuple[Nodes, bool]:
    """The graph without scans, and whether one of them was unrolled."""
    rows = {dtype_named(node.attr["T"].type) for node in nodes.values() if node.op == ITEM}
    unpacks = all(is_available("Unpack", dtype, options.target) for dtype in rows)
    may_unroll, has_unrolled = unpacks and options.objective == "latency", False
    for name in [name for name, node in nodes.items() if node.op == STEP]:
        nodes, is_unrolled = close_loop(nodes, name, interface, shapes, may_unroll=may_unroll)
        has_unrolled |= is_unrolled
    return nodes, has_unrolled


def close_loop(
    nodes: Nodes, step: str, interface: Interface, shapes: CallShapes, *, may_unroll: bool
) -> tuple[Nodes, bool]:
    nodes = needed(nodes, roots := interface.names)
    scan = Scan.of(nodes, nodes[step])
    values = [data_inputs(end)[0] for end in scan.ends]
    live = needed(nodes, [*scan.inner, *(edge.node for edge in (scan.count, *values))])
    facts = shapes.facts(live, interface.feeds)
    nodes = _loosened(nodes, scan, facts, shapes)
    scan = Scan.of(nodes, nodes[step])
    switched = in_v1_flow(scan.inner)  # Nothing can wait for one of those. Trials bring them.
    checking = [
        name
        for name, node in scan.inner.items()
        if name not in switched and checks(node, facts, shapes.library)
    ]
    scan = scan.needed_for([*checking, *(edge.node for edge in values), scan.goes_on or step])
    is_plain = not checking and all(is_pure(node.op) for node in scan.inner.values())
    (rounds,) = (None if scan.goes_on else facts[scan.count].items) or (None,)
    rounds = rounds if isinstance(rounds, int) and may_unroll and is_plain else 0
    writer, done = Writer(dict(nodes), scan.scope), list[Edge]()
    if is_unrolled := 0 < rounds * (len(scan.inner) + 1) <= MAX_UNROLLED:
        results = _unrolled(scan, rounds, writer)
    else:
        results, done = rolled(scan, facts, checking, writer, interface, shapes.library)
    for knot in scan.knots:
        writer.nodes[knot.name] = make_node(knot.name, "NoOp", [*done, *scan.waits])
    for end, result in zip(scan.ends, results, strict=True):
        inputs = [result, *([] if done else scan.waits)]
        writer.nodes[end.name] = identity(end.name, inputs, end.attr["T"].type, end.device)
    copies = {end.name for end in scan.ends} - set(roots)
    return bypassed(needed(writer.nodes, roots), copies)[0], is_unrolled


def _loosened(nodes: Nodes, scan: Scan, facts: dict[Edge, Facts], shapes: CallShapes) -> Nodes:
    """Without the control edges that hold in the loop what rules have made invariant and safe.

    The loop itself waits for its checks.
    """
    nodes, staying = dict(nodes), {scan.step.name}
    for name, node in scan.inner.items():
        if not staying.isdisjoint(edge.node for edge in data_inputs(node)):
            staying.add(name)
        elif can_leave(node, facts, shapes):
            nodes[name] = edited(node, (e for e in edges_of(node) if e.node not in staying))
        else:
            nodes[name] = edited(node, [*edges_of(node), *after([scan.step.name])])
            staying.add(name)
    return nodes


def _unrolled(scan: Scan, rounds: int, writer: Writer) -> list[Edge]:
    """What each of the scan's ends comes to."""
    rows, state = {}, {}
    for name, node in scan.inner.items():
        if node.op == ITEM:
            whole = data_inputs(node)[0]
            rows[name] = writer.add("Unpack", [whole], T=node.attr["T"], num=rounds).node
        elif node.op == STATE:
            state[name] = data_inputs(node)[0]
    history = []
    for at in range(rounds):
        given = state | {name: Edge(unpack, at) for name, unpack in rows.items()}
        read = _round(scan, at, given | {scan.step.name: writer.constant(at)}, writer)
        history.append([read(data_inputs(end)[0]) for end in scan.ends])
        state = {name: read(following) for name, following in scan.followings.items()}
    results = []
    for end, values in zip(scan.ends, zip(*history, strict=True), strict=True):
        if end.op == STACK:
            results.append(writer.add("Pack", values, T=end.attr["T"], N=rounds))
        else:
            results.append(state[data_inputs(end)[0].node] if end.op == FINAL else values[-1])
    return results


def _round(scan: Scan, at: int, given: dict[str, Edge], writer: Writer) -> Callable[[Edge], Edge]:
    """Write a copy of the body. Returns what stands for each edge in it."""
    copies: dict[str, str] = {}

    def read(edge: Edge) -> Edge:
        return given.get(edge.node) or Edge(copies.get(edge.node, edge.node), edge.port)

    for name, node in scan.inner.items():
        if name not in given:
            copy = edited(node, map(read, data_inputs(node)), f"{name}_{at}")
            copies[name] = insert(writer.nodes, copy).node
    return read
