"""A narrowed model as it will be served: its error, and its speed against float32."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median

from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Measure, Outputs, Score
from eqsat.precision.sessions import NotLowered, session_of
from eqsat.running.kernels import clock
from eqsat.running.session import Failure, Session, Subject
from eqsat.tuning.bench import serving

SESSIONS, LEAST_ROUNDS, SECONDS = 3, 3, 0.5
CLEAR = 1.25
"""A ratio that no difference between two sessions of one graph explains."""


def served_score(
    wide: Subject,
    narrow: Subject,
    expected: Mapping[Invocation, Outputs],
    measure: Measure,
    budget: float,
) -> Score:
    """The worse of those with oneDNN and without. What float32 answers, it must answer too."""
    scores, cause = list[Score](), ""
    for onednn in (True, False):
        with session_of(narrow, as_served=True, onednn=onednn) as session:
            calls = [*expected, *_empty(session, narrow, [*expected])]
            outcomes = {call: session.call(call.entry, call.feeds) for call in calls}
        failures = {call: got for call, got in outcomes.items() if isinstance(got, Failure)}
        if failures:
            with session_of(wide, as_served=True, onednn=onednn) as session:
                for call, failure in failures.items():
                    cause = f"a narrow form fails on {call.name}: {failure.message}"
                    if not isinstance(session.call(call.entry, call.feeds), Failure):
                        raise NotLowered(cause)
        answers = [
            (call, expected[call], got)
            for call, got in outcomes.items()
            if call in expected and not isinstance(got, Failure)
        ]
        if answers:
            scores.append(measure.score(answers))
            if scores[-1].load(budget) > 1:
                break
    if not scores:
        raise NotLowered(cause)
    return Score(max(s.error for s in scores), max(s.bound for s in scores))


def _empty(session: Session, subject: Subject, calls: Sequence[Invocation]) -> Iterator[Invocation]:
    """A batch of no rows, for each entry that takes one."""
    for entry, call in {call.entry: call for call in calls}.items():
        shapes = {key: session.type_of(e)[1] for key, e in subject.entries[entry].feeds.items()}
        free = [k for k, s in shapes.items() if call.feeds[k].ndim and (s is None or s[0] is None)]
        if free:
            feeds = {**call.feeds, **{key: call.feeds[key][:0] for key in free}}
            yield Invocation("an empty batch", entry, feeds)


def speedup(wide: Subject, narrow: Subject, calls: Sequence[Invocation], threads: int) -> float:
    """Of the entry that gains the least, on a request of middling size."""
    ratios = []
    for entry in dict.fromkeys(call.entry for call in calls):
        own = [call for call in calls if call.entry == entry]
        own.sort(key=lambda call: sum(value.size for value in call.feeds.values()))
        found: list[float] = []
        while len(found) < SESSIONS and not (found and min(found) > CLEAR):
            found.append(_ratio(wide, narrow, own[len(own) // 2], threads))
        ratios.append(median(found))
    return min(ratios)


def _ratio(wide: Subject, narrow: Subject, call: Invocation, threads: int) -> float:
    now, ratios = clock(threads), list[float]()
    with (
        serving(wide, call.entry, call.feeds, threads) as before,
        serving(narrow, call.entry, call.feeds, threads) as after,
    ):
        for warm_up in (before, after) * 2:
            warm_up()
        end = now() + SECONDS
        while len(ratios) < LEAST_ROUNDS or now() < end:
            ratios.append(least(before, now) / max(least(after, now), 1e-9))
    return median(ratios)


def least(call: Callable[[], object], now: Callable[[], float]) -> float:
    """Of a few calls in a row, since the first finds the caches as another model left them."""
    times: list[float] = []
    while len(times) < 4 and sum(times) < 0.1:
        start = now()
        call()
        times.append(now() - start)
    return min(times)
