"""Telling what the runtime gets wrong from what it only rounds otherwise."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache

from eqsat.checking.differential.record import Recording
from eqsat.checking.differential.replay import Mismatch, rounding_noise
from eqsat.checking.differential.serving import Answers
from eqsat.checking.tolerance import Regime, Tolerance, compare, distance
from eqsat.checking.verdict import Misserved, settings_text
from eqsat.running.flow import Flow
from eqsat.running.session import Failure, Outcome, Session, Subject
from eqsat.tfapi import NodeDef, tf
from rewrites.ops import BLURS, DISCONTINUOUS

NUDGES = 8
"""Each crosses a nearby step only half of the time."""

Noise = Mapping[str, float]


class Judge:
    """Holds served answers to a recording. `written` runs a model that agrees with that."""

    def __init__(self, recording: Recording, subject: Subject, written: Session) -> None:
        self.recording, self._subject, self._written = recording, subject, written
        self._noise = cache(rounding_noise(recording, written, NUDGES))

    def of(self, recording: Recording) -> "Judge":
        """For the same calls, served in another way."""
        return Judge(recording, self._subject, self._written)

    def is_off(self, index: int, answer: Outcome) -> bool:
        outcome = self.recording.calls[index].outcome
        return answer is not outcome and any(self._mismatches(index, outcome, answer, Tolerance(3)))

    def unless_alike(self, index: int, answer: Outcome) -> Outcome:
        """The recorded answer in the place of one that agrees with it, so as to hold only one."""
        return answer if self.is_off(index, answer) else self.recording.calls[index].outcome

    def faults(self, index: int, answer: Outcome) -> list[Mismatch]:
        """How the recording's own model is off as served, by more than any rounding would do."""
        if not self.is_off(index, answer):
            return []
        outcome = self.recording.calls[index].outcome
        return [*self._mismatches(index, outcome, answer, Tolerance(3), jumps=self._noise(index))]

    def mismatch(
        self, answers: Answers, onednn: bool, tolerance: Tolerance, misserved: Collection[Misserved]
    ) -> Mismatch | None:
        """The first answer that is neither the original's as written nor as served."""
        recording = self.recording
        if tolerance.explicit:  # However tight the user's figures, the runtime may round.
            rounding = recording.precision * max(recording.typical.values(), default=0)
            tolerance = replace(tolerance, atol=max(tolerance.atol or 0, rounding))
        for index, answer in answers.items():
            call = recording.calls[index]
            if answer is call.outcome:
                continue
            # The runtime does fast math of its own: its fused Relu, for one, turns a NaN into 0.
            standards = [(call.outcome, replace(tolerance, level=3))]
            if onednn in call.served:
                standards.append((call.served[onednn], replace(tolerance, level=2)))
            if self._first(index, answer, standards) is None:
                continue
            noise, jumps = self._noise(index), self._drift(call.entry, misserved)
            if _amplifies_rounding(self._subject.flows[call.entry]):
                jumps = {key: max(size, jumps.get(key, 0)) for key, size in noise.items()}
            if found := self._first(index, answer, standards, noise, jumps):
                problem = f"as served with {settings_text([onednn])}, {found.problem}"
                return replace(found, problem=problem)
        return None

    def _first(
        self,
        index: int,
        answer: Outcome,
        standards: list[tuple[Outcome, Tolerance]],
        noise: Noise | None = None,
        jumps: Noise | None = None,
    ) -> Mismatch | None:
        found = [
            next(self._mismatches(index, want, answer, tolerance, noise, jumps), None)
            for want, tolerance in standards
        ]
        return found[0] if all(found) else None

    def _mismatches(
        self,
        index: int,
        want: Outcome,
        got: Outcome,
        tolerance: Tolerance,
        noise: Noise | None = None,
        jumps: Noise | None = None,
    ) -> Iterator[Mismatch]:
        """An output may move by all of its `jumps`, and by a limited part of its `noise`."""
        call = self.recording.calls[index]
        if isinstance(got, Failure) or isinstance(want, Failure):
            if not isinstance(got, Failure):
                yield Mismatch(index, "only the first model fails")
            elif not isinstance(want, Failure):
                yield Mismatch(index, f"only the second model fails: {got.message}")
            return
        tolerance = replace(tolerance, precision=self.recording.precision)
        for key in want:
            jump = (jumps or {}).get(key, 0)
            if key not in got:
                yield Mismatch(index, f"output {key!r} has no value in the second model", key)
            elif jump < math.inf:
                found = compare(
                    want[key],
                    got[key],
                    tolerance,
                    Regime.HUGE if jump else call.probe.regime,
                    typical=self.recording.typical.get((call.entry, key), 0),
                    noise=max(jump, (noise or {}).get(key, 0)),
                )
                if found.problem:
                    yield Mismatch(index, f"output {key!r} {found.problem}", key, found.error)

    def _drift(self, entry: str, misserved: Collection[Misserved]) -> Noise:
        """How far the runtime's rounding moves the original itself, where that is noticed."""
        signature = self._subject.entries[entry].signature
        wrong = {key for m in misserved if m.signature == signature for key in m.outputs}
        drift: dict[str, float] = {}
        for index, call in enumerate(self.recording.calls):
            is_usual = call.entry == entry and call.probe.regime is Regime.ORDINARY
            for served in call.served.values() if is_usual else ():
                if isinstance(served, Failure) or isinstance(call.outcome, Failure):
                    continue
                for found in self._mismatches(index, call.outcome, served, Tolerance(3)):
                    if (key := found.output) and key in served and key not in wrong:
                        moved = 2 * distance(call.outcome[key], served[key])
                        drift[key] = max(drift.get(key, 0), moved)
        return drift


def has_steps(node: NodeDef) -> bool:
    """Whether a last digit of its input can decide its result."""
    truncates = node.op == "Cast" and not tf.as_dtype(node.attr["DstT"].type).is_floating
    quantizes = "quant" in node.op.lower()
    return node.op in DISCONTINUOUS or truncates or quantizes or "NonMaxSuppression" in node.op


def _amplifies_rounding(flow: Flow) -> bool:
    """Whether a step follows an op whose last digits the runtime is free to choose."""
    steps = [site for site, node in flow.nodes.items() if has_steps(node)]
    return any(node and node.op in BLURS for node in map(flow.node, flow.behind(steps)))
