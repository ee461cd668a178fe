"""read → rewrite → verify → lower → time → write. `rewriting.py` has the second step in full."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from eqsat.breakdown.reporting import profile_for
from eqsat.checking.inputs.keys import check_keys
from eqsat.checking.verify import verified_pairs
from eqsat.errors import InputError, VerificationError
from eqsat.files import Model, check_target, naming, read_model, write_model
from eqsat.files.keras.stored import is_meant_for_keras
from eqsat.forks import fork_safe
from eqsat.graphs.interface import sinks
from eqsat.logs import logging_to
from eqsat.models.weights import checkpoint_bytes
from eqsat.options import Options
from eqsat.paths import RESULT, guarded, uses_settings, will_write
from eqsat.precision.packing import pack_filters
from eqsat.precision.refusing import check_calibration
from eqsat.precision.settings import goal_of
from eqsat.precision.stage import lowered, with_precision
from eqsat.progress import begin, phases, tracked
from eqsat.reports.deciding import with_decision
from eqsat.reports.latency import Tuning
from eqsat.reports.report import Census, Report
from eqsat.reports.requests import RequestOps
from eqsat.resources import naming_shortages
from eqsat.result import Result
from eqsat.rewriting import STAGES, rarely_collecting, rewrite, rules_for
from eqsat.rulebook import known_rules
from eqsat.rulebook.given import given_rules, unused_rules
from eqsat.running.pairing import Pair
from eqsat.running.requests import with_requests
from eqsat.tfapi import GraphDef
from eqsat.tfapi.keras import package_of
from eqsat.tuning.glance import for_timing, glance, race_while_verifying
from eqsat.tuning.tune import tune
from eqsat.verifying import Attempt, callable_alike, verified

log = logging.getLogger(__name__)

NOT_RETIMED = "the fastest form failed verification, and the mended one was not timed"


@naming_shortages()
@tracked("Optimizing")
def run(source: Any, target: Path | None, options: Options, *, is_timed: bool = False) -> Result:
    """A result `is_timed` if a person will read its summary."""
    with guarded() as files:
        with rarely_collecting():
            model = read_model(source, options)
        if target:
            will_write(target, RESULT)
        uses_settings(vars(options))
        if target:
            check_target(model, target, force=options.force)
        start = time.monotonic()
        with logging_to(options.log_file), _naming_errors(source, model), _phases(options):
            # Refuse bad settings at once, and choose the rules.
            check_keys(model, options)
            options, remarks = with_requests(model, options)
            with rarely_collecting():
                goal, known = goal_of(options), known_rules(options.rules)
                if goal:
                    check_calibration(model, goal, options)
                before = _census(model)
            rules, given = rules_for(model, options, known), given_rules(options, known)

            # Rewrite. The steps below may do so again, with other rules, costs or stages.
            watched = [rule.name for of in given.values() for rule in of]
            stages = (*STAGES, *[pack_filters] * options.packs_filters)
            rewritten = partial(rewrite, model, options, stages=stages, watched=watched)
            if options.tune:
                candidate, tuning = tune(model, rules, options, rewritten)
            else:
                candidate, tuning = rewritten(rules), None

            # Verify. If no later step changes the result, the same sessions time it.
            begin("verifying")
            is_final = is_timed and not (goal or tuning)
            race = race_while_verifying(before.bytes, options) if is_final else None
            attempt = verified(model, candidate, options, rewritten, race)
            candidate = attempt.candidate

            # Lower the precision.
            result, precision = candidate.model, None
            if goal:
                begin("lowering")
                result, precision = lowered(result, partial(_paired, model, options), goal, options)

            # Report, and time.
            begin("timing")
            report = _report(model, before, result, attempt, tuning, options)
            report = replace(with_precision(report, precision), request_notes=remarks)
            if is_kept := report.tuning and report.tuning.kept_original:
                unused = dict.fromkeys(given, "Tuning kept the original.")
            else:
                unused = unused_rules(given, rules, candidate.runs, attempt.left_out, options)
            has_raced = report.latency or attempt.raced
            timed = options if has_raced else for_timing(options, report.request.signature)
            if is_timed and not (report.latency or is_kept):
                log.info("timing")
                original, called, calling = callable_alike(model, result, timed, every=False)
                report = glance(original, called, report, calling, attempt.raced)
            report = with_decision(report, model, result, options, candidate.costs.machine)
            report = replace(report, unused_rules=unused, seconds=time.monotonic() - start)

        if target:
            write_model(result, target, force=options.force)
    profiled = partial(_profiled, model, result, report, timed.without_code())
    return Result(result.graph, report, result.notes, files, result, profiled)


def _paired(model: Model, options: Options, result: Model) -> list[Pair]:
    return verified_pairs(*callable_alike(model, result, options))


@fork_safe
def optimize(graph_def: Any, **settings: Any) -> Result:
    """Optimize a GraphDef or a Keras model, which is left as it is.

    The settings are the fields of `Options`.
    """
    options = Options.of(**settings)
    is_keras_file = isinstance(graph_def, str | PathLike) and is_meant_for_keras(Path(graph_def))
    if not (isinstance(graph_def, GraphDef) or package_of(graph_def) or is_keras_file):
        raise InputError(
            f"a GraphDef is needed, or a Keras model, not a {type(graph_def).__name__}"
        )
    return run(graph_def, None, options)


@fork_safe
def optimize_file(source: Any, target: str | PathLike[str] | None, /, **settings: Any) -> Result:
    """Optimize a model on disk or a Keras model, and write the result, if there is a target."""
    if not (isinstance(source, str | PathLike) or package_of(source)):
        raise InputError(f"a path is needed, or a Keras model, not a {type(source).__name__}")
    return run(source, None if target is None else Path(target), Options.of(**settings))


@fork_safe
def _profiled(model: Model, result: Model, report: Report, options: Options) -> dict[str, Any]:
    if change := _change_since(report, model, result):
        return {"not_profiled": change}
    return profile_for(report, *callable_alike(model, result, options, every=False))


def _change_since(report: Report, model: Model, result: Model) -> str | None:
    """The caller still holds both GraphDefs, and the files may be gone by now."""
    for name, kept, census in (
        ("original", model, report.before),
        ("result", result, report.after),
    ):
        try:
            if _census(kept) != census:
                return f"the {name} has been changed since the optimization"
        except (OSError, InputError):
            return f"the files of the {name} can no longer be read"
    return None


def _census(model: Model) -> Census:
    return Census.of(model.graphs, checkpoint_bytes(model))


def _phases(options: Options) -> AbstractContextManager[None]:
    first = {"tuning": 12} if options.tune else {"rewriting": 3}
    lowering = 12 * options.lowers_precision
    return phases(first | {"verifying": 5 * options.verify, "lowering": lowering, "timing": 1})


@contextmanager
def _naming_errors(source: Any, model: Model) -> Iterator[None]:
    name = str(source) if isinstance(source, str | PathLike) else model.name
    try:
        with naming(model):
            yield
    except (InputError, VerificationError) as error:
        if name is None or str(error).startswith((name, model.name or name)):
            raise
        raise type(error)(f"{name}: {error}") from None


@rarely_collecting()
def _report(
    model: Model,
    before: Census,
    result: Model,
    attempt: Attempt,
    tuning: Tuning | None,
    options: Options,
) -> Report:
    after = _census(result)
    if tuning and attempt.left_out:
        tuning = replace(tuning, outcome=NOT_RETIMED, latency=None)
    return Report(
        source=model.name,
        level=options.level,
        objective=options.objective,
        before=before,
        after=after,
        runs=tuple(attempt.candidate.runs),
        sinks=() if options.outputs or model.is_saved_model else tuple(sinks(model.graph)),
        forbidden_left=tuple(op for op in options.forbid_ops if op in after.ops),
        verdict=attempt.verdict,
        left_out=attempt.left_out,
        seconds=0,
        request=RequestOps.of(*callable_alike(model, result, options, every=False)),
        tuning=tuning,
        footprint=attempt.footprint,
        notes=result.notes,
    )
