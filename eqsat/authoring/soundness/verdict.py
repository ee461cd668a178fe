"""What the check of a rule has found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from eqsat.authoring.soundness.evaluation import Evaluation, formula, numbers
from eqsat.authoring.soundness.trial import Finding
from rewrites.language import Rule


@dataclass(frozen=True)
class RuleVerdict:
    """True if the rule has passed."""

    rule: Rule
    status: Literal["passed", "wrong", "untested"]
    reason: str
    counterexample: tuple[str, ...] = ()
    """Its lines, for a person to read."""
    feeds: Mapping[str, np.ndarray] | None = None

    def __bool__(self) -> bool:
        return self.status == "passed"

    @property
    def headline(self) -> str:
        return f"{self.rule.name} ({self.rule.numerics.name}): {self.reason}"

    def __str__(self) -> str:
        return "\n    ".join([f"{self.status}: {self.headline}", *self.counterexample])


def refuted(rule: Rule, finding: Finding) -> RuleVerdict:
    lines = []
    for x in finding.sketch.fed:
        sizes = ", ".join("?" if size is None else str(size) for size in x.spec.shape or ())
        kind = f"{x.dtype}[{'...' if x.hidden is None else sizes}]"
        value = f" = {numbers(finding.feeds[x.name])}" if finding.feeds else ""
        lines.append(f"{x.name}: {kind}{value}")
    sides = {"original": finding.original}
    sides |= {"result": finding.equality.result} if finding.equality else {}
    for label, term in sides.items():
        outcome = Evaluation(finding.feeds).value(term) if finding.equality else None
        value = f" = {numbers(outcome)}" if isinstance(outcome, np.ndarray) else ""
        lines.append(f"{label + ':':9} {formula(term)}{value}")
    reason = f"the result {finding.problem}" if finding.equality else finding.problem
    return RuleVerdict(rule, "wrong", reason, tuple(lines), finding.feeds)
