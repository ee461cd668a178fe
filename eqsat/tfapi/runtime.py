"""A session on TensorFlow's C API, whose import takes a sixth of the time of the whole package.

Graphs arrive as bytes: `tf.import_graph_def` would write default attrs into a caller's message.
"""

import ctypes
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import psutil
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.core.protobuf.config_pb2 import CallableOptions, ConfigProto, RunMetadata
from tensorflow.python.client import pywrap_tf_session as api
from tensorflow.python.framework import errors_impl  # noqa: F401  It registers the exceptions.
from tensorflow.python.util import _pywrap_util_port

from eqsat.tfapi.calls import session_config

IN_A_ROW, SHORT, LONG = 4, 0.001, 0.03
"""So many runs are timed at a stretch: more if they take fewer seconds, and fewer if more."""


class Kernel(NamedTuple):
    """A node as the runtime runs it."""

    op: str
    fused_ops: tuple[str, ...]


class Turn(NamedTuple):
    """The seconds of some runs in a row."""

    least: float
    total: float
    on_a_core: float


class Trace(NamedTuple):
    """Of one run."""

    metadata: bytes

    @property
    def steps(self) -> list[Any]:
        """A `NodeExecStats` for each time that a node has run, in the order of their starts."""
        devices = RunMetadata.FromString(self.metadata).step_stats.dev_stats
        steps = (step for device in devices for step in device.node_stats)
        return sorted(steps, key=attrgetter("all_start_nanos"))


def uses_onednn() -> bool:
    """What TF_ENABLE_ONEDNN_OPTS says, or else TensorFlow's default for this CPU."""
    return bool(_pywrap_util_port.IsMklEnabled())


class Runtime:
    """Holds one graph at a time. Arguments and results can be pickled, for use in a worker."""

    def __init__(self) -> None:
        self._graph: Any = None
        self._session: Any = None
        self._callables: list[int] = []
        self._operations: dict[str, Any] = {}

    def open(self, graph: bytes, config: ConfigProto) -> None:
        self._graph = api.PyGraph()
        importing = api.TF_NewImportGraphDefOptions()
        options = api.TF_NewSessionOptions(config=config)
        try:
            with _buffer(graph) as data:
                results = api.TF_GraphImportGraphDefWithResults(self._graph, data, importing)
            api.TF_DeleteImportGraphDefResults(results)
            self._session = api.TF_NewSessionRef(self._graph, options)
        finally:
            api.TF_DeleteImportGraphDefOptions(importing)
            api.TF_DeleteSessionOptions(options)

    def close(self) -> None:
        if self._session is not None:
            self.unprepare()
            api.TF_CloseSession(self._session)
            api.TF_DeleteSession(self._session)
        self._operations.clear()
        self._graph = self._session = None

    def cancel(self) -> None:
        """From another thread, end the loops and waits of a run. The runtime is of no more use."""
        if (session := self._session) is not None:
            api.TF_CloseSession(session)

    def type_of(self, node: str, port: int) -> tuple[int, tuple[int | None, ...] | None]:
        """A tensor's dtype and static shape."""
        if not self._operations:
            self._operations = {api.TF_OperationName(op): op for op in self._graph.new_operations()}
        found = self._operations.get(node)
        if found is None or port >= api.TF_OperationNumOutputs(found):
            raise KeyError(f"the graph has no tensor {node}:{port}")
        output = api.TF_Output()
        output.oper, output.index = found, port
        dtype = int(api.TF_OperationOutputType(output))
        operation = api.PyOperation(found, api.PyTensor)
        operation.graph = self._graph
        sizes, is_unknown = api.PyTensor(operation, port, dtype, 0)._shape
        return dtype, None if is_unknown else tuple(sizes)

    def prepare(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str] = (),
        purpose: str = "run",
    ) -> int:
        """A handle for the method of that name: `run`, `kernels` or `traced`."""
        options = CallableOptions(feed=feeds, fetch=fetches, target=targets)
        options.run_options.output_partition_graphs = purpose == "kernels"
        if purpose == "traced":
            options.run_options.trace_level = options.run_options.SOFTWARE_TRACE
        api.ExtendSession(self._session)
        with _buffer(options.SerializeToString()) as data:
            self._callables.append(api.TF_SessionMakeCallable(self._session, data))
        return self._callables[-1]

    def unprepare(self) -> None:
        """Free the kernels and constants of all handles."""
        while self._callables:
            api.TF_SessionReleaseCallable(self._session, self._callables.pop())

    def run(self, handle: int, values: Sequence[Any]) -> list[Any]:
        return api.TF_SessionRunCallable(self._session, handle, tuple(values), None)

    def timed(self, handle: int, values: Sequence[Any], clock: Callable[[], float]) -> Turn:
        """A few runs, since the first finds the caches as another model left them."""
        times, spent = list[float](), time.process_time()
        while sum(times) < (LONG if len(times) < IN_A_ROW else SHORT):
            start = clock()
            self.run(handle, values)
            times.append(clock() - start)
        return Turn(min(times), sum(times), time.process_time() - spent)

    def kernels(self, handle: int, values: Sequence[Any]) -> dict[str, Kernel]:
        """The nodes that run, after all of the runtime's rewrites."""
        graphs = RunMetadata.FromString(self._trace(handle, values).metadata).partition_graphs
        return {
            node.name: Kernel(node.op, tuple(op.decode() for op in node.attr["fused_ops"].list.s))
            for graph in graphs
            for node in graph.node
        }

    def traced(self, handle: int, values: Sequence[Any]) -> Trace:
        """A short run is made again, since the first finds the caches as another left them."""
        began, trace = time.monotonic(), self._trace(handle, values)
        return self._trace(handle, values) if time.monotonic() - began < IN_A_ROW * LONG else trace

    def _trace(self, handle: int, values: Sequence[Any]) -> Trace:
        with _buffer(None) as data:
            api.TF_SessionRunCallable(self._session, handle, tuple(values), data)
            return Trace(api.TF_GetBuffer(data))

    def ops(self) -> set[str]:
        data = api.TF_GetAllOpList()
        listed = OpList.FromString(api.TF_GetBuffer(data))
        api.TF_DeleteBuffer(data)
        return {op.name for op in listed.op}

    def load_library(self, path: str) -> None:
        api.TF_LoadLibrary(path)

    def trim(self) -> None:
        """Hand freed memory back to the system, which only glibc can be asked to."""
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    def usage(self) -> tuple[float, int]:
        """The CPU seconds of this process so far, and its resident bytes apart from code."""
        memory = psutil.Process().memory_info()
        return time.process_time(), memory.rss - getattr(memory, "shared", 0)

    def warm_up(self) -> None:
        """Pay for what TensorFlow sets up once, so that no model is charged with it."""
        graph, real = GraphDef(), AttrValue(type="DT_FLOAT")
        graph.node.add(name="n0", op="Placeholder", attr={"dtype": real})
        for at, op in enumerate(("MatMul", "AddV2", "Mul", "Maximum")):
            graph.node.add(name=f"n{at + 1}", op=op, input=[f"n{at}", "n0"], attr={"T": real})
        self.open(graph.SerializeToString(), session_config(optimizers=True))
        self.run(self.prepare(["n0:0"], ["n4:0"]), [np.ones((64, 64), np.float32)])
        self.close()

    def chdir(self, path: str) -> None:
        os.chdir(path)

    def uses_onednn(self) -> bool:
        return uses_onednn()


@contextmanager
def _buffer(content: bytes | None) -> Iterator[Any]:
    data = api.TF_NewBuffer() if content is None else api.TF_NewBufferFromString(content)
    try:
        yield data
    finally:
        api.TF_DeleteBuffer(data)
