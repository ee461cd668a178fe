"""Rewriting a model that has been read, verifying it, and trying again without a guilty rule."""

import gc
import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial

from eqsat.checking.bisection import bisect_guilty, by_suspicion
from eqsat.checking.inputs.keys import check_keys
from eqsat.checking.verdict import Verdict
from eqsat.checking.verify import verified_pairs, verify
from eqsat.costs import CostModel
from eqsat.engine import Engine
from eqsat.errors import UnverifiedError, VerificationError
from eqsat.files import Model
from eqsat.graphs.interface import sinks
from eqsat.models import nested, optimize_model
from eqsat.models.objects.traces import with_methods
from eqsat.models.placement.placer import Placer, has_heavy_filters
from eqsat.models.weights import checkpoint_bytes
from eqsat.ops.targets import TOOLS, lacking_ops
from eqsat.options import Options
from eqsat.precision.settings import goal_of
from eqsat.precision.stage import Source, narrowed, with_precision
from eqsat.reports.report import Census, Report, Run
from eqsat.reports.requests import Request
from eqsat.rulebook import known_rules, select_rules
from eqsat.rulebook.given import Fates, beyond_level, given_rules, unused_rules
from eqsat.running.footprint import Footprint
from eqsat.running.race import Race, Raced, Untimed
from eqsat.tuning.glance import glance, race_while_verifying
from eqsat.tuning.tune import Candidate, Rewrite, tune
from rewrites.language import Numerics, Rule

log = logging.getLogger(__name__)

NOT_RETIMED = "the fastest form failed verification, and the mended one was not timed"

_is_timing = ContextVar("is_timing", default=False)


@dataclass(frozen=True)
class _Attempt:
    candidate: Candidate
    verdict: Verdict | None
    footprint: Footprint | None = None
    raced: Raced | Untimed | None = None

    @property
    def is_wrong(self) -> bool:
        return self.verdict is not None and self.verdict.status == "different"


@contextmanager
def timing() -> Iterator[None]:
    """Within this, a verified result is also timed, since a person will read its summary."""
    token = _is_timing.set(True)
    try:
        yield
    finally:
        _is_timing.reset(token)


def optimized_model(model: Model, options: Options) -> tuple[Model, Report]:
    start = time.monotonic()
    check_keys(model, options)
    goal = goal_of(model, options)
    known = known_rules(options.rules)
    spares_filters = not goal and has_heavy_filters(model, options)  # Narrow ones are light.
    rules = select_rules(options, known, spares_filters=spares_filters)
    given = given_rules(options, known)
    watched = {rule.name for rule in rules} & {r.name for of in given.values() for r in of}
    rewrite = partial(_rewritten, model, options, watched)
    if options.tune:
        candidate, tuning = tune(model, rules, options, rewrite)
    else:
        candidate, tuning = rewrite(rules, CostModel(options)), None
    before = Census.of(model.graphs, checkpoint_bytes(model))
    is_final = _is_timing.get() and not (goal or tuning or options.cpu_features)
    race = race_while_verifying(before.bytes, options) if is_final else None
    attempt, left_out = _verified(model, candidate, options, race), frozenset[str]()
    if attempt.is_wrong:
        attempt, left_out = _without_the_guilty(model, options, rewrite, attempt)
        tuning = tuning and replace(tuning, outcome=NOT_RETIMED, latency=None)
    if options.strict and not attempt.verdict:
        reason = attempt.verdict.reason if attempt.verdict is not None else "verification is off"
        raise UnverifiedError(f"the result is unverified, which strict refuses: {reason}")
    result, precision = attempt.candidate.model, None
    if goal:
        again = partial(rewrite, attempt.candidate.rules, attempt.candidate.costs)
        source = Source(
            lambda wrap: again(wrap).model, lambda m: verified_pairs(*_callable(model, m, options))
        )
        result, precision = narrowed(result, source, goal, options)
    after = Census.of(result.graphs, checkpoint_bytes(result))
    original, called, calling = _callable(model, result, options, every=False)
    report = Report(
        source=model.name,
        level=options.level,
        objective=options.objective,
        before=before,
        after=after,
        runs=tuple(attempt.candidate.runs),
        sinks=() if options.outputs or model.is_saved_model else tuple(sinks(model.graph)),
        forbidden_left=tuple(op for op in options.forbid_ops if op in after.ops),
        verdict=attempt.verdict,
        left_out=tuple(sorted(left_out)),
        seconds=time.monotonic() - start,
        request=Request.of(original, called, calling),
        tuning=tuning,
        footprint=attempt.footprint,
        notes=result.notes,
        lacking_ops=_lacking(model, result, options),
    )
    report = with_precision(report, precision)
    report = replace(report, unused_rules=_unused(given, rules, report, options))
    is_kept = report.tuning and report.tuning.kept_original
    if _is_timing.get() and not (report.latency or is_kept or options.cpu_features):
        log.info("timing")
        report = replace(report, timing=glance(original, called, report, calling, attempt.raced))
    return result, replace(report, seconds=time.monotonic() - start)


def _lacking(model: Model, result: Model, options: Options) -> dict[str, list[str]]:
    """By the name of the target. Who has named a converter has no use for the others."""
    found = lacking_ops(model.graphs, result.graphs)
    targets = [options.target] if options.target in TOOLS else TOOLS
    return {target: ops for target in targets if (ops := found.get(TOOLS[target].name))}


def _unused(
    given: Mapping[str, Sequence[Rule]], rules: Sequence[Rule], report: Report, options: Options
) -> dict[str, str]:
    if report.tuning and report.tuning.kept_original:
        return dict.fromkeys(given, "Tuning kept the original.")
    fates = Fates(
        ran={rule.name for rule in rules},
        used=report.rules,
        fired={name for run in report.runs for name in run.fired},
        declined={name: why for run in report.runs for name, why in run.declined.items()},
        faults=report.faults,
        left_out=report.left_out,
    )
    return unused_rules(given, fates, options)


@contextmanager
def rarely_collecting() -> Iterator[None]:
    """By default Python would spend a third of the time scanning a large graph for garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(2_000_000, 50, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@rarely_collecting()
def _rewritten(
    model: Model,
    options: Options,
    watched: Collection[str],
    rules: Sequence[Rule],
    costs: CostModel,
    wrap: Callable[[nested.Engine], nested.Engine] = lambda engine: engine,
) -> Candidate:
    deadline = None if options.time_limit is None else time.monotonic() + options.time_limit
    engine = Engine(rules, costs, options, deadline, watched=watched)
    placer = Placer(model, options, partial(_latest_request, engine.runs, options))
    return Candidate(
        optimize_model(model, options, wrap(engine), placer), engine.runs, rules, costs
    )


def _latest_request(runs: Sequence[Run], options: Options) -> float:
    """In microseconds, or 0 if that is not known."""
    own = (run.cost_after for run in reversed(runs) if run.origin.kind != "function")
    return next(own, 0.0) if options.objective == "latency" else 0.0


def _verified(
    model: Model, candidate: Candidate, options: Options, race: Race | None = None
) -> _Attempt:
    log.info("verifying" if options.verify else "not verifying")
    if not options.verify:
        return _Attempt(candidate, None)
    used = {name for run in candidate.runs for name in run.rules}
    looser = beyond_level(candidate.rules, used, options)
    level = int(max((rule.numerics for rule in looser), default=options.level))
    models = _callable(model, candidate.model, replace(options, level=level))
    found = verify(*models, race)
    verdict = found.verdict
    if looser and verdict:
        names = ", ".join(rule.name for rule in looser if rule.numerics == level)
        held = f"held to level {level} ({Numerics(level).name}), the numerics of {names}"
        verdict = replace(verdict, reason=f"{verdict.reason}; {held}")
    return _Attempt(candidate, verdict, found.footprint, found.raced)


def _callable(
    model: Model, result: Model, options: Options, *, every: bool = True
) -> tuple[Model, Model, Options]:
    """With methods as signatures: `every` one, or only if there is nothing else to call."""
    if result.methods and (every or not result.signatures):
        result = with_methods(result, set(result.methods.values()))
        options = replace(options, signatures=tuple(s.key for s in result.signatures))
        model = with_methods(model, options.signatures)
    return model, result, options


def _without_the_guilty(
    model: Model, options: Options, rewrite: Rewrite, wrong: _Attempt
) -> tuple[_Attempt, frozenset[str]]:
    """Find the rules that change the results, and optimize again without them."""
    rules, costs = wrong.candidate.rules, wrong.candidate.costs
    sound: dict[frozenset[str], _Attempt] = {}

    def agrees(without: frozenset[str]) -> bool:
        others = [rule for rule in rules if rule.name not in without]
        attempt = _verified(model, rewrite(others, costs), options)
        if not attempt.is_wrong:
            sound.clear()
            sound[without] = attempt
        return not attempt.is_wrong

    fired = {name for run in wrong.candidate.runs for name in run.fired}
    guilty = bisect_guilty(by_suspicion(rules, fired), agrees)
    if guilty is None or not (guilty in sound or agrees(guilty)):
        assert wrong.verdict is not None
        reason, place = wrong.verdict.reason, wrong.verdict.first_parting
        reason += f"; they first part at {place!r}" if place else ""
        raise VerificationError(f"the result differs from the original, and is not used: {reason}")
    return sound[guilty], guilty
