"""Building the plans that the search finds, until one holds as served and wins its race."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.precision.finishing import Finisher
from eqsat.precision.forms.sites import Lookup
from eqsat.precision.lab import Lab
from eqsat.precision.menu import worths_of
from eqsat.precision.observing import Observations
from eqsat.precision.scoring import Measure
from eqsat.precision.search import Search
from eqsat.precision.serving import served_score, speedup
from eqsat.precision.sessions import NotLowered
from eqsat.precision.settings import Goal
from eqsat.precision.trials import trying
from eqsat.progress import begin
from eqsat.reports.latency import LEAST_GAIN
from eqsat.reports.precision import BFLOAT16_NEEDS, INT8_NEEDS, Precision
from eqsat.running.pairing import Pair
from eqsat.running.randomness import repeatable
from eqsat.running.session import Subject
from eqsat.stages.context import Stage

log = logging.getLogger(__name__)

ATTEMPTS = 5
BACKING_OFF = 0.95


@dataclass(frozen=True)
class Source:
    """What this stage needs of the optimization around it."""

    rewrite: Callable[[Stage], Model]
    """Optimizes the original again, with this stage to lower it."""
    pairs: Callable[[Model], list[Pair]]
    """The original and a result, for each MetaGraph."""

    def subject(self, result: Model) -> Subject:
        pair, *others = self.pairs(result)
        if others:
            raise InputError("a lower precision is for one MetaGraph; choose it with --tags")
        return repeatable(pair.second)


def best_lowered(
    lab: Lab,
    seen: Observations,
    measure: Measure,
    source: Source,
    goal: Goal,
    options: Options,
    record: Precision,
) -> tuple[Model, Precision]:
    held_out = seen.held_out
    expected = {call: seen.expected[call] for call in held_out}
    judged = {call.entry for call in held_out}
    begin("pricing layers")
    if not (worths := worths_of(lab, seen, goal, options)):
        raise NotLowered(_why_none(lab, goal))
    tables = frozenset(site.key for site in lab.sites if isinstance(site, Lookup))
    with trying(lab, worths) as trial:
        search = Search(trial, worths, seen, measure, goal)
        load, without, reason = 1.0, frozenset[str](), "no lower precision is within the budget"
        fallbacks = [tables, frozenset(worths) - tables]
        for _ in range(ATTEMPTS):
            begin("searching")
            if not (plan := search.plan(load, without)):
                break
            begin("trying the plan")
            log.info("lowering %d sites", len(plan))
            finisher = Finisher(plan, judged)
            model = source.rewrite(finisher.lower)
            found = replace(record, parts=finisher.parts, unmeasured=list(finisher.unmeasured))
            used = {p.precision.partition(",")[0] for p in found.lowered if p.kind != "table"}
            needs = [INT8_NEEDS] * ("int8" in used) + [BFLOAT16_NEEDS] * ("bfloat16" in used)
            found = replace(found, needs=needs)
            if not found.lowered:
                raise NotLowered(
                    f"no request fits {', '.join(finisher.unmeasured) or 'its layers'}"
                )
            subject = source.subject(model)
            served = served_score(lab.subject, subject, expected, measure, goal.budget)
            if (over := served.load(goal.budget)) > 1:
                load = min(search.load(plan) / over, load) * BACKING_OFF
                continue
            found = replace(found, error=served.error, held_out=len({c.name for c in held_out}))
            if options.cpu_features or options.objective == "size":
                return model, found
            log.info("timing against float32")
            ratio = speedup(lab.subject, subject, held_out, options.threads)
            shrinks = not tables.isdisjoint(plan)
            if ratio > (1 / LEAST_GAIN if shrinks else LEAST_GAIN):
                return model, replace(found, speedup=ratio)
            if not without:
                reason = f"the best lower precision within the budget is {ratio:.2f} times as fast"
                reason += "; --objective size takes it all the same" * shrinks
            if not fallbacks or not (without or (shrinks and plan.keys() - tables)):
                break
            without = fallbacks.pop()  # First the tables alone, and then the layers.
    raise NotLowered(reason)


def _why_none(lab: Lab, goal: Goal) -> str:
    if not lab.sites:
        return "no layer or table has constant float32 weights outside loops and branches"
    if not lab.free:
        return "each layer and table leads to an integer or holds a position, which stay exact"
    if goal.precision == "bfloat16" and not goal.has_bfloat16:
        if goal.costs.machine.named_features:
            return "the CPU of --cpu-features has no bfloat16, which is avx512_bf16 or amx_bf16"
        return "the CPU has no bfloat16; --cpu-features names another"
    return "no layer is faster in a lower precision"
