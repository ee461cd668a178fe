"""Whether two models that agree under common noise also draw their noise alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eqsat.checking.differential.record import Exchange, Recording
from eqsat.checking.differential.replay import Mismatch
from eqsat.checking.tolerance import Tolerance, compare
from eqsat.running import Feeds
from eqsat.running.randomness import with_separate_noise
from eqsat.running.session import SECONDS, Failure, Session, Subject

DRAWS = 16
"""Two fair coins show opposite faces this many times running once in two billion."""


def compare_draws(first: Subject, second: Subject, recording: Recording) -> Mismatch | None:
    """Find an output that never varies in one model, and never has that value in the other.

    This shows two draws that were merged into one. It is no test of distributions.
    """
    separate = (replace(s, graph=with_separate_noise(s.graph)) for s in (first, second))
    one, other = (Session(subject, seconds=SECONDS) for subject in separate)
    ran = [(i, c) for i, c in enumerate(recording.calls) if not isinstance(c.outcome, Failure)]
    with one, other:
        for index, call in {call.entry: (index, call) for index, call in ran[::-1]}.values():
            for key in _drawn_apart(one, other, recording, call):
                problem = f"output {key!r} has one value in {DRAWS} random draws of one model"
                return Mismatch(index, f"{problem}, and never that value in the other", key)
    return None


def _drawn_apart(one: Session, other: Session, recording: Recording, call: Exchange) -> list[str]:
    tolerance = Tolerance(precision=recording.precision)

    def is_missed(key: str, steady: Sequence[Feeds], others: Sequence[Feeds]) -> bool:
        value, size = steady[0][key], recording.typical.get((call.entry, key), 0)
        is_steady = all(np.array_equal(value, answer[key]) for answer in steady)
        comparisons = (compare(value, answer[key], tolerance, typical=size) for answer in others)
        return is_steady and all(found.problem for found in comparisons)

    assert not isinstance(call.outcome, Failure)
    keys, ours, theirs = [*call.outcome], list[Feeds](), list[Feeds]()
    while keys and len(ours) < DRAWS:
        a, b = (runner.call(call.entry, call.probe.feeds) for runner in (one, other))
        if isinstance(a, Failure) or isinstance(b, Failure):
            return []
        ours.append(a)
        theirs.append(b)
        keys = [k for k in keys if is_missed(k, ours, theirs) or is_missed(k, theirs, ours)]
    return keys
