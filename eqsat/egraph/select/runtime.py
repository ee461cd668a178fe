"""Where the patterns of the runtime's rewrites occur among the terms."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache

from eqsat.egraph.lift.graph import Lifted
from eqsat.egraph.terms.enodes import Call, EClass, Term
from eqsat.egraph.terms.views import Trail, View
from eqsat.graphs.edits import control_inputs
from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from rewrites.language import Node, Op
from rewrites.language.evaluation import Match
from rewrites.language.wellformed import first_inputs, walk
from rewrites.runtime import hazards
from rewrites.runtime.entries import AVOID, RuntimeRewrite

Chain = tuple[Term, ...]
"""Terms that the runtime runs as one kernel, inputs first."""


class Scene(Trail):
    """The terms that `shows` admits, while the e-graph stands still."""

    def __init__(self, shows: Callable[[Term], object]) -> None:
        self.views, self.nodes, self.view_type, self.shows = {}, {}, _SceneView, shows
        self.readers: dict[EClass, list[Term]] = defaultdict(list)

    def matches(self, entry: RuntimeRewrite, term: Term) -> Iterator[Match]:
        """At a term of one of the entry's ops."""
        node = self.node(term)
        match = Match(node.output)
        return (match for _ in entry.ways(match, node))


class _SceneView(View):
    trail: Scene

    def _nodes(self, ops: tuple[str, ...]) -> Iterator[Node]:
        scene = self.trail
        return (scene.node(t) for t in self.eclass.terms if t.call.op in ops and scene.shows(t))

    @property
    def readers(self) -> list[Node]:
        return list(map(self.trail.node, self.trail.readers[self.eclass]))


class Groups:
    """Those that the runtime would fuse."""

    def __init__(self, fusions: Sequence[RuntimeRewrite]) -> None:
        self._scene = Scene(_may_be_fused)
        weakref.finalize(self, self._scene.close)
        self._fusions: dict[str, list[tuple[RuntimeRewrite, frozenset[str]]]] = defaultdict(list)
        for entry in fusions:
            for op in entry.ops:
                self._fusions[op].append((entry, first_inputs(entry.pattern)))

    def ending_in(self, last: Term) -> Iterator[tuple[RuntimeRewrite, tuple[Op, ...], Chain]]:
        """Each with the pattern that each of its terms has matched."""
        if fusions := self._fusions.get(last.call.op):
            below = {term.call.op for x in last.call.inputs for term in x.eclass.terms}
            for entry, needed in fusions:
                for match in () if below.isdisjoint(needed) else self._scene.matches(entry, last):
                    terms = tuple([node.term for node in match.ops.values()])
                    if len({term.eclass for term in terms}) == len(terms):
                        yield entry, tuple(map(_parts(entry).__getitem__, match.ops)), terms


@cache
def _parts(entry: RuntimeRewrite) -> dict[int, Op]:
    """By the keys that a match has for them."""
    return {id(part): part for part in walk(entry.pattern) if isinstance(part, Op)}


def _may_be_fused(term: Term) -> bool:
    is_free = term.is_loaded and not (term.is_duplicate or term.call.is_unique)
    return is_free and len(term.call.outputs) == 1 and not term.eclass.is_output


def misfused(lifted: Lifted) -> set[Term]:
    """The terms that would bring about a fusion that goes wrong, and did not happen before."""
    scene, found = Scene(lambda term: not term.loses), set()
    terms = [term for term in lifted.table.terms if term.is_loaded]
    made = [term for term in terms if term.call.source is None]
    present = {term.call.op for term in terms}
    for entry in hazards.HAZARDS:
        if entry.way_round == AVOID and not any(map(present.isdisjoint, entry.needs)):
            found |= {t for t in made if t.call.op in entry.ops and any(scene.matches(entry, t))}
    padded = [
        (next(node.term for node in match.ops.values() if node.op == "Pad"), term)
        for term in (terms if "Pad" in present else ())
        if term.call.op in hazards.stray_padding.ops
        for match in scene.matches(hazards.stray_padding, term)
    ]
    merged = _merged_pads(lifted) if padded else {}
    found |= {pad for pad, conv in padded if merged.get(pad.call) is not conv.call}
    scene.close()
    return found


def _merged_pads(lifted: Lifted) -> dict[Call, Call | None]:
    """For each Pad, the convolution that oneDNN merges it into in the graph as it was given.

    This goes by the nodes, since lifting makes one of equal readers and drops idle control edges.
    """
    index = Index({node.name: node for node in lifted.graph.node if node.name in lifted.calls})
    fetched = {edge.node for edge in lifted.fetches}
    merged: dict[Call, Call | None] = {}
    for pad in (node for node in index.nodes.values() if node.op == "Pad"):
        conv, *others = [index.nodes[name] for name, _ in index.readers[Edge(pad.name, 0)]] or [pad]
        is_alike = conv.device == pad.device and {*control_inputs(conv)} == {*control_inputs(pad)}
        is_merged = is_alike and not others and pad.name not in fetched
        call, into = lifted.calls[pad.name], lifted.calls[conv.name] if is_merged else None
        merged[call] = into if merged.get(call, into) is into else None
    return merged


def fusion_breakers(terms: Collection[Term]) -> set[EClass]:
    """The biased layers in a chosen graph over which the runtime would stumble."""
    computing, entry = {term.eclass: term for term in terms}, hazards.summed_layer
    biased = {eclass for eclass, term in computing.items() if term.call.op == "BiasAdd"}
    sums = [
        t
        for t in terms
        if t.call.op in entry.ops and any(x.eclass in biased for x in t.call.inputs)
    ]
    scene = Scene(lambda term: computing.get(term.eclass) is term)
    for term in terms if sums else ():
        for x in term.call.inputs:
            scene.readers[x.eclass].append(term)
    found = {m.variables["layer"].eclass for total in sums for m in scene.matches(entry, total)}
    scene.close()
    return found
