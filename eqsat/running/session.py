"""Running one model on named feeds."""

import logging
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from eqsat.deadlines import Overdue
from eqsat.errors import EqsatError
from eqsat.files import Model
from eqsat.files.checkpoints import stored_bytes
from eqsat.graphs.names import CONTROL, Edge
from eqsat.isolation import Crashed, Lost
from eqsat.resources import raise_if_short
from eqsat.running import Feeds
from eqsat.running.composites import Composite, saved_composites
from eqsat.running.flow import Flow
from eqsat.running.footprint import Usage
from eqsat.running.loading import load
from eqsat.running.local import Local
from eqsat.running.shape_hints import Shape
from eqsat.running.tables import LOG, export_name, exports, tables_of
from eqsat.running.workers import LIVES, Worker
from eqsat.tfapi import GraphDef, tf
from eqsat.tfapi.calls import session_config, with_calls_configured
from eqsat.tfapi.runtime import Kernel

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

SECONDS = 20
"""How long a check waits for one step of a small first model: to load, to prepare or to answer."""
PATIENCE = 3
"""How many times as long it waits for the second, at most."""
LEAST_SECONDS, SLOWDOWN = 5, 20
SECONDS_A_NODE, SECONDS_A_MEGABYTE = 0.02, 1
"""What a larger model gets on top: some twenty times what loading takes."""

_ERRORS = (tf.errors.OpError, KeyError, ValueError, EqsatError)
_GUARD = re.compile(r"assertion failed|Tensor had |is not in |out of (range|bounds)|does not index")


@dataclass(frozen=True)
class Entry:
    """One way to call a model. The keys are the names that its user knows."""

    feeds: Mapping[str, Edge]
    fetches: Mapping[str, Edge]
    """An op that is run for its effect has the port CONTROL."""
    signature: str | None = None
    optional: bool = False
    """Nobody asked for this call, so a model that never accepts it is not in doubt."""


@dataclass(frozen=True, eq=False)
class Subject:
    """A model as a check sees it."""

    model: Model = field(repr=False)
    graph: GraphDef = field(repr=False)
    """The model's graph, or an edited copy that runs in its stead."""
    entries: Mapping[str, Entry]
    tags: tuple[str, ...] | None = None
    setup: tuple[str, ...] = ()
    """Ops to run once in each session."""
    pinned: Mapping[Edge, np.ndarray] = field(default_factory=dict)
    """Values that are fed on every call."""
    declared: tuple[Composite, ...] = ()
    """The sparse and ragged arguments of a function."""

    def composites(self, name: str) -> list[Composite]:
        """Those that this entry, or a function that it calls, is said to take."""
        signature = self.entries[name].signature
        if signature is None or self.tags is None:
            return [*self.declared]
        return [*saved_composites(self.model, self.tags, signature, self.flows[name])]

    @cached_property
    def flows(self) -> dict[str, Flow]:
        return {
            name: Flow(
                self.graph,
                (e.node for e in entry.fetches.values()),
                {*entry.feeds.values(), *self.pinned},
            )
            for name, entry in self.entries.items()
        }

    @cached_property
    def ops(self) -> frozenset[str]:
        """The ops that the entries or the setup can run."""
        flows = [*self.flows.values(), Flow(self.graph, self.setup)]
        return frozenset(op for flow in flows for op in flow.ops)

    @property
    def all_ops(self) -> set[str]:
        """The ops that must be registered for the graph to load."""
        functions = {function.signature.name for function in self.graph.library.function}
        return {node.op for node in self.graph.node} - functions | self.ops

    @cached_property
    def extra_seconds(self) -> int:
        """By which its size puts off each of its deadlines."""
        graph, model = self.graph, self.model
        nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
        shapes = (node.attr["value"].tensor.tensor_shape for node in nodes if "value" in node.attr)
        size = sum(4 * abs(math.prod(dim.size for dim in shape.dim)) for shape in shapes)
        files = [*model.path.glob("assets/**/*")] if model.is_saved_model and model.path else []
        size += stored_bytes(model.checkpoint) if model.checkpoint else 0
        size += sum(file.stat().st_size for file in files if file.is_file())
        return int(SECONDS_A_NODE * len(nodes) + SECONDS_A_MEGABYTE * min(size, 2**30) / 1e6)

    def fetching(self, name: str, fetches: Mapping[str, Edge]) -> "Subject":
        entry = replace(self.entries[name], fetches=fetches)
        return replace(self, entries={**self.entries, name: entry})


@dataclass(frozen=True)
class Failure:
    message: str
    timed_out: bool = False
    crashed: bool = False

    @property
    def is_guard(self) -> bool:
        """Whether it is an assertion, a check of numerics or an index range check."""
        return bool(_GUARD.search(self.message))


Outcome = Mapping[str, np.ndarray] | Failure


def patience(slowest: float) -> int:
    """The seconds for a step of a small model, if one like it has taken so many as written."""
    return int(min(LEAST_SECONDS + SLOWDOWN * slowest, PATIENCE * SECONDS))


class Session:
    """A session that starts on first use, and reports TensorFlow's errors as outcomes.

    What says nothing of the model, such as a lack of memory, is raised as a ResourceError.
    """

    def __init__(
        self,
        subject: Subject,
        *,
        optimizers: bool = False,
        seconds: float = PATIENCE * SECONDS,
        worker: Worker | None = None,
    ) -> None:
        self._subject, self._optimizers = subject, optimizers
        self._seconds = seconds + subject.extra_seconds
        self._config = session_config(optimizers=optimizers)
        self._worker = worker
        self._runtime: Any = worker or Local(self._seconds)
        self._is_open = self._is_loaded = False
        self._failure: Failure | None = None
        self._prepared: dict[tuple[str, bool], tuple[int, list[Edge]]] = {}
        self._calls: list[tuple[str, Feeds]] = []
        """Those that have ended since the start, for a new process to catch up with."""
        self._deaths: list[type] = []
        self.slowest = 0.0
        """The seconds of the longest start or call that went well."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget the model's state: the next call starts a new session."""
        if self._failure and self._failure.crashed:
            return
        if self._is_open and (self._worker is None or self._worker.is_ready):
            with suppress(EqsatError):
                self._runtime.close()
        self._calls.clear()
        self._is_open, self._failure = False, None

    def start(self) -> Failure | None:
        return self._attempt(lambda: None)

    def type_of(self, edge: Edge) -> tuple[tf.DType, Shape]:
        """The dtype and the static shape of a tensor, once the session has started."""
        return self._surviving(lambda: self._type_of(edge))

    def tables(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The keys and the values in each lookup table that is filled, by its name."""
        nodes = tables_of(self._subject.graph).items()
        return {
            name: content
            for name, node in nodes
            if name != LOG and (content := self.table(node.name))
        }

    def table(self, name: str) -> tuple[np.ndarray, np.ndarray] | None:
        fetches = [f"{export_name(name)}:{port}" for port in (0, 1)]
        found = self._attempt(lambda: self._runtime.run(self._runtime.prepare([], fetches), []))
        return None if isinstance(found, Failure) else (np.array(found[0]), np.array(found[1]))

    def call(self, name: str, feeds: Feeds) -> Outcome:
        outcome = self._attempt(lambda: self._call(name, feeds))
        if self._worker and not self._failure:
            self._calls.append((name, feeds))
        return outcome

    def first_call(self, name: str, feeds: Feeds) -> tuple[Outcome, Usage | None]:
        """The outcome, and what a worker has spent on it and on starting."""
        before = None if self._is_open or self._failure else self._usage(trimmed=True)
        outcome = self.call(name, feeds)
        if not before or self._deaths or isinstance(outcome, Failure):
            return outcome, None
        after = self._usage()
        return outcome, after and Usage(after[0] - before[0], max(after[1] - before[1], 0))

    def kernels(self, name: str, feeds: Feeds) -> dict[str, Kernel]:
        """What the runtime makes of the graph for this call; nothing if the call fails."""
        known = self._known(name, feeds)

        def traced() -> dict[str, Kernel]:
            handle, _ = self._prepare(name, known, traced=True)
            return self._runtime.kernels(handle, [*known.values()])

        return {} if isinstance(found := self._attempt(traced), Failure) else found

    def _attempt(self, step: Callable[[], Answer]) -> Answer | Failure:
        """A failure to start or to end holds until `reset`, and a crash for good."""
        if self._failure:
            return self._failure
        began = time.monotonic()
        try:
            answer = self._surviving(step)
        except _ERRORS as error:
            raise_if_short(error)
            failure = _failure(error)
            if failure.crashed or failure.timed_out or not self._is_loaded:
                self._failure = failure
            return failure
        self.slowest = max(self.slowest, time.monotonic() - began)
        return answer

    def _surviving(self, step: Callable[[], Answer]) -> Answer:
        """If the worker dies, a new one repeats the session. Only a second crash counts."""
        while True:
            try:
                if not self._is_open:
                    self._open()
                return step()
            except (Crashed, Lost) as error:
                self._deaths.append(type(error))
                if self._deaths.count(Crashed) > 1 or self._deaths.count(Lost) >= LIVES:
                    raise
                log.info("%s; repeating its calls in a new one", error)
                self._is_open = False

    def _open(self) -> None:
        self._is_open, self._is_loaded = True, False
        self._prepared.clear()
        subject, config, runtime = self._subject, self._config, self._runtime
        graph = subject.graph if self._optimizers else with_calls_configured(subject.graph, config)
        if self._worker:
            if not self._worker.is_ready:
                self._worker.revive()
            self._worker.allow(self._seconds)
            self._worker.chdir(str(Path.cwd()))
        added = () if self._optimizers else exports(graph)
        load(runtime, subject.model, subject.tags, graph, config, added)
        for name in subject.setup:
            runtime.run(runtime.prepare([], [], [name]), [])
        self._is_loaded = True
        for name, feeds in self._calls:
            with suppress(tf.errors.OpError, KeyError, ValueError):  # As it did before.
                self._call(name, feeds)

    def _call(self, name: str, feeds: Feeds) -> Outcome:
        entry, known = self._subject.entries[name], self._known(name, feeds)
        if not known.keys() >= set(entry.fetches.values()):
            handle, fetched = self._prepare(name, known, traced=False)
            values = self._runtime.run(handle, [*known.values()])
            # A copy, because a fetched variable shares its memory with later calls.
            for edge, value in zip(fetched, values, strict=True):
                known[edge] = np.array(value, object if isinstance(value, bytes) else None)
        return {key: known[edge] for key, edge in entry.fetches.items() if edge in known}

    def _usage(self, *, trimmed: bool = False) -> tuple[float, int] | None:
        with suppress(Crashed, Lost):  # The next call will go to a new process.
            if self._worker:
                if trimmed:
                    self._worker.trim()
                return self._worker.usage()
        return None

    def _type_of(self, edge: Edge) -> tuple[tf.DType, Shape]:
        dtype, shape = self._runtime.type_of(*edge)
        return tf.as_dtype(dtype).base_dtype, shape

    def _known(self, name: str, feeds: Feeds) -> dict[Edge, np.ndarray]:
        fed = self._subject.entries[name].feeds
        known = {edge: np.asarray(feeds[key], order="C") for key, edge in fed.items()}
        return known | dict(self._subject.pinned)

    def _prepare(self, name: str, known: Mapping, *, traced: bool) -> tuple[int, list[Edge]]:
        if (name, traced) not in self._prepared:
            # TensorFlow refuses to feed a tensor twice, or to fetch one that is fed.
            edges = dict.fromkeys(self._subject.entries[name].fetches.values())
            wanted = [edge for edge in edges if edge not in known]
            fetched = [edge for edge in wanted if self._has_value(edge)]
            handle = self._runtime.prepare(
                [edge.tensor for edge in known],
                [edge.tensor for edge in fetched],
                sorted({edge.node for edge in wanted} - {edge.node for edge in fetched}),
                traced,
            )
            self._prepared[name, traced] = handle, fetched
        return self._prepared[name, traced]

    def _has_value(self, edge: Edge) -> bool:
        return edge.port != CONTROL and self._type_of(edge)[0] not in (tf.resource, tf.variant)


def _failure(error: Exception) -> Failure:
    text = " ".join(str(getattr(error, "message", error)).split())
    text = re.sub(r"\{\{function_node \S+\}\} ?|\d+ root error\(s\) found\. \(0\) ", "", text)
    text = re.sub(r"\[\[\{\{node (\S+)\}\}\]\].*", r"(at node \1)", text)
    place = re.search(r" \(at node \S+\)$", text)
    if place and len(text) > 300:
        text = text[: place.start()][:300] + place[0]
    text = text if place else text[:300]
    return Failure(text, isinstance(error, Overdue), isinstance(error, Crashed))
