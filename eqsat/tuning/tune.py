"""Measure the kernels, extract again, and let the candidates race the original."""

import os
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace

from eqsat.costs import CostModel, Kernel
from eqsat.costs.kernels import signature
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.progress import begin, phases
from eqsat.reports.latency import Tuning
from eqsat.reports.report import Census
from eqsat.rewriting import Candidate
from eqsat.running.race import Race, Untimed
from eqsat.shields.mended import changes_answers
from eqsat.tuning.bench import time_models
from eqsat.tuning.compiling import compiled
from eqsat.tuning.kernels import is_measurable
from eqsat.tuning.profiling import Estimate, ProfileFile
from rewrites.language import Rule

MEASURING_SHARE = 0.5
"""Of the budget. The rest is for extracting again, and for the race."""

SESSIONS = 5
SECONDS_A_CONTENDER = 0.5


Rewrite = Callable[[Sequence[Rule], CostModel], Candidate]


class _Recording(CostModel):
    """The fitted costs, with a list of what they were asked for."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.asked: dict[str, Estimate] = {}

    def alone(self, kernels: Sequence[Kernel], fitted: float) -> float:
        if fitted and is_measurable(kernels):
            self.asked[signature(kernels)] = Estimate(kernels, fitted)
        return fitted


@phases({"listing kernels": 2, "measuring": 3, "extracting again": 1, "racing": 3})
def tune(
    model: Model, rules: Sequence[Rule], options: Options, rewrite: Rewrite
) -> tuple[Candidate, Tuning]:
    if options.objective != "latency":
        raise InputError(f"tuning measures latency, and cannot serve {options.objective!r}")
    # Otherwise the first session of a process fixes the threads of all later ones.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
    start = time.monotonic()
    file, recording = ProfileFile(options), _Recording(options)
    candidates = [rewrite([rule for rule in rules if not rule.tuned_only], recording)]
    measured_by = start + MEASURING_SHARE * options.tune_budget
    if any(rule.tuned_only for rule in rules) and time.monotonic() < measured_by:
        candidates.append(rewrite(rules, recording))
    # A kernel that takes much longer than the whole original cannot win.
    most = 2 * sum(run.cost_before for run in candidates[0].runs)
    estimates = {key: found for key, found in recording.asked.items() if found.microseconds < most}
    begin("measuring")
    file.extend(estimates, measured_by)
    measured = sum(file.profile.microseconds.get(key) is not None for key in estimates)
    begin("extracting again")
    if measured:
        candidates.append(rewrite(rules, CostModel(options, file.profile)))
    if by_xla := compiled(candidates[0].model, options):
        candidates.append(replace(candidates[0], model=by_xla))
    original = _original(model, options, rewrite, changes_answers(candidates[0].model.notes))
    begin("racing")
    winner, tuning = _winner(original, _distinct(candidates), options, start + options.tune_budget)
    return winner, replace(tuning, kernels=len(estimates), measured=measured)


def _original(model: Model, options: Options, rewrite: Rewrite, is_misserved: bool) -> Candidate:
    """With only the changes that were asked for by name, and the shields that it needs."""
    costs = CostModel(options)
    restrictions = (options.pin, options.input_shapes, options.signatures, options.tags)
    if any(restrictions) or is_misserved or (model.checkpoint and not model.is_saved_model):
        return rewrite((), costs)
    return Candidate(model, (), (), costs)


def _distinct(candidates: Sequence[Candidate]) -> list[Candidate]:
    graphs = [candidate.model.graphs for candidate in candidates]
    return [candidate for i, candidate in enumerate(candidates) if graphs[i] not in graphs[:i]]


def _winner(
    original: Candidate, candidates: Sequence[Candidate], options: Options, deadline: float
) -> tuple[Candidate, Tuning]:
    models = [candidate.model for candidate in candidates]
    seconds = min(SECONDS_A_CONTENDER * (len(models) + 1), options.tune_budget / 4 / SESSIONS)
    fed = replace(options, inputs=tuple(name for name in options.inputs if name not in options.pin))
    try:
        race = Race(seconds, SESSIONS, budget=deadline - time.monotonic())
        latencies, _ = time_models(original.model, models, fed, race)
    except Untimed as error:
        return candidates[0], Tuning(f"the untuned result stays, since nothing was timed: {error}")
    latency, best = max(zip(latencies, candidates, strict=True), key=lambda pair: pair[0].ratio)
    if latency.is_gain:
        return best, Tuning(f"the fastest of {len(models)} forms was kept", latency=latency)
    if Census.of(original.model.graphs).ops.keys() & set(options.forbid_ops):
        return best, Tuning("no clear gain, but the original has forbidden ops", latency=latency)
    # The caller owns the result, and may go on to change it.
    kept = replace(original, model=deepcopy(original.model))
    return kept, Tuning("the original was kept: no gain exceeds the noise", True, latency)
