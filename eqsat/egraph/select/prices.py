"""What terms cost, alone and in the groups that the runtime fuses."""

from collections import Counter
from collections.abc import Iterable, Mapping

from eqsat.costs import CostModel
from eqsat.egraph.select.kernels import Kernels, rounds_of
from eqsat.egraph.select.runtime import Chain, Groups, fusion_breakers
from eqsat.egraph.terms.enodes import AFTER, Call, EClass, Term
from eqsat.egraph.terms.table import TermTable
from eqsat.options import Options
from rewrites.ops import PLACEHOLDERS

FREE = PLACEHOLDERS | {AFTER}

Frames = Mapping[str, int] | None
"""The rounds of v1 loops. Extraction takes them all for typical ones."""

FUSION_SHARE = 0.1
"""About how much slower a graph runs in which nothing is fused."""


class Prices:
    """They hold only while the e-graph stands still."""

    def __init__(
        self, table: TermTable, costs: CostModel, options: Options, frames: Frames = None
    ) -> None:
        ops = {call.op for call in table.made}
        fusions = [f for f in costs.fusions if not any(map(ops.isdisjoint, f.needs))]
        self._costs, self._known = costs, costs.known
        self._groups, self._kernels = Groups(fusions), Kernels()
        self._counts_rounds, self._frames = options.objective == "latency", frames

    def alone(self, call: Call) -> float:
        if call.op in FREE:
            return 0.0
        key = self._kernels.likeness(call)
        if (cost := self._known.get(key)) is None:
            cost = self._known[key] = self._costs.cost(self._kernels.of(call))
        if call.operation.constant:
            return cost + self._costs.byte_cost * call.operation.constant.stored_bytes
        return cost * self._rounds(call)

    def fused(self, last: Term) -> list[tuple[Chain, float]]:
        """Each group that ends in this term, with its cost."""
        found = []
        for entry, parts, chain in self._groups.ending_in(last):
            key = (parts, *[self._kernels.likeness(term.call) for term in chain])
            if key not in self._known:
                kernels = [self._kernels.of(term.call) for term in chain]
                self._known[key] = self._costs.fused_cost(entry, parts, kernels)
            if (cost := self._known[key]) is not None:
                found.append((chain, cost * self._rounds(last.call)))
        return found

    def total(self, chains: Iterable[Chain]) -> float:
        """Of a selection, in which the outputs of a call share one run of it."""
        runs = {chain[-1].call: chain for chain in chains}
        return sum(
            dict(self.fused(chain[-1]))[chain] if len(chain) > 1 else self.alone(call)
            for call, chain in runs.items()
        )

    def _rounds(self, call: Call) -> int:
        return rounds_of(call, self._frames) if self._counts_rounds else 1


def original_cost(
    table: TermTable, costs: CostModel, options: Options, frames: Frames = None
) -> float:
    """Of a graph to which no rule has been applied, so that only fusions leave a choice."""
    prices = Prices(table, costs, options, frames)
    terms = [term for term in table.terms if term.is_loaded]
    calls = dict.fromkeys([term.call for term in terms])
    readers = Counter([x.eclass for call in calls for x in call.inputs + call.controls])
    total, within = 0.0, set[Call]()
    for call in sorted(calls, key=lambda call: -call.id):
        if call in within:
            continue
        longest: Chain = ()
        cost = prices.alone(call)
        if len(call.outputs) == 1 and 0 in call.terms:
            for chain, fused in prices.fused(call.terms[0]):
                if len(chain) > len(longest) and _is_closed(chain, readers):
                    longest, cost = chain, fused
            within.update([term.call for term in longest])
        total += cost
    # A result is shielded from this, but an original is not.
    is_unfused = costs.fears_broken_fusion and bool(fusion_breakers(terms))
    return total * (1 + FUSION_SHARE * is_unfused)


def _is_closed(chain: Chain, readers: Counter[EClass]) -> bool:
    """Whether nothing outside the group reads a value from within it."""
    inside = [x.eclass for term in chain[1:] for x in term.call.inputs]
    return all(readers[term.eclass] == inside.count(term.eclass) for term in chain[:-1])
