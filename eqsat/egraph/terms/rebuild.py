"""Bringing the term table up to date with the classes that egglog has merged."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from eqsat.egraph.terms.enodes import Call, EClass
from eqsat.egraph.terms.table import TermTable
from eqsat.ops.facts import Facts


def absorb(table: TermTable, moves: Iterable[tuple[int, ...]], newest: int) -> list[EClass]:
    """Follow egglog's (term, representative) pairs. Terms from `newest` on are this round's.

    Returns the classes of which more is known now.
    """
    groups: dict[EClass, dict[EClass, None]] = defaultdict(dict)
    for term, representative in moves:
        target, eclass = table.terms[representative].eclass, table.terms[term].eclass
        if eclass is not target:
            groups[target][eclass] = None
    displaced = {call for group in groups.values() for eclass in group for call in eclass.readers}
    for call in displaced:
        if not call.is_unique and table.calls.get(call.key) is call:
            del table.calls[call.key]
    informed: list[EClass] = []
    stale = set()
    for target, others in groups.items():
        stale.update(_merge(target, list(others), newest, informed))
    for call in sorted(displaced, key=lambda call: call.id):
        if not call.is_unique:
            _rekey(table, call)
    for target in groups:
        target.distinct = [term for term in target.terms if not term.is_duplicate]
    return informed + propagate(table, stale)


def _merge(target: EClass, others: list[EClass], newest: int, informed: list[EClass]) -> list[Call]:
    """Returns the calls whose inputs are better known than before."""
    members = [target, *others]
    old = [eclass for eclass in members if eclass.id < newest]
    # What held only because a consumer would fail otherwise must not leak to its inputs.
    trusted = [m for m in members if (m.id < newest or m.outranks) and not m.is_outranked]
    if not any(eclass.is_outranked for eclass in members) or not trusted:
        trusted = members
    facts = reduce(Facts.joined, [eclass.facts for eclass in trusted])
    stale = [c for m in members if m.facts.joined(facts) is not m.facts for c in m.readers]
    if any(member.facts.joined(facts) is not member.facts for member in old) or len(old) > 1:
        informed.append(target)
    for member in members:
        if trusted is not members and member not in trusted:
            for term in member.terms:
                term.informs = False
    for other in others:
        for term in other.terms:
            term.eclass = target
        target.terms += other.terms
        target.readers += other.readers
        target.node_watchers += other.node_watchers
        target.fact_watchers += other.fact_watchers
        target.needs |= other.needs
        target.loop = target.loop if target.loop is other.loop else None
        target.reach |= other.reach
        target.is_output |= other.is_output
        target.is_literal |= other.is_literal
        target.must_be_exact |= other.must_be_exact
    target.terms.sort(key=lambda term: term.id)
    target.facts, target.is_outranked, target.outranks = facts, False, False
    return stale


def _rekey(table: TermTable, call: Call) -> None:
    """File the call under its inputs' new classes; of two that are now the same, keep the older."""
    if not call.terms:
        return
    twin = table.calls.setdefault(call.key, call)
    if twin is call:
        return
    # One that is not loaded is no reader of its inputs, and would never hear that they change.
    older, newer = sorted((call, twin), key=lambda c: (not c.is_loaded, c.id))
    table.calls[call.key] = older
    for port, term in newer.terms.items():
        kept = older.terms.get(port)
        if kept is None or not kept.is_loaded:
            older.terms[port], term.call = term, older
        elif term.is_loaded:
            # egglog goes on matching whichever of the two has the lower number.
            kept, dropped = sorted((kept, term), key=lambda t: t.id)
            older.terms[port], kept.call = kept, older
            dropped.is_duplicate = True
            older.needs |= table.anchors.join(kept, dropped)
            kept.wins |= dropped.wins
            kept.loses |= dropped.loses
    newer.terms = {}


def propagate(table: TermTable, stale: set[Call]) -> list[EClass]:
    """Infer again, in the order of making, as far as anything improves. Returns what did."""
    queue, informed = [(call.id, call) for call in stale], []
    heapq.heapify(queue)
    while queue:
        _, call = heapq.heappop(queue)
        stale.discard(call)
        if call.is_pinned or not call.terms or all(out.constant for out in call.outputs):
            continue
        call.outputs = table.infer(call)
        for port, term in call.terms.items():
            eclass = term.eclass
            if port < 0 or not term.informs or eclass.facts.contradiction(call.outputs[port]):
                continue
            facts = eclass.facts.joined(call.outputs[port])
            if facts is eclass.facts:
                continue
            eclass.facts = facts
            informed.append(eclass)
            for reader in eclass.readers:
                if reader not in stale:
                    stale.add(reader)
                    heapq.heappush(queue, (reader.id, reader))
    return informed
