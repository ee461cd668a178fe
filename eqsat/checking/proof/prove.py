"""Proving two models equal: by lifting both into one e-graph, and rewriting until they meet."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from eqsat.checking.proof.joint import SECOND, Joint, join
from eqsat.checking.verdict import Verdict
from eqsat.egraph.apply.saturate import Saturator
from eqsat.egraph.lift.graph import lift
from eqsat.egraph.terms.enodes import Firing
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.graphs.names import Edge
from eqsat.graphs.runs import Run
from eqsat.options import Options
from eqsat.rewriting import STAGES, rewrite
from eqsat.rulebook import select_rules
from eqsat.running.pairing import Pair
from eqsat.running.session import Subject
from eqsat.stages.callees import optimize_callees
from eqsat.stages.context import Stage
from eqsat.stages.preparing import freeze, inline
from rewrites.language import EXACT, Rule
from rewrites.registry import built_in_rules

SECONDS = 60
"""The search for a proof is given up after this long."""
MINIMIZED_NODES = 200
"""Up to this size, the rules that a proof can do without are weeded out one by one."""


class Prover:
    """Tries proofs for one pair. A verdict is "proved"; None says nothing about the models."""

    def __init__(self, pair: Pair, level: int) -> None:
        self._pair, self._options = pair, Options(level=level)
        self._first, self._second = _flattened(pair.first), _flattened(pair.second)
        self.joints = _joints(self._first, self._second)
        self._deadline = 0.0

    @property
    def notes(self) -> tuple[str, ...]:
        """What any proof for this pair assumes."""
        assumed = sorted({op for joint in self.joints for op in joint.custom_ops})
        notes = (f"{op} was taken to give equal results on equal inputs" for op in assumed)
        return (*self._pair.notes, *notes)

    def prove(self) -> Verdict | None:
        if self._meet(self.joints, []) is not None:
            return self._verdict([])
        if not self.joints:
            return None
        trusted = set(built_in_rules())  # An installed package must not vouch for a model.
        rules = [rule for rule in select_rules(self._options) if rule in trusted]
        self._deadline = time.monotonic() + SECONDS
        is_small = sum(len(joint.graph.node) for joint in self.joints) <= MINIMIZED_NODES
        attempts = [self._by_saturation, self._by_extraction]
        for attempt in attempts if is_small else attempts[::-1]:
            if (used := attempt(rules)) is not None:
                for rule in sorted(used, key=lambda rule: -rule.numerics) if is_small else ():
                    fewer = attempt([r for r in used if r is not rule]) if rule in used else None
                    used = used if fewer is None else fewer
                return self._verdict(used)
        return None

    def _by_saturation(self, rules: Sequence[Rule]) -> list[Rule] | None:
        return self._meet(self.joints, rules)

    def _by_extraction(self, rules: Sequence[Rule]) -> list[Rule] | None:
        """Whether the second model, or its cheapest form, is the cheapest form of the first.

        An e-graph computes weights only once they are extracted, so that saturation alone cannot
        see that the second model holds the very weights that a rule would fold.
        """
        first, used = self._cheapest(self._pair.first, rules)
        if self._meet(_joints(first, self._second), []) is None:
            both_ways = [rule for rule in rules if not rule.rewrite.wins]
            second, more = self._cheapest(self._pair.second, both_ways)
            if self._meet(_joints(first, second), []) is None:
                return None
            used |= more
        return [rule for rule in rules if rule.name in used]

    def _cheapest(self, subject: Subject, rules: Sequence[Rule]) -> tuple[Subject, set[str]]:
        """The optimized subject, and the rules that shaped it."""
        options = replace(self._options, time_limit=max(self._deadline - time.monotonic(), 0))
        result, runs = _rewritten(subject, options, rules, STAGES)
        return _flattened(result), {name for run in runs for name in run.rules}

    def _meet(self, joints: Sequence[Joint], rules: Sequence[Rule]) -> list[Rule] | None:
        """The rules that fired until the halves of each joint graph were equal."""
        firings: list[Firing] = []
        for joint in joints:
            lifted = lift(joint.graph, joint.interface, self._options, {})
            if joint.holds(lifted):
                continue
            saturator = Saturator(lifted.table, rules, self._options, deadline=self._deadline)
            if not rules or not any(joint.holds(lifted) for _ in saturator.tiers()):
                return None
            firings += saturator.saturation.firings
        used = list(dict.fromkeys(firing.rule for firing in firings))
        return None if not joints or any(map(_runs_backwards, firings)) else used

    def _verdict(self, rules: Sequence[Rule]) -> Verdict:
        level = self._options.level
        return Verdict(
            "proved",
            f"equal by the rules of level {level}" if rules else "the same computation",
            rules=tuple(sorted(rule.name for rule in rules)),
            numerics=max((rule.numerics for rule in rules), default=EXACT).name.lower(),
            notes=self.notes,
            proof="e-graph",
        )


def _joints(first: Subject, second: Subject) -> list[Joint]:
    """One for each entry, or none at all."""
    names = [name for name, entry in first.entries.items() if not entry.optional]
    joints = [joint for name in names if (joint := join(first, second, name))]
    return joints if len(joints) == len(names) else []


def _runs_backwards(firing: Firing) -> bool:
    """Whether a rule that holds one way only has found its worse side in the second model."""
    if not firing.rule.rewrite.wins:
        return False
    call = firing.equalities[0][0].call
    seen = {firing}
    while call.source is None and call.firing and call.firing not in seen:
        seen.add(call.firing)
        call = call.firing.equalities[0][0].call
    return call.source is None or call.source.name.startswith(SECOND)


def _flattened(subject: Subject) -> Subject:
    """With calls inlined and a SavedModel's variables frozen, which changes no bit."""
    return _rewritten(subject, Options(level=1), (), (freeze, inline, optimize_callees))[0]


def _rewritten(
    subject: Subject, options: Options, rules: Sequence[Rule], stages: Sequence[Stage]
) -> tuple[Subject, Sequence[Run]]:
    entries = [entry for entry in subject.entries.values() if not entry.optional]
    if not subject.model.is_saved_model:
        inputs = tuple(edge.tensor for entry in entries for edge in entry.feeds.values())
        fetches = [edge for entry in entries for edge in entry.fetches.values()]
        outputs = tuple(edge.tensor if edge.port >= 0 else str(edge) for edge in fetches)
        options = replace(options, inputs=inputs, outputs=outputs)
        found = rewrite(Model(subject.graph), options, rules, stages=stages)
        return replace(subject, graph=found.model.graph), found.runs
    signatures = tuple(entry.signature or "" for entry in entries)
    options = replace(options, signatures=signatures, tags=subject.tags or (), weights="constants")
    try:
        found = rewrite(subject.model, options, rules, stages=stages)
    except InputError:
        return subject, ()  # What cannot be frozen is not proved, and can still be run.
    before = {s.key: s for s in subject.model.signatures if s.tags == subject.tags}
    after = {s.key: s for s in found.model.signatures}

    def moved(edges: Mapping[str, Edge], old: Mapping, new: Mapping) -> dict[str, Edge]:
        names = {Edge.parse(old[key].name): Edge.parse(new[key].name) for key in new}
        return {key: names[edge] for key, edge in edges.items()}

    renamed = {}
    for name, entry in subject.entries.items():
        old, new = before[entry.signature or ""], after[entry.signature or ""]
        feeds = moved(entry.feeds, old.inputs, new.inputs)
        renamed[name] = replace(
            entry, feeds=feeds, fetches=moved(entry.fetches, old.outputs, new.outputs)
        )
    return replace(subject, model=found.model, graph=found.model.graph, entries=renamed), found.runs
