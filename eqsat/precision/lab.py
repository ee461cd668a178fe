"""The float32 result with its calls written out, so that its layers can be observed and tried."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.files.checkpoints import stored_shapes
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import (
    Nodes,
    bypassed,
    data_inputs,
    edges_of,
    edited,
    make_node,
    names_of,
    needed,
    nodes_of,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.models.placement.saving import checkpoint_key
from eqsat.ops.attrs import dtype_named, encode
from eqsat.ops.constants import Constant
from eqsat.ops.definitions import output_dtypes
from eqsat.options import Options
from eqsat.precision.decisions import Count, choice_of, labels
from eqsat.precision.exactness import exact_keys
from eqsat.precision.forms.lowering import alone
from eqsat.precision.forms.recipes import Plan, Recipe
from eqsat.precision.forms.sites import LayerSite, Site, sites_of
from eqsat.precision.forms.view import FLOAT, INT, Draft, FloatGraph
from eqsat.precision.requests import Call
from eqsat.precision.rounding import Range, Slot
from eqsat.precision.scoring import Outputs, is_float
from eqsat.precision.sessions import Declined, answer, session_of
from eqsat.running.flow import Flow
from eqsat.running.session import Entry, Failure, Session, Subject
from eqsat.running.state import changes_state
from eqsat.tfapi import tf

NOISES = [np.array(size, np.float32) for size in (100, -100)]
"""Enough to cross any usual threshold."""

Trial = Callable[[Plan, Call], Outputs]
Menu = Mapping[str, Sequence[Recipe]]
"""The narrow forms of each site, by its key."""


@dataclass
class Observations:
    expected: dict[Call, Outputs] = field(default_factory=dict)
    ranges: dict[Slot, Range] = field(default_factory=dict)
    shapes: dict[Site, list[list[tuple[int, ...]]]] = field(default_factory=dict)
    """On each call, of the inputs and of the result."""
    counts: dict[tuple[str, str], Count | None] = field(default_factory=dict)
    """For a `Measure`."""


class Lab:
    def __init__(self, subject: Subject, options: Options) -> None:
        self.subject, self._library = subject, Library(subject.graph)
        entries, nodes = subject.entries.values(), nodes_of(subject.graph)
        feeds = dict.fromkeys(edge for entry in entries for edge in entry.feeds.values())
        fetches = dict.fromkeys(edge for entry in entries for edge in entry.fetches.values())
        protected = [n for name in options.protected if (n := Edge.parse(name).node) in nodes]
        interface = Interface(tuple(feeds), tuple(fetches), tuple(protected))
        named = names_of(interface)
        called = needed(nodes, named)
        flat = Inliner(self._library).inline(called, interface)
        flat = _unshielded(flat, set(named))
        self._loading = needed(nodes, (name for name in nodes if name not in called))
        self.view = FloatGraph(flat, interface, self._library, _stored(flat, subject.model))
        self.sites = sites_of(self.view)
        flow = Flow(self._library.graph(flat), (edge.node for edge in fetches), feeds)
        self.exact = exact_keys(flow, self.sites)
        """The keys of the sites that no budget narrows."""
        self._free = [site for site in self.sites if site.key not in self.exact]
        reached, hidden = _reached(self.view, flow, self._free, fetches), in_v1_flow(flat)
        self.outputs = {
            (name, key): edge
            for name, entry in subject.entries.items()
            for key, edge in entry.fetches.items()
            if edge in reached
        }
        """Those that a narrow form may change, by entry and key."""
        others = (edge for edge in self.outputs.values() if not self.view.is_float(edge))
        self._choices = {edge: choice_of(flow, self.view, edge, hidden) for edge in others}

    def _sites_of(self, entry: Entry) -> list[Site]:
        live = needed(self.view.nodes, (edge.node for edge in entry.fetches.values()))
        return [site for site in self.sites if site.name in live]

    def _edited(self, draft: Draft, entries: Mapping[str, Entry]) -> Subject:
        graph = self._library.graph(self._loading | draft.nodes)
        return replace(self.subject, graph=graph, entries=entries)

    @contextmanager
    def observing(self) -> Iterator[tuple[Session, Callable[..., Observations]]]:
        """A session, and what observes on some calls and only answers some others."""
        draft = Draft(self.view)
        probes = {site: _probes(draft, site) for site in self.sites}
        ranked = {e: [_shape(draft, x) for x in c.scores] for e, c in self._choices.items()}
        entries = dict(self.subject.entries)
        sites = {name: self._sites_of(entry) for name, entry in entries.items()}
        for name, entry in self.subject.entries.items():
            edges = [edge for site in sites[name] for group in probes[site] for edge in group]
            edges += [shape for edge in entry.fetches.values() for shape in ranked.get(edge, ())]
            fetches = {**entry.fetches, **{f"\0{edge}": edge for edge in edges}}
            entries[f"\0{name}"] = replace(entry, fetches=fetches)

        def observe(calls: Sequence[Call], others: Sequence[Call]) -> Observations:
            seen = Observations()
            for call in (*calls, *others):
                outcome = session.call("\0" * (call in calls) + call.entry, call.feeds)
                if isinstance(outcome, Failure):
                    raise InputError(f"{call.name}: the model fails on it: {outcome.message}")
                seen.expected[call] = {k: v for k, v in outcome.items() if k[:1] != "\0"}
                for site in sites[call.entry] if call in calls else ():
                    _note(seen, site, [[outcome[f"\0{e}"] for e in g] for g in probes[site]])
                for key, value in seen.expected[call].items():
                    edge = self.outputs.get(output := (call.entry, key))
                    if edge and is_float(value):
                        seen.counts[output] = None
                    elif edge and seen.counts.get(output, labels) is labels:
                        shapes = [outcome[f"\0{e}"].tolist() for e in ranked[edge] if call in calls]
                        seen.counts[output] = self._choices[edge].count(value, shapes)
            return seen

        with session_of(self._edited(draft, entries), as_served=False) as session:
            yield session, observe

    def scrambled(self, seen: Observations) -> dict[tuple[Call, str], np.ndarray]:
        """The outputs that are no floats, when each site gives noise. What stays, no site decides.

        A yes or no changes under the noise or under its opposite, so both are tried.
        """
        if not any(seen.counts.values()):
            return {}
        draft, found = Draft(self.view), {}
        draft.beside(next(iter(self.view.nodes)))
        size = draft.op("Placeholder", dtype=FLOAT, shape=encode((), "shape"))
        for seed, site in enumerate(self._free):
            draft.beside(last := site.body[-1])
            shape = draft.op("Shape", draft.copy(last, self.view.inputs[last]), T=FLOAT)
            seeds = draft.constant([seed, 0], INT)
            noise = draft.op("StatelessRandomNormal", shape, seeds, Tseed=INT)
            draft.replace(last, draft.op("Mul", noise, size, T=FLOAT))
        with session_of(self._edited(draft, self._fed({"\0": size})), as_served=False) as session:
            for call, expected in seen.expected.items():
                ones, others = (session.call(call.entry, {**call.feeds, "\0": n}) for n in NOISES)
                if isinstance(ones, Failure) or isinstance(others, Failure):
                    raise Declined(
                        f"{call.name} fails on noise in the layers, by which the decisions in "
                        "its outputs are counted; give a metric"
                    )
                for key in (key for key in expected if seen.counts.get((call.entry, key))):
                    want, one, other = expected[key], ones[key], others[key]
                    is_alike = want.shape == one.shape == other.shape
                    odd = other if np.array_equal(want, one) else one
                    found[call, key] = np.where(want != one, one, other) if is_alike else odd
        return found

    def _fed(self, more: Mapping[str, Edge]) -> dict[str, Entry]:
        entries = self.subject.entries.items()
        return {name: replace(entry, feeds={**entry.feeds, **more}) for name, entry in entries}

    @contextmanager
    def trying(self, menu: Menu) -> Iterator[Trial]:
        """One session runs any plan: a fed number switches each site between its forms."""
        draft, switches = Draft(self.view), dict[str, Edge]()
        for site in self.sites:
            if menu.get(site.key):
                draft.beside(site.name)
                if site.key not in switches:
                    switches[site.key] = draft.op("Placeholder", dtype=INT)
                _switch(draft, site, menu[site.key], switches[site.key])

        def trial(plan: Plan, call: Call) -> Outputs:
            chosen = {key: menu[key].index(plan[key]) + 1 if key in plan else 0 for key in switches}
            return answer(session, call, {key: np.array(n, np.int32) for key, n in chosen.items()})

        with session_of(self._edited(draft, self._fed(switches)), as_served=False) as session:
            yield trial


def _unshielded(nodes: Nodes, named: Collection[str]) -> Nodes:
    """The lab runs as written, and a bar would hide what follows a layer."""
    nodes = dict(nodes)
    for name, node in nodes.items():
        if node.op == "Snapshot":
            nodes[name] = make_node(name, "Identity", edges_of(node), T=node.attr["T"])
    return bypassed(nodes, nodes.keys() - named)[0]


def _reached(
    view: FloatGraph, flow: Flow, sites: Collection[Site], outputs: Collection[Edge]
) -> set[Edge]:
    """Those that depend on a site: all of them, if one may reach a variable or a v1 loop."""
    found = view.following(site.name for site in sites)
    exposed = (node.op for at, node in flow.nodes.items() if at.scope or at.node in found)
    if changes_state(exposed) or in_v1_flow(view.nodes) & found:
        return set(outputs)
    return {edge for edge in outputs if origin(view.nodes, edge, {"IdentityN"}).node in found}


def _stored(nodes: Nodes, model: Model) -> dict[str, Constant]:
    """The reads of those variables that hold what the engine had as constants."""
    if not (model.scratch and model.checkpoint):
        return {}
    reader, shapes = (
        tf.train.load_checkpoint(str(model.checkpoint)),
        stored_shapes(model.checkpoint),
    )
    found = {}
    for name, node in nodes.items():
        if node.op == "ReadVariableOp" and dtype_named(node.attr["dtype"].type) == FLOAT:
            key = checkpoint_key(data_inputs(node)[0].node)
            if key in shapes and key.startswith("weight_"):
                read = partial(reader.get_tensor, key)
                found[name] = Constant(FLOAT, tuple(shapes[key]), read, key=key)
    return found


def _probes(draft: Draft, site: Site) -> list[list[Edge]]:
    """The shapes around a site, then the figures of a `Range` for its input and its summand."""
    draft.beside(site.name)
    edges = [*site.inputs, Edge(site.name, 0)]
    probes = [[_shape(draft, edge) for edge in edges]]
    if isinstance(site, LayerSite):
        for x, width in ((site.inputs[0], site.filter_shape[2]), (site.summand, site.width)):
            if x:
                rows = draft.op("Reshape", x, draft.constant([-1, width], INT), T=FLOAT)
                squares, axis = draft.op("Square", rows, T=FLOAT), draft.constant(0, INT)
                taken = (("Min", rows), ("Max", rows), ("Sum", rows), ("Sum", squares))
                figures = [draft.op(op, values, axis, T=FLOAT) for op, values in taken]
                probes.append([draft.op("Shape", rows, T=FLOAT), *figures])
    return probes


def _note(seen: Observations, site: Site, values: Sequence[Sequence[np.ndarray]]) -> None:
    seen.shapes.setdefault(site, []).append([tuple(shape.tolist()) for shape in values[0]])
    for at, (shape, *figures) in enumerate(values[1:]):
        slot, found = (site.key, bool(at)), Range(int(shape[0]), *np.array(figures, float))
        seen.ranges[slot] = seen.ranges[slot] | found if slot in seen.ranges else found


def _shape(draft: Draft, edge: Edge) -> Edge:
    return draft.op("Shape", edge, T=_dtype(draft, edge))


def _dtype(draft: Draft, edge: Edge) -> tf.DType:
    dtypes = output_dtypes(draft.view.nodes[edge.node])
    assert dtypes
    return tf.as_dtype(dtypes[edge.port]).base_dtype


def _switch(draft: Draft, site: Site, recipes: Sequence[Recipe], number: Edge) -> None:
    (x, *others), last = site.inputs, site.body[-1]
    fork = draft.op("_SwitchN", x, number, T=_dtype(draft, x), num_outs=len(recipes) + 1).node
    results = [alone(draft, site, r, [Edge(fork, n), *others]) for n, r in enumerate(recipes, 1)]
    head = draft.nodes[site.name]
    draft.nodes[site.name] = edited(head, [Edge(fork, 0) if e == x else e for e in edges_of(head)])
    wide = edited(draft.nodes[last], name=f"{fork}/wide")
    draft.nodes[wide.name] = wide
    attrs = {"T": encode(FLOAT), "N": encode(len(recipes) + 1)}
    draft.nodes[last] = make_node(last, "Merge", [Edge(wide.name, 0), *results], "", **attrs)
