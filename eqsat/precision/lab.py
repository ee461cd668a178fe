"""The float32 result with its calls written out, so that its layers can be observed and tried."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from eqsat.files import Model
from eqsat.files.checkpoints import stored_shapes
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import Nodes, bypassed, data_inputs, edges_of, make_node, needed, nodes_of
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.models.placement.saving import checkpoint_key
from eqsat.ops.attrs import dtype_named
from eqsat.ops.constants import Constant
from eqsat.ops.definitions import output_dtypes
from eqsat.options import Options
from eqsat.precision.decisions import choice_of
from eqsat.precision.exactness import exact_sites, growing
from eqsat.precision.forms.finding import sites_of
from eqsat.precision.forms.sites import Site
from eqsat.precision.forms.stacks import with_plain_layers, without_panels
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph, stand_ins
from eqsat.precision.nesting import closed, laid_open
from eqsat.precision.sessions import session_of
from eqsat.precision.state import keeping, writers
from eqsat.running.flow import Flow
from eqsat.running.session import Entry, Session, Subject
from eqsat.tfapi import tf


class Lab:
    def __init__(self, subject: Subject, options: Options) -> None:
        self.subject, self._library = subject, Library(subject.graph)
        entries, nodes = subject.entries.values(), nodes_of(subject.graph)
        feeds = dict.fromkeys(edge for entry in entries for edge in entry.feeds.values())
        fetches = dict.fromkeys(edge for entry in entries for edge in entry.fetches.values())
        protected = [n for name in options.protected if (n := Edge.parse(name).node) in nodes]
        interface = Interface(tuple(feeds), tuple(fetches), tuple(protected))
        named = interface.names
        called = needed(nodes, named)
        inliner = Inliner(self._library)
        flat = inliner.inline(called, interface)
        stored = _stored(flat, subject.model)
        opened = laid_open(flat | stand_ins(flat, stored), interface, inliner, options)
        flat = _unshielded(needed(flat | opened | {n: flat[n] for n in stored}, named), set(named))
        self._loading = needed(nodes, (name for name in nodes if name not in called))
        view = FloatGraph(flat, interface, self._library, stored)
        view = without_panels(view)
        self.view = with_plain_layers(view)[0]
        self.sites, flat = sites_of(self.view), self.view.nodes
        whole = self._library.graph(closed(flat, interface, view.shapes))
        flow = self._flow = Flow(whole, (edge.node for edge in fetches), feeds)
        self.exact = exact_sites(flow, self.sites)
        """Those that no budget lowers, each with the reason."""
        self.free = [site for site in self.sites if site not in self.exact]
        self._keeping, self._kept = keeping(flow)
        reached, hidden = _reached(self.view, flow, self.free, fetches), in_v1_flow(flat)
        self.outputs = {
            (name, key): edge
            for name, entry in subject.entries.items()
            for key, edge in entry.fetches.items()
            if edge in reached
        }
        """Those that a lower precision may change, by entry and key."""
        others = (edge for edge in self.outputs.values() if not self.view.is_float(edge))
        self.choices = {edge: choice_of(flow, self.view, edge, hidden) for edge in others}
        """For those of them that are no floats."""
        self.picks = [*dict.fromkeys(n for choice in self.choices.values() for n in choice.picks)]

    def dtype(self, edge: Edge) -> tf.DType:
        dtypes = output_dtypes(self.view.nodes[edge.node])
        assert dtypes
        return tf.as_dtype(dtypes[edge.port]).base_dtype

    def growing_with(self, name: str) -> set[str]:
        """The other nodes whose values are large where this one's are."""
        starts = [at for at in self._flow.nodes if at.node == name]
        return {at.node for at in growing(self._flow, starts)} - {name}

    def needed_by(self, entry: Entry) -> Nodes:
        return needed(self.view.nodes, (edge.node for edge in entry.fetches.values()))

    def also_fed(self, more: Mapping[str, Edge]) -> dict[str, Entry]:
        entries = self.subject.entries.items()
        return {name: replace(entry, feeds={**entry.feeds, **more}) for name, entry in entries}

    def session(
        self, draft: Draft, entries: Mapping[str, Entry]
    ) -> AbstractContextManager[Session]:
        nodes = draft.nodes
        if any(self.view.scopes.values()):
            ends = [x for e in entries.values() for x in (*e.feeds.values(), *e.fetches.values())]
            own = self.view.interface
            nodes = closed(nodes, replace(own, fetches=(*own.fetches, *ends)), self.view.shapes)
        graph = self._library.graph(self._loading | self._keeping | nodes)
        entries = {**entries, **self._kept}
        return session_of(replace(self.subject, graph=graph, entries=entries), as_served=False)


def _unshielded(nodes: Nodes, named: Collection[str]) -> Nodes:
    """The lab runs as written, and a barrier would hide what follows a layer."""
    nodes = dict(nodes)
    for name, node in nodes.items():
        if node.op == "Snapshot":
            nodes[name] = make_node(name, "Identity", edges_of(node), T=node.attr["T"])
    return bypassed(nodes, nodes.keys() - named)[0]


def _reached(
    view: FloatGraph, flow: Flow, sites: Collection[Site], outputs: Collection[Edge]
) -> set[Edge]:
    """Those that depend on a site, also by way of a variable; all, if it reaches a v1 loop."""
    starts, written = {site.name for site in sites}, writers(flow)
    while True:
        found = view.following(starts)
        held = {name for at, own in written.items() if at.scope or at.node in found for name in own}
        if held <= starts:
            break
        starts |= held
    if in_v1_flow(view.nodes) & found:
        return set(outputs)
    return {edge for edge in outputs if origin(view.nodes, edge, {"IdentityN"}).node in found}


def _stored(nodes: Nodes, model: Model) -> dict[str, Constant]:
    """The reads of those variables that hold what the engine had as constants."""
    if not (model.weights and model.checkpoint):
        return {}
    reader, found = tf.train.load_checkpoint(str(model.checkpoint)), {}
    shapes = stored_shapes(model.checkpoint)
    for name, node in nodes.items():
        is_read = node.op == "ReadVariableOp" and dtype_named(node.attr["dtype"].type) == FLOAT
        if is_read and (variable := data_inputs(node)[0].node) in model.weights:
            read = partial(reader.get_tensor, key := checkpoint_key(variable))
            found[name] = Constant(FLOAT, tuple(shapes[key]), read, key=key)
    return found
