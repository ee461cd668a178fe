"""An If or a Case whose predicate is constant is a call of one branch."""

from collections.abc import Container
from typing import Any

from eqsat.functions.staying import LOWERED_CALL, LOWERED_FLOW
from eqsat.graphs.calls import function_attrs
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import Nodes, after, control_inputs, edges_of, make_node
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import sizes_of
from eqsat.tfapi import NodeDef, tf
from rewrites.ops import CASES, IFS


def take_branches(nodes: Nodes, opaque: Container[str]) -> Nodes:
    """Returns its argument if no predicate is constant."""
    calls = {}
    for name, node in nodes.items():
        if name in opaque or not (node.op in IFS or node.op in CASES):
            continue
        predicate, *rest = edges_of(node)
        source = constant_behind(predicate, nodes, opaque)
        if source is None or (branch := _branch(node, source)) is None:
            continue
        # The predicate may carry control edges, or the frame that the node lies in.
        inputs = [*rest, *after([predicate.node])]
        calls[name] = make_node(name, branch.name, inputs, node.device, **branch.attr)
        if LOWERED_FLOW in node.attr:
            calls[name].attr[LOWERED_CALL].CopyFrom(node.attr[LOWERED_FLOW])
    return nodes | calls if calls else nodes


def constant_behind(
    edge: Edge, nodes: Nodes, opaque: Container[str], *, plain: bool = False
) -> NodeDef | None:
    """The Const of which this tensor is a copy; if `plain`, with no control edge on the way."""

    def stops(edge: Edge) -> bool:
        return edge.node in opaque or bool(plain and control_inputs(nodes[edge.node]))

    source = origin(nodes, edge, unless=stops)
    return nodes[source.node] if nodes[source.node].op == "Const" and not stops(source) else None


def _branch(node: NodeDef, source: NodeDef) -> Any:
    """As the kernels do: Case falls back on its last branch, and If asks a vector its size."""
    branches, tensor = function_attrs(node), source.attr["value"].tensor
    dtype = tf.as_dtype(tensor.dtype)
    sizes = sizes_of(tensor)
    if not sizes and dtype not in (tf.bool, tf.int32, tf.int64, tf.float32):
        return None
    if node.op in IFS:
        holds = all(sizes) if sizes else bool(tf.make_ndarray(tensor))
        return branches[0 if holds else 1]
    if sizes:
        return None
    index = int(tf.make_ndarray(tensor))
    return branches[index if 0 <= index < len(branches) else -1]
