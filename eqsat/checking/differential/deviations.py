"""Telling what the runtime gets wrong from what it only rounds otherwise."""

from collections.abc import Collection
from dataclasses import replace

from eqsat.checking.differential.record import Recording
from eqsat.checking.differential.replay import Mismatch, Noise, Rounding, compare_answers
from eqsat.checking.differential.serving import Served, with_answers
from eqsat.checking.tolerance import Regime, Tolerance, distance
from eqsat.checking.verdict import Misserved
from eqsat.errors import onednn_text
from eqsat.running.flow import Flow
from eqsat.running.session import Failure, Outcome, Subject
from eqsat.tfapi import NodeDef, tf
from rewrites.ops import BLURS, DISCONTINUOUS

NUDGES = 8
"""Each crosses a nearby step only half of the time."""


class Judge:
    """Holds served answers to a recording. `rounding` runs a model that agrees with that."""

    def __init__(self, recording: Recording, subject: Subject, rounding: Rounding) -> None:
        self.recording, self._subject, self.rounding = recording, subject, rounding

    def knowing(self, answers: Served) -> "Judge":
        """With what the recording's own model answers as served."""
        return Judge(with_answers(self.recording, answers), self._subject, self.rounding)

    def unless_alike(self, index: int, answer: Outcome) -> Outcome:
        """The recorded answer in the place of one that agrees with it, so as to hold only one."""
        return answer if self.deviations(index, answer) else self.recording.calls[index].outcome

    def faults(self, index: int, answer: Outcome) -> list[Mismatch]:
        """How the recording's own model is off as served, by more than any rounding would do."""
        found = self.deviations(index, answer)
        for noise in self.rounding.estimates(index, NUDGES) if found else ():
            if not (found := self.deviations(index, answer, jumps=noise)):
                break
        return found

    def mismatch(
        self, answers: Served, tolerance: Tolerance, misserved: Collection[Misserved] = ()
    ) -> Mismatch | None:
        """The first answer that is neither the original's as written nor as served."""
        if tolerance.explicit:  # However tight the user's figures, the runtime may round.
            rounding = self.recording.precision * max(self.recording.typical.values(), default=0)
            tolerance = replace(tolerance, atol=max(tolerance.atol or 0, rounding))
        for onednn, of in answers.items():
            for index, answer in of.items():
                if found := self._mismatch(index, answer, onednn, tolerance, misserved):
                    problem = f"as served with {onednn_text(onednn)}, {found.problem}"
                    return replace(found, problem=problem)
        return None

    def _mismatch(
        self,
        index: int,
        answer: Outcome,
        onednn: bool,
        tolerance: Tolerance,
        misserved: Collection[Misserved],
    ) -> Mismatch | None:
        call = self.recording.calls[index]
        # The runtime does fast math of its own: its fused Relu, for one, turns a NaN into 0.
        standards = [(call.outcome, replace(tolerance, level=3))]
        if onednn in call.served:
            standards.append((call.served[onednn], replace(tolerance, level=2)))

        def first(*noise: Noise) -> Mismatch | None:
            found = [
                compare_answers(self.recording, index, want, answer, allowed, *noise)[0]
                for want, allowed in standards
            ]
            return found[0][0] if all(found) else None

        if answer is call.outcome or not (found := first()):
            return None
        jumps = drift = self._drift(call.entry, misserved)
        amplifies = _amplifies_rounding(self._subject.flows[call.entry])
        for noise in self.rounding.estimates(index, NUDGES):
            if amplifies:
                jumps = {key: max(size, drift.get(key, 0)) for key, size in noise.items()}
            if not (found := first(noise, jumps)):
                break
        return found

    def deviations(self, index: int, answer: Outcome, jumps: Noise | None = None) -> list[Mismatch]:
        """From the recorded answer, beyond what the runtime's fast math may do."""
        want = self.recording.calls[index].outcome
        if answer is want:
            return []
        return compare_answers(self.recording, index, want, answer, Tolerance(3), jumps=jumps)[0]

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
                for found in self.deviations(index, served):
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
    return any(flow.op(value) in BLURS for value in flow.behind(steps))
