"""The alternatives that the e-graph holds for one node."""

from collections.abc import Iterator, Sequence

from eqsat.authoring.explaining.record import Record, forms, outline
from eqsat.egraph.select.kernels import Kernels
from eqsat.egraph.terms.enodes import AFTER, EClass, Term
from eqsat.errors import InputError, suggestion
from eqsat.graphs.names import Edge
from rewrites.ops import PLACEHOLDERS


def find_class(name: str, records: Sequence[Record]) -> tuple[Record, EClass]:
    edge = Edge.parse(name)
    for record in records:
        if call := record.lifted.calls.get(edge.node):
            terms = {port: term for port, term in call.terms.items() if term.is_loaded}
            if term := terms.get(edge.port) or next(iter(terms.values()), None):
                return record, term.eclass
    known = [node for record in records for node in record.lifted.calls]
    raise InputError(f"the outputs need no node {name!r}{suggestion(edge.node, known)}")


def kind(eclass: EClass) -> str:
    shape = eclass.facts.shape
    return f"{eclass.facts.dtype or 'unknown'}{'[...]' if shape is None else list(shape)}"


def own_cost(record: Record, term: Term) -> str:
    """Of its outermost op alone."""
    is_free = term.call.op == AFTER or term.call.op in PLACEHOLDERS
    return record.amount(0 if is_free else record.costs.cost(Kernels().of(term.call)))


def origin(term: Term) -> str:
    if term.call.source is not None:
        return f"original {term.call.source.name}"
    return term.call.firing.rule.name if term.call.firing else "a control edge"


def alternatives(record: Record, eclass: EClass, limit: int) -> Iterator[tuple[str, str, bool]]:
    """Each as a formula, a remark and whether it is the chosen one, which comes first.

    Only `limit` of the others are weighed, each by an extraction.
    """
    chains = record.selection.chains.values()
    for at, term in enumerate(sorted(forms(eclass), key=lambda term: term not in record.chosen)):
        if is_chosen := term in record.chosen:
            chain = next(chain for chain in chains if term in chain)
            fused = " + ".join(link.call.op for link in chain)
            fate = "chosen" + (f"; the runtime fuses {fused}" if len(chain) > 1 else "")
        else:
            fate = record.why_not([term]) if at <= limit else "not chosen"
        remark = f"{origin(term)}; {own_cost(record, term)} itself; {fate}"
        yield outline(term), remark, is_chosen


def refusals_at(record: Record, eclass: EClass) -> dict[str, str]:
    """Why each rule that matched there declined."""
    found = record.refusals.items()
    return {r.name: why for r, roots in found for t, why in roots.items() if t.eclass is eclass}
