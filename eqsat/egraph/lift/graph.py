"""From a GraphDef to terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from eqsat.egraph.lift.equal_dims import identify_dimensions
from eqsat.egraph.lift.feeds import fed_facts, live_nodes, sparse_shapes, with_sizes
from eqsat.egraph.lift.reach import kinds_of, trace_reach
from eqsat.egraph.lift.repeating import compared_for
from eqsat.egraph.terms.anchors import Anchors
from eqsat.egraph.terms.enodes import AFTER, Call, Term
from eqsat.egraph.terms.exactness import keep_exact, trace_amplified
from eqsat.egraph.terms.table import TermTable, is_ref
from eqsat.errors import InputError
from eqsat.functions.library import Library
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.attrs import dtype_named
from eqsat.ops.constants import Constant
from eqsat.ops.definitions import input_dtypes
from eqsat.ops.shapes import MAY_ABORT, rank_fault
from eqsat.options import Options
from eqsat.tfapi import GraphDef, NodeDef
from rewrites.language.lookups import LOOKUP
from rewrites.ops import MERGES, NEXT_ITERATIONS, PLACEHOLDERS, SHARES_BUFFER, SOURCES
from rewrites.runtime.kernels import ONEDNN_KERNELS


@dataclass
class Lifted:
    """A graph as terms of a table."""

    graph: GraphDef
    table: TermTable
    calls: dict[str, Call] = field(default_factory=dict)
    """The call of each live node. Equal nodes share one."""
    fetches: dict[Edge, Term] = field(default_factory=dict)
    kept: list[Term] = field(default_factory=list)
    """Fed and protected nodes, which stay although nothing may read them."""
    back_edges: dict[Call, dict[int, Term]] = field(default_factory=dict)
    """For the Merge of a loop: the position and the source of each input from a NextIteration."""

    @property
    def roots(self) -> list[Term]:
        """All that a result has to compute."""
        loop_ends = [term for ends in self.back_edges.values() for term in ends.values()]
        return [*self.fetches.values(), *self.kept, *loop_ends]


def lift(
    graph: GraphDef, interface: Interface, options: Options, examples: Mapping[str, np.ndarray]
) -> Lifted:
    """Lift what the interface needs."""
    return _Lifter(graph, interface, options, examples).run()


class _Lifter:
    def __init__(
        self,
        graph: GraphDef,
        interface: Interface,
        options: Options,
        examples: Mapping[str, np.ndarray],
    ) -> None:
        self.table = TermTable(options.fold_limit)
        self.lifted = Lifted(graph, self.table)
        self.interface, self.options = interface, options
        self.examples = {Edge.parse(name): array for name, array in examples.items()}
        self.nodes = live_nodes(graph, interface)
        self.sparse_shapes = sparse_shapes(self.nodes)
        self.fed: dict[str, list[int]] = {}
        for feed in interface.feeds:
            self.fed.setdefault(feed.node, []).append(feed.port)
        # One Identity can stand in for a node's first output, but not for the rest or its effect.
        whole = {fetch.node for fetch in interface.fetches if fetch.port}
        self.pinned = whole | set(self.fed) | set(interface.protected)
        self.loop_ends = {node.name for node in self.nodes if node.op in NEXT_ITERATIONS}
        self.guarded: dict[str, Term] = {}
        """The constants that have control inputs."""
        self.waits: dict[Term, tuple[Term, ...]] = {}
        """What a control edge waits for instead of a term that does no work itself."""
        self.aliases_variable: set[Call] = set()
        self.named: list[Call] = []

    def run(self) -> Lifted:
        lifted, table = self.lifted, self.table
        for node in self.nodes:
            self._lift(node)
        for node in self.nodes if self.loop_ends else ():
            if node.op in MERGES and (ends := self._back_edges(node)):
                sources = {at: self._value(edge) for at, edge in ends.items()}
                lifted.back_edges[lifted.calls[node.name]] = sources
        for fetch in self.interface.fetches:
            is_effect = fetch.port == CONTROL
            term = table.completion(lifted.calls[fetch.node]) if is_effect else self._value(fetch)
            term.eclass.is_output = True
            lifted.fetches[fetch] = term
        lifted.kept = list(map(self._any_term, self.named))
        table.load(lifted.roots)
        self._trace_back()
        for feed in self.interface.feeds:
            if feed in self.interface.repeating:
                table.repeating += compared_for(table.term(lifted.calls[feed.node], feed.port))
        return lifted

    def _lift(self, node: NodeDef) -> None:
        name, op = node.name, node.op  # A protobuf makes each string anew when it is read.
        back = self._back_edges(node) if op in MERGES else {}
        inputs: list[Term] = []
        waits: list[str] = []
        reads_variable = lacks_dtype = False
        for at, edge in enumerate(map(Edge.parse, node.input[:])):
            if edge.port == CONTROL:
                waits.append(edge.node)
            elif at not in back:
                inputs.append(x := self._value(edge))
                reads_variable = reads_variable or x.call in self.aliases_variable or is_ref(x)
                lacks_dtype = lacks_dtype or x.eclass.facts.dtype is None
        controls = [term for source in waits for term in self._awaited(source)] if waits else []
        if lacks_dtype:
            _learn_dtypes(node, inputs)
        if op in MAY_ABORT and (fault := rank_fault(node, [x.eclass.facts for x in inputs])):
            raise InputError(f"node {name!r} ({op}): {fault}")
        is_named = name in self.pinned or op in PLACEHOLDERS
        is_pinned = is_named or reads_variable or bool(back or (controls and op in MERGES))
        is_plain = op == "Const" and not is_pinned
        if is_plain and (constant := Constant.of_proto(node.attr["value"].tensor)):
            operation = self.table.operations.of_constant(constant, node.device)
        else:
            operation = self.table.operations.of_node(node)
        can_merge, can_fold = self.options.can_merge, self.options.can_fold
        is_unique = is_pinned or bool(can_merge and not can_merge(node))
        # Folding may take another kernel than the graph would, which changes a last bit.
        stays = is_pinned or (op in ONEDNN_KERNELS and self.options.level < 2)
        call = self.lifted.calls[name] = self.table.call(
            operation,
            inputs,
            controls=() if operation.constant else controls,
            unique=is_unique or not (inputs or operation.constant),
            growth=None if stays or (can_fold and not can_fold(node)) else 1,
        )
        if call.source is None:
            call.source, call.is_pinned = node, is_pinned
        if is_named:
            self.named.append(call)
        if reads_variable and op in SHARES_BUFFER:
            self.aliases_variable.add(call)
        if operation.constant and controls:
            self.guarded[name] = self.table.after(self.table.term(call, 0), controls)
        for port in self.fed.get(name, [0] if op in PLACEHOLDERS else []):
            self._feed(node, self.table.term(call, port))

    def _feed(self, node: NodeDef, term: Term) -> None:
        """Nothing upstream of a fed tensor runs for its sake, or says anything about it."""
        eclass, edge, origin = term.eclass, Edge(node.name, term.port), (term.call.id, term.port)
        eclass.needs = 0
        eclass.facts = fed_facts(
            node,
            eclass.facts,
            origin,
            producer=self.lifted.graph.versions.producer,
            example=self.examples.get(edge),
            batch_size=self.options.batch_size,
        )
        if edge in self.sparse_shapes:
            eclass.facts = with_sizes(eclass.facts, origin, self.examples.get(edge))

    def _back_edges(self, merge: NodeDef) -> dict[int, Edge]:
        edges = enumerate(map(Edge.parse, merge.input))
        return {at: edge for at, edge in edges if edge.node in self.loop_ends}

    def _value(self, edge: Edge) -> Term:
        name, port = edge
        return self.guarded.get(name) or self.table.term(self.lifted.calls[name], port)

    def _any_term(self, call: Call) -> Term:
        return next(iter(call.terms.values()), None) or self.table.completion(call)

    def _awaited(self, name: str) -> tuple[Term, ...]:
        start = self.guarded.get(name) or self.table.completion(self.lifted.calls[name])
        path = [start]
        while path:
            term = path[-1]
            behind = _behind(term, self.table.anchors)
            if missing := [t for t in behind or () if t not in self.waits]:
                path += missing
                continue
            path.pop()
            found = tuple(dict.fromkeys(t for source in behind or () for t in self.waits[source]))
            # A NoOp that gathers many edges is cheaper than a copy of them all for each reader.
            gathers = term.call.op == "NoOp" and len(found) > 2
            self.waits[term] = (term,) if behind is None or gathers else found
        return self.waits[start]

    def _trace_back(self) -> None:
        """Tell each class its name, and what depends on it."""
        for name, call in self.lifted.calls.items():
            for term in (self.guarded[name],) if name in self.guarded else call.terms.values():
                term.eclass.name = term.eclass.name or name
        protected = [self._any_term(self.lifted.calls[name]) for name in self.interface.protected]
        fetches = [*self.lifted.fetches.values(), *protected]
        calls = [call for call in self.table.made if call.terms]
        trace_reach(calls, fetches, range(len(fetches)))
        identify_dimensions(self.table)
        if len(fetches) > 1:
            trace_reach(calls, fetches, kinds_of(self.table, calls, fetches))
        keep_exact(self.lifted.fetches.values() if self.interface.is_amplified else ())
        if (functions := self.interface.amplifying) is None:
            library = Library(self.lifted.graph)
            functions = library.amplifying(library.functions)
        trace_amplified(calls, self.lifted.back_edges, functions)


def _learn_dtypes(node: NodeDef, inputs: list[Term]) -> None:
    """Only its readers tell what an unregistered op returns."""
    for x, enum in zip(inputs, input_dtypes(node) or (), strict=False):
        x.eclass.facts = replace(x.eclass.facts, dtype=x.eclass.facts.dtype or dtype_named(enum))


def _behind(term: Term, anchors: Anchors) -> tuple[Term, ...] | None:
    """All that the term waits for, if waiting is all that it does."""
    call = term.call
    if call.op == LOOKUP and not call.is_unique:  # Only as the reader of a table was it awaited.
        return tuple(anchors.covering(call.needs))
    is_copy = call.op == "Identity" and not call.is_unique
    if call.op == AFTER or call.operation.constant or is_copy:
        return call.inputs
    return call.controls if call.op == "NoOp" or call.op in SOURCES else None
