"""Other states for a scan, so that no round copies a whole cache to take it apart or to turn it.

The old state is computed from the new ones. Rules then cancel that against what its readers do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from eqsat.functions.loops.scan import Scan, Writer
from eqsat.functions.loops.varying import Known
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import Nodes, control_inputs, data_inputs, edited, needed, type_list
from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import decode, encode
from eqsat.ops.definitions import attr_of
from eqsat.ops.shapes import shape_of
from eqsat.tfapi import AttrValue, NodeDef
from rewrites.language.scans import FINAL, LOOP, STATE
from rewrites.ops import READS_NO_VALUES, SLICES, names

LEAST_STATE = 2**12
"""Elements. Copying fewer takes less than another variable of the loop would."""

TURNED = "is_turned"
"""A state is turned once at most, whether or not the rules then cancel the transposes."""

_ADDING_ROWS = names("ConcatV2 TensorStridedSliceUpdate XlaDynamicUpdateSlice")


@dataclass(frozen=True)
class Change:
    """Both ways between a state and those that replace it. Each is given a writer and a dtype."""

    apart: Callable[[Writer, AttrValue, Edge], list[Edge]]
    whole: Callable[[Writer, AttrValue, list[Edge]], Edge]
    axes: Sequence[int]
    """Of the old state, that the new ones have."""


def stacked(graph: Index, state: str, following: Edge, facts: Known) -> Change | None:
    """For a state that is taken apart along an axis, and stacked again at the end of the round."""
    pack, rank = graph.nodes[following.node], len(facts[Edge(state, 0)].example)
    cuts = [graph.nodes[name].op for name in _readers(graph, Edge(state, 0))]
    if pack.op != "Pack" or not (cuts and (SLICES | {"Unpack"}).issuperset(cuts)):
        return None
    axis, count = attr_of(pack, "axis").i % rank, len(data_inputs(pack))
    if shape_of(facts[Edge(state, 0)])[axis] != count:
        return None

    def apart(writer: Writer, dtype: AttrValue, x: Edge) -> list[Edge]:
        if x == following:
            return data_inputs(pack)
        parts = writer.add("Unpack", [x], T=dtype, num=count, axis=axis)
        return [Edge(parts.node, at) for at in range(count)]

    def whole(writer: Writer, dtype: AttrValue, parts: list[Edge]) -> Edge:
        return writer.add("Pack", parts, T=dtype, N=count, axis=axis)

    return Change(apart, whole, [at for at in range(rank) if at != axis])


def turned(graph: Index, state: str, following: Edge, facts: Known) -> Change | None:
    """For a state to which a round adds rows, and that it then reads only in another layout."""
    if graph.nodes[following.node].op not in _ADDING_ROWS or TURNED in graph.nodes[state].attr:
        return None
    if _readers(graph, Edge(state, 0)) != [following.node]:
        return None
    rank = len(facts[following].example)
    orders = {_order(graph, name, following, facts) for name in _readers(graph, following)}
    if len(orders) != 1 or not (order := orders.pop()) or len(order) != rank:
        return None
    if list(order) == [*range(rank)]:
        return None

    def transposed(writer: Writer, dtype: AttrValue, x: Edge, perm: Sequence[int]) -> Edge:
        return writer.add("Transpose", [x, writer.constant(list(perm))], T=dtype)

    back = [*map(order.index, range(rank))]
    return Change(
        lambda writer, dtype, x: [transposed(writer, dtype, x, order)],
        lambda writer, dtype, parts: transposed(writer, dtype, parts[0], back),
        order,
    )


def _readers(graph: Index, edge: Edge) -> list[str]:
    """Those of its values within the loop."""
    found = dict.fromkeys(name for name, _ in graph.readers[edge])
    return [n for n in found if graph.nodes[n].op not in READS_NO_VALUES | {LOOP, FINAL}]


def _order(graph: Index, reader: str, edge: Edge, facts: Known) -> tuple[int, ...] | None:
    """That in which a node wants the axes. A product takes its last two in either."""
    node, inputs = graph.nodes[reader], graph.inputs[reader]
    if node.op == "Transpose" and (items := facts[inputs[1]].items):
        order = [item for item in items if isinstance(item, int)]
        return (*order[:-2], *sorted(order[-2:]))
    if node.op != "Einsum" or len(inputs) != 2 or b"." in node.attr["equation"].s:
        return None
    *terms, result = node.attr["equation"].s.replace(b"->", b",").split(b",")
    own = terms[inputs.index(edge)]
    batch = [own.index(x) for x in result if all(x in term for term in terms)]
    return (*batch, *(at for at in range(len(own)) if at not in batch))


def restated(nodes: Nodes, scan: Scan, roots: Sequence[str], facts: Known) -> Nodes:
    """Returns its argument if no state changes."""
    graph, writer = Index(nodes), Writer(dict(nodes), scan.scope)
    [knot] = scan.knots
    pairs: list[Edge] = []
    slot = max((nodes[state].attr["slot"].i for state in scan.followings), default=0)
    for state, following in scan.followings.items():
        known = facts[Edge(state, 0)]
        is_large = known.shape and prod(known.example) >= LEAST_STATE
        finds = (find(graph, state, origin(nodes, following), facts) for find in (stacked, turned))
        if not (is_large and (change := next(filter(None, finds), None))):
            pairs += Edge(state, 0), following
            continue
        node, dtype = nodes[state], nodes[state].attr["T"]
        start, step = data_inputs(node)
        attrs: dict[str, Any] = {"T": dtype, "varies": _varies(node, change.axes)}
        starts = enumerate(change.apart(writer, dtype, start), slot + 1)
        states = [writer.add(STATE, [x, step], slot=at, **attrs) for at, x in starts]
        slot += len(states)
        if len(change.axes) == len(known.example):
            writer.nodes[states[0].node].attr[TURNED].b = True
        for pair in zip(states, change.apart(writer, dtype, following), strict=True):
            pairs += pair
        writer.rename(change.whole(writer, dtype, states), state)
        for end in scan.ends:
            if end.op == FINAL and data_inputs(end)[0].node == state:
                rest = [Edge(knot.name, 0), *control_inputs(end)]
                finals = [writer.add(FINAL, [x, *rest], **attrs) for x in states]
                writer.rename(change.whole(writer, dtype, finals), end.name)
    if pairs == data_inputs(knot)[1:]:
        return nodes
    tied = edited(knot, [data_inputs(knot)[0], *pairs, *control_inputs(knot)])
    dtypes = (writer.nodes[state.node].attr["T"].type for state in pairs[::2] for _ in range(2))
    tied.attr["T"].CopyFrom(type_list(dtypes))
    return needed(writer.nodes | {knot.name: tied}, roots)


def _varies(state: NodeDef, axes: Sequence[int]) -> AttrValue:
    sizes = decode(attr_of(state, "varies"))
    return encode([sizes[axis] for axis in axes] if sizes else (), "shape")
