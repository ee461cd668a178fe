"""Which tensor of a second model stands for which of the first."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from eqsat.graphs.copies import ANY_COPY, origin
from eqsat.graphs.edits import edges_of, needed, nodes_of
from eqsat.graphs.index import Index
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.running.session import Subject
from eqsat.tfapi import NodeDef
from rewrites.ops import COMMUTATIVE, ENTERS, EXITS, MERGES, SWITCHES

_TOP = (0, 0)
"""Inside no v1 loop and no v1 branch. Only such tensors can be fetched."""
_NUMBER = re.compile(r"_\d+(?=/)")
"""Of a scope, such as a Keras layer."""


def _nested(op: str, loops: int, branches: int) -> tuple[int, int]:
    """The depth of an op's results, from that of its deepest input."""
    if op in ENTERS or loops:
        return loops + (op in ENTERS) - (op in EXITS), branches
    return loops, max(branches + (op in SWITCHES) - (op in MERGES), 0)


class Slice(Index):
    """The part of a graph between an entry's feeds and one of its outputs."""

    def __init__(self, subject: Subject, name: str, output: str) -> None:
        entry = subject.entries[name]
        self.output = entry.fetches[output]
        interface = Interface(tuple(entry.feeds.values()), (self.output,))
        super().__init__(nodes_of(subject.graph), interface)
        live = {site.node for site in subject.flows[name].nodes if not site.scope}
        order = needed(self.nodes, [self.output.node])
        self.position = {name: position for position, name in enumerate(order)}
        self.varying = {edge.node for edge in self.fed}
        self.fetchable: dict[Edge, None] = {}
        depth: dict[str, tuple[int, int]] = {}
        for node in order.values():
            sources = edges_of(node)
            inherited = max((depth.get(source.node, _TOP) for source in sources), default=_TOP)
            depth[node.name] = _nested(node.op, *inherited)
            if any(source.node in self.varying for source in sources):
                self.varying.add(node.name)
            if node.name in live:
                read = [s for s in sources if s.port != CONTROL and depth.get(s.node) == _TOP]
                self.fetchable |= dict.fromkeys(read)
        self.fetchable[self.output] = None

    def sources(self, edge: Edge) -> list[Edge]:
        return [] if edge in self.fed else self.inputs[edge.node]

    def origin(self, edge: Edge) -> Edge:
        return origin(self.nodes, edge, ANY_COPY, self.fed.__contains__)


def counterparts(ours: Slice, theirs: Slice) -> dict[Edge, Edge]:
    """By place if the graphs are built alike, and else by name as far as names are shared.

    Keras numbers its layers anew each time that a model is built, so names may mislead.
    """
    named = {edge: edge for edge in ours.fetchable if edge in theirs.fetchable}
    named |= _by_turn(ours, theirs, lambda node: _NUMBER.sub("", node.name))
    placed, is_whole = _by_place(ours, theirs)
    telling = (e for e in named if e.node in ours.varying and e == ours.origin(e) != ours.output)
    if is_whole or not any(map(ours.sources, telling)):
        # Behind a stretch that is built otherwise, the walk is out of step.
        named = placed if is_whole else placed | _by_turn(ours, theirs, lambda node: node.op)
    paired = dict(_ends(ours, theirs, named)) | named | {ours.output: theirs.output}
    return {a: b for a, b in paired.items() if a in ours.fetchable and b in theirs.fetchable}


def _by_turn(ours: Slice, theirs: Slice, kind: Callable[[NodeDef], str]) -> dict[Edge, Edge]:
    """The computed tensors of each kind in order, if both have as many under other names."""
    kinds: dict[object, tuple[list[Edge], list[Edge]]] = defaultdict(lambda: ([], []))
    for side, part in enumerate((ours, theirs)):
        for edge in sorted(part.fetchable, key=lambda e: part.position[e.node]):
            if edge.node in part.varying and part.sources(edge):
                kinds[kind(part.nodes[edge.node]), edge.port][side].append(edge)
    even = ((a, a if {*a} == {*b} else b) for a, b in kinds.values() if len(a) == len(b))
    return {one: other for sides in even for one, other in zip(*sides, strict=True)}


def _ends(ours: Slice, theirs: Slice, paired: Mapping[Edge, Edge]) -> Iterator[tuple[Edge, Edge]]:
    """The results of the stretches that have no pairs: what a pair of like ops reads from them."""
    for one, other in paired.items():
        op = ours.nodes[one.node].op
        here = [ours.origin(source) for source in ours.sources(one)]
        there = [theirs.origin(source) for source in theirs.sources(other)]
        if op == theirs.nodes[other.node].op and len(here) == len(there):
            left = [(a, b) for a, b in zip(here, there, strict=True) if paired.get(a) != b]
            if len(left) == 1 or op not in COMMUTATIVE:
                yield from ((a, b) for a, b in left if a.node in ours.varying)


def _by_place(ours: Slice, theirs: Slice) -> tuple[dict[Edge, Edge], bool]:
    """Walk back from both outputs in step. Also tells whether the ops agreed all the way."""
    placed: dict[Edge, Edge] = {}
    pending, is_whole = [(ours.output, theirs.output)], True
    for one, other in pending:
        one, other = ours.origin(one), theirs.origin(other)
        if one in placed:
            is_whole &= placed[one] == other or one.node not in ours.varying
            continue
        placed[one] = other
        if one.node not in ours.varying and other.node not in theirs.varying:
            continue
        sources = ours.sources(one), theirs.sources(other)
        if ours.nodes[one.node].op != theirs.nodes[other.node].op:
            is_whole = False
        if len(sources[0]) == len(sources[1]):
            pending += zip(*sources, strict=True)
        else:
            is_whole = False
    return placed, is_whole
