"""Running one model on named feeds."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from eqsat.deadlines import Overdue
from eqsat.errors import EqsatError
from eqsat.files import Model
from eqsat.files.checkpoints import stored_bytes
from eqsat.graphs.names import CONTROL, Edge
from eqsat.isolation import Crashed, Lost
from eqsat.requests.values import Shape
from eqsat.resources import raise_if_short
from eqsat.running import Feeds
from eqsat.running.composites import Composite, saved_composites
from eqsat.running.flow import Flow
from eqsat.running.footprint import Usage
from eqsat.running.loading import load
from eqsat.running.local import Local
from eqsat.running.tables import LOG, Tables, export_name, exports, tables_of
from eqsat.running.workers import LIVES, Remote, Worker
from eqsat.tfapi import GraphDef, all_nodes, tf
from eqsat.tfapi.calls import session_config, with_calls_configured
from eqsat.tfapi.runtime import Kernel, Trace, Turn
from rewrites.ops import names

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

SECONDS = 20
"""How long a check waits for one step of a small first model: to load, to prepare or to answer."""
PATIENCE = 3
"""How many times as long it waits for the second, at most."""
LEAST_SECONDS, SLOWDOWN = 5, 20
SECONDS_A_NODE, SECONDS_A_MEGABYTE = 0.02, 1
"""What a larger model gets on top: some twenty times what loading takes."""

_CALLING_PYTHON = names("PyFunc PyFuncStateless EagerPyFunc")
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
    def size(self) -> int:
        """About how many bytes its constants, variables and assets have."""
        model, nodes = self.model, all_nodes(self.graph)
        shapes = (node.attr["value"].tensor.tensor_shape for node in nodes if "value" in node.attr)
        size = sum(4 * abs(math.prod(dim.size for dim in shape.dim)) for shape in shapes)
        files = [*model.path.glob("assets/**/*")] if model.is_saved_model and model.path else []
        size += stored_bytes(model.checkpoint) if model.checkpoint else 0
        return size + sum(file.stat().st_size for file in files if file.is_file())

    @cached_property
    def extra_seconds(self) -> int:
        """By which its size puts off each of its deadlines."""
        nodes = sum(1 for _ in all_nodes(self.graph))
        return int(SECONDS_A_NODE * nodes + SECONDS_A_MEGABYTE * min(self.size, 2**30) / 1e6)

    def fetching(self, name: str, fetches: Mapping[str, Edge]) -> "Subject":
        entry = replace(self.entries[name], fetches=fetches)
        return replace(self, entries={**self.entries, name: entry})


@dataclass(frozen=True)
class Failure:
    message: str
    timed_out: bool = False
    crashed: bool = False

    @property
    def is_fatal(self) -> bool:
        """Whether the session has ended with it."""
        return self.timed_out or self.crashed

    @property
    def is_guard(self) -> bool:
        """Whether it is an assertion, a check of numerics or an index range check."""
        return bool(_GUARD.search(self.message))


Outcome = Mapping[str, np.ndarray] | Failure


def patience(slowest: float) -> int:
    """The seconds for a step of a small model, if one like it has taken so many as written."""
    return int(min(LEAST_SECONDS + SLOWDOWN * slowest, PATIENCE * SECONDS))


def calls_python(subjects: Iterable[Subject]) -> bool:
    """Their callbacks exist only in this process."""
    return any(subject.ops & _CALLING_PYTHON for subject in subjects)


def place_for(subjects: Iterable[Subject], worker: Worker) -> Callable[[], Local | Remote]:
    """Where sessions of these load: in the worker, unless only this process can run them."""
    return worker.runtime if worker.can_serve() and not calls_python(subjects) else Local


class Session(AbstractContextManager["Session"]):
    """A model as written, with TensorFlow's optimizers off, or as `served`.

    It loads on first use, into a runtime that `where` gives: `Local`, or a worker's `runtime`. It
    reports TensorFlow's errors as outcomes, but raises a ResourceError for what says nothing of
    the model, such as a lack of memory.
    """

    def __init__(
        self,
        subject: Subject,
        where: Callable[[], Local | Remote] = Local,
        *,
        served: bool = False,
        seconds: float = PATIENCE * SECONDS,
        threads: int = 1,
    ) -> None:
        self.subject, self._where, self._served = subject, where, served
        self._config = session_config(optimizers=served, threads=threads)
        self._runtime: Any = None
        self._is_loaded = False
        self._prepared: dict[tuple[str, str], tuple[int, list[Edge]]] = {}
        self._calls: list[tuple[str, Feeds]] = []
        """Those that have ended since the start, for a new process to catch up with."""
        self._deaths: list[type] = []
        self._unloaded: tuple[float, int] | None = None
        """What the worker had used before it loaded the model."""
        self.seconds = seconds
        """The deadline of each step, if the model is small."""
        self.failure: Failure | None = None
        """One to start or to end, which is the answer to all further calls."""
        self.slowest = 0.0
        """The seconds of the longest start or call that went well."""
        self.first_calls: dict[str, float] = {}
        """For each entry, the seconds of the call for which the runtime optimized the graph."""
        self.usage: Usage | None = None
        """What a worker has spent on serving the model, up to the end of the first call."""

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the model, and forget its state and its failure. Another call loads it anew."""
        if self._is_open:
            with suppress(EqsatError):
                self._runtime.close()
        self._calls.clear()
        self._deaths.clear()
        self._runtime = self.failure = None

    def reset(self) -> None:
        """As `close`, but a model that has crashed is not tried again."""
        if not (self.failure and self.failure.crashed):
            self.close()

    def unprepare(self) -> None:
        """Have the runtime optimize the graph again, and make new kernels and constants."""
        if self._is_open:
            self._attempt(lambda: self._runtime.unprepare())
        self._prepared.clear()

    def start(self) -> Failure | None:
        return self._attempt(lambda: None)

    def type_of(self, edge: Edge) -> tuple[tf.DType, Shape]:
        """The dtype and the static shape of a tensor, once the session has started."""
        return self._surviving(lambda: self._type_of(edge))

    def tables(self, names: Sequence[str] | None = None) -> Tables:
        """The lookup tables that are filled: these, or all of the model's own."""
        nodes = tables_of(self.subject.graph)

        def exported(names: Sequence[str]) -> Tables:
            fetches = [f"{export_name(nodes[name].name)}:{at}" for name in names for at in (0, 1)]
            found = self._attempt(lambda: self._runtime.run(self._runtime.prepare([], fetches), []))
            if not isinstance(found, Failure):
                arrays = map(np.array, found)
                return {name: (next(arrays), next(arrays)) for name in names}
            half = len(names) // 2  # One that is not filled fails all that are read with it.
            return exported(names[:half]) | exported(names[half:]) if half else {}

        names = [name for name in nodes if name != LOG] if names is None else names
        return exported(names) if names else {}

    def call(self, name: str, feeds: Feeds) -> Outcome:
        outcome = self._attempt(lambda: self._call(name, feeds))
        if isinstance(self._runtime, Remote) and not self.failure:
            self._calls.append((name, feeds))
        before, self._unloaded = self._unloaded, None
        if before and not (self.usage or self._deaths or isinstance(outcome, Failure)):
            with suppress(Crashed, Lost):  # The next call will go to a new process.
                seconds, held = self._runtime.usage()
                self.usage = Usage(seconds - before[0], max(held - before[1], 0))
        return outcome

    def timed(self, name: str, feeds: Feeds, clock: Callable[[], float]) -> Turn | Failure:
        """The seconds of this call, as they are read where the model runs."""
        return self._attempt(lambda: self._ask("timed", name, feeds, clock))

    def traced(self, name: str, feeds: Feeds) -> Trace | Failure:
        """When each kernel of this call has run, and on what."""
        return self._attempt(lambda: self._ask("traced", name, feeds))

    def kernels(self, name: str, feeds: Feeds) -> dict[str, Kernel]:
        """What the runtime makes of the graph for this call; nothing if the call fails."""
        found = self._attempt(lambda: self._ask("kernels", name, feeds))
        return {} if isinstance(found, Failure) else found

    @property
    def _is_open(self) -> bool:
        """Another session may have ended the process that both were in."""
        return self._runtime is not None and self._runtime.is_alive

    def _attempt(self, step: Callable[[], Answer]) -> Answer | Failure:
        if self.failure:
            return self.failure
        began = time.monotonic()
        try:
            answer = self._surviving(step)
        except _ERRORS as error:
            raise_if_short(error)
            failure = _failure(error)
            if failure.is_fatal or not self._is_loaded:
                self.failure = failure
            return failure
        self.slowest = max(self.slowest, time.monotonic() - began)
        return answer

    def _surviving(self, step: Callable[[], Answer]) -> Answer:
        """If the worker dies, a new one repeats the session. Only a second crash counts."""
        while True:
            try:
                is_new = not self._is_open
                self._runtime = self._where() if is_new else self._runtime
                self._runtime.seconds = self.seconds + self.subject.extra_seconds
                if is_new:
                    self._load()
                return step()
            except (Crashed, Lost) as error:
                self._deaths.append(type(error))
                if self._deaths.count(Crashed) > 1 or self._deaths.count(Lost) >= LIVES:
                    raise
                log.info("%s; repeating its calls in a new one", error)

    def _load(self) -> None:
        self._is_loaded = False
        self._prepared.clear()
        subject, config, runtime = self.subject, self._config, self._runtime
        if self._served:
            runtime.trim()  # This load may not be able to reuse what the last one has freed.
            self._unloaded = runtime.usage() if isinstance(runtime, Remote) else None
        graph = subject.graph if self._served else with_calls_configured(subject.graph, config)
        added = () if self._served else exports(graph)
        load(runtime, subject.model, subject.tags, graph, config, added)
        for name in subject.setup:
            runtime.run(runtime.prepare([], [], [name]), [])
        self._is_loaded = True
        for name, feeds in self._calls:
            with suppress(tf.errors.OpError, KeyError, ValueError):  # As it did before.
                self._call(name, feeds)

    def _call(self, name: str, feeds: Feeds) -> Outcome:
        entry, known = self.subject.entries[name], self._known(name, feeds)
        if not known.keys() >= set(entry.fetches.values()):
            began, is_first = time.monotonic(), (name, "run") not in self._prepared
            handle, fetched = self._prepare(name, known, "run")
            values = self._runtime.run(handle, [*known.values()])
            if is_first:
                self.first_calls[name] = time.monotonic() - began
            # A copy, because a fetched variable shares its memory with later calls.
            for edge, value in zip(fetched, values, strict=True):
                known[edge] = np.array(value, object if isinstance(value, bytes) else None)
        return {key: known[edge] for key, edge in entry.fetches.items() if edge in known}

    def _ask(self, method: str, name: str, feeds: Feeds, *more: object) -> Any:
        known = self._known(name, feeds)
        handle, _ = self._prepare(name, known, "run" if method == "timed" else method)
        return getattr(self._runtime, method)(handle, [*known.values()], *more)

    def _type_of(self, edge: Edge) -> tuple[tf.DType, Shape]:
        dtype, shape = self._runtime.type_of(*edge)
        return tf.as_dtype(dtype).base_dtype, shape

    def _known(self, name: str, feeds: Feeds) -> dict[Edge, np.ndarray]:
        fed = self.subject.entries[name].feeds
        known = {edge: np.asarray(feeds[key], order="C") for key, edge in fed.items()}
        return known | dict(self.subject.pinned)

    def _prepare(self, name: str, known: Mapping, purpose: str) -> tuple[int, list[Edge]]:
        if (name, purpose) not in self._prepared:
            # TensorFlow refuses to feed a tensor twice, or to fetch one that is fed.
            edges = dict.fromkeys(self.subject.entries[name].fetches.values())
            wanted = [edge for edge in edges if edge not in known]
            fetched = [edge for edge in wanted if self._has_value(edge)]
            handle = self._runtime.prepare(
                [edge.tensor for edge in known],
                [edge.tensor for edge in fetched],
                sorted({edge.node for edge in wanted} - {edge.node for edge in fetched}),
                purpose,
            )
            self._prepared[name, purpose] = handle, fetched
        return self._prepared[name, purpose]

    def _has_value(self, edge: Edge) -> bool:
        return edge.port != CONTROL and self._type_of(edge)[0] not in (tf.resource, tf.variant)


def _failure(error: Exception) -> Failure:
    text = " ".join(str(getattr(error, "message", error)).split())
    text = re.sub(r"\{\{function_node \S+\}\} ?|\d+ root error\(s\) found\. \(0\) ", "", text)
    text = re.sub(r"\[\[\{\{node (\S+)\}\}\]\].*", r"(at node \1)", text)
    place = re.search(r" \(at node \S+\)$", text)
    text = text[: place.start()][:300] + place[0] if place else text[:300]
    return Failure(text, isinstance(error, Overdue), isinstance(error, Crashed))
