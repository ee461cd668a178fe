"""Timing graphs of a few kernels, for tuning, lower precision and profiles."""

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

ROUNDS = 3


class Specimen(NamedTuple):
    """A graph, and one call of it."""

    nodes: Sequence[NodeDef]
    targets: Sequence[str] = ()
    fetches: Sequence[str] = ()
    feeds: Mapping[str, np.ndarray] = {}


def measure(
    specimens: Sequence[Specimen], config: Any, now: Clock, where: Callable[[], Any] = Runtime
) -> list[float]:
    """The least microseconds of each, since a busy machine only adds; infinity if it fails."""
    in_turns = partial(_in_turns, specimens, config, now, where)
    return within(PATIENCE * SECONDS * len(specimens), in_turns)


def _in_turns(
    specimens: Sequence[Specimen], config: Any, now: Clock, where: Callable[[], Any]
) -> list[float]:
    times = [inf] * len(specimens)
    with ExitStack() as stack:
        turns = {}
        for at, (nodes, targets, fetches, feeds) in enumerate(specimens):
            graph = GraphDef(node=nodes, versions={"producer": tf.version.GRAPH_DEF_VERSION})
            runtime = stack.enter_context(closing(where()))
            with suppress(tf.errors.OpError):
                runtime.open(graph.SerializeToString(), config)
                call = (runtime.prepare([*feeds], fetches, targets), [*feeds.values()])
                runtime.run(*call)
                turns[at] = partial(runtime.timed, *call, now)
        for at, turn in [*turns.items()] * ROUNDS:
            times[at] = min(times[at], 1e6 * turn().least)
    return times


def clock(threads: int) -> Clock:
    """The time of a single thread does not depend on what else the machine is doing."""
    return time.process_time if threads == 1 else time.perf_counter
