"""Whether two models that agree under common noise also draw their noise alike."""

from dataclasses import replace

import numpy as np

from eqsat.checking.differential.record import Recording
from eqsat.checking.differential.replay import Mismatch
from eqsat.checking.tolerance import Tolerance, compare
from eqsat.running.randomness import with_separate_noise
from eqsat.running.session import SECONDS, Failure, Session, Subject

DRAWS = 16
"""Two fair coins show opposite faces this many times running once in two billion."""


def compare_draws(first: Subject, second: Subject, recording: Recording) -> Mismatch | None:
    """Find an output that never varies in one model, and never has that value in the other.

    This shows two draws that were merged into one. It is no test of distributions.
    """
    tolerance = Tolerance(precision=recording.precision)
    one, other = (
        Session(replace(s, graph=with_separate_noise(s.graph)), seconds=SECONDS)
        for s in (first, second)
    )
    ran = [(i, c) for i, c in enumerate(recording.calls) if not isinstance(c.outcome, Failure)]

    def steady_and_missed(steady: list[np.ndarray], others: list[np.ndarray], size: float) -> bool:
        def same(value: np.ndarray) -> bool:
            return not compare(steady[0], value, tolerance, typical=size).problem

        return all(np.array_equal(steady[0], v) for v in steady) and not any(map(same, others))

    with one, other:
        for index, call in {call.entry: (index, call) for index, call in ran[::-1]}.values():
            assert not isinstance(call.outcome, Failure)
            drawn = {key: (list[np.ndarray](), list[np.ndarray]()) for key in call.outcome}
            for _ in range(DRAWS):
                a, b = (runner.call(call.entry, call.probe.feeds) for runner in (one, other))
                if isinstance(a, Failure) or isinstance(b, Failure):
                    drawn = {}
                    break
                for key, (ones, others) in list(drawn.items()):
                    ones.append(a[key])
                    others.append(b[key])
                    size = recording.typical.get((call.entry, key), 0)
                    if not (
                        steady_and_missed(ones, others, size)
                        or steady_and_missed(others, ones, size)
                    ):
                        del drawn[key]
                if not drawn:
                    break
            for key in drawn:
                problem = (
                    f"output {key!r} has one value in {DRAWS} random draws of one model, "
                    "and never that value in the other"
                )
                return Mismatch(index, problem, key)
    return None
