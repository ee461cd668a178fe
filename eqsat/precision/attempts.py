"""Building the plans that the search finds, until one holds as served and wins its race."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import sqrt

from eqsat.errors import InputError, number_of
from eqsat.files import Model
from eqsat.options import Options
from eqsat.precision.finishing import Finisher
from eqsat.precision.forms import halves, kernels
from eqsat.precision.forms.sites import Lookup
from eqsat.precision.lab import Lab
from eqsat.precision.listing import parts_of
from eqsat.precision.menu import Offers
from eqsat.precision.observing import Observations
from eqsat.precision.scoring import Measure
from eqsat.precision.search import Search
from eqsat.precision.serving import served_score, speedup
from eqsat.precision.sessions import NotLowered
from eqsat.precision.settings import Goal
from eqsat.precision.weighing import Weighing
from eqsat.progress import begin
from eqsat.reports.latency import LEAST_GAIN
from eqsat.reports.precision import Precision, SitePrecision
from eqsat.running.pairing import Pair
from eqsat.running.randomness import repeatable
from eqsat.running.session import Subject
from eqsat.tfapi import all_nodes

log = logging.getLogger(__name__)

ATTEMPTS = 6
LUCKLESS = 2
"""So many may miss half by chance, as where a few requests carry the error."""
FIRST_LOAD = 0.98
"""Of the budget. The built model rounds a little more than a trial, between its layers."""
BACKING_OFF = 0.95

HARMFUL = "it does too much harm for its gain"
SLOWER = "the model was timed to be no faster for it"


Pairing = Callable[[Model], list[Pair]]
"""Gives the original and a result, for each MetaGraph."""


def subject_of(result: Model, pairing: Pairing) -> Subject:
    pair, *others = pairing(result)
    if others:
        raise InputError("a lower precision is for one MetaGraph; choose it with --tags")
    return repeatable(pair.second)


def best_lowered(
    wide: Model,
    lab: Lab,
    seen: Observations,
    measure: Measure,
    pairing: Pairing,
    goal: Goal,
    options: Options,
    record: Precision,
) -> tuple[Model, Precision]:
    held_out = seen.held_out
    expected = {call: seen.expected[call] for call in held_out}
    begin("pricing layers")
    offers = Offers(lab, seen, goal, options)
    tables = frozenset(
        site.key for site in lab.sites if isinstance(site, Lookup) and not site.layer
    )
    reasons, declined = offers.reasons, "no lower precision is within the budget"
    search = Search(offers, weighing := Weighing(lab, offers, seen, measure, goal.budget))
    load, without = FIRST_LOAD, frozenset[str]()
    fallbacks = [tables, frozenset(offers.menu) - tables]
    if fastest := search.fastest:
        reasons = reasons | dict.fromkeys(fastest, HARMFUL)
    else:
        declined = ""
    for attempt in range(ATTEMPTS if fastest else 0):
        begin("searching")
        if not (plan := search.plan(load, without)):
            break
        begin("trying the plan")
        log.info("lowering %d sites", len(plan))
        own = reasons | {key: SLOWER for key in without if key in fastest}
        finisher = Finisher(plan, offers, own, {call.entry for call in held_out})
        model = finisher.lowered(wide, options, goal.costs)
        found = replace(record, parts=finisher.parts, unmeasured=finisher.unmeasured)
        found = replace(found, needs=_needs(model, found.lowered))
        if not found.lowered:
            raise NotLowered(f"no request fits {', '.join(finisher.unmeasured) or 'its layers'}")
        subject = subject_of(model, pairing)
        served = served_score(lab.subject, subject, expected, measure, goal.budget)
        if (over := served.load(goal.budget)) > 1:
            fitting = min(weighing.load(plan) / over, load)
            load = BACKING_OFF * (sqrt(fitting * load) if attempt < LUCKLESS else fitting)
            weighing.correct(plan, over)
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
            declined = f"the best lower precision within the budget is {ratio:.2f} times as fast"
            declined += "; --objective size takes it all the same" * shrinks
            reasons = reasons | dict.fromkeys(plan, SLOWER)
        if not fallbacks or not (without or (shrinks and plan.keys() - tables)):
            break
        without = fallbacks.pop()  # First the tables alone, and then the layers.
    parts = parts_of(lab.view, lab.sites, {}, reasons, "")
    return wide, replace(record, parts=parts, declined=declined or _why_none(parts))


def _needs(model: Model, lowered: Sequence[SitePrecision]) -> list[str]:
    """Of the server. Tables need nothing."""
    used = {part.precision.partition(",")[0] for part in lowered if part.kind != "table"}
    ops = {node.op for node in all_nodes(*model.graphs)}
    int8 = "AVX-512, or it is hundreds of times as slow" if kernels.PRODUCT in ops else "AVX2"
    is_packed = not ops.isdisjoint((halves.PRODUCT, halves.CONVOLUTION))
    needs = {
        "int8": f"TensorFlow's x86 build with its oneDNN int8 kernels, and a CPU with {int8}",
        "bfloat16": "a CPU with avx512_bf16 or amx_bf16, and oneDNN on, or it is much slower"
        + "; without AVX-512, requests fail" * is_packed,
    }
    return [needs[form] for form in needs if form in used]


def _why_none(parts: Sequence[SitePrecision]) -> str:
    counts = Counter(part.reason for part in parts).most_common()
    causes = (f"for {number_of(count, 'layer')}, {reason}" for reason, count in counts)
    return "; ".join(causes) or "it has no layer or table with float32 weights"
