"""What became of one rule on a model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from eqsat.authoring.explaining.record import Record, outline, place
from eqsat.egraph.match.queries import ANY_OP, op_types
from eqsat.egraph.terms.enodes import Firing, Term
from eqsat.errors import listed, number_of, suggestion
from eqsat.tfapi import registered_op, tf
from rewrites.language import Op, Rule
from rewrites.ops import COMMUTATIVE


def tally(rule: Rule, records: Sequence[Record]) -> tuple[int, int, int]:
    """How often it was used, lost and declined."""
    fired = [(r, f) for r in records for f in r.saturation.firings if f.rule is rule]
    used = sum(firing in record.used for record, firing in fired)
    return used, len(fired) - used, sum(len(record.refusals.get(rule, ())) for record in records)


def explain_rule(rule: Rule, records: Sequence[Record], limit: int) -> Iterator[str]:
    """Lines of text, with at most `limit` places of each kind. Details are indented."""
    fired = [(r, f) for r in records for f in r.saturation.firings if f.rule is rule]
    used = [firing for record, firing in fired if firing in record.used]
    lost = [(record, firing) for record, firing in fired if firing not in record.used]
    reasons: dict[str, list[str]] = defaultdict(list)
    for record in records:
        for root, reason in record.refusals.get(rule, {}).items():
            reasons[reason].append(place(root))
        if rule.name in record.saturation.faults:
            yield f"Failed {record.saturation.faults[rule.name]}"
        if rule.name in record.saturation.backed_off:
            yield "Backed off: it kept growing the e-graph."
        if record.saturation.stop_reason != "saturated":
            yield f"Saturation stopped early, at the {record.saturation.stop_reason}."
    yield from _section("Used", len(used), list(map(_change, used[:limit])), len(used))
    losses = [
        f"{_change(firing)}: {record.why_not([new for _, new in firing.equalities])}"
        for record, firing in lost[:limit]
    ]
    yield from _section("Fired but not used", len(lost), losses, len(lost))
    commonest = sorted(reasons.items(), key=lambda item: -len(item[1]))[:limit]
    refusals = [f"{listed(places, 1)}: {reason}" for reason, places in commonest]
    yield from _section("Declined", sum(map(len, reasons.values())), refusals, len(reasons))
    if not fired and not reasons:
        yield from _near_misses(rule, records, limit)


def _section(title: str, places: int, lines: list[str], total: int) -> Iterator[str]:
    if places:
        yield f"{title} at {number_of(places, 'place')}:"
        yield from (f"  {line}" for line in lines)
    if total > len(lines):
        yield f"  and {total - len(lines)} more"


def _change(firing: Firing) -> str:
    roots = list(dict.fromkeys(place(root) for root, _ in firing.equalities))
    result = firing.equalities[0][1]
    shown = outline(result) if result.call.source is None else place(result)
    return f"{listed(roots, 1)} → {shown}"


def _near_misses(rule: Rule, records: Sequence[Record], limit: int) -> Iterator[str]:
    terms = [term for record in records for term in record.lifted.table.terms if term.is_loaded]
    present = {term.call.op for term in terms} | {ANY_OP}
    for types in rule.needs:
        if types.isdisjoint(present):
            op = min(types)
            near = "" if registered_op(op) else suggestion(op, dir(tf.raw_ops))
            yield f"No match: the model has no {' or '.join(sorted(types)[:6])}{near or '.'}"
            return
    root = rule.rewrite.patterns[0]
    types = op_types(root) if isinstance(root, Op) else frozenset()
    alike = [term for term in terms if term.call.op in types and term.call.source is not None]
    alike.sort(key=lambda term: -_agreement(root, term))
    lines = [f"{place(x)} = {outline(x, 2)}{_hindrance(rule, x)}" for x in alike[:limit]]
    yield "No match gave anything new."
    title = "The pattern's outermost op occurs, the nearest miss first,"
    yield from _section(title, len(alike), lines, len(alike))


def _agreement(pattern: object, term: Term) -> int:
    """How many of the pattern's ops stand where it has them, from this term down."""
    if not isinstance(pattern, Op):
        return 0
    if term.call.op not in op_types(pattern):  # The graph may lack just this one.
        return max((_agreement(operand, term) for operand in pattern.inputs), default=0)

    def below(operand: object, x: Term) -> int:
        return max(_agreement(operand, form) for form in x.eclass.terms)

    inputs = term.call.inputs
    orders = (inputs, inputs[::-1]) if term.call.op in COMMUTATIVE else (inputs,)
    return 1 + max(sum(map(below, pattern.inputs, order)) for order in orders)


def _hindrance(rule: Rule, term: Term) -> str:
    if term.eclass.facts.constant or term.eclass.facts.dead:
        return ", which is a constant or never runs"
    if any(x.is_spent(rule) for x in (term, *term.call.inputs)):
        return ", which another rule simplified first"
    return ""
