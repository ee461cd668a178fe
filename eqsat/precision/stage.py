"""From the float32 result to the fastest of lower precision that keeps the budget, if any."""

import logging
from dataclasses import replace

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.precision.attempts import Pairing, best_lowered, subject_of
from eqsat.precision.lab import Lab
from eqsat.precision.listing import parts_of
from eqsat.precision.metrics import Best, Named, misfit
from eqsat.precision.noise import scrambled
from eqsat.precision.observing import Observations, observe
from eqsat.precision.refusing import check_runs
from eqsat.precision.requests import calls_of, split
from eqsat.precision.scoring import Measure
from eqsat.precision.sessions import NotLowered
from eqsat.precision.settings import Goal
from eqsat.progress import phases
from eqsat.reports.precision import Precision
from eqsat.reports.report import Report

log = logging.getLogger(__name__)


@phases({"calibrating": 2, "pricing layers": 2, "searching": 5, "trying the plan": 4})
def lowered(wide: Model, pairing: Pairing, goal: Goal, options: Options) -> tuple[Model, Precision]:
    subject = subject_of(wide, pairing)
    check_runs(subject, options)
    lab = Lab(subject, options)
    name = goal.metric.name if isinstance(goal.metric, Named) else None
    record = Precision(goal.precision, goal.budget, bool(goal.metric), [], metric=name)
    try:
        log.info("calibrating")
        seen = observe(lab, lambda session: split(calls_of(goal.requests, lab.subject, session)))
        record = replace(record, unvaried=seen.unvaried)
        measure = _measure(lab, seen, goal)
        return best_lowered(wide, lab, seen, measure, pairing, goal, options, record)
    except NotLowered as reason:
        declined = str(reason)
    parts = parts_of(lab.view, lab.sites, {}, {site.key: declined for site in lab.sites}, "")
    return wide, replace(record, parts=parts, declined=declined)


def _measure(lab: Lab, seen: Observations, goal: Goal) -> Measure:
    metric = goal.metric
    noise = {} if callable(metric) else scrambled(lab, seen)
    measure = Measure(seen.counts, seen.expected, noise, metric)
    has_choices = isinstance(metric, Best) and any(seen.counts.values())
    if isinstance(metric, Named) and seen.counts and not (measure.fitting or has_choices):
        outputs = {
            key: f"{key!r} ({value.dtype}{[*value.shape]})"
            for call, own in seen.expected.items()
            for key, value in own.items()
            if (call.entry, key) in seen.counts
        }
        raise InputError(misfit(metric, [*outputs.values()]))
    if doubt := measure.too_few(seen.held_out, goal.budget):
        raise NotLowered(doubt)
    return measure


def with_precision(report: Report, precision: Precision | None) -> Report:
    """What was found of the float32 result does not hold for a lowered one."""
    if precision is None or precision.declined:
        return replace(report, precision=precision)
    verdict, tuning = report.verdict, report.tuning
    if verdict is not None:
        verdict = replace(verdict, reason=f"{verdict.reason}; in float32, before it was lowered")
    tuning = tuning and replace(tuning, latency=None, kept_original=False)
    return replace(report, precision=precision, verdict=verdict, tuning=tuning, footprint=None)
