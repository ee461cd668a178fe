"""Clients in a closed loop: each sends its next request once it has the answer to the last."""

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import cycle
from operator import length_hint
from time import perf_counter
from typing import NamedTuple

import numpy as np

from eqsat.deadlines import TICK
from eqsat.isolation import progressed


class Burst(NamedTuple):
    """Some requests, all of them answered under the full load."""

    latencies: np.ndarray
    seconds: float
    """What they have taken together: the time that a client has spent on them, in the mean."""


def burst(senders: Sequence[Callable[[int], float]], numbers: Sequence[int]) -> Burst:
    """Each sender gets a thread, and each of these requests is timed once, by whichever is free.

    Requests that are not timed keep up the load until the last client has had an answer, and
    again until the last is done. Else the first and the last would have the cores to themselves.
    """
    timed, untimed = iter(numbers), cycle(numbers)
    starting, unfinished = {*senders}, {*senders}

    def client(send: Callable[[int], float]) -> tuple[array, float]:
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

    with ThreadPoolExecutor(len(senders)) as pool:
        try:
            clients, reached = [pool.submit(client, send) for send in senders], None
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
    latencies, seconds = zip(*(client.result() for client in clients), strict=True)
    return Burst(np.concatenate(latencies), sum(seconds) / len(senders))
