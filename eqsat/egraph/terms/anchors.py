"""Anchors: the nodes that must run although a rewrite no longer reads their value.

They are effects, checks, the two sides of a Switch and the doors of a loop. Each has a bit, and
each e-class knows the bits that it needs, so the engine can tell what a rule's result has
dropped, and hand that on as control edges. No rule has to think of it.
"""

from eqsat.egraph.terms.enodes import Term


class Anchors:
    def __init__(self) -> None:
        self._terms: list[Term] = []
        self._bits: dict[Term, int] = {}
        self.gates = 0
        """Those that decide whether a branch runs."""
        self.index_checks = 0
        self.in_scans = 0
        """What lies behind a scan needs its end instead of these."""
        self.void = 0
        """Those that a rule has done away with."""

    def add(self, term: Term) -> int:
        self._bits[term] = 1 << len(self._terms)
        self._terms.append(term)
        self.in_scans |= self.bit(term) if term.eclass.loop else 0
        return self.bit(term)

    def bit(self, term: Term) -> int:
        """The term's bit, or 0 if it is no anchor."""
        return self._bits.get(term, 0)

    def join(self, kept: Term, twin: Term) -> int:
        """They have turned out to be the same op on the same inputs, so one answers for both."""
        if twin in self._bits:
            self._bits[kept] = self.bit(kept) | self._bits[twin]
        return self.bit(kept)

    def own(self, term: Term) -> int:
        """The bits that stand for this term or its call, and not for what they depend on."""
        return self.bit(term) | sum(self.bit(t) for t in term.call.terms.values() if t.port < 0)

    def covering(self, needs: int) -> list[Term]:
        """The fewest anchors that imply all these. Later ones have higher bits."""
        found = []
        needs &= ~self.void
        while needs:
            position = needs.bit_length() - 1
            found.append(self._terms[position])
            needs &= ~(found[-1].eclass.needs | 1 << position)
        return found
