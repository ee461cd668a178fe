"""E-classes and terms as rules see them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from eqsat.egraph.terms.enodes import AFTER, EClass, Term
from eqsat.egraph.terms.table import TermTable, is_ref
from eqsat.ops.comparing import OperationNode
from eqsat.ops.constants import Constant
from eqsat.ops.known import KnownValue
from eqsat.ops.targets import is_available
from eqsat.options import Options
from rewrites.language import Expr, Node, Rule, Value
from rewrites.language.dims import Unknown
from rewrites.ops import PLACEHOLDERS, SWITCHES

CONTROLS = SWITCHES | {AFTER}
"""Not pure, but shown to a rule that asks for them by name."""


class Trail:
    """What one try of a rule has looked at, so that it can be tried again when that changes."""

    __slots__ = ("nodes", "opened", "options", "rule", "table", "view_type", "views", "walked")

    def __init__(self, options: Options, table: TermTable, rule: Rule) -> None:
        self.options, self.table, self.rule = options, table, rule
        self.views: dict[EClass, View] = {}
        self.nodes: dict[Term, TermNode] = {}
        self.opened: dict[EClass, None] = {}
        """The classes whose terms the rule asked for."""
        self.walked: list[Term] = []
        self.view_type: type[View] = View

    def view(self, eclass: EClass) -> View:
        view = self.views.get(eclass)
        if view is None:
            view = self.views[eclass] = self.view_type(eclass, self)
        return view

    def node(self, term: Term) -> TermNode:
        node = self.nodes.get(term)
        if node is None:
            node = self.nodes[term] = TermNode(term, self)
        return node

    def close(self) -> None:
        """Let go of the views, which would otherwise wait for the garbage collector."""
        self.views.clear()
        self.nodes.clear()


class TermNode(OperationNode):
    """Its inputs are looked at only on demand: each of 10,000 values may ask for their Concat."""

    __slots__ = ("_inputs", "term", "trail")

    def __init__(self, term: Term, trail: Trail) -> None:
        self.term, self.trail, self.port = term, trail, term.port
        self.operation = operation = term.call.operation
        self.op, self.attrs = operation.op, operation.attrs
        self.output = trail.view(term.eclass)
        self._inputs: list[View] | None = None

    @property
    def inputs(self) -> list[View]:  # type: ignore[override]
        if self._inputs is None:
            self._inputs = [self.trail.view(x.eclass) for x in self.term.call.inputs]
        return self._inputs


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    constant: Constant


class View(KnownValue):
    def __init__(self, eclass: EClass, trail: Trail) -> None:
        self.known, self.eclass, self.trail = eclass, eclass, trail

    def __repr__(self) -> str:
        return self.eclass.name or f"a new {self.eclass.terms[0].call.op}"

    @property
    def literal(self) -> Expr:
        return self if self.is_literal else Literal(self._constant)

    @property
    def is_literal(self) -> bool:
        return self.eclass.is_literal

    @property
    def is_in_loop(self) -> bool:
        return self.eclass.loop is not None

    @property
    def is_output(self) -> bool:
        return self.eclass.is_output

    @property
    def depth(self) -> int:
        return self.eclass.depth

    @property
    def readers(self) -> list[Node]:
        found: dict[Term, None] = {}
        for call in self.eclass.readers:
            for term in () if call.source is None else call.terms.values():
                if term.is_loaded:
                    if term.eclass is not self.eclass:
                        found[term] = None
                    break
        return list(map(self.trail.node, found))

    @property
    def repeats_with(self) -> list[Value]:
        feeds = {term.eclass: None for term in self.trail.table.repeating}
        if self.eclass not in feeds or not (shape := self.eclass.facts.shape):
            return []
        alike = (x for x in feeds if x.reach == self.eclass.reach and x.facts.shape)
        return [x for x in map(self.trail.view, alike) if x.shape[0] == shape[0]]

    def nodes(self, *ops: str) -> list[Node]:
        return list(self._nodes(ops))

    def node(self, *ops: str) -> Node | None:
        return next(self._nodes(ops), None)

    def _nodes(self, ops: tuple[str, ...]) -> Iterator[Node]:
        trail = self.trail
        trail.opened[self.eclass] = None
        for term in self.eclass.distinct:
            call = term.call
            if (
                (call.op in ops if ops else call.op != AFTER)
                and not (call.is_pinned or term.is_spent(trail.rule))
                and (call.operation.is_pure or (ops and call.op in CONTROLS))
            ):
                trail.walked.append(term)
                yield trail.node(term)

    def source_of(self, dim: Unknown) -> tuple[Value, int]:
        call_id, port, axis = dim.symbols[0].origin[:3]
        term, mine = self.trail.table.made[call_id].terms.get(port), self.eclass
        if term and term.is_loaded and (term.eclass.facts.shape or ())[axis : axis + 1] == (dim,):
            call, source = term.call, term.eclass
            # A pinned node may be a view of a variable, whose shape can change.
            is_steady = call.op in PLACEHOLDERS or not (call.is_pinned or is_ref(term))
            needs = source.needs & ~self.trail.table.anchors.void
            runs_anyway = not (needs & ~mine.needs or mine.reach & ~source.reach)
            if is_steady and runs_anyway and source.frame == mine.frame:
                return self.trail.view(source), axis
        return super().source_of(dim)

    def count_in_graph(self, op: str) -> int:
        return self.trail.table.census[op]

    def may_use(self, op: str) -> bool:
        options, dtype = self.trail.options, self.eclass.facts.dtype
        return op not in options.forbid_ops and is_available(op, dtype, options.target)
