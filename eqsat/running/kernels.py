"""Timing graphs of a few kernels, for tuning and for lower precision."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from eqsat.deadlines import within
from eqsat.running.session import PATIENCE, SECONDS
from eqsat.tfapi import GraphDef, NodeDef, tf
from eqsat.tfapi.runtime import Runtime

Clock = Callable[[], float]

LEAST_ROUNDS, LEAST_SECONDS, IN_A_ROW = 3, 0.005, 4
LONG = 0.1
"""Seconds. A call that takes so long is not repeated at once."""


class Specimen(NamedTuple):
    """A graph, and one call of it."""

    nodes: Sequence[NodeDef]
    targets: Sequence[str] = ()
    fetches: Sequence[str] = ()
    feeds: Mapping[str, np.ndarray] = {}


def measure(specimens: Sequence[Specimen], config: Any, now: Clock) -> list[float]:
    """The least microseconds of each, since a busy machine only adds; infinity if it fails."""
    return within(PATIENCE * SECONDS * len(specimens), partial(_in_turns, specimens, config, now))


def _in_turns(specimens: Sequence[Specimen], config: Any, now: Clock) -> list[float]:
    times = [inf] * len(specimens)
    with ExitStack() as stack:
        calls = {}
        for at, (nodes, targets, fetches, feeds) in enumerate(specimens):
            graph = GraphDef(node=nodes, versions={"producer": tf.version.GRAPH_DEF_VERSION})
            runtime = stack.enter_context(closing(Runtime()))
            with suppress(tf.errors.OpError):
                runtime.open(graph.SerializeToString(), config)
                handle = runtime.prepare([*feeds], fetches, targets)
                call = partial(runtime.run, handle, [*feeds.values()])
                call()
                calls[at] = call
        rounds, end = 0, time.monotonic() + LEAST_SECONDS
        while rounds < LEAST_ROUNDS or time.monotonic() < end:
            rounds += 1
            for at, call in calls.items():
                times[at] = min(times[at], 1e6 * least(call, now))
    return times


def clock(threads: int) -> Clock:
    """The time of a single thread does not depend on what else the machine is doing."""
    return time.process_time if threads == 1 else time.perf_counter


def least(call: Callable[[], object], now: Clock) -> float:
    """Of a few calls in a row, since the first finds the caches as another model left them."""
    times: list[float] = []
    while len(times) < IN_A_ROW and sum(times) < LONG:
        start = now()
        call()
        times.append(now() - start)
    return min(times)
