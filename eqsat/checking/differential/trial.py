"""Testing two models against each other by running them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eqsat.checking.differential.advice import lack_of_evidence, notes_on_requests
from eqsat.checking.differential.coverage import Coverage
from eqsat.checking.differential.deviations import Judge
from eqsat.checking.differential.first_difference import first_parting
from eqsat.checking.differential.independence import compare_draws
from eqsat.checking.differential.misserved import find_misserved
from eqsat.checking.differential.record import Exchange, Recording, record
from eqsat.checking.differential.replay import Agreement, Mismatch, Rounding, repeat, replay
from eqsat.checking.differential.schedule import Schedule
from eqsat.checking.differential.serving import Served, Servers
from eqsat.checking.differential.shaped import shaped_faults
from eqsat.checking.inputs.feeds import Domains, Sampling, input_domains, plausible_request
from eqsat.checking.inputs.plan import Unfeedable
from eqsat.checking.tolerance import Regime, Tolerance, is_numeric
from eqsat.checking.verdict import Counterexample, Verdict
from eqsat.errors import onednn_text
from eqsat.progress import begin, phases
from eqsat.requests.values import type_text
from eqsat.running.footprint import Footprint
from eqsat.running.obstacles import obstacle
from eqsat.running.pairing import Pair, Unlike
from eqsat.running.race import Race, Raced, Untimed
from eqsat.running.randomness import repeatable
from eqsat.running.session import PATIENCE, SECONDS, Failure, Session, Subject, patience
from eqsat.running.tables import Tables
from eqsat.tfapi import tf
from rewrites.ops import CONVOLUTIONS, PLACEHOLDERS

SPARED = "; the first model is large, and was served on one of them"


@dataclass(frozen=True)
class Standard:
    """What the second model is held to."""

    tolerance: Tolerance
    sampling: Sampling
    allow_outside: bool
    every_failure: bool = True
    """It must fail wherever the first does, and not only where a guard stops the first."""

    def must_fail(self, call: Exchange, failure: Failure) -> bool:
        if failure.is_fatal or call.probe.regime is Regime.VAST:
            return False
        return failure.is_guard or (self.every_failure and not call.probe.odd_sizes)


@dataclass(frozen=True)
class Findings:
    """What running two models has shown."""

    verdict: Verdict
    footprint: Footprint | None = None
    raced: Raced | Untimed | None = None


class _Runs(NamedTuple):
    judge: Judge
    """It knows what the first model has answered."""
    written: Agreement | Mismatch
    served: Served
    """Both are of the second model."""
    raced: Raced | Untimed | None
    is_spared: bool = False


def try_pair(pair: Pair, standard: Standard, race: Race | None = None) -> Findings:
    """Run both models; the verdict is "tested", "different" or "unknown".

    A race takes place while they are loaded as served anyway.
    """
    ours, theirs = (obstacle(s, standard.allow_outside) for s in (pair.first, pair.second))
    if ours or theirs:
        which = "" if ours == theirs else "first " if ours else "second "
        return Findings(Verdict("unknown", f"the {which}model {ours or theirs}"))
    subjects = repeatable(pair.first), repeatable(pair.second)
    schedule = Schedule.of(*subjects, tolerance=standard.tolerance)
    try:
        while not (findings := _tried(pair, schedule, standard, race)):
            schedule = replace(schedule, in_eigen=False)
    except Unfeedable as error:
        return Findings(Verdict("unknown", str(error)))
    return findings


def record_first(servers: Servers, standard: Standard, tables: Tables) -> Judge | Failure:
    """What the first model answers as written. The inputs also have the keys of these tables."""
    schedule, first = servers.schedule, servers.schedule.subjects[0]
    coverage = Coverage(first)
    original = servers.written(coverage.subject, SECONDS)
    if failure := original.start():
        return failure
    domains = input_domains(first, original, standard.sampling, tables)
    sampling = replace(standard.sampling, single=schedule.has_single_rows)
    recording = record(first, original, coverage, domains, sampling, standard.tolerance.level)
    seconds = PATIENCE * SECONDS if schedule.crawls else patience(original.slowest)
    convolves = schedule.written_with_onednn and not CONVOLUTIONS.isdisjoint(first.ops)
    recording = replace(recording, domains=domains, seconds=seconds, convolves=convolves)
    if schedule.is_large or original.failure:
        original.close()
    return Judge(recording, first, Rounding(recording, original))


def agreed(recording: Recording, written: Agreement, served: Served) -> Verdict:
    ran = {s: sum(not isinstance(a, Failure) for a in of.values()) for s, of in served.items()}
    inputs = f"{written.runs} calls in sequence" if recording.stateful else f"{written.runs} inputs"
    reason = f"equal on {inputs}, largest error {written.max_error:.3g}"
    if settings := [onednn for onednn in ran if ran[onednn]]:
        count = min(ran[onednn] for onednn in settings)
        reason += f", and on {count} of them as served with {onednn_text(*settings)}"
    return Verdict("tested", reason, written.runs, written.max_error, notes=recording.notes)


def difference(subject: Subject, recording: Recording, mismatch: Mismatch) -> Verdict:
    *earlier, last = (
        Counterexample(call.probe.feeds, subject.entries[call.entry].signature)
        for call in recording.leading_to(mismatch.index)
    )
    place = f"in signature {last.signature!r}, " if last.signature else ""
    return Verdict(
        "different",
        place + mismatch.problem,
        max_error=mismatch.error,
        output=mismatch.output,
        counterexample=replace(last, earlier=tuple(earlier)),
    )


def combined(verdicts: Sequence[Verdict]) -> Verdict:
    """One verdict for the MetaGraphs of a SavedModel: the worst."""
    if not verdicts:
        return Verdict("unknown", "the model has no signature to call")
    order = ["different", "unknown", "tested", "proved"]
    worst = min(verdicts, key=lambda verdict: order.index(verdict.status))
    notes = dict.fromkeys(note for verdict in (worst, *verdicts) for note in verdict.notes)
    misserved = dict.fromkeys(finding for verdict in verdicts for finding in verdict.misserved)
    return replace(worst, notes=tuple(notes), misserved=tuple(misserved))


@phases({"running the first model": 3, "running the second": 2, "serving both": 6, "comparing": 1})
def _tried(
    pair: Pair, schedule: Schedule, standard: Standard, race: Race | None
) -> Findings | None:
    """None if Eigen will not do: no worker has it, or it lacks kernels, such as those for NCHW."""
    first, second = schedule.subjects
    with Servers(schedule) as servers:
        if not servers.can_try(schedule.written_with_onednn):
            return None
        candidate = servers.written(second, PATIENCE * SECONDS)
        tables = candidate.tables()
        if schedule.is_large:
            candidate.close()
        judge = record_first(servers, standard, tables)
        if schedule.in_eigen and not _answers_all(first, judge):
            return None
        if isinstance(judge, Failure):
            return Findings(Verdict("unknown", f"the first model does not load: {judge.message}"))
        runs = _run(judge, candidate, servers, standard, race)
        begin("comparing")
        return Findings(_compared(runs, pair, servers, standard), servers.footprint, runs.raced)


def _run(
    judge: Judge, candidate: Session, servers: Servers, standard: Standard, race: Race | None
) -> _Runs:
    """The second model as written, and then both as served."""
    recording, schedule, tolerance = judge.recording, servers.schedule, standard.tolerance
    first, second = schedule.subjects
    begin("running the second")
    with candidate:
        candidate.seconds = recording.seconds
        _check_inputs(recording.domains, candidate)
        written = replay(recording, candidate, tolerance, judge.rounding, standard.must_fail)
    if schedule.is_large:
        judge.rounding.written.close()
    begin("serving both")
    calls = schedule.leading(recording, first, second)
    keep = judge.unless_alike if schedule.is_large and not tolerance.explicit else None
    race = race if isinstance(written, Agreement) and written.runs else None
    with servers.keeping(schedule.subjects if race else (), recording) as sessions:
        served = servers.serve(second, recording, calls, keep=keep)
        if schedule.is_large:
            own = servers.sample(first, recording, calls[:1], like=first)
        else:
            own = servers.serve(first, recording, calls)
        raced = _raced(race, sessions, recording, standard.sampling) if race else None
    if schedule.is_large:
        is_faulty = any(judge.faults(*answer) for of in own.values() for answer in of.items())
        if not (is_faulty or judge.mismatch(served, tolerance)):
            return _Runs(judge, written, served, raced, is_spared=True)
        own = servers.serve(first, recording, calls)
    return _Runs(judge.knowing(own), written, served, raced)


def _raced(
    race: Race, sessions: Sequence[Session], recording: Recording, sampling: Sampling
) -> Raced | Untimed:
    try:
        entry, probe = plausible_request(sessions[0], recording.domains, sampling)
        heats = [*race.run(sessions, entry, probe.feeds, Session.unprepare)]
        return Raced(heats, probe.feeds, probe.request)
    except Untimed as error:
        return error


def _compared(runs: _Runs, pair: Pair, servers: Servers, standard: Standard) -> Verdict:
    judge, written, tolerance = runs.judge, runs.written, standard.tolerance
    recording, (first, second) = judge.recording, servers.schedule.subjects
    if isinstance(written, Mismatch) and not _repeats(judge, written.index):
        return Verdict("unknown", "the first model answers the same inputs differently each time")
    misserved, notes = find_misserved(first, judge, servers)
    is_random = first is not pair.first or second is not pair.second
    if isinstance(written, Mismatch):
        verdict = _explained(first, second, recording, written, tolerance.level)
    elif reason := lack_of_evidence(first, recording):
        verdict = Verdict("unknown", reason, runs=written.runs)
    elif is_random and (mismatch := compare_draws(pair.first, pair.second, recording)):
        verdict = difference(first, recording, mismatch)
    else:
        if not (mismatch := judge.mismatch(runs.served, tolerance, misserved)):
            mismatch, misserved = shaped_faults(judge, servers, tolerance, misserved)
        verdict = agreed(recording, written, runs.served)
        verdict = replace(verdict, reason=verdict.reason + SPARED * runs.is_spared)
        verdict = difference(first, recording, mismatch) if mismatch else verdict
        verdict = replace(verdict, notes=(*pair.notes, *verdict.notes, *notes, *servers.notes))
    lost = _given_up(recording, runs.served).items()
    notes = [f"{who}: {cause}" for who, cause in lost if cause not in verdict.reason]
    # A request on which only the first model fails is a counterexample.
    notes += notes_on_requests(first, recording) if verdict.status != "different" else []
    return replace(verdict, notes=(*verdict.notes, *notes), misserved=misserved)


def _explained(
    first: Subject, second: Subject, recording: Recording, at: Mismatch, level: int
) -> Verdict:
    verdict = difference(first, recording, at)
    found = at.output and first_parting(first, second, recording, at.index, at.output, level)
    return replace(verdict, first_parting=found[0], notes=found[1]) if found else verdict


def _given_up(recording: Recording, served: Served) -> dict[str, str]:
    """Which model has missed a deadline or, as written, crashed; and how that reads."""
    causes = {}
    for got in (call.outcome for call in recording.calls):
        if isinstance(got, Failure) and got.is_fatal:
            causes["the first model was given up on an input, and no more were tried"] = got.message
    for got in (answer for of in served.values() for answer in of.values()):
        if isinstance(got, Failure) and got.timed_out:
            causes["the second model was given up as served"] = got.message
    return causes


def _answers_all(subject: Subject, judge: Judge | Failure) -> bool:
    calls = () if isinstance(judge, Failure) else judge.recording.calls
    answered = {call.entry for call in calls if not isinstance(call.outcome, Failure)}
    return all(entry.optional or name in answered for name, entry in subject.entries.items())


def _check_inputs(domains: Domains, candidate: Session) -> None:
    """Raise Unlike if the second model loads, and refuses inputs that the first takes."""
    second = candidate.subject
    placeholders = {node.name for node in second.graph.node if node.op in PLACEHOLDERS}
    for name, entry in () if candidate.start() else second.entries.items():
        for key, edge in entry.feeds.items():
            (dtype, shape), ours = candidate.type_of(edge), domains[name][key]
            declared = tf.TensorShape(shape if edge.node in placeholders else None)
            if dtype != ours.dtype or not tf.TensorShape(ours.shape).is_subtype_of(declared):
                raise Unlike(
                    f"input {key!r} is {type_text(ours.dtype, ours.shape)} in the first model "
                    f"and {type_text(dtype, shape)} in the second"
                )


def _repeats(judge: Judge, index: int) -> bool:
    recording, original = judge.recording, judge.rounding.written
    original.reset()
    before, again = recording.calls[index].outcome, repeat(recording, index, original)
    if isinstance(before, Failure) or isinstance(again, Failure):
        return isinstance(before, Failure) and isinstance(again, Failure)
    return all(
        np.array_equal(value, again[key], equal_nan=is_numeric(value))
        for key, value in before.items()
    )
