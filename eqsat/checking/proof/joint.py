"""Two graphs as one that reads each input once, and the question whether its halves are equal."""

from collections.abc import Mapping
from dataclasses import dataclass

from eqsat.checking.proof.twins import Likeness, guess_twins
from eqsat.egraph.lift.graph import Lifted
from eqsat.egraph.terms.enodes import Call
from eqsat.graphs.edits import Nodes, edges_of, edited, needed, nodes_of
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.order import reached
from eqsat.graphs.specialize import declared_shape, placeholder
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.running.session import Entry, Subject
from eqsat.tfapi import GraphDef, NodeDef, tf
from rewrites.ops import PLACEHOLDERS

FIRST, SECOND, INPUT = "first/", "second/", "input/"


@dataclass(frozen=True)
class Joint:
    """In place of its own checks, branches and custom ops, the second half reads their twins.

    If each pair of twins reads equal inputs, then by induction along the graph they give equal
    outputs, and nothing was assumed.
    """

    graph: GraphDef
    interface: Interface
    outputs: list[tuple[Edge, Edge]]
    twins: Mapping[str, str]
    custom_ops: frozenset[str]

    def holds(self, lifted: Lifted) -> bool:
        def reads(call: Call) -> tuple[object, ...]:
            back = {at: term.eclass for at, term in lifted.back_edges.get(call, {}).items()}
            return [x.eclass for x in call.inputs], {x.eclass for x in call.controls}, back

        fetches, calls = lifted.fetches, lifted.calls
        return all(fetches[a].eclass is fetches[b].eclass for a, b in self.outputs) and all(
            reads(calls[a]) == reads(calls[b]) for b, a in self.twins.items()
        )


def join(first: Subject, second: Subject, name: str) -> Joint | None:
    """One entry of both, or None if their inputs are not of the same types."""
    entries = first.entries[name], second.entries[name]
    inputs, taken = _inputs(first, name), _inputs(second, name)
    if inputs is None or taken is None or not all(_fits(inputs[n], taken[n]) for n in taken):
        return None
    ours, theirs = _live(first, entries[0]), _live(second, entries[1])
    likeness = Likeness(first.graph), Likeness(second.graph)
    fetched = {edge.node for entry in entries for edge in entry.fetches.values()}
    guessed = guess_twins(ours, theirs, likeness, fetched)
    twins = {SECOND + b: FIRST + a for b, a in guessed.items()}
    graph = GraphDef(versions=first.graph.versions, node=inputs.values())
    fetches = []
    for prefix, nodes, entry in ((FIRST, ours, entries[0]), (SECOND, theirs, entries[1])):
        fed = {edge: Edge(INPUT + key, 0) for key, edge in entry.feeds.items()}
        fed |= {
            Edge(e.node, CONTROL): Edge(i.node, CONTROL)
            for e, i in fed.items()
            if e.node not in nodes
        }

        def moved(edge: Edge, prefix: str = prefix, fed: Mapping[Edge, Edge] = fed) -> Edge:
            name = prefix + edge.node
            return fed.get(edge) or Edge(twins.get(name, name), edge.port)

        for node in nodes.values():
            graph.node.append(edited(node, map(moved, edges_of(node)), prefix + node.name))
        fetches.append([moved(entry.fetches[key]) for key in entries[0].fetches])
    # A node that is fetched for its effect is pinned, which the first half's must not be.
    ends = [*fetches[0], *fetches[1], *(Edge(name, CONTROL) for name in twins)]
    interface = Interface(tuple(Edge(name, 0) for name in inputs), tuple(dict.fromkeys(ends)))
    outputs = list(zip(*fetches, strict=True))
    custom_ops = likeness[0].custom_ops & likeness[1].custom_ops
    return Joint(graph, interface, outputs, twins, frozenset(custom_ops))


def _inputs(subject: Subject, name: str) -> Nodes | None:
    """A Placeholder for each feed, if their dtypes are known."""
    nodes, inputs = nodes_of(subject.graph), {}
    for key, edge in subject.entries[name].feeds.items():
        if (dtypes := output_dtypes(nodes[edge.node])) is None:
            return None
        shape = declared_shape(nodes[edge.node], subject.graph.versions.producer)
        inputs[INPUT + key] = placeholder(INPUT + key, dtypes[edge.port] % REF, shape)
    return inputs


def _fits(given: NodeDef, taken: NodeDef) -> bool:
    ours, theirs = (tf.TensorShape(node.attr["shape"].shape) for node in (given, taken))
    return given.attr["dtype"] == taken.attr["dtype"] and ours.is_subtype_of(theirs)


def _live(subject: Subject, entry: Entry) -> Nodes:
    """The nodes that run when the entry is called, in order."""
    nodes, fed = nodes_of(subject.graph), set(entry.feeds.values())
    fed |= {Edge(e.node, CONTROL) for e in fed if nodes[e.node].op in PLACEHOLDERS}
    read = reached(entry.fetches.values(), lambda x: () if x in fed else edges_of(nodes[x.node]))
    live = {edge.node for edge in read - fed}
    return {name: node for name, node in needed(nodes, sorted(live)).items() if name in live}
