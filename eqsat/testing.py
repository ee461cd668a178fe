"""Assertions for tests that guard a model or a rule."""

from dataclasses import replace
from typing import Any, Literal

from eqsat.authoring.soundness.search import GRAPHS, check_rule
from eqsat.checking.equivalence import check_equivalence, save_reference
from eqsat.checking.verdict import Verdict
from eqsat.checking.verify import verify
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.rewriting import rewrite
from eqsat.rulebook import known_rules, named, select_rules
from eqsat.rulebook.loading import load_rules
from eqsat.running.requests import with_requests
from eqsat.running.sources import load_source
from eqsat.tfapi import GraphDef
from rewrites.language import Rule

__all__ = ["assert_equivalent", "assert_rewrites", "assert_sound", "save_reference"]

_CLEARING = "identity_removal"
"""Runs beside a rule, since exported graphs have an Identity between any weight and its use."""


def assert_equivalent(
    a: Any, b: Any, *, require: Literal["tested", "proved"] = "tested", **settings: Any
) -> Verdict:
    """Fail unless `b` was shown to be equivalent to `a`; the settings are `check_equivalence`'s.

    A check that could show nothing fails too. The error's `verdict` holds the counterexample.
    """
    __tracebackhide__ = True
    if require not in ("tested", "proved"):
        raise InputError(f"require must be 'tested' or 'proved', not {require!r}")
    verdict = check_equivalence(a, b, **settings)
    if not verdict:
        raise _VerdictError(str(verdict), verdict)
    if require == "proved" and verdict.status != "proved":
        raise _VerdictError(f"a proof is required, but the models were only {verdict}", verdict)
    return verdict


def assert_sound(*rules: Any, graphs: int = GRAPHS, seed: int = 0) -> None:
    """Fail unless each rule passes `eqsat rules check`. Takes rules, passes, modules and paths."""
    __tracebackhide__ = True
    verdicts = [check_rule(rule, graphs=graphs, seed=seed) for rule in load_rules(rules)]
    if not verdicts:
        raise InputError("assert_sound was given no rule")
    if not all(verdicts):
        raise AssertionError("\n".join(str(verdict) for verdict in verdicts if not verdict))


def assert_rewrites(graph: Any, rule: Any, *, fires: bool = True, **settings: Any) -> GraphDef:
    """Fail unless the rule fires on the graph, and running its result bears out its numerics.

    The result is taken whatever it costs, and returned. With `fires=False` the rule must leave
    the graph alone. A name stands for a built-in rule or rule set; the settings are `optimize`'s.
    """
    __tracebackhide__ = True
    options = Options.of(**settings)
    model = load_source(graph, options)
    if not isinstance(model, Model):
        raise InputError("a rule is tried on a GraphDef or a file, not on a function")
    options, _ = with_requests(model, options)
    label, tried = _rules_of(rule, options)
    subject, names = f"rule {label!r}", {r.name for r in tried}
    options = replace(options, level=max(r.level for r in tried))
    rules = [r for r in select_rules(replace(options, only=(_CLEARING,))) if r.name not in names]
    rules += [replace(r, rewrite=r.rewrite.one_way()) for r in tried]
    found = rewrite(model, replace(options, weights="constants"), rules)
    if faults := [cause for run in found.runs for n, cause in run.faults.items() if n in names]:
        raise AssertionError(f"{subject} failed {faults[0]}")
    has_fired = any(names & run.fired.keys() for run in found.runs)
    if fires and not has_fired:
        raise AssertionError(f"{subject} did not fire; `eqsat explain --rule` says why")
    if has_fired and not fires:
        raise AssertionError(f"{subject} fired, where it must not")
    if has_fired:
        # By running alone: a proof could use the very rule that is on trial.
        numerics = max(r.numerics for r in tried)
        verdict = verify(model, found.model, replace(options, level=int(numerics))).verdict
        if not verdict:
            message = f"{subject} claims {numerics.name}, but its result is {verdict}"
            raise _VerdictError(message, verdict)
    return found.model.graph


def _rules_of(rule: Any, options: Options) -> tuple[str, list[Rule]]:
    """What to call it, and the rules that it stands for."""
    if isinstance(rule, str):
        known = known_rules(options.rules)
        label, rules = rule, sorted(named([rule], known), key=known.index)
    else:
        rules = load_rules([rule])
        label = ", ".join(r.name for r in rules)
    if not rules:
        raise InputError(f"{rule!r} stands for no rule")
    return label, rules


class _VerdictError(AssertionError):
    def __init__(self, message: str, verdict: Verdict) -> None:
        super().__init__(message)
        self.verdict = verdict
