"""Keeping frozen layer norms from a fusion that TensorFlow gets wrong.

With oneDNN, the runtime fuses a layer norm whose scale and offset are constants, and gives it an
epsilon of 0.001 whatever the graph says. Variables and other spellings keep a model from that
fusion, so freezing or simplifying it would change its results. The fusion passes over a mean whose
axis is written as -1.
"""

from collections.abc import Container, Sequence

import numpy as np

from eqsat.functions.branches import constant_behind
from eqsat.functions.callers import opened, retargeted
from eqsat.functions.library import Library
from eqsat.functions.shapes import CallShapes, Sketch, with_shapes
from eqsat.functions.staying import is_compiled
from eqsat.graphs.edits import Nodes, after, control_inputs, data_inputs, edited, fresh_name
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.tfapi import NodeDef, tf

_FUSED_EPSILON = np.float32(1e-3)


def loses_epsilon(nodes: Nodes) -> bool:
    """Whether the graph is open to that fusion as it stands."""
    return any(_means_under(node, nodes) for node in nodes.values() if node.op == "Rsqrt")


def keep_epsilons(nodes: Nodes, opaque: Container[str], shapes: CallShapes) -> Nodes:
    """The graph in which those means count their last axis from the end. Its bits are the same."""
    roots = (node for node in nodes.values() if node.op == "Rsqrt")
    means = {mean.name: mean for root in roots for mean in _means_under(root, nodes)}
    if not means:
        return nodes
    result = dict(nodes)
    sketches = shapes.tensors(nodes, [data_inputs(mean)[0] for mean in means.values()])
    for mean, sketch in zip(means.values(), sketches, strict=True):
        x, axis = data_inputs(mean)
        old = constant_behind(axis, nodes, opaque)
        if old is None or mean.name in opaque or not sketch.dims:
            continue
        axes = tf.make_ndarray(old.attr["value"].tensor)
        if axes.ravel().tolist() == [len(sketch.dims) - 1]:
            name = fresh_name(f"{mean.name}/last_axis", result)
            last = constant(name, tf.make_tensor_proto(np.full_like(axes, -1)), old.device)
            waits = control_inputs(old) if old.name == axis.node else after([axis.node])
            result[name] = edited(last, waits)
            result[mean.name] = edited(mean, [x, Edge(name, 0), *control_inputs(mean)])
    return result


def keep_epsilons_within(
    node: NodeDef, given: Sequence[Sketch], library: Library, shapes: CallShapes
) -> NodeDef:
    """The same for the functions of a call that is otherwise left alone. The runtime inlines it."""
    inner = (n for name in library.used_by([node]) for n in library.functions[name].node_def)
    found = opened(node, library) if any(n.op == "Rsqrt" for n in inner) else None
    if found is None or any(is_compiled(node, body) for body in found[1]):
        return node
    call, bodies = found
    kept = []
    for body in bodies:
        nodes = with_shapes(body, given)
        for name, sketches in shapes.arguments(nodes, (), {}).items():
            nodes[name] = keep_epsilons_within(nodes[name], sketches, library, shapes)
        kept.append(body.for_any_caller(keep_epsilons(nodes, (), shapes)))
    is_same = all(new.nodes == old.nodes for new, old in zip(kept, bodies, strict=True))
    return node if is_same else retargeted(node, call, kept, library)


def _means_under(rsqrt: NodeDef, nodes: Nodes) -> list[NodeDef]:
    """The inner mean of `Rsqrt(Mean(SquaredDifference(x, Mean(x))) + epsilon)`."""

    def sources(readers: list[NodeDef], *ops: str) -> list[NodeDef]:
        found = (nodes[edge.node] for reader in readers for edge in data_inputs(reader))
        return [node for node in found if node.op in ops]

    sums = sources([rsqrt], "Add", "AddV2")
    squares = sources(sources(sums, "Mean"), "SquaredDifference")
    means = sources(squares + sources(squares, "StopGradient"), "Mean")
    terms = (constant_behind(edge, nodes, ()) for node in sums for edge in data_inputs(node))
    epsilons = (tf.make_ndarray(node.attr["value"].tensor) for node in terms if node)
    return means if means and any(np.any(value != _FUSED_EPSILON) for value in epsilons) else []
