"""The ways into a model, for a person who has to choose its inputs, outputs or signatures."""

import re
from dataclasses import dataclass
from itertools import starmap

from eqsat.files import Model, Signature
from eqsat.functions.library import Library
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.edits import Nodes, data_inputs, needed, nodes_of
from eqsat.graphs.names import Edge
from eqsat.models.objects.traces import traces_in
from eqsat.ops.attrs import dims_of, dtype_named
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.tfapi import GraphDef, NodeDef, TensorInfo
from rewrites.ops import CONTROL_FLOW, PLACEHOLDERS

_SOURCES = ("IteratorGetNext", "QueueDequeue")
_TRAINING = re.compile(r"(^|/)(gradients|save)(_\d+)?/|/(switch_[tf]|pred_id)$")
"""Where TensorFlow's own optimizers, savers and v1 branches leave nodes that nothing reads."""


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str | None
    dims: tuple[int | None, ...] | None


@dataclass(frozen=True)
class Endpoints:
    """A signature, or the guess at one for a model that has none."""

    title: str
    inputs: list[Tensor]
    outputs: list[Tensor]


def endpoints_of(model: Model) -> list[Endpoints]:
    found = [
        _declared(f"Signature {s.key} (tags: {','.join(s.tags)})", s) for s in model.signatures
    ]
    if traces := traces_in(model):
        found += [_declared(f"Method {key}", x.signature) for key, x in traces.methods.items()]
    return found or [_likely(model.graph)]


def _declared(title: str, signature: Signature) -> Endpoints:
    inputs, outputs = signature.inputs.items(), signature.outputs.items()
    return Endpoints(title, list(starmap(_tensor, inputs)), list(starmap(_tensor, outputs)))


def _tensor(key: str, info: TensorInfo) -> Tensor:
    sizes = dims_of(info.tensor_shape) if info.HasField("tensor_shape") else None
    dims = None if sizes is None else tuple(None if size < 0 else size for size in sizes)
    return Tensor(key, dtype_named(info.dtype), dims)


def _likely(graph: GraphDef) -> Endpoints:
    nodes, library = nodes_of(graph), Library(graph)
    results = _likely_outputs(nodes)
    live = needed(nodes, results)
    sources = [n for n in nodes if n in live and _is_input(nodes[n])]
    edges = [Edge(name, 0) for name in (*sources, *results)]
    tensors = []
    for edge, sketch in zip(edges, CallShapes(library).tensors(nodes, edges), strict=True):
        dtypes = output_dtypes(nodes[edge.node])
        tensors.append(Tensor(edge.node, dtype_named(dtypes[0]) if dtypes else None, sketch.dims))
    return Endpoints("Likely inputs and outputs", tensors[: len(sources)], tensors[len(sources) :])


def _is_input(node: NodeDef) -> bool:
    return node.op in PLACEHOLDERS or node.op.startswith(_SOURCES)


def _likely_outputs(nodes: Nodes) -> list[str]:
    """The values that come from an input and that nothing reads, apart from those of training."""
    flowing: set[str] = set()
    for name, node in needed(nodes, nodes).items():
        is_fed = _is_input(node) or any(edge.node in flowing for edge in data_inputs(node))
        if is_fed and not _TRAINING.search(name) and not node.op.endswith("Summary"):
            flowing.add(name)
    read = {edge.node for name in flowing for edge in data_inputs(nodes[name])}
    unread = [node for name, node in nodes.items() if name in flowing and name not in read]
    return [node.name for node in unread if _is_value(node)]


def _is_value(node: NodeDef) -> bool:
    dtypes = output_dtypes(node)
    is_plumbing = _is_input(node) or node.op in CONTROL_FLOW - {"Merge", "Exit"}
    return not is_plumbing and (dtypes is None or (bool(dtypes) and dtypes[0] < REF))
