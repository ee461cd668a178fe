"""Clients in a closed loop, and the session that they call through the C API."""

from collections import Counter
from contextlib import closing, contextmanager
from threading import Barrier, Event, get_ident

import numpy as np
import psutil
import pytest
import tensorflow as tf

from eqsat.tfapi import clients
from eqsat.tfapi.calls import session_config
from eqsat.tfapi.server import Server
from tests.checking.graphs import graph, v1

PATIENCE = 30


def test_each_request_is_timed_once_and_only_after_all_clients_have_had_an_answer():
    together, calls = Barrier(5, timeout=PATIENCE), Counter()

    def send(name):
        calls[get_ident()] += 1
        if calls[get_ident()] == 1:
            together.wait()
            return -1.0
        return float(name)

    found = clients.burst([lambda name: send(name) for _ in range(5)], [*map(str, range(200))])
    assert sorted(found.latencies) == [*range(200)] and len(calls) == 5


def test_the_last_request_still_has_company(monkeypatch):
    monkeypatch.setattr(clients, "cycle", lambda _: iter(lambda: "untimed", None))
    is_under_way, has_company = Event(), Event()

    def send(name):
        if name == "last":
            is_under_way.set()
            return float(has_company.wait(PATIENCE))
        if is_under_way.is_set():
            has_company.set()
        return 0.0

    assert clients.burst([lambda name: send(name) for _ in range(2)], ["last"]).latencies == [1]


def test_one_failure_stops_all_clients():
    with pytest.raises(ZeroDivisionError):
        clients.burst([lambda _: 0.0, lambda _: 1 / 0, lambda _: 0.0], ["any"] * 9)


@contextmanager
def serving(graph_def, requests, *setup):
    """A function that has so many clients send the named requests to `y`."""
    config = session_config(optimizers=True, threads=4)
    config.operation_timeout_in_ms = 1000 * PATIENCE
    with closing(Server()) as server:
        server.open(graph_def.SerializeToString(), config)
        for name in setup:
            server.run(server.prepare([], [], [name]), [])
        fed = [f"{node.name}:0" for node in graph_def.node if node.op == "Placeholder"]
        handle = server.prepare(fed, ["y:0"])
        server.stock(requests)
        yield lambda names, count: server.burst(handle, names, count)


def test_clients_are_inside_tensorflow_at_the_same_time():
    """No call ends before three have begun, so none would if it held Python's lock."""

    def body():
        begun = v1.get_variable("begun", initializer=0)
        tf.group(begun.initializer, name="init")
        return tf.while_loop(lambda n: n < 3, lambda _: [begun + 0], [begun.assign_add(1)])[0]

    with serving(graph(body), {"empty": []}, "init") as burst:
        assert len(burst(["empty"] * 7, 3).latencies) == 7


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (np.array([[b"\xff\0\0", b""]], object), np.array([[b"\xff", b""]], object)),
        (np.array(b"long" * 99, object), np.array(b"", object)),
        (np.array([[1, 2], [3, 2**40]]).T, np.array([[1, 2], [3, 2**40]])),
        (np.array([1.5], tf.bfloat16.as_numpy_dtype), np.array([1], tf.bfloat16.as_numpy_dtype)),
        (np.array(True), np.array(False)),
    ],
)
def test_tensors_arrive_as_they_are_and_a_failure_names_its_request(right, wrong):
    def body(x):
        with tf.control_dependencies([tf.Assert(tf.reduce_all(tf.equal(x, right)), ["unlike"])]):
            return tf.identity(x)

    model = graph(body, x=(tf.as_dtype(right.dtype), right.shape))
    with serving(model, {"right": [right], "wrong": [wrong]}) as burst:
        assert len(burst(["right"] * 9, 2).latencies) == 9
        with pytest.raises(tf.errors.InvalidArgumentError, match="wrong: assertion failed"):
            burst(["right"] * 9 + ["wrong"], 2)


def test_answers_and_requests_are_freed():
    model, request = graph(tf.negative, x=[None]), {"of 8 MB": [np.ones(2_000_000, "float32")]}

    def held_after(sessions):
        for _ in range(sessions):
            with serving(model, request) as burst:
                burst([*request] * 2, 1)
        return psutil.Process().memory_info().rss

    before = held_after(5)
    assert held_after(40) - before < 160e6
