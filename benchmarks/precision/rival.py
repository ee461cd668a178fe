"""OpenVINO: by default, which is bfloat16 where the CPU has it, and in NNCF's int8."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nncf
import numpy as np
import openvino

from benchmarks.precision.requests import Request
from benchmarks.pretrained.forms import for_openvino

Run = Callable[[Request], list[np.ndarray]]


def rivals(source: Path, work: Path, calibration: list[Request]) -> dict[str, Run]:
    """The conversions are kept in `work`."""
    plain, quantized = work / "openvino.xml", work / "openvino.int8.xml"
    if not plain.exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(for_openvino, source, plain).result()
    if not quantized.exists():
        model = openvino.Core().read_model(plain)
        has_attention = any(op.get_type_name() == "Softmax" for op in model.get_ops())
        kind = nncf.ModelType.TRANSFORMER if has_attention else None
        model = nncf.quantize(model, nncf.Dataset(calibration, _named), model_type=kind)
        openvino.save_model(model, quantized, compress_to_fp16=False)
    return {"OpenVINO": _served(plain), "OpenVINO's int8": _served(quantized)}


def _served(path: Path) -> Run:
    settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    model = openvino.compile_model(path, "CPU", settings)
    return lambda request: list(model(_named(request)).values())


def _named(request: Request) -> Request:
    return {f"{key}:0": value for key, value in request.items()}
