"""Clients in a closed loop: each sends its next request once it has the answer to the last."""

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import cycle
from operator import length_hint
from threading import Event
from time import perf_counter
from typing import NamedTuple

import numpy as np

from eqsat.deadlines import TICK
from eqsat.isolation import progressed
from eqsat.resources import seconds_of_others


class Burst(NamedTuple):
    """Some requests, all of them answered under the full load."""

    latencies: np.ndarray
    seconds: float
    """What they have taken together: the time that a client has spent on them, in the mean."""
    contention: float
    """The share of the cores that other processes have had meanwhile."""


def burst(senders: Sequence[Callable[[str], float]], requests: Sequence[str]) -> Burst:
    """Each sender gets a thread, and each of these requests is timed once, by whichever is free.

    Requests that are not timed keep up the load until the last client has had an answer, and
    again until the last is done. Else the first and the last would have the cores to themselves.
    """
    timed, untimed = iter(requests), cycle(requests)
    starting, unfinished, gate = {*senders}, {*senders}, Event()

    def client(send: Callable[[str], float]) -> tuple[array, float]:
        gate.wait()  # Amid busy threads, each further one would take long to start.
        while starting:
            send(next(untimed))
            starting.discard(send)
        began = perf_counter()
        latencies = array("d", map(send, timed))
        seconds = perf_counter() - began
        unfinished.discard(send)
        while unfinished:
            send(next(untimed))
        return latencies, seconds

    start, others = perf_counter(), seconds_of_others()
    with ThreadPoolExecutor(len(senders)) as pool:
        try:
            clients, reached = [pool.submit(client, send) for send in senders], None
            gate.set()
            while pending := wait(clients, TICK, FIRST_EXCEPTION).not_done:
                for ended in {*clients} - pending:
                    ended.result()
                # Untimed answers are no progress: they would go on for ever if one client hung.
                if (left := len(starting) + length_hint(timed) + len(unfinished)) != reached:
                    reached = left
                    progressed()
        finally:
            deque(timed, maxlen=0)
            starting.clear()
            unfinished.clear()
            gate.set()
    contention = (seconds_of_others() - others) / (perf_counter() - start)
    latencies, seconds = zip(*(client.result() for client in clients), strict=True)
    return Burst(np.concatenate(latencies), sum(seconds) / len(senders), contention)
