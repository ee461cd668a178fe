"""A counterexample made as small and as plain as it can be, and the verdict that shows it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from eqsat.authoring.soundness.evaluation import Evaluation, formula, numbers
from eqsat.authoring.soundness.sketch import Input, Sketch
from eqsat.authoring.soundness.trial import Finding
from eqsat.authoring.soundness.variations import reranked, resized, retyped, sizes_in
from eqsat.authoring.verdict import RuleVerdict, Status
from rewrites.language import DType, Rule

MAX_TRIES, MAX_ELEMENTS = 80, 24


def shrunk(finding: Finding, attempt: Callable[[Sketch], Finding | None]) -> Finding:
    """`attempt` looks for a fault in a sketch."""
    tried = {finding.sketch.key}
    pending = _simpler(finding.sketch)
    while len(tried) < MAX_TRIES and (sketch := next(pending, None)):
        if sketch.key not in tried:
            tried.add(sketch.key)
            if smaller := attempt(sketch):
                finding, pending = smaller, _simpler(sketch)
    return _with_plain_values(finding)


def _simpler(sketch: Sketch) -> Iterator[Sketch]:
    inputs = sketch.every(Input)
    yield sketch.changed(Input, lambda x: replace(x, hidden=frozenset()))
    for dtype in dict.fromkeys(x.dtype for x in inputs):
        yield retyped(sketch, dtype, DType("float32"))
    yield sketch.changed(Input, lambda x: reranked(x, x.shape[1:]))
    for old in reversed(sizes_in(sketch)):
        for new in (size for size in (1, 2) if size < old or not old):
            yield from resized(sketch, old, new)
    yield from (sketch.swapped(x, reranked(x, x.shape[1:])) for x in inputs)


def _with_plain_values(finding: Finding) -> Finding:
    """Each element becomes 1, 0, -1 or a number of one digit, if the rule stays wrong."""
    if not (equality := finding.equality):
        return finding
    for name, value in finding.feeds.items():
        if value.dtype.kind in "Ob":
            continue
        for at in range(min(value.size, MAX_ELEMENTS)):
            own = value.flat[at]
            rounded = [float(f"{float(own):.0e}")] if value.dtype.kind == "f" else []
            for plain in (1, 0, *([] if value.dtype.kind == "u" else [-1]), *rounded):
                feeds = finding.feeds | {name: finding.feeds[name].copy()}
                with np.errstate(over="ignore"):
                    feeds[name].flat[at] = plain
                if problem := equality.problem(feeds, finding.flavour):
                    finding = replace(finding, feeds=feeds, problem=problem)
                    break
    return finding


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
