"""A process that serves one form of a model, so that its memory and its settings are its own."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.pretrained.forms import Request

Call = Callable[[Request], list[np.ndarray]]
Loader = Callable[[Path, int], Call]

_served: list[Callable[[], Any]] = []


class Loading(NamedTuple):
    """Up to the first answer, beyond what importing the runtime takes."""

    cpu_seconds: float
    megabytes: float
    answer: list[np.ndarray]


def tensorflow_loader() -> Loader:
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    from eqsat.tfapi import tf
    from eqsat.tfapi.calls import session_config

    def load(path: Path, threads: int) -> Call:
        config = session_config(optimizers=True, threads=threads)
        session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with session.graph.as_default():
            meta = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
        signature = meta.signature_def["serving_default"]
        keys, outputs = list(signature.inputs), sorted(signature.outputs.items())
        feeds = [signature.inputs[key].name for key in keys]
        options = CallableOptions(feed=feeds, fetch=[tensor.name for _, tensor in outputs])
        call = session._make_callable_from_options(options)  # `run` adds Python's overhead.
        return lambda request: call(*(request[key] for key in keys))

    return load


def _onnx_runtime() -> Loader:
    import onnxruntime

    def load(path: Path, threads: int) -> Call:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(path, options)
        return lambda request: session.run(None, {f"{k}:0": x for k, x in request.items()})

    return load


def _openvino() -> Loader:
    import openvino

    def load(path: Path, threads: int) -> Call:
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        model = openvino.compile_model(path, "CPU", settings | {"ENABLE_CPU_PINNING": False})
        return lambda request: list(model({f"{k}:0": x for k, x in request.items()}).values())

    return load


def start(path: Path, request: Request, onednn: bool, threads: int) -> Loading:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(onednn))
    load = {".onnx": _onnx_runtime, ".xml": _openvino}.get(path.suffix, tensorflow_loader)()
    memory, cpu = psutil.Process().memory_info().rss, time.process_time()
    call = load(path, threads)
    answer = call(request)
    _served.append(lambda: call(request))
    held = psutil.Process().memory_info().rss - memory
    return Loading(time.process_time() - cpu, held / 1e6, answer)


def latency() -> float:
    """Of the second of two calls, since other servers have had the caches meanwhile."""
    for _ in range(2):
        before = time.perf_counter()
        _served[0]()
        seconds = time.perf_counter() - before
    return seconds
