"""The verdict on a rule that has a counterexample."""

from typing import Any

import numpy as np

from eqsat.authoring.soundness.evaluation import Evaluation, formula, numbers
from eqsat.authoring.soundness.trial import Finding
from eqsat.authoring.verdict import RuleVerdict, Status
from rewrites.language import Rule


def refutation(rule: Rule, status: Status, finding: Finding) -> RuleVerdict:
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
    inputs = {name: _as_data(value) for name, value in finding.feeds.items()}
    return RuleVerdict.of(rule, status, reason, counterexample=tuple(lines), inputs=inputs)


def _as_data(value: np.ndarray) -> dict[str, Any]:
    """What JSON has no number for is text, which `float` and `complex` read."""

    def plain(x: Any) -> Any:
        if isinstance(x, bytes):
            return x.decode(errors="replace")
        x = x.item() if value.dtype.kind in "biuc" else float(x)
        return repr(x) if isinstance(x, complex) or not np.isfinite(float(x)) else x

    dtype = "string" if value.dtype == object else value.dtype.name
    return {"dtype": dtype, "shape": list(value.shape), "values": list(map(plain, value.flat))}
