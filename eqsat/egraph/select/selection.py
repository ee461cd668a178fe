"""Choosing the cheapest graph that the e-graph holds."""

import time
from dataclasses import dataclass

import extract
from eqsat.costs import CostModel
from eqsat.egraph.lift.graph import Lifted
from eqsat.egraph.select.prices import FUSION_SHARE, Prices
from eqsat.egraph.select.runtime import Chain, fusion_breakers, misfused
from eqsat.egraph.terms.enodes import EClass, Term
from eqsat.egraph.terms.table import FREE_BYTES
from eqsat.ops.constants import Constant
from eqsat.options import Options
from rewrites.language.scans import CLOSING, STEP
from rewrites.layers.widths import SPARE, is_padded

PENALTY = 1e7
"""The cost of an e-node that is to be avoided if there is any other way."""

NOVELTY = 1e-3
"""Added to what rules made, so that the original stays where nothing is gained."""

BYTE_PRICES = (1e-6, 1e-4, 1e-2, 1.0, 100.0)
"""What a byte of constants costs, raised step by step while the file would grow."""

NODE_BYTES = 48
"""About the least that a node takes in a file."""


@dataclass(frozen=True)
class Selection:
    chains: dict[EClass, Chain]
    """How each needed class is computed, with inputs before their readers."""
    cost: float
    timed_out: bool


def select(
    lifted: Lifted, costs: CostModel, options: Options, deadline: float | None = None
) -> Selection:
    """The cheapest acyclic choice that does not make the file grow beyond the limit."""
    offers = Offers(lifted, costs, options)
    constants = (call.operation.constant for call in lifted.calls.values())
    allowed = sum(c.stored_bytes for c in constants if c) + options.fold_limit + FREE_BYTES
    for price in BYTE_PRICES:
        chosen, timed_out = offers.solve(price, deadline)
        if costs.fears_broken_fusion and offers.avoid_broken_fusion(chosen):
            chosen, timed_out = offers.solve(price, deadline)
        saved = NODE_BYTES * max(len(lifted.calls) - sum(len(o.chain) for o in chosen), 0)
        if sum(offer.stored_bytes for offer in chosen) <= allowed + saved:
            break
    chains = {offer.chain[-1].eclass: offer.chain for offer in chosen if offer.chain}
    return Selection(chains, sum(offer.cost for offer in chosen), timed_out)


def _unpadded_bytes(constant: Constant) -> int:
    """Spare columns, which keep rows from aliasing, are allowed beyond the limit."""
    width = constant.shape[-1] if constant.shape else 0
    return constant.stored_bytes - (is_padded(width) and constant.stored_bytes * SPARE // width)


@dataclass(slots=True)
class Offer:
    """One way to compute a class, or to run a call of several outputs."""

    eclass: int
    children: tuple[int, ...]
    chain: Chain
    cost: float
    bias: float
    stored_bytes: int = 0


class Offers:
    """The e-graph with costs, as the `extract` package wants it."""

    def __init__(self, lifted: Lifted, costs: CostModel, options: Options) -> None:
        self._prices = Prices(lifted.table, costs, options)
        self._forbidden = frozenset(options.forbid_ops)
        self._terms = terms = lifted.table.terms
        self._roots = [term.eclass.id for term in lifted.roots]
        self.offers: list[Offer] = []
        self._baseline: dict[int, int] = {}
        self._has_scans = lifted.table.census[STEP] > 0
        self._misfused = misfused(lifted)
        self._decided = {term.eclass for term in terms if term.wins and not term.loses}
        for term in terms:
            if term.is_loaded and not term.is_duplicate:
                self._offer(term)

    def solve(self, byte_price: float, deadline: float | None) -> tuple[list[Offer], bool]:
        """The cheapest choice, inputs first, and whether time ran out."""
        nodes = [
            extract.ENode(o.eclass, o.children, o.cost + o.bias + byte_price * o.stored_bytes)
            for o in self.offers
        ]
        problem = extract.Problem(nodes, self._roots, self._baseline)
        left = None if deadline is None else max(deadline - time.monotonic(), 0.0)
        found = extract.extract(problem, time_limit=left)
        return [self.offers[index] for index in found.choice.values()], found.timed_out

    def avoid_broken_fusion(self, chosen: list[Offer]) -> bool:
        """Charge for what would break the runtime's fusion in this choice, if anything would."""
        classes = fusion_breakers([term for offer in chosen for term in offer.chain])
        loss = FUSION_SHARE * sum(offer.cost for offer in chosen)
        for offer in self.offers if classes else ():
            if any(term.eclass in classes and term.call.op == "BiasAdd" for term in offer.chain):
                offer.bias += loss
        return bool(classes)

    def _offer(self, term: Term) -> None:
        call, eclass = term.call, term.eclass.id
        children = tuple([x.eclass.id for x in call.inputs + call.controls])
        is_single = len(call.outputs) == len(call.terms) == 1 or bool(call.operation.constant)
        if eclass in children and is_single:
            return
        if not is_single:
            # The outputs share one run of the call, which is a class of its own.
            run = len(self._terms) + call.id
            if run not in self._baseline:
                self._add(Offer(run, children, (), self._prices.alone(call), 0.0))
            self._add(Offer(eclass, (run,), (term,), 0.0, self._bias(term)))
            return
        cost, bias = self._prices.alone(call), self._bias(term)
        stored = _unpadded_bytes(call.operation.constant) if call.operation.constant else 0
        self._add(alone := Offer(eclass, children, (term,), cost, bias, stored))
        for chain, fused in self._prices.fused(term) if children else ():
            self._add(Offer(eclass, _reads(chain), chain, fused, sum(map(self._bias, chain))))
            if len(chain) == 2 and _has_unfused_spelling(term):
                # The runtime fuses the two even where that is slower than running them apart.
                alone.cost = max(alone.cost, fused - self._prices.alone(chain[0].call))

    def _add(self, offer: Offer) -> None:
        # A class's oldest term reads only older ones, so these choices have no cycle.
        self._baseline.setdefault(offer.eclass, len(self.offers))
        self.offers.append(offer)

    def _bias(self, term: Term) -> float:
        call = term.call
        is_beaten = term.loses or (term.eclass in self._decided and not term.wins)
        # Its class is also read outside the loop, where this term cannot be had.
        escapes = self._has_scans and not term.eclass.loop and call.op not in CLOSING and call.loop
        is_unwanted = is_beaten or escapes or term in self._misfused or call.op in self._forbidden
        return (PENALTY if is_unwanted else 0.0) + (NOVELTY if call.source is None else 0.0)


def _has_unfused_spelling(bias: Term) -> bool:
    """Whether the bias can also be subtracted, which no runtime fuses into the layer."""
    return any(term.call.op == "Sub" and term.is_loaded for term in bias.eclass.terms)


def _reads(chain: Chain) -> tuple[int, ...]:
    """The classes that a fused group takes from outside."""
    reads, made = [], set()
    for term in chain:
        call = term.call
        reads += [x.eclass.id for x in call.inputs + call.controls if x.eclass not in made]
        made.add(term.eclass)
    return tuple(reads)
