"""The stages that tell the rules which input is broadcast along the batch of another.

A mask and its ids have a batch size each, and the graph only broadcasts them against each other.
Behind a reshape to `[batch of ids, -1, width]` no length is then known, not even that of one token.
"""

from collections.abc import Iterator, Mapping

from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.edits import (
    Nodes,
    control_inputs,
    data_inputs,
    identity,
    insert,
    make_node,
    needed,
    rewired,
)
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder
from eqsat.models.assembly import Flat
from eqsat.ops.facts import Facts
from eqsat.ops.shapes import shape_of
from eqsat.stages.context import Context
from eqsat.tfapi import tf
from rewrites.language.dims import SPREAD, Dim
from rewrites.ops import BINARY, WHILES

MOST_PAIRS = 4
"""Each takes a pass over the graph."""


def note_spreading(graph: Flat, context: Context) -> None:
    """Only ahead of a loop, whose state would keep the unknown lengths for all its rounds."""
    interface = graph.interface
    if context.options.level < 2 or not any(n.op in WHILES for n in graph.nodes.values()):
        return
    nodes = needed(graph.nodes, interface.names)
    facts = context.shapes.facts(nodes, interface.feeds)
    feeds = (edge for edge in interface.feeds if nodes[edge.node].op == "Placeholder")
    sizes = ((edge, facts[edge].shape) for edge in feeds)
    batches: dict[Dim, Edge] = {s[0]: edge for edge, s in sizes if s and not isinstance(s[0], int)}
    every = (needed(nodes, [edge.node]).keys() for edge in interface.fetches)
    always = set(nodes).intersection(*every) - in_v1_flow(nodes) if len(batches) > 1 else set()
    met = (pair for pair in _broadcast(nodes, always, facts) if batches.keys() >= {*pair})
    for p, q in [*dict.fromkeys(met)][:MOST_PAIRS]:
        like, x = batches[p], batches[q]
        dims = [1, *(d if isinstance(d, int) else None for d in shape_of(facts[like])[1:])]
        dtype, shape = nodes[like.node].attr["dtype"], tf.TensorShape(dims).as_proto()
        single = nodes | {like.node: placeholder(like.node, dtype.type, shape)}
        known = context.shapes.facts(single, interface.feeds)
        rows = shape_of(known[x])[0]
        # If `like` has one row, n and n * rows are broadcast. So x has one too, or as many.
        if any(isinstance(n, int) and n * rows == m for n, m in _broadcast(nodes, always, known)):
            attrs = {"T": nodes[x.node].attr["dtype"], "S": dtype}
            node = make_node(f"{x.node}/spread", SPREAD, [x, like], **attrs)
            name = insert(nodes, node)
            graph.nodes, graph.whole = rewired(nodes, {x: name}) | {name.node: node}, None
            return


def _broadcast(
    nodes: Nodes, chosen: set[str], facts: Mapping[Edge, Facts]
) -> Iterator[tuple[Dim, Dim]]:
    """The unlike sizes that these nodes take only if they are equal or one is 1, in both orders."""
    for node in (node for name, node in nodes.items() if name in chosen and node.op in BINARY):
        a, b = (facts.get(edge, Facts()).shape or () for edge in data_inputs(node))
        for x, y in zip(a[::-1], b[::-1], strict=False):
            if x != y and {x, y}.isdisjoint((0, 1)) and "incompatible_shape_error" not in node.attr:
                yield from ((x, y), (y, x))


def forget_spreading(graph: Flat, _: Context) -> None:
    notes = {name: data_inputs(node)[0] for name, node in graph.nodes.items() if node.op == SPREAD}
    for name, x in notes.items():
        copy = identity(
            name, [x, *control_inputs(graph.nodes[name])], graph.nodes[name].attr["T"].type
        )
        graph.nodes, graph.whole = graph.nodes | {name: copy}, None
