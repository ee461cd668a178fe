"""Putting loops, or their rounds one after the other, in the place of scans."""

from collections.abc import Callable

from eqsat.functions.loops.rolling import rolled
from eqsat.functions.loops.scan import Scan, Writer
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.edits import Nodes, bypassed, data_inputs, edited, identity, insert, needed
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import dtype_named
from eqsat.ops.targets import is_available
from eqsat.options import Options
from rewrites.language.scans import FINAL, ITEM, STACK, STATE, STEP
from rewrites.ops import names

EMITTED = names("""
    StatelessWhile TensorListReserve TensorListSetItem TensorListStack GatherV2 Less AddV2
    StridedSlice Unpack Pack
""")

MAX_UNROLLED = 3000
"""Nodes. Beyond, the time to load the model outweighs the few microseconds a round."""


def close_loops(
    nodes: Nodes, interface: Interface, shapes: CallShapes, options: Options
) -> tuple[Nodes, bool]:
    """The graph without scans, and whether one of them was unrolled."""
    roots, has_unrolled = interface.names, False
    rows = {dtype_named(node.attr["T"].type) for node in nodes.values() if node.op == ITEM}
    unpacks = all(is_available("Unpack", dtype, options.target) for dtype in rows)
    unroll = unpacks and options.objective == "latency"
    for name in [name for name, node in nodes.items() if node.op == STEP]:
        nodes = needed(nodes, roots)
        scan = Scan.of(nodes, nodes[name])
        values = [data_inputs(end)[0] for end in scan.ends]
        live = needed(nodes, (edge.node for edge in (scan.count, *values)))
        facts = shapes.facts(live, interface.feeds)
        rounds = (facts[scan.count].items or (None,))[0]
        writer = Writer(dict(nodes), scan.scope)
        if unroll and isinstance(rounds, int) and rounds * (len(scan.inner) + 1) <= MAX_UNROLLED:
            results, has_unrolled = _unrolled(scan, rounds, writer), True
        else:
            results = rolled(scan, [facts[value] for value in values], writer, shapes.library)
        for end, result in zip(scan.ends, results, strict=True):
            inputs = [result, *scan.waits]
            writer.nodes[end.name] = identity(end.name, inputs, end.attr["T"].type, end.device)
        copies = {end.name for end in scan.ends} - set(roots)
        nodes = bypassed(needed(writer.nodes, roots), copies)[0]
    return nodes, has_unrolled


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
