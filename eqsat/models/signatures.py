"""One signature of a SavedModel as a graph of its own.

Signatures are optimized apart. A rewrite that merged nodes of two of them would make a request to
one need the inputs, and run the effects, of the other.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from eqsat.files import Signature
from eqsat.graphs.edits import Nodes, needed
from eqsat.graphs.interface import Interface, Origin
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import (
    UNKNOWN_SHAPE,
    declared_shape,
    find_tensor,
    pinned,
    placeholder,
    replaced,
    shaped,
)
from eqsat.models.assembly import Flat
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.options import Options
from eqsat.requests.repeats import repeating_inputs
from eqsat.requests.request import requests_for, typical_inputs
from eqsat.tfapi import tf
from rewrites.ops import PLACEHOLDERS


@dataclass(frozen=True)
class SignatureGraph:
    signature: Signature
    nodes: Nodes
    interface: Interface
    tensors: Mapping[str, Edge]
    """Where each tensor that the signature names has gone. Pinned inputs are among them."""
    examples: Mapping[str, np.ndarray]

    @property
    def flat(self) -> Flat:
        return Flat(self.nodes, self.interface, self.examples)


def input_key(signature: Signature, name: str) -> str | None:
    """The input that a person means by a key or by a tensor's name."""
    if name in signature.inputs:
        return name
    edge = Edge.parse(name)
    return next((k for k, info in signature.inputs.items() if Edge.parse(info.name) == edge), None)


def cut_signature(
    nodes: Nodes, signature: Signature, options: Options, producer: int
) -> SignatureGraph:
    nodes, tensors = _cut_at_inputs(nodes, signature)
    feeds = {key: tensors[info.name] for key, info in signature.inputs.items()}

    def meant(name: str) -> Edge | None:
        if key := input_key(signature, name):
            return feeds[key]
        return find_tensor(nodes, name, "tensor") if Edge.parse(name).node in nodes else None

    for name, sizes in options.input_shapes.items():
        if edge := meant(name):
            nodes = shaped(nodes, edge, sizes, producer)
    pins = {edge: value for name, value in options.pin.items() if (edge := meant(name))}
    for edge, value in pins.items():
        nodes = pinned(nodes, edge, value, producer)
    feeds = {key: edge for key, edge in feeds.items() if edge not in pins}

    # Two signatures may have one key for inputs of different shapes.
    examples = {}
    for key, value in typical_inputs(options, signature.key, feeds.keys()).items():
        if edge := feeds.get(key):
            shape = tf.TensorShape(declared_shape(nodes[edge.node], producer))
            if shape.is_compatible_with(value.shape):
                examples[edge.tensor] = value
    fetches = dict.fromkeys(tensors[info.name] for info in signature.outputs.values())
    protected = (Edge.parse(name).node for name in options.protected)
    kept = tuple(name for name in protected if name in nodes)
    origin = Origin("signature", signature.key)
    runs = repeating_inputs(requests_for(options.example_inputs, signature.key, feeds.keys()))
    repeating = frozenset(feeds[key] for key in runs if key in feeds)
    fed = tuple(dict.fromkeys(feeds.values()))
    interface = Interface(fed, tuple(fetches), kept, origin, repeating=repeating)
    return SignatureGraph(signature, needed(nodes, interface.names), interface, tensors, examples)


def _cut_at_inputs(nodes: Nodes, signature: Signature) -> tuple[Nodes, dict[str, Edge]]:
    """A signature may feed a tensor that another one computes; here it becomes a Placeholder."""
    infos = (*signature.inputs.values(), *signature.outputs.values())
    edges = {info.name: find_tensor(nodes, info.name, "tensor") for info in infos}
    nodes = needed(nodes, (edge.node for edge in edges.values()))
    moves: dict[Edge, Edge] = {}
    for info in signature.inputs.values():
        edge = edges[info.name]
        node = nodes[edge.node]
        if node.op not in PLACEHOLDERS and edge not in moves:
            dtypes = output_dtypes(node)
            shape = info.tensor_shape if info.tensor_shape.dim else UNKNOWN_SHAPE
            fed = placeholder("", dtypes[edge.port] % REF if dtypes else info.dtype, shape)
            nodes, moves[edge] = replaced(nodes, edge, fed)
    return nodes, {name: moves.get(edge, edge) for name, edge in edges.items()}
