"""Testing two models against each other by running them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

import numpy as np

from eqsat.checking.differential.advice import lack_of_evidence, obstacle
from eqsat.checking.differential.deviations import Judge
from eqsat.checking.differential.first_difference import first_parting
from eqsat.checking.differential.independence import compare_draws
from eqsat.checking.differential.misserved import find_misserved
from eqsat.checking.differential.record import Recording, Request, record
from eqsat.checking.differential.replay import Agreement, Mismatch, repeat, replay, rounding_noise
from eqsat.checking.differential.serving import Answers, Servers, with_answers
from eqsat.checking.differential.shaped import shaped_faults
from eqsat.checking.differential.sparing import (
    SPARED,
    answers_all,
    is_off,
    leading,
    sampled,
    spares_single_rows,
    suits_eigen,
)
from eqsat.checking.inputs.effort import may_crawl
from eqsat.checking.inputs.feeds import Domains, Sampling, input_domains, type_text
from eqsat.checking.tolerance import Regime, Tolerance, is_numeric
from eqsat.checking.verdict import Counterexample, Misserved, Verdict, settings_text
from eqsat.graphs.names import Edge
from eqsat.running.coverage import Coverage
from eqsat.running.footprint import Footprint
from eqsat.running.pairing import Pair, Unlike
from eqsat.running.randomness import is_random, with_common_noise
from eqsat.running.session import SECONDS, Failure, Session, Subject, patience
from eqsat.running.shape_hints import Shape
from eqsat.tfapi import tf
from eqsat.tfapi.runtime import uses_onednn
from rewrites.ops import PLACEHOLDERS


@dataclass(frozen=True)
class Standard:
    """What the second model is held to."""

    tolerance: Tolerance = field(default_factory=Tolerance)
    sampling: Sampling = field(default_factory=Sampling)
    allow_outside: bool = False
    every_failure: bool = True
    """It must fail wherever the first does, and not only where a guard stops the first."""
    measured: Callable[[Footprint], object] | None = None
    """Is told what loading the two has taken, if that is known."""

    def must_fail(self, call: Request, failure: Failure) -> bool:
        if failure.timed_out or call.probe.regime is Regime.VAST:
            return False
        return failure.is_guard or (self.every_failure and not call.probe.odd_sizes)


def try_pair(pair: Pair, standard: Standard) -> Verdict:
    """Run both models; the verdict is "tested", "different" or "unknown"."""
    ours, theirs = (obstacle(s, standard.allow_outside) for s in (pair.first, pair.second))
    if ours or theirs:
        which = "" if ours == theirs else "first " if ours else "second "
        return Verdict("unknown", f"the {which}model {ours or theirs}")
    first, second = repeatable(pair.first), repeatable(pair.second)
    with Servers(first, second) as servers:
        servers.in_eigen = suits_eigen((first, second), servers, standard.tolerance)
        recording = record_first(first, standard, servers, second)
        if servers.in_eigen and not answers_all(first, recording):
            servers.in_eigen = False  # It lacks some kernels, such as those for NCHW.
            recording = record_first(first, standard, servers, second)
        if isinstance(recording, Failure):
            return Verdict("unknown", f"the first model does not load: {recording.message}")
        with servers.written(first, SECONDS) as original:
            return _held_to(recording, pair, (first, second), original, servers, standard)


def record_first(
    first: Subject, standard: Standard, servers: Servers, second: Subject | None = None
) -> Recording | Failure:
    """What the first model answers as written. The second has a say in the inputs."""
    types, tables = {}, {}
    if second is not None:
        onednn = uses_onednn() and not (servers.is_large or servers.in_eigen)  # It is needed first.
        with servers.session(second, onednn, optimizers=False) as candidate:
            if not candidate.start():
                fed = (edge for entry in second.entries.values() for edge in entry.feeds.values())
                types, tables = {edge: candidate.type_of(edge) for edge in fed}, candidate.tables()
    coverage = Coverage(first)
    with servers.written(coverage.subject, SECONDS) as original:
        if failure := original.start():
            return failure
        domains = input_domains(first, original, standard.sampling, tables)
        if second is not None and types:
            _check_inputs(domains, second, types)
        crawls = second is not None and spares_single_rows(first, second, servers)
        sampling = replace(standard.sampling, single=not crawls)
        recording = record(first, original, coverage, domains, sampling, standard.tolerance.level)
        if not any(may_crawl(subject.flows.values()) for subject in (first, second or first)):
            servers.seconds = patience(original.slowest)
        return recording


def written_session(
    subject: Subject, answers: Mapping[bool, Answers], servers: Servers
) -> AbstractContextManager[Session]:
    """A model that has crashed or hung as served is kept out of this process."""
    if any(failure.crashed or failure.timed_out for failure in _failures(answers)):
        return servers.session(subject, uses_onednn() and not servers.in_eigen, optimizers=False)
    # Here oneDNN's allocator waits ten seconds before it tells that memory has run out.
    return servers.written(subject, max(servers.seconds, SECONDS))


def served_verdict(
    subject: Subject,
    judge: Judge,
    answers: Mapping[bool, Answers],
    found: Agreement,
    tolerance: Tolerance,
    misserved: Sequence[Misserved],
) -> Verdict:
    """For a model that agrees with the judge's recording as written."""
    recording = judge.recording
    for onednn, of in answers.items():
        if mismatch := judge.mismatch(of, onednn, tolerance, misserved):
            return difference(subject, recording, mismatch)
    ran = {s: sum(not isinstance(a, Failure) for a in of.values()) for s, of in answers.items()}
    inputs = f"{found.runs} calls in sequence" if recording.stateful else f"{found.runs} inputs"
    reason = f"equal on {inputs}, largest error {found.max_error:.3g}"
    if settings := [onednn for onednn in ran if ran[onednn]]:
        count = min(ran[onednn] for onednn in settings)
        reason += f", and on {count} of them as served with {settings_text(settings)}"
    return Verdict("tested", reason, found.runs, found.max_error, notes=recording.notes)


def repeatable(subject: Subject) -> Subject:
    if any(map(is_random, subject.ops)):
        return replace(subject, graph=with_common_noise(subject.graph))
    return subject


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


def _held_to(
    recording: Recording,
    pair: Pair,
    subjects: tuple[Subject, Subject],
    original: Session,
    servers: Servers,
    standard: Standard,
) -> Verdict:
    """The second model against the first's recording, as written and then as served."""
    (first, second), tolerance = subjects, standard.tolerance

    def replayed(answers: Mapping[bool, Answers]) -> Agreement | Mismatch:
        with written_session(second, answers, servers) as candidate:
            noise, must_fail = rounding_noise(recording, original), standard.must_fail
            return replay(recording, candidate, tolerance, noise=noise, must_fail=must_fail)

    early = replayed({}) if servers.in_eigen else None  # While that worker lives.
    calls, judge = leading(subjects, recording), Judge(recording, first, original)
    keep = judge.unless_alike if servers.is_large and not tolerance.explicit else None
    asked = servers.serve(second, recording, calls, keep=keep)
    answers = {s: future.result() for s, future in asked.items()}
    sample = sampled(first, recording, servers, calls[:1]) if servers.is_large else {}
    is_spared = servers.is_large and not (is_off(judge, sample) or is_off(judge, answers))
    own = {} if is_spared else servers.serve(first, recording, calls)
    found = early or replayed(answers)
    recording = with_answers(recording, {s: future.result() for s, future in own.items()})
    judge = judge.of(recording)
    _tell_footprint(subjects, servers, standard)
    if isinstance(found, Mismatch) and not _repeats(recording, found.index, original):
        return Verdict("unknown", "the first model answers the same inputs differently each time")
    misserved, notes = find_misserved(first, judge, servers)
    is_random_model = first is not pair.first or second is not pair.second
    if isinstance(found, Mismatch):
        verdict = difference(first, recording, found)
        verdict = _located(verdict, first, second, recording, found, tolerance.level)
    elif reason := lack_of_evidence(first, recording):
        verdict = Verdict("unknown", reason, runs=found.runs)
    elif is_random_model and (mismatch := compare_draws(pair.first, pair.second, recording)):
        verdict = difference(first, recording, mismatch)
    else:
        verdict = served_verdict(first, judge, answers, found, tolerance, misserved)
        verdict = replace(verdict, notes=(*pair.notes, *verdict.notes, *notes, *servers.notes))
        if verdict:
            verdict = replace(verdict, reason=verdict.reason + SPARED * is_spared)
            mismatch, misserved = shaped_faults(subjects, judge, servers, tolerance, misserved)
            verdict = difference(first, recording, mismatch) if mismatch else verdict
    overdue = [note for note in _overdue(recording, answers) if note[1] not in verdict.reason]
    return replace(verdict, notes=(*verdict.notes, *map(": ".join, overdue)), misserved=misserved)


def _failures(answers: Mapping[bool, Answers]) -> list[Failure]:
    return [got for of in answers.values() for got in of.values() if isinstance(got, Failure)]


def _overdue(recording: Recording, answers: Mapping[bool, Answers]) -> list[tuple[str, str]]:
    """Which model has missed a deadline, and how that reads."""
    written = [call.outcome for call in recording.calls if isinstance(call.outcome, Failure)]
    failures = {
        "the first model was given up on an input, and no more were tried": written,
        "the second model was given up as served": _failures(answers),
    }
    return [*{who: f.message for who, of in failures.items() for f in of if f.timed_out}.items()]


def _tell_footprint(
    subjects: tuple[Subject, Subject], servers: Servers, standard: Standard
) -> None:
    """After the same call under the same setting, which is this process's if there is a choice."""
    for key in sorted({key[1:] for key in servers.usage}, key=lambda k: (k[0] != uses_onednn(), k)):
        before, after = (servers.usage.get((subject, *key)) for subject in subjects)
        if standard.measured and before and after:
            standard.measured(Footprint.of(before, after))
            return


def _check_inputs(
    domains: Domains, second: Subject, types: Mapping[Edge, tuple[tf.DType, Shape]]
) -> None:
    """Raise Unlike if the second model refuses inputs that the first takes."""
    placeholders = {node.name for node in second.graph.node if node.op in PLACEHOLDERS}
    for name, entry in second.entries.items():
        for key, edge in entry.feeds.items():
            (dtype, shape), ours = types[edge], domains[name][key]
            declared = tf.TensorShape(shape if edge.node in placeholders else None)
            if dtype != ours.dtype or not tf.TensorShape(ours.shape).is_subtype_of(declared):
                raise Unlike(
                    f"input {key!r} is {type_text(ours.dtype, ours.shape)} in the first model "
                    f"and {type_text(dtype, shape)} in the second"
                )


def _repeats(recording: Recording, index: int, original: Session) -> bool:
    original.reset()
    before, again = recording.calls[index].outcome, repeat(recording, index, original)
    if isinstance(before, Failure) or isinstance(again, Failure):
        return isinstance(before, Failure) and isinstance(again, Failure)
    return all(
        np.array_equal(value, again[key], equal_nan=is_numeric(value))
        for key, value in before.items()
    )


def _located(
    verdict: Verdict,
    first: Subject,
    second: Subject,
    recording: Recording,
    at: Mismatch,
    level: int,
) -> Verdict:
    found = at.output and first_parting(first, second, recording, at.index, at.output, level)
    if not found:
        return verdict
    tensor, notes = found
    return replace(verdict, first_parting=tensor, notes=notes)
