"""The terms, shelved by their signatures. egglog is shown a shelf only once a query joins on it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from eqsat.egraph.match.queries import ANY_ARITY, ANY_OP, KNOWN, Signature, Slot
from eqsat.egraph.match.store import Row, Store
from eqsat.egraph.terms.enodes import EClass, Term
from rewrites.language.kinds import Kind

PORTS = 1 << 24

_kind = cache(Kind)


class Aspect(NamedTuple):
    """A way in which a query looks at a term, which takes rows of its own."""

    arity: int
    flip: int = 0
    has_args: bool = False


@dataclass(eq=False)
class Shelf:
    """Thousands of terms share a signature, and so fit the same slots."""

    signature: Signature
    number: int
    """The next one stands for its terms with their inputs swapped."""
    terms: dict[Term, None] = field(default_factory=dict)
    slots: set[tuple[Slot, int]] = field(default_factory=set)
    aspects: list[Aspect] = field(default_factory=list)
    below: set[str] = field(default_factory=lambda: {ANY_OP})
    """The ops that compute an input of one of its terms."""


def symbol_of(term: Term) -> int:
    """Equal for terms that are equal if their inputs are."""
    call = term.call
    return (-2 - call.id if call.is_unique else call.operation.id) * PORTS + term.port + 1


class Showcase:
    def __init__(self, store: Store, *, shows_retired: bool) -> None:
        self._store, self._shows_retired = store, shows_retired
        self.shelves: list[Shelf] = []
        self._by_signature: dict[Signature, Shelf] = {}
        self._homes: dict[Term | EClass, Shelf] = {}
        """A class whose content is known is shelved too, as its oldest term."""
        self._kinds: dict[EClass, Kind] = {}
        self._makers: dict[EClass, tuple[str, ...]] = {}
        """The ops of each class's terms."""
        self._ops: dict[str, int] = {}

    def update(self, classes: Collection[EClass]) -> dict[Shelf, list[Term]]:
        """Shelve the terms in and above these new or changed classes.

        Returns the shelves of all of them, each with the terms that it has gained.
        """
        stirred: dict[Shelf, list[Term]] = defaultdict(list)
        kinds, terms = self._kinds, set()
        for eclass in classes:
            facts = eclass.facts
            rank = None if facts.shape is None else len(facts.shape)
            is_const, is_uniform = facts.constant is not None, facts.fill is not None
            kind = kinds[eclass] = _kind(facts.dtype, rank, is_const, is_uniform, eclass.is_literal)
            if is_const or is_uniform:
                self._shelve(eclass, eclass.terms[0], (KNOWN, kind), stirred)
            terms.update(eclass.terms)
            self._makers[eclass] = tuple({term.call.op for term in eclass.terms})
        for reader in {reader for eclass in classes for reader in eclass.readers}:
            terms.update(reader.terms.values())
        for term in terms:
            call = term.call
            if self._is_in_use(term) and (term.port >= 0 or call.operation.dtypes == ()):
                read = [kinds[x.eclass] for x in call.inputs]
                shelf = self._shelve(term, term, (call.op, kinds[term.eclass], *read), stirred)
                for x in call.inputs:
                    shelf.below.update(self._makers[x.eclass])
        return stirred

    def open(self, shelf: Shelf, slot: Slot, flip: int) -> None:
        """Let egglog find the shelf's terms in this slot, also those that come later."""
        if (slot, flip) in shelf.slots:
            return
        shelf.slots.add((slot, flip))
        op = self._ops.setdefault(shelf.signature[0], len(self._ops))
        self._store.add_fit(slot.number, shelf.number + flip, op, flip)
        for aspect in [Aspect(slot.arity, flip), *[Aspect(ANY_ARITY, 0, True)] * slot.has_args]:
            if aspect not in shelf.aspects:
                shelf.aspects.append(aspect)
                self._show(shelf.terms, shelf, aspect)

    def review(self, term: Term) -> None:
        """Hide it if it is out of use: once its class merges, each match would be found anew."""
        if term.retired_by and not self._shows_retired and (shelf := self._homes.get(term)):
            for aspect in shelf.aspects:
                if aspect.arity != ANY_ARITY:
                    self._store.remove_match_row(_row(term, shelf, aspect))

    def _is_in_use(self, term: Term) -> bool:
        is_retired = term.retired_by and not self._shows_retired
        return term.is_loaded and not (term.is_duplicate or is_retired)

    def _shelve(
        self, key: Term | EClass, term: Term, signature: Signature, stirred: dict[Shelf, list[Term]]
    ) -> Shelf:
        if (shelf := self._by_signature.get(signature)) is None:
            shelf = self._by_signature[signature] = Shelf(signature, 2 * len(self.shelves))
            self.shelves.append(shelf)
        gained = stirred[shelf]
        if (old := self._homes.get(key)) is shelf:
            return shelf
        if old:
            del old.terms[term]
        self._homes[key], shelf.terms[term] = shelf, None
        gained.append(term)
        for aspect in shelf.aspects:
            self._show([term], shelf, aspect)
        return shelf

    def _show(self, terms: Iterable[Term], shelf: Shelf, aspect: Aspect) -> None:
        for term in terms if shelf.signature[0] == KNOWN else filter(self._is_in_use, terms):
            if aspect.has_args:
                self._store.add_args(term.id, [x.id for x in term.call.inputs])
            else:
                self._store.add_match_row(_row(term, shelf, aspect))


def _row(term: Term, shelf: Shelf, aspect: Aspect) -> Row:
    if aspect.arity == ANY_ARITY:
        # The row has no inputs to tell two such terms of one class apart, so their ids do.
        return shelf.number, term.id, term.id
    inputs = term.call.inputs[::-1] if aspect.flip else term.call.inputs
    return shelf.number + aspect.flip, symbol_of(term), term.id, *[x.id for x in inputs]
