"""A model of lower precision as it will be served: its error, and its speed against float32."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from statistics import median

import numpy as np

from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Answer, Measure, Outputs, Score, agree_in_nans, is_float
from eqsat.precision.sessions import NotLowered, session_of, worker_for
from eqsat.progress import counted
from eqsat.running import Feeds
from eqsat.running.kernels import clock
from eqsat.running.race import Heat, Race, Untimed
from eqsat.running.session import Failure, Outcome, Session, Subject
from eqsat.running.state import changes_state

SECONDS = 0.5
CLEAR = 1.25
"""A ratio that no difference between two sessions of one graph explains."""


def served_score(
    wide: Subject,
    lowered: Subject,
    expected: Mapping[Invocation, Outputs],
    measure: Measure,
    budget: float,
) -> Score:
    """The worse of those with oneDNN and without. What float32 answers, it must answer too."""
    scores, failed = list[Score](), dict[Invocation, Failure]()
    for onednn in counted("setting of oneDNN", (True, False)):
        with closing(_answers(wide, lowered, expected, failed, onednn=onednn)) as answers:
            if first := next(answers, None):
                scores.append(measure.score(chain([first], answers)))
        if scores and scores[-1].load(budget) > 1:
            break
    if not scores:
        raise NotLowered(_cause(*failed.popitem()))
    return Score(max(s.error for s in scores), max(s.bound for s in scores))


def _answers(
    wide: Subject,
    lowered: Subject,
    expected: Mapping[Invocation, Outputs],
    failed: dict[Invocation, Failure],
    *,
    onednn: bool,
) -> Generator[Answer, None, None]:
    """One at a time, since they may be large. Calls on which both models fail go into `failed`."""
    calls, has_state = sorted(expected, key=lambda call: call.number), changes_state(wide.ops)
    # The state is what these calls leave, and which kernels hand on a NaN depends on the runtime.
    anew = {c for c in calls if has_state or not c.is_finite or _has_nan(expected[c])}
    doubtful: dict[Invocation, Outcome] = {}
    with session_of(lowered, as_served=True, onednn=onednn) as session:
        for call in counted("request", [*calls, *_empty(session, lowered, calls)]):
            if isinstance(got := session.call(call.entry, call.feeds), Failure) or call in anew:
                doubtful[call] = got
            elif call in expected:
                yield call, expected[call], got
    if not doubtful:
        return
    with session_of(wide, as_served=True, onednn=onednn) as session:
        for call, got in doubtful.items():
            want = session.call(call.entry, call.feeds)
            if isinstance(got, Failure):
                if not isinstance(want, Failure):
                    raise NotLowered(_cause(call, got))
                failed[call] = got
            elif isinstance(want, Failure) or not (has_state or agree_in_nans(want, got)):
                yield call, expected[call], got
            else:
                yield call, want, got


def _cause(call: Invocation, failure: Failure) -> str:
    return f"a form of lower precision fails on {call.name}: {failure.message}"


def _has_nan(outputs: Outputs) -> bool:
    return any(is_float(value) and np.isnan(value).any() for value in outputs.values())


def _empty(session: Session, subject: Subject, calls: Sequence[Invocation]) -> Iterator[Invocation]:
    """A batch of no rows, for each entry that takes one."""
    for entry, call in {call.entry: call for call in calls}.items():
        shapes = {key: session.type_of(e)[1] for key, e in subject.entries[entry].feeds.items()}
        free = [k for k, s in shapes.items() if call.feeds[k].ndim and (s is None or s[0] is None)]
        if free:
            feeds = {**call.feeds, **{key: call.feeds[key][:0] for key in free}}
            yield Invocation("an empty batch", entry, feeds)


def _middling(calls: Sequence[Invocation]) -> dict[str, Feeds]:
    """For each entry, a request of middling size."""
    found = {}
    for entry in dict.fromkeys(call.entry for call in calls):
        own = [call.feeds for call in calls if call.entry == entry]
        own.sort(key=lambda feeds: sum(value.size for value in feeds.values()))
        found[entry] = own[len(own) // 2]
    return found


def speedup(wide: Subject, lowered: Subject, calls: Sequence[Invocation], threads: int) -> float:
    """Of the entry that gains the least."""
    race, subjects = Race(SECONDS, clock=clock(threads)), (wide, lowered)
    with worker_for(*subjects) as worker:
        sessions = [Session(s, worker.runtime, served=True, threads=threads) for s in subjects]
        try:
            return min(_ratio(race.run(sessions, *call)) for call in _middling(calls).items())
        except Untimed as error:
            raise NotLowered(f"a form was given up as it was timed: {error}") from None


def _ratio(heats: Iterable[Heat]) -> float:
    found: list[float] = []
    for before, after in heats:
        found.append(median(before.ratios(after)))
        if min(found) > CLEAR:
            break
    return median(found)
