"""Nodes that a converter understands only in the form in which exporters write them."""

from dataclasses import replace

from eqsat.graphs.edits import Nodes, data_inputs, needed
from eqsat.graphs.interface import Interface
from rewrites.ops import names

GELU_PARTS = names("Add AddV2 Erf Erfc Mul Neg RealDiv")
GELU_REACH = 3
"""Steps from the error function to the furthest factor."""


def _gelus(nodes: Nodes) -> set[str]:
    """TFLite has a kernel for the whole of a gelu, and none for its error function."""
    parts = {name: node for name, node in nodes.items() if node.op in GELU_PARTS}
    links = [{n, e.node} for n, node in parts.items() for e in data_inputs(node) if e.node in parts]
    found = {name for name, node in parts.items() if node.op in ("Erf", "Erfc")}
    for _ in range(GELU_REACH):
        found = found.union(*(link for link in links if link & found))
    return found


def _last_rounds(nodes: Nodes) -> set[str]:
    """tf2onnx gives a list a row for each round, even a list of one that each round overwrites."""
    return {
        name
        for name, node in nodes.items()
        if node.op == "StridedSlice" and nodes[data_inputs(node)[0].node].op == "TensorListStack"
    }


def with_idioms_protected(nodes: Nodes, interface: Interface, target: str) -> Interface:
    if target == "tflite":
        return _protecting(interface, _gelus(needed(nodes, interface.names)))
    if target == "openvino":  # It takes a node for an output only if nothing reads its results.
        return _protecting(interface, {n for n in interface.names if nodes[n].op == "Identity"})
    return interface


def with_last_rounds_protected(nodes: Nodes, interface: Interface) -> Interface:
    """For any target: tf2onnx would convert another spelling, and to wrong values."""
    if not any(node.op == "TensorListStack" for node in nodes.values()):
        return interface
    return _protecting(interface, _last_rounds(needed(nodes, interface.names)))


def _protecting(interface: Interface, found: set[str]) -> Interface:
    return replace(interface, protected=tuple(sorted({*interface.protected, *found})))
