from types import SimpleNamespace

import pytest

from eqsat.running.race import Race
from eqsat.tfapi.runtime import Turn
from eqsat.tuning.bench import latencies_of


@pytest.fixture
def contender(monkeypatch):
    """Makes sessions that take, on a clock of the test's own, these times in their heats."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("eqsat.running.race.time", SimpleNamespace(monotonic=lambda: clock.now))

    def make(*heats, first_call=9.0):
        left = [*heats]

        def timed(*_):
            clock.now += left[0]
            return Turn(left[0], left[0], left[0])

        first_calls = {"main": first_call}
        return SimpleNamespace(call=lambda *_: {}, timed=timed, first_calls=first_calls, left=left)

    return make


def race(contenders, seconds, **settings):
    heats = Race(seconds, **settings).run(contenders, "main", {}, lambda c: c.left.pop(0))
    return latencies_of([*heats], 1)


def test_the_ratio_is_the_median_session_and_the_first_call_stands_apart(contender):
    (latency,) = race([contender(4, 4, 4), contender(2, 1, 3.2, first_call=5)], seconds=50)
    assert (latency.before, latency.after) == pytest.approx((4, 2))
    assert (latency.low, latency.ratio, latency.high) == pytest.approx((1.25, 2, 4))
    assert (latency.first_call_before, latency.first_call_after) == pytest.approx((9, 5))


def test_a_gain_must_hold_in_every_session_and_exceed_the_noise(contender):
    times = [(1, 1, 1), (0.9, 0.9, 0.9), (0.9, 0.9, 1.01), (0.99, 0.99, 0.99), (1.1, 1.1, 1.1)]
    latencies = race([contender(*each) for each in times], seconds=0)
    assert [latency.is_gain for latency in latencies] == [True, False, False, False]
    assert [latency.is_loss for latency in latencies] == [False, False, False, True]


def test_a_deadline_leaves_two_sessions(contender):
    (latency,) = race([contender(1, 1), contender(1, 0.5)], 0, heats=9, budget=0)
    assert (latency.low, latency.high) == pytest.approx((1, 2))


def test_a_slow_model_is_timed_by_the_one_round_that_the_limit_leaves(contender):
    slow, fast = contender(30, 30), contender(10, 10)
    (latency,) = race([slow, fast], 0, limit=20)
    assert (latency.ratio, slow.left) == (3, [30])


def test_no_heat_starts_whose_first_calls_would_pass_the_budget(contender):
    one, other = contender(1, 1, first_call=40), contender(1, 1)
    race([one, other], 0, least_heats=1, budget=30)
    assert one.left == [1]
