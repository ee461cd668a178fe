"""Holding a model to the answers that the original gave, as far as rounding lets them move."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eqsat.checking.differential.record import Exchange, Recording
from eqsat.checking.inputs.plan import nudged
from eqsat.checking.tolerance import RTOL, Comparison, Regime, Tolerance, compare, distance
from eqsat.progress import counted
from eqsat.running import Feeds
from eqsat.running.session import Failure, Outcome, Session

NUDGES = 3

Noise = Mapping[str, float]
"""For each output."""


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


class Rounding:
    """Estimates noise by how a model as written reacts to inputs that are a few roundings off."""

    def __init__(self, recording: Recording, written: Session) -> None:
        self._recording, self.written = recording, written
        self._known: dict[int, tuple[list[Noise], np.random.Generator]] = {}

    def estimates(self, index: int, nudges: int) -> Iterator[Noise]:
        """For a call, after each nudge. They only grow, so stop at one that excuses an answer."""
        known, rng = self._known.setdefault(index, ([{}], np.random.default_rng(index)))
        for count in range(1, nudges + 1):
            if count == len(known):
                known.append(self._grown(known[-1], index, rng))
            yield known[count]

    def _grown(self, noise: Noise, index: int, rng: np.random.Generator) -> Noise:
        recording = self._recording
        share = (recording.precision or RTOL["float32"]) / 16
        got = repeat(recording, index, self.written, partial(nudged, share=share, rng=rng))
        if isinstance(got, Failure) or isinstance(want := recording.calls[index].outcome, Failure):
            return noise
        return {key: max(noise.get(key, 0), 4 * distance(want[key], got[key])) for key in want}


def replay(
    recording: Recording,
    runner: Session,
    tolerance: Tolerance,
    rounding: Rounding | None = None,
    must_fail: Callable[[Exchange, Failure], bool] = lambda call, failure: failure.is_guard,
) -> Agreement | Mismatch:
    """Make the recorded calls, and stop at the first answer that differs."""
    runs, max_error = 0, 0.0
    for index, call in enumerate(counted("input", recording.calls)):
        if isinstance(call.outcome, Failure):
            if must_fail(call, call.outcome):
                answer = runner.call(call.entry, call.probe.feeds)
                if not isinstance(answer, Failure):
                    return Mismatch(index, f"only the first model fails: {call.outcome.message}")
                if answer.crashed:
                    return Mismatch(index, f"only the second model crashes: {answer.message}")
            if recording.stateful:
                runner.reset()
            continue
        answer = runner.call(call.entry, call.probe.feeds)
        compared = partial(compare_answers, recording, index, call.outcome, answer, tolerance)
        found, error = compared()
        if found and found[0].error and rounding and not tolerance.same_bits:
            for noise in rounding.estimates(index, NUDGES):
                found, error = compared(noise)
                if not found:
                    break
        if found:
            return found[0]
        runs += 1
        if call.probe.regime is Regime.ORDINARY:
            max_error = max(max_error, error)
    return Agreement(runs, max_error)


def repeat(
    recording: Recording, index: int, runner: Session, edit: Callable[[Feeds], Feeds] = dict
) -> Outcome:
    """What the runner's model answers to one recorded call, in the state that it was made in."""
    if recording.stateful:
        runner.reset()
    return [runner.call(c.entry, edit(c.probe.feeds)) for c in recording.leading_to(index)][-1]


def compare_answers(
    recording: Recording,
    index: int,
    want: Outcome,
    got: Outcome,
    tolerance: Tolerance,
    noise: Noise | None = None,
    jumps: Noise | None = None,
) -> tuple[list[Mismatch], float]:
    """How two answers to a recorded call differ, and the largest error.

    An output may move by all of its `jumps`, and by a limited part of its `noise`.
    """
    if isinstance(got, Failure):
        problem = f"only the second model fails: {got.message}"
        return [] if isinstance(want, Failure) else [Mismatch(index, problem)], 0
    if isinstance(want, Failure):
        return [Mismatch(index, "only the first model fails")], 0
    call, tolerance = recording.calls[index], replace(tolerance, precision=recording.precision)
    mismatches, largest = [], 0.0
    for key in want:
        jump = (jumps or {}).get(key, 0)
        if key not in got:
            found = Comparison("has no value in the second model")
        elif jump == math.inf or (recording.convolves and _have_no_rows(want[key], got[key])):
            continue
        else:
            found = compare(
                want[key],
                got[key],
                tolerance,
                Regime.HUGE if jump else call.probe.regime,
                typical=recording.typical.get((call.entry, key), 0),
                noise=max(jump, (noise or {}).get(key, 0)),
            )
        if found.problem:
            mismatches.append(Mismatch(index, f"output {key!r} {found.problem}", key, found.error))
        largest = max(largest, found.error or 0)
    return mismatches, largest


def _have_no_rows(want: np.ndarray, got: np.ndarray) -> bool:
    return want.dtype == got.dtype and want.shape[:1] == got.shape[:1] == (0,)
