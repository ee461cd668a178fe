"""The tensors that a caller feeds: what may be assumed of them, and what they cut off."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eqsat.graphs import copies
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.order import topological
from eqsat.graphs.specialize import declared_shape, placeholder
from eqsat.ops.attrs import dims_of
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.ops.facts import Facts
from eqsat.ops.inference import described
from eqsat.tfapi import GraphDef, NodeDef
from rewrites.language.dims import Symbol, Unknown
from rewrites.ops import PLACEHOLDERS

TYPICAL_BATCH = 8
TYPICAL_EXTENT = 32

_SHAPE_INPUTS = {"SparseReshape": 1, "SparseFillEmptyRows": 2}


def live_nodes(graph: GraphDef, interface: Interface) -> list[NodeDef]:
    """The nodes that the interface needs, in order. A fed inner node becomes a Placeholder."""
    nodes = {node.name: node for node in graph.node}
    ends = [*interface.feeds, *interface.fetches]
    roots = [*(edge.node for edge in ends), *interface.protected]
    cut = {feed.node for feed in interface.feeds if _can_be_cut(nodes[feed.node])}
    cut -= {edge.node for edge in ends if edge.port} | set(interface.protected)
    while True:
        order = topological(nodes | {name: _placeholder(nodes[name]) for name in cut}, roots)
        reads = (Edge.parse(text) for node in order for text in node.input) if cut else ()
        still_run = {edge.node for edge in reads if edge.port and edge.node in cut}
        if not still_run:
            return order
        cut -= still_run


def _can_be_cut(node: NodeDef) -> bool:
    dtypes = output_dtypes(node)
    has_default = node.op in PLACEHOLDERS or not node.input or node.op == "Const"
    return bool(dtypes and dtypes[0] < REF and not has_default)


def _placeholder(node: NodeDef) -> NodeDef:
    fed = placeholder(node.name, (output_dtypes(node) or ())[0])
    fed.device = node.device
    return fed


def fed_facts(
    node: NodeDef,
    inferred: Facts,
    origin: tuple[int, ...],
    *,
    producer: int,
    example: np.ndarray | None,
    batch_size: int | None,
) -> Facts:
    """Only a placeholder's declared shape binds the caller; anything else may be fed any shape."""
    declared = dims_of(declared_shape(node, producer))
    dims = None if declared is None else [None if size < 0 else size for size in declared]
    if example is not None:
        return described(inferred.dtype, dims, np.shape(example), origin)
    typical = [
        size if size is not None else TYPICAL_EXTENT if axis else batch_size or TYPICAL_BATCH
        for axis, size in enumerate(dims or ())
    ]
    return described(inferred.dtype, dims, inferred.example if dims is None else typical, origin)


def sparse_shapes(nodes: Sequence[NodeDef]) -> set[Edge]:
    """The tensors that are the dense shape of a sparse one."""
    found = [node.input[at] for node in nodes if (at := _SHAPE_INPUTS.get(node.op))]
    by_name = {node.name: node for node in nodes} if found else {}
    return {copies.origin(by_name, Edge.parse(text)) for text in found}


def with_sizes(shape: Facts, origin: tuple[int, ...], example: np.ndarray | None) -> Facts:
    """With a symbol for each size that it holds, so that its columns can prove equally high."""
    if shape.shape != (2,):
        return shape
    typical = [TYPICAL_BATCH, 1] if example is None else np.ravel(example).tolist()
    sizes = (Symbol((*origin, at), max(size, 1)) for at, size in enumerate(typical))
    return replace(shape, items=tuple(Unknown((size,)) for size in sizes))
