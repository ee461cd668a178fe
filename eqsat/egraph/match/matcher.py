"""Keeping egglog informed of the terms, and collecting what the queries find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from eqsat.egraph.match.binding import Binder
from eqsat.egraph.match.queries import ANY_OP, Query, Slot, compile_query, repeat_of
from eqsat.egraph.match.showcase import Shelf, Showcase, symbol_of
from eqsat.egraph.match.siblings import Groups
from eqsat.egraph.match.store import Row, Store
from eqsat.egraph.terms.enodes import Term
from eqsat.egraph.terms.rebuild import absorb
from eqsat.egraph.terms.table import TermTable
from rewrites.language import Rule

Fit = tuple[Shelf, Slot, int]
"""The terms of the shelf fit the slot, with this flip."""


class Search:
    """A query on one e-graph. egglog is asked only for joins whose slots can all be filled."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.occurrences: dict[Row, Occurrence] = {}
        self.fits: list[Fit] = []
        self.shelves: set[Shelf] = set()

    @cached_property
    def binder(self) -> Binder:
        return Binder(self.query)

    def consider(self, shelves: Sequence[Shelf]) -> None:
        for slot in self.query.slots:
            is_open = ANY_OP in slot.ops
            for shelf in [s for s in shelves if is_open or s.signature[0] in slot.ops]:
                for flip in slot.flips(shelf.signature):
                    self.fits.append((shelf, slot, flip))
                    self.shelves.add(shelf)

    def promising(self) -> list[Fit]:
        """Those whose shelves read the right ops; none, unless that leaves one for each slot."""
        found = [
            (shelf, slot, flip)
            for shelf, slot, flip in self.fits
            if not any(map(shelf.below.isdisjoint, slot.below))
        ]
        return found if len({slot for _, slot, _ in found}) == len(self.query.slots) else []

    def rows_among(self, gained: Mapping[Shelf, list[Term]] | None) -> list[Row]:
        """For a query that joins nothing: among what the shelves have gained, or all they hold."""
        return [
            (term.id, flip) if slot.commutes else (term.id,)
            for shelf, slot, flip in self.fits
            for term in (shelf.terms if gained is None else gained.get(shelf, ()))
        ]

    def file(self, rows: Iterable[Row], terms: Sequence[Term]) -> Iterator[Occurrence]:
        """Yields the occurrence of each row that is new, and has no term that is out of use."""
        query, known = self.query, self.occurrences
        is_whole, rule = len(query.outer) == len(query.variables), query.rule
        has_root = query.terms[:1] == query.outer[:1] == [0]
        for row in rows:
            for at in query.terms:
                if terms[row[at]].is_spent(rule):
                    break
            else:
                key = row if is_whole else tuple([row[at] for at in query.outer])
                if (occurrence := known.get(key)) is None:
                    root = terms[row[0]] if has_root else None
                    occurrence = known[key] = Occurrence(self, key, {}, root)
                if row not in occurrence.rows:
                    occurrence.rows[row] = None
                    yield occurrence


@dataclass(eq=False, slots=True)
class Occurrence:
    """The rows of one place where a pattern occurs: one row, unless the pattern repeats."""

    search: Search
    key: Row
    rows: dict[Row, None]
    root: Term | None
    """The op at the root, if all rows have the same."""
    groups: Groups | None = None
    """How the rows of a `siblings` pattern were last sorted."""


class Matcher:
    def __init__(self, table: TermTable, rules: Sequence[Rule], *, is_screened: bool) -> None:
        """If `is_screened`, what a guard on a dtype or a rank would decline is not found at all."""
        self._table, self._store, self._is_screened = table, Store(), is_screened
        shows_retired = not all(rule.is_built_in for rule in rules)
        self._showcase = Showcase(self._store, shows_retired=shows_retired)
        self._present = {ANY_OP}
        self._waiting: dict[Rule, list[frozenset[str]]] = {}
        self._searches: list[Search] = []
        self._woken: list[Occurrence] = []
        self._newest = 0
        self._changed: list[Term] = []
        """One of each class that is new since the last search, has merged, or is better known."""

    def activate(self, rules: Iterable[Rule]) -> None:
        """A rule is compiled only once every op that it names has been seen."""
        for rule in rules:
            self._waiting[rule] = [] if _may_skip(rule) else list(rule.needs)

    def equate(self, root: Term, result: Term) -> None:
        self._store.add_equality(root.id, result.id)
        self._showcase.review(root)

    def rebuild(self) -> None:
        """Send the new terms and equalities, and follow what they imply."""
        table, store = self._table, self._store
        for term in table.unsent:
            call = term.call
            self._present.add(call.op)
            if call.inputs and not call.is_unique:
                store.add_congruence(term.id, symbol_of(term), [x.id for x in call.inputs])
        self._changed += table.unsent
        table.unsent = []
        moves = store.rebuild()
        for eclass in absorb(table, moves, self._newest):
            self._changed.append(eclass.terms[0])
            self._woken += eclass.fact_watchers
            eclass.fact_watchers = []
        for eclass in {table.terms[term].eclass for term, _ in moves}:
            self._changed.append(eclass.terms[0])
            self._woken += eclass.node_watchers
            eclass.node_watchers = []
        self._newest = len(table.terms)

    def occurrences(self) -> dict[Search, list[Occurrence]]:
        """Those that are new, have grown, or waited for something that has now changed."""
        self.rebuild()
        found: dict[Search, set[Occurrence]] = defaultdict(set)
        for occurrence in self._woken:
            found[occurrence.search].add(occurrence)
        self._woken = []
        for search, rows in self._rows():
            found[search].update(search.file(sorted(rows), self._table.terms))
        return {search: sorted(due, key=attrgetter("key")) for search, due in found.items() if due}

    def close(self) -> None:
        self._store.close()
        for search in self._searches:
            search.occurrences.clear()  # Or their cycles would wait for the garbage collector.

    def _rows(self) -> Iterator[tuple[Search, list[Row]]]:
        """Of the queries that may find more. Planning a join takes longer than running it."""
        shelves = self._showcase.shelves
        seen, old = len(shelves), len(self._searches)
        stirred = self._showcase.update({term.eclass for term in self._changed})
        self._changed.clear()
        self._start_ready()
        unseen, stirring = shelves[seen:], set(stirred)
        due = []
        for number, search in enumerate(self._searches):
            is_new, query = number >= old, search.query
            if is_new or unseen:
                search.consider(shelves if is_new else unseen)
            if not is_new and search.shelves.isdisjoint(stirring):
                continue
            if not query.joins:
                yield search, search.rows_among(None if is_new else stirred)
                continue
            fits = search.promising()
            if any(is_new or shelf in stirred for shelf, _, _ in fits):
                self._store.add_query(number, query.atoms, query.variables)
                for fit in fits:
                    self._showcase.open(*fit)
                due.append(number)
        for number, rows in self._store.matches(due).items():
            yield self._searches[number], rows

    def _start_ready(self) -> None:
        for rule, needed in list(self._waiting.items()):
            while needed and not needed[-1].isdisjoint(self._present):
                needed.pop()
            if not needed:
                del self._waiting[rule]
                self._searches += [
                    Search(compile_query(rule, skips_repeat=skips, is_screened=self._is_screened))
                    for skips in ((False, True) if _may_skip(rule) else (False,))
                ]


def _may_skip(rule: Rule) -> bool:
    repeat = repeat_of(rule)
    return repeat is not None and repeat.min_count == 0
