"""Applying one rule to a model whatever it costs, and running what comes out."""

from dataclasses import dataclass, replace
from typing import Any

from eqsat.checking.verdict import Verdict
from eqsat.checking.verify import verify
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.rewriting import rewrite
from eqsat.rulebook import known_rules, named, select_rules
from eqsat.rulebook.loading import load_rules
from eqsat.running.sources import load_source
from eqsat.tfapi import GraphDef
from rewrites.language.rules import Numerics

_CLEARING = "identity_removal"
"""Runs beside the rule, since exported graphs have an Identity between any weight and its use."""


@dataclass(frozen=True)
class Forced:
    name: str
    numerics: Numerics
    graph: GraphDef
    verdict: Verdict | None
    """None if the rule did not fire."""
    fault: str | None


def force_rule(graph: Any, rule: Any, options: Options) -> Forced:
    """The verdict comes from running alone: a proof could use the very rule that is on trial."""
    model = load_source(graph, options)
    if not isinstance(model, Model):
        raise InputError("a rule is tried on a GraphDef or a file, not on a function")
    if isinstance(rule, str):
        known = known_rules(options.rules)
        wanted = named([rule], known)
        name, tried = rule, [r for r in known if r in wanted]
    else:
        tried = load_rules([rule])
        name = ", ".join(r.name for r in tried)
    if not tried:
        raise InputError(f"{rule!r} stands for no rule")
    names, numerics = {r.name for r in tried}, max(r.numerics for r in tried)
    options = replace(options, level=max(r.level for r in tried))
    rules = [r for r in select_rules(replace(options, only=(_CLEARING,))) if r.name not in names]
    rules += [replace(r, rewrite=r.rewrite.one_way()) for r in tried]
    found = rewrite(model, replace(options, weights="constants"), rules)
    result, runs = found.model, found.runs
    faults = (cause for run in runs for n, cause in run.faults.items() if n in names)
    has_fired = any(names & run.fired.keys() for run in runs)
    options = replace(options, level=int(numerics))
    verdict = verify(model, result, options).verdict if has_fired else None
    return Forced(name, numerics, result.graph, verdict, next(faults, None))
