"""Holding a model to the answers that the original gave."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from eqsat.checking.differential.record import Recording, Request
from eqsat.checking.differential.rounding import Noise, Rounding
from eqsat.checking.tolerance import Regime, Tolerance, compare
from eqsat.running.session import Failure, Outcome, Session

NUDGES = 3


@dataclass(frozen=True)
class Mismatch:
    index: int
    """Of the call in the recording."""
    problem: str
    output: str | None = None
    error: float | None = None


@dataclass(frozen=True)
class Agreement:
    runs: int
    max_error: float


def replay(
    recording: Recording,
    runner: Session,
    tolerance: Tolerance,
    rounding: Rounding | None = None,
    must_fail: Callable[[Request, Failure], bool] = lambda call, failure: failure.is_guard,
) -> Agreement | Mismatch:
    """Make the recorded calls, and stop at the first answer that differs."""
    tolerance = replace(tolerance, precision=recording.precision)
    runs, max_error = 0, 0.0
    for index, call in enumerate(recording.calls):
        if isinstance(call.outcome, Failure):
            if must_fail(call, call.outcome):
                answer = runner.call(call.entry, call.probe.feeds)
                if not isinstance(answer, Failure):
                    problem = f"only the first model fails: {call.outcome.message}"
                    return Mismatch(index, problem)
            if recording.stateful:
                runner.reset()
            continue
        answer = runner.call(call.entry, call.probe.feeds)
        found = _judge(recording, index, answer, tolerance, {})
        if isinstance(found, Mismatch) and found.error and rounding and not tolerance.same_bits:
            for noise in rounding.estimates(index, NUDGES):
                found = _judge(recording, index, answer, tolerance, noise)
                if not isinstance(found, Mismatch):
                    break
        if isinstance(found, Mismatch):
            return found
        runs += 1
        if call.probe.regime is Regime.ORDINARY:
            max_error = max(max_error, found)
    return Agreement(runs, max_error)


def repeat(recording: Recording, index: int, runner: Session) -> Outcome:
    """What the runner's model answers to one recorded call, in the state that it was made in."""
    if recording.stateful:
        runner.reset()
    return [runner.call(call.entry, call.probe.feeds) for call in recording.leading_to(index)][-1]


def _judge(
    recording: Recording,
    index: int,
    answer: Outcome,
    tolerance: Tolerance,
    noise: Noise,
) -> Mismatch | float:
    """How the answer differs from a call that ran, or else its largest error."""
    call = recording.calls[index]
    assert not isinstance(call.outcome, Failure)
    if isinstance(answer, Failure):
        return Mismatch(index, f"only the second model fails: {answer.message}")
    largest = 0.0
    for key, want in call.outcome.items():
        if key not in answer:
            return Mismatch(index, f"output {key!r} has no value in the second model", key)
        typical = recording.typical.get((call.entry, key), 0)
        found = compare(
            want,
            answer[key],
            tolerance,
            call.probe.regime,
            typical=typical,
            noise=noise.get(key, 0),
        )
        if found.problem:
            return Mismatch(index, f"output {key!r} {found.problem}", key, found.error)
        largest = max(largest, found.error or 0)
    return largest
