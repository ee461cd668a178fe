"""Optimizing a model while keeping each e-graph, and what each rule made of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from eqsat.costs import CostModel
from eqsat.egraph.apply.credit import shaping
from eqsat.egraph.apply.saturate import Saturation
from eqsat.egraph.lift.graph import Lifted
from eqsat.egraph.select.selection import Selection, select
from eqsat.egraph.terms.enodes import AFTER, EClass, Firing, Term
from eqsat.files import Model
from eqsat.options import Options
from eqsat.rewriting import rewrite
from rewrites.language import Declined, Rule

UNITS = {"latency": "µs", "nodes": "nodes", "size": "bytes"}


@dataclass
class Record:
    """One graph of the model: its own, or the body of a function."""

    lifted: Lifted
    saturation: Saturation
    selection: Selection
    refusals: dict[Rule, dict[Term, str]]
    """The last reason that each rule gave at each root."""
    costs: CostModel
    options: Options

    @cached_property
    def chosen(self) -> set[Term]:
        return _terms(self.selection)

    @cached_property
    def used(self) -> set[Firing]:
        firings = self.saturation.firings
        direct = {f for f in firings if any(_twin(new) in self.chosen for _, new in f.equalities)}
        made = {f for f in direct if any(new.call.firing is f for _, new in f.equalities)}
        return made | set(shaping(firings, self.chosen))

    def amount(self, cost: float) -> str:
        return f"{cost:,.{0 if abs(cost) >= 100 else 2}f} {UNITS[self.options.objective]}"

    def why_not(self, terms: Sequence[Term]) -> str:
        """Why the result does without these terms, found by extracting again with them forced."""
        wanted = [term for term in map(_twin, terms) if term not in self.chosen]
        classes = {term.eclass for term in wanted}
        if not wanted:
            return "what it gives is in the result anyway"
        if classes.isdisjoint(term.eclass for term in self.chosen):
            return "the result does not need this value"
        if any(term.loses for term in wanted) or any(t.wins for c in classes for t in c.terms):
            return "a one-way rule or a pass has decided this value"
        if all(term.call.op in self.options.forbid_ops for term in wanted):
            return f"{wanted[0].call.op} is forbidden"
        try:
            for term in wanted:
                term.wins = True
            forced = select(self.lifted, self.costs, self.options)
        finally:
            for term in wanted:
                term.wins = False
        extra = forced.cost - self.selection.cost
        if _terms(forced).isdisjoint(wanted):
            if extra > 0:
                return f"it loses by at least {self.amount(extra)}"
            return "it would make a cycle, or the file grow beyond --fold-limit"
        if extra > 1e-9 * self.selection.cost:
            return f"it loses by {self.amount(extra)}"
        if (grown := _stored(forced) - _stored(self.selection)) > 0:
            return f"it saves {self.amount(-extra)}, but adds {grown:,} bytes; see --fold-limit"
        return "it gains nothing" if extra > -0.01 else f"the search missed {self.amount(-extra)}"


def _terms(selection: Selection) -> set[Term]:
    return {term for chain in selection.chains.values() for term in chain}


def _stored(selection: Selection) -> int:
    constants = (term.call.operation.constant for term in _terms(selection))
    return sum(constant.stored_bytes for constant in constants if constant)


def _twin(term: Term) -> Term:
    """The term itself, or the older one that it has turned out to repeat."""
    twins = (t for t in forms(term.eclass) if (t.call.key, t.port) == (term.call.key, term.port))
    return next(twins, term) if term.is_duplicate else term


def forms(eclass: EClass) -> list[Term]:
    return [term for term in eclass.terms if term.is_loaded and not term.is_duplicate]


def place(term: Term) -> str:
    """Where the term stands, by the names of the original graph."""
    source = term.call.source
    return source.name if source is not None else f"{term.eclass.name} (a new {term.call.op})"


def outline(term: Term, depth: int = 1) -> str:
    """The term's op on its inputs: those of the original by name, new ones spelled out."""
    call = term.call
    if constant := call.operation.constant:
        is_short = constant.size <= 6
        return str(constant.array.tolist()) if is_short else f"Const{list(constant.shape)}"
    inputs = call.inputs if len(call.inputs) <= 5 else call.inputs[:2]
    shown = [_operand(x, depth - 1) for x in inputs]
    shown += [f"{rest} more"] if (rest := len(call.inputs) - len(inputs)) else []
    name = "after" if call.op == AFTER else call.op
    return f"{name}({', '.join(shown)})" + (f"[{term.port}]" if term.port > 0 else "")


def _operand(term: Term, depth: int) -> str:
    source = term.call.source
    if term.call.operation.constant or (depth > 0 and term.call.inputs):
        return outline(term, depth)
    if source is None:
        return outline(term, depth) if depth > -2 else f"{term.call.op}(…)"
    return f"{source.name}:{term.port}" if term.port > 0 else source.name


@dataclass
class _Recorder:
    costs: CostModel
    options: Options
    records: list[Record] = field(default_factory=list)
    refusals: dict[Rule, dict[Term, str]] = field(default_factory=dict)

    def tried(self, rule: Rule, root: Term, outcome: Firing | Declined) -> None:
        if isinstance(outcome, Declined):
            self.refusals.setdefault(rule, {})[root] = str(outcome)

    def extracted(self, lifted: Lifted, saturation: Saturation, selection: Selection) -> None:
        for firing in saturation.firings:
            for root, _ in firing.equalities:
                self.refusals.get(firing.rule, {}).pop(root, None)
        found = lifted, saturation, selection, self.refusals
        self.records.append(Record(*found, self.costs, self.options))
        self.refusals = {}


def record(model: Model, rules: Sequence[Rule], options: Options) -> list[Record]:
    recorder = _Recorder(CostModel(options), options)
    rewrite(model, replace(options, weights="constants"), rules, recorder.costs, witness=recorder)
    return recorder.records
