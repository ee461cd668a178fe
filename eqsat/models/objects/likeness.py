"""Recognizing traces that compute the same, so that they are optimized and stored once."""

import re
from dataclasses import dataclass, replace

from eqsat.functions.bodies import Body
from eqsat.functions.inline import Inliner
from eqsat.graphs.edits import Nodes, edited, identity, needed
from eqsat.graphs.fingerprint import fingerprint
from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder
from eqsat.tfapi import tf

_TENSOR_NAME = re.compile(rb'(?<=[("])[A-Za-z_][\w./-]*:\d+(?=[)"])')
"""As in `x (Cast:0) = `. It differs from trace to trace."""


@dataclass(frozen=True)
class Likeness:
    arguments: tuple[str, ...]
    """In the order of their use, by which those of two traces correspond."""
    key: bytes
    key_after_casts: bytes
    """Of what is left if the caller converts the integers that the trace converts at once."""


def likeness(body: Body, inliner: Inliner) -> Likeness:
    graph = Index(inliner.inline(body.nodes, body.interface))
    nodes = graph.nodes | _unnamed(graph)
    used = needed(nodes, [*body.results, body.done, *body.arguments])
    arguments = tuple(name for name in used if name in body.arguments)
    interface = replace(body, arguments=arguments).interface
    key, uncast = fingerprint(nodes, interface), _without_casts(graph, arguments)
    return Likeness(arguments, key, fingerprint(nodes | uncast, interface) if uncast else key)


def _unnamed(graph: Index) -> Nodes:
    """The messages of assertions, without the names of tensors."""
    asserts, changed = set(graph.by_op.get("Assert", ())), {}
    for edge in {edge for name in asserts for edge in graph.inputs[name]}:
        node = graph.nodes[edge.node]
        if node.op == "Const" and asserts.issuperset(name for name, _ in graph.readers[edge]):
            changed[node.name] = node = edited(node)
            strings = node.attr["value"].tensor.string_val
            strings[:] = [_TENSOR_NAME.sub(b"", text) for text in strings]
    return changed


def _without_casts(graph: Index, arguments: tuple[str, ...]) -> Nodes:
    """The nodes that differ once each argument that only a Cast reads arrives converted."""
    changed = {}
    for name in set(arguments) - graph.kept:
        readers = [graph.nodes[reader] for reader, _ in graph.readers[Edge(name, 0)]]
        if len(readers) == 1 and (cast := readers[0]).op == "Cast" and len(cast.input) == 1:
            source, dtype = cast.attr["SrcT"].type, cast.attr["DstT"].type
            if tf.as_dtype(source).is_integer and tf.as_dtype(dtype).is_integer:
                changed[name] = placeholder(name, dtype)
                changed[cast.name] = identity(cast.name, [Edge(name, 0)], dtype)
    return changed
