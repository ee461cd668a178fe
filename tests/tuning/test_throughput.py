from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tensorflow as tf

from eqsat import resources
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.running import session
from eqsat.running.clients import SharedSession
from eqsat.running.requests import with_requests
from eqsat.tfapi.clients import Burst
from eqsat.tuning import throughput
from eqsat.tuning.throughput import Load, Throughput, time_under_load
from tests.checking.graphs import graph


def timed(bodies, load, **settings):
    first, *others = (Model(graph(body, x=[None])) for body in bodies)
    options, _ = with_requests(first, Options.of(outputs=["y"], **settings))
    return time_under_load(first, others, options, load)


def servers():
    alive = (c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if "--server" in child.cmdline()]


def test_rates_and_percentiles_are_over_all_sessions_and_the_spread_is_between_them():
    first = [[Burst(np.arange(1.0, 501), 4, 0)], [Burst(np.arange(501.0, 1001), 6, 0)]]
    second = [[Burst(np.ones(500), 1, 0)], [Burst(np.ones(500), 3, 0)]]
    found = Throughput.of(first, second, 0, 2, 1)
    assert found.before == throughput.Service(100, 500.5, pytest.approx(990.01))
    assert (found.ratio, found.low, found.high, found.requests) == (2.5, 2, 4, 1000)
    assert found.is_gain and not found.is_loss and not found.busy_machine
    few = Throughput.of(first[:1], [[Burst(np.ones(500), 6, 0.5)]], 0, 2, 1)
    assert (few.before.p99, few.after.p99, few.is_loss, few.busy_machine) == (None, None, 1, 1)


def test_only_other_processes_on_our_cores_make_the_machine_busy(monkeypatch):
    spent = [SimpleNamespace(user=seconds, system=1) for seconds in (100, 4, 6)]
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: spent)
    monkeypatch.setattr(resources, "cores", lambda: {1, 2})
    monkeypatch.setattr(resources, "time", SimpleNamespace(process_time=lambda: 8))
    assert resources.seconds_of_others() == 2


@pytest.mark.parametrize(
    ("pace", "distinct", "rounds", "each"),
    [
        (2**-10, 1, 5, 205),  # As long as was asked for.
        (2**-5, 1, 5, 40),  # Longer, for a 99th percentile.
        (2**-4, 1, 1, 16),  # That would take too long.
        (2**-4, 1000, 5, 40),  # Each example is timed.
        (8, 1, 1, 12),
    ],
)
def test_how_many_requests_a_session_times(pace, distinct, rounds, each):
    assert Load(clients=4).rounds(pace, distinct) == (rounds, each)


def test_models_take_turns_on_the_same_requests_and_get_all_of_them(monkeypatch):
    turns, burst = [], SharedSession.burst

    def slow(model, names, clients):
        turns.append((model, names))
        return burst(model, names, clients)._replace(seconds=1.0)

    monkeypatch.setattr(SharedSession, "burst", slow)
    examples = [{"x": np.ones(size)} for size in range(1, 41)]
    found = timed([tf.exp, tf.abs, tf.sin], Load(2, sessions=2), example_inputs=examples)
    assert [(each.examples, each.requests) for each in found] == [(40, 40)] * 2
    models, sent = zip(*turns[3:], strict=True)  # After the warm-up.
    assert len({*models}) == 3 and models[:3] == models[:2:-1]
    assert sent == (sent[0],) * 3 + (sent[3],) * 3 and len({*sent[0], *sent[3]}) == 40
    assert not servers()


def aborting(x):
    with tf.control_dependencies([tf.raw_ops.Abort(error_msg="last words")]):
        return x * 2


@pytest.mark.parametrize("bodies", [(tf.exp, aborting), (aborting, tf.exp)])
def test_a_model_that_crashes_takes_only_a_worker_with_it(bodies):
    with pytest.raises(InputError, match=r"the process crashed .* last words"):
        timed(bodies, Load(2), allow_outside=True)
    assert not servers()


def test_a_hang_is_found_while_other_clients_are_still_answered(monkeypatch):
    def hanging_once(x):
        """After two calls, one waits at an empty queue, and later ones do not."""
        calls = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
        queue = tf.queue.FIFOQueue(1, tf.float32, [()])
        with tf.control_dependencies(
            [calls.insert(tf.random.uniform([], 0, 2**62, tf.int64), np.int64(0))]
        ):
            has_waited = calls.lookup(np.int64(-1)) > 0
            is_due = tf.logical_and(calls.size() > 2, ~has_waited)

        def wait():
            with tf.control_dependencies([calls.insert(np.int64(-1), np.int64(1))]):
                return x + queue.dequeue()

        return tf.cond(is_due, wait, lambda: x)

    monkeypatch.setattr(session, "LEAST_SECONDS", 1)
    monkeypatch.setattr(session, "SLOWDOWN", 0)
    with pytest.raises(InputError, match="does not run as served: it does not end within"):
        timed([tf.exp, hanging_once], Load(3))
    assert not servers()


def test_an_interruption_leaves_no_server(monkeypatch):
    def interrupted(*_):
        assert len(servers()) == 1
        raise KeyboardInterrupt

    monkeypatch.setattr(SharedSession, "burst", interrupted)
    with pytest.raises(KeyboardInterrupt):
        timed([tf.exp, tf.abs], Load(2))
    assert not servers()
