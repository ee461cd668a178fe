"""Making each runtime's form of a SavedModel. Each function needs a process of its own."""

import os
import resource
from pathlib import Path
from typing import Any

import numpy as np

Request = dict[str, np.ndarray]

MOST_MEMORY = 10 * 2**30
"""tf2onnx would take 18 GB for a model of 330 MB."""


def optimize(model: Path, target: Path, request: Request, onednn: bool) -> None:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(onednn))
    import eqsat

    eqsat.optimize_file(model, target, example_inputs=request, verify=False)


def _frozen(model: Path) -> tuple[Any, list[str], list[str]]:
    """The graph, whose inputs are named by their keys; these, and its outputs by theirs."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    from benchmarks.exporting import convert_variables_to_constants_v2
    from eqsat.tfapi import tf

    loaded = tf.saved_model.load(str(model))
    function = convert_variables_to_constants_v2(loaded.signatures["serving_default"])
    inputs, outputs = ([x.name for x in xs] for xs in (function.inputs, function.outputs))
    return function.graph.as_graph_def(), inputs, outputs


def for_openvino(model: Path, target: Path) -> None:
    graph, _, outputs = _frozen(model)
    import openvino

    converted = openvino.convert_model(graph, output=outputs)
    openvino.save_model(converted, target, compress_to_fp16=False)


def for_onnx_runtime(model: Path, target: Path) -> None:
    graph, inputs, outputs = _frozen(model)
    import tf2onnx

    def erfc(onnx: Any, node: Any, *_: Any) -> None:
        """Which tf2onnx lacks."""
        one = onnx.make_const(f"{node.name}/one", np.float32(1))
        erf = onnx.make_node("Erf", node.input)
        node.type = "Sub"
        onnx.replace_inputs(node, [one.output[0], erf.output[0]])

    tf2onnx.convert.from_graph_def(
        graph,
        input_names=inputs,
        output_names=outputs,
        opset=17,
        custom_op_handlers={"Erfc": (erfc, [])},
        output_path=str(target),
    )
