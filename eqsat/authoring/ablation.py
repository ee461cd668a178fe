"""What each rule set contributes to a model, found by leaving it out."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from eqsat.files import Model
from eqsat.options import Options
from eqsat.progress import counted
from eqsat.reports.latency import Latency
from eqsat.reports.report import Census, cost_of
from eqsat.rewriting import rewrite
from eqsat.running.race import Race, Untimed
from eqsat.tuning.bench import time_models
from rewrites.language import Rule

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Row:
    label: str
    cost: float
    nodes: int
    latency: Latency | None = None
    """Against the result of all the rules; None if it was not timed."""


def ablate(model: Model, rules: Sequence[Rule], options: Options, seconds: float) -> Iterator[Row]:
    """All rules, the original, and all rules but each set that shaped the result.

    Each is timed for `seconds` a session, if that is more than 0 and the model runs.
    """
    full = rewrite(model, options, rules)
    shaped_by = {name for run in full.runs for name in run.rules}

    def row(label: str, variant: Model, cost: float) -> Row:
        nonlocal seconds
        latency = None
        if seconds and variant.graphs != full.model.graphs:
            try:
                (latency,), _ = time_models(full.model, [variant], options, Race(seconds))
            except Untimed as error:
                log.warning("latency is not measured: %s", error)
                seconds = 0
        return Row(label, cost, Census.of(variant.graphs).nodes, latency)

    yield row("all rules", full.model, cost_of(full.runs).after)
    yield row("the original", model, cost_of(full.runs).before)
    sets = sorted({rule.ruleset for rule in rules if rule.name in shaped_by})
    for name in counted("rule set", sets):
        log.info("optimizing without %s", name)
        variant = rewrite(model, options, [rule for rule in rules if rule.ruleset != name])
        yield row(f"without {name}", variant.model, cost_of(variant.runs).after)
