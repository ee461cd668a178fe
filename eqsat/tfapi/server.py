"""A session that many threads call at once, through `Session::Run` as TensorFlow Serving does.

Python's binding converts arrays on each call while it holds the interpreter's lock. So this one
goes to the C API by ctypes, with tensors that are built beforehand.
"""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import Array, Structure, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from tensorflow.core.framework.types_pb2 import DT_FLOAT
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.python.client import _pywrap_tf_session
from tensorflow.python.framework.errors_impl import exception_type_from_error_code
from tensorflow.python.framework.tensor_util import make_tensor_proto

from eqsat.tfapi.clients import Burst, burst
from eqsat.tfapi.runtime import Runtime

# A symbol is also looked for in the libraries that this one is linked to, wherever they lie.
_unlocked = ctypes.CDLL(_pywrap_tf_session.__file__)
_locked = ctypes.PyDLL(_pywrap_tf_session.__file__)
"""For short calls: to give up the lock and to get it back would take longer than they do."""


class _Pointer(c_void_p):
    """As a subclass it is not turned into an int, which ctypes would hand on as 32 bits."""


class _Output(Structure):
    _fields_ = (("operation", _Pointer), ("index", c_int))


class _Buffer(Structure):
    _fields_ = (("data", c_char_p), ("length", c_size_t), ("deallocator", c_void_p))


class _Call(NamedTuple):
    feeds: Array[_Output]
    fetches: Array[_Output]
    targets: Array[_Pointer]


class Server(Runtime):
    """A Runtime that is only timed: `run` gives no values."""

    def __init__(self) -> None:
        super().__init__()
        self._owned = ExitStack()
        self._calls: list[_Call] = []
        self._requests: dict[str, Array[_Pointer]] = {}

    def open(self, graph: bytes, config: ConfigProto) -> None:
        self._graph = self._own("Graph", _pointer("TF_NewGraph"))
        _locked.TF_SetRequireShapeInferenceFns(self._graph, False)  # A custom op may have none.
        importing = self._own("ImportGraphDefOptions", _pointer("TF_NewImportGraphDefOptions"))
        options = self._own("SessionOptions", _pointer("TF_NewSessionOptions"))
        settings = config.SerializeToString()
        _checked("TF_SetConfig", options, settings, c_size_t(len(settings)))
        _checked("TF_GraphImportGraphDef", self._graph, _buffer(graph), importing)
        self._session = _checked("TF_NewSession", self._graph, options)
        self._owned.callback(_checked, "TF_DeleteSession", self._session)

    def close(self) -> None:
        self._owned.close()

    def type_of(self, node: str, port: int) -> tuple[int, None]:
        return _locked.TF_OperationOutputType(self._output(f"{node}:{port}")), None

    def prepare(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str] = (),
        purpose: str = "run",
    ) -> int:
        fed, fetched = (_array(_Output, [*map(self._output, names)]) for names in (feeds, fetches))
        self._calls.append(_Call(fed, fetched, _array(_Pointer, [*map(self._operation, targets)])))
        return len(self._calls) - 1

    def run(self, handle: int, values: Sequence[Any]) -> list[Any]:
        with ExitStack() as owner:
            self._client(handle, {"loading": _tensors(values, owner)}, owner)("loading")
        return []

    def stock(self, requests: Mapping[str, Sequence[np.ndarray]]) -> None:
        """Keep the tensors of these requests, under their names."""
        self._requests |= {n: _tensors(values, self._owned) for n, values in requests.items()}

    def burst(self, handle: int, names: Sequence[str], clients: int) -> Burst:
        """So many clients send these requests of the stock."""
        with ExitStack() as owner:
            senders = [self._client(handle, self._requests, owner) for _ in range(clients)]
            return burst(senders, names)

    def _client(
        self, handle: int, requests: Mapping[str, Array[_Pointer]], owner: ExitStack
    ) -> Callable[[str], float]:
        """For one thread, a function that sends a request and gives the seconds to its answer."""
        feeds, fetches, targets = self._calls[handle]
        answers, status = (_Pointer * len(fetches))(), _status(owner)
        run = partial(_unlocked.TF_SessionRun, self._session, None, feeds)
        rest = len(feeds), fetches, answers, len(fetches), targets, len(targets), None, status
        slots, code, delete = [*answers], _locked.TF_GetCode, _locked.TF_DeleteTensor

        def send(name: str) -> float:
            began = perf_counter()
            run(requests[name], *rest)
            seconds = perf_counter() - began
            for slot in slots:  # Each is a view of its place among the answers.
                delete(slot)
            if code(status):
                raise _error(status, f"{name}: ")
            return seconds

        return send

    def _own(self, kind: str, pointer: _Pointer) -> _Pointer:
        self._owned.callback(getattr(_locked, f"TF_Delete{kind}"), pointer)
        return pointer

    def _operation(self, node: str) -> _Pointer:
        if not (found := _pointer("TF_GraphOperationByName", self._graph, node.encode())):
            raise KeyError(f"the graph has no node {node}")
        return found

    def _output(self, tensor: str) -> _Output:
        node, _, port = tensor.rpartition(":")
        if int(port) >= _locked.TF_OperationNumOutputs(operation := self._operation(node)):
            raise KeyError(f"the graph has no tensor {tensor}")
        return _Output(operation, int(port))


def _tensors(values: Sequence[np.ndarray], owner: ExitStack) -> Array[_Pointer]:
    """From TensorProtos, as a server makes them."""
    tensors = [_pointer("TF_AllocateTensor", DT_FLOAT, None, 0, c_size_t(4)) for _ in values]
    for tensor, value in zip(tensors, values, strict=True):
        owner.callback(_locked.TF_DeleteTensor, tensor)
        _checked(
            "TF_TensorFromProto", _buffer(make_tensor_proto(value).SerializeToString()), tensor
        )
    return _array(_Pointer, tensors)


def _pointer(name: str, *arguments: object) -> _Pointer:
    function = getattr(_unlocked, name)
    function.restype = _Pointer
    return function(*arguments)


def _checked(name: str, *arguments: object) -> _Pointer:
    """Call a function that takes a status last. The result means something only if it has one."""
    with ExitStack() as owner:
        result = _pointer(name, *arguments, status := _status(owner))
        if _locked.TF_GetCode(status):
            raise _error(status)
        return result


def _status(owner: ExitStack) -> _Pointer:
    owner.callback(_locked.TF_DeleteStatus, status := _pointer("TF_NewStatus"))
    return status


def _error(status: _Pointer, place: str = "") -> Exception:
    message = ctypes.string_at(_pointer("TF_Message", status)).decode(errors="replace")
    return exception_type_from_error_code(_locked.TF_GetCode(status))(None, None, place + message)


def _buffer(content: bytes) -> object:
    return byref(_Buffer(content, len(content), None))


def _array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)
