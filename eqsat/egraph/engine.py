"""Optimizing one flat graph: lift, saturate, extract, emit."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from eqsat.costs import CostModel
from eqsat.egraph.apply.credit import shaping
from eqsat.egraph.apply.saturate import Saturation, Saturator, StopReason, regroups
from eqsat.egraph.emit.edges import wire
from eqsat.egraph.emit.nodes import emit
from eqsat.egraph.emit.outline import outline
from eqsat.egraph.lift.graph import Lifted, lift
from eqsat.egraph.select.prices import Frames, Prices, original_cost
from eqsat.egraph.select.selection import Selection, select
from eqsat.egraph.terms.enodes import Firing, Term
from eqsat.files import Model, write_model
from eqsat.graphs.encoding import has_many_weights
from eqsat.graphs.interface import Interface
from eqsat.graphs.runs import Cost, Run
from eqsat.ops.rounding import amplifies
from eqsat.options import Options
from eqsat.progress import begin, phases
from eqsat.tfapi import GraphDef
from rewrites.language import Declined, Phase, Rule
from rewrites.xla import without_xla

log = logging.getLogger(__name__)

Examples = Mapping[str, np.ndarray]


class Witness(Protocol):
    """Is told what the engine does with each graph."""

    def tried(self, rule: Rule, root: Term, outcome: Firing | Declined) -> None: ...

    def extracted(self, lifted: Lifted, saturation: Saturation, selection: Selection) -> None: ...


@dataclass
class Engine:
    """Optimizes each graph of a model with the same settings, and keeps a record of each run."""

    rules: Sequence[Rule]
    costs: CostModel
    options: Options
    deadline: float | None = None
    witness: Witness | None = None
    watched: Collection[str] = ()
    """The rules whose reasons for declining are kept, which slows matching."""
    runs: list[Run] = field(default_factory=list)

    def __call__(
        self, graph: GraphDef, interface: Interface, examples: Examples, frames: Frames = None
    ) -> tuple[GraphDef, Run]:
        """The cheapest form, and the last run that it took."""
        rules = self.rules
        if not self.frees_from_xla(interface):
            rules = [rule for rule in rules if rule.ruleset != without_xla.name]
        others = [rule for rule in rules if not regroups(rule)]
        stops = [Phase.COLUMNS] * (not has_many_weights(graph)) + [Phase.REGROUPING]
        result, is_cleared, stop = self._run(graph, interface, examples, frames, rules, stops)
        again = interface.rerun
        if stop == Phase.COLUMNS:
            fresh, stops = replace(again, repeating=interface.repeating), [Phase.REGROUPING]
            result, is_cleared, stop = self._run(result, fresh, examples, frames, rules, stops)
        if stop:
            result, is_cleared, _ = self._run(result, again, examples, frames, others)
        is_due = is_cleared and self.rules and self.runs[-1].stop_reason == StopReason.SATURATED
        if is_due and not has_many_weights(result):
            result, *_ = self._run(result, again, examples, frames, others)
        return result, self.runs[-1]

    def frees_from_xla(self, interface: Interface) -> bool:
        """Whether the rules that replace what only XLA runs apply to this graph."""
        is_wanted = not interface.is_compiled and self.options.target != "xla"
        return is_wanted and any(rule.ruleset == without_xla.name for rule in self.rules)

    def cost_of(self, graph: GraphDef, interface: Interface, examples: Examples) -> float:
        """As it is."""
        table = lift(graph, interface, self.options, examples).table
        return original_cost(table, self.costs, self.options)

    @phases({"saturating": 3, "extracting": 2})
    def _run(
        self,
        graph: GraphDef,
        interface: Interface,
        examples: Examples,
        frames: Frames,
        rules: Sequence[Rule],
        stops: Collection[int] = (),
    ) -> tuple[GraphDef, bool, int | None]:
        """The result, whether it lacks something that stood in the rules' way, and the phase
        of `stops` with which it has ended, if any."""
        lifted = lift(graph, interface, self.options, examples)
        before = original_cost(lifted.table, self.costs, self.options)
        counted = original_cost(lifted.table, self.costs, self.options, frames) if frames else 0
        declined: dict[str, str] = {}
        saturation, stop, early = self._saturate(lifted, rules, stops, declined)
        begin("extracting")
        log.info("extracting from %d e-nodes", saturation.growth[-1])
        after = early or select(lifted, self.costs, self.options, self.deadline)
        estimate = Cost(before, after.cost)
        if frames:
            prices = Prices(lifted.table, self.costs, self.options, frames)
            estimate = Cost(counted, prices.total(after.chains.values()))
        steps = wire(lifted, after, keeps_bits=self.options.level < 2)
        result = emit(lifted, steps)
        chosen = [term for chain in after.chains.values() for term in chain]
        used = shaping(saturation.firings, chosen)
        run = Run(
            origin=interface.origin,
            cost_before=before,
            cost_after=after.cost,
            estimate=estimate,
            rules=Counter(firing.rule.name for firing in used),
            fired=Counter(firing.rule.name for firing in saturation.firings),
            outline=outline(lifted, steps, result, used),
            stop_reason=str(StopReason.TIME_LIMIT if after.timed_out else saturation.stop_reason),
            growth=saturation.growth,
            backed_off=saturation.backed_off,
            faults=saturation.faults,
            declined=declined,
        )
        self.runs.append(run)
        may_round = self.options.level > 1
        is_cleared = _frees_waiting(lifted, result) or (may_round and _drops_step(lifted, result))
        if self.witness:
            self.witness.extracted(lifted, saturation, after)
        else:
            lifted.table.close()
        return result, is_cleared, stop

    def _saturate(
        self,
        lifted: Lifted,
        rules: Sequence[Rule],
        stops: Collection[int],
        declined: dict[str, str],
    ) -> tuple[Saturation, int | None, Selection | None]:
        """It ends early, with the cheapest form so far, if a phase of `stops` has shaped that.

        Many rules go by how the graph as written reads a value, and must see it written anew.
        And three quarters of a model of feature columns are dead by then, but would be matched.
        """

        def tried(rule: Rule, root: Term, outcome: Firing | Declined) -> None:
            if self.witness:
                self.witness.tried(rule, root, outcome)
            if isinstance(outcome, Declined) and rule.name in self.watched:
                declined.setdefault(rule.name, f"at node {root.eclass.name!r}: {outcome}")

        options, observer = self.options, tried if self.witness or self.watched else None
        saturator = Saturator(
            lifted.table,
            rules,
            options,
            deadline=self.deadline,
            observer=observer,
            is_screened=not self.witness,
        )
        for priority in (tiers := saturator.tiers()):
            if options.debug:
                best = select(lifted, self.costs, options, self.deadline)
                name = f"graph{len(self.runs)}-priority{priority:03}.pb"
                write_model(Model(emit(lifted, wire(lifted, best))), options.debug / name)
            if priority in stops and (found := self._shaped_by(priority, lifted, saturator)):
                tiers.close()
                return saturator.saturation, priority, found
        return saturator.saturation, None, None

    def _shaped_by(self, priority: int, lifted: Lifted, saturator: Saturator) -> Selection | None:
        def has_phase(firings: Sequence[Firing]) -> bool:
            return any(f.rule.is_built_in and f.rule.priority == priority for f in firings)

        firings = saturator.saturation.firings
        if saturator.saturation.stop_reason != StopReason.SATURATED or not has_phase(firings):
            return None
        best = select(lifted, self.costs, self.options, self.deadline)
        used = shaping(firings, [term for chain in best.chains.values() for term in chain])
        return best if has_phase(used) else None


def _frees_waiting(lifted: Lifted, result: GraphDef) -> bool:
    """Whether a node has lost the control edges that hid it from the patterns."""
    hidden = lifted.calls.keys() & _waiting(lifted.graph)
    return bool(hidden and hidden - _waiting(result))


def _drops_step(lifted: Lifted, result: GraphDef) -> bool:
    """Whether an op such as Floor is gone, for whose sake a value had to keep its last bit."""
    steps = {
        name
        for name, call in lifted.calls.items()
        if call.operation.amplifies
        and any(x.eclass.must_be_exact and not x.eclass.facts.constant for x in call.inputs)
    }
    return bool(steps and steps - {node.name for node in result.node if amplifies(node)})


def _waiting(graph: GraphDef) -> set[str]:
    waiting = (node for node in graph.node if node.input and node.input[-1].startswith("^"))
    return {node.name for node in waiting if node.op not in ("Const", "NoOp")}
