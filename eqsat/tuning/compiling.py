"""A form for tuning to try: the runtime compiles the model's many small ops with XLA."""

from copy import deepcopy
from dataclasses import replace

from eqsat.files import Model
from eqsat.options import Options
from eqsat.tfapi import NodeDef, all_nodes, tf
from rewrites.ops import BOUNDED, DISCONTINUOUS, PARSERS, PLACEHOLDERS, RESHAPES, STEEP, names

COMPILED = names("""
    AddV2 BiasAdd ConcatV2 MatMul Mul Neg Pack Reshape Sigmoid Split SplitV Sub Tanh Unpack
""")
"""XLA gives them TensorFlow's results but for rounding. It would clamp a bad index, for one."""

MANY_OPS = 64
FLOAT = tf.float32.as_datatype_enum


def compiled(model: Model, options: Options) -> Model | None:
    """None where that cannot pay, or XLA's rounding is not allowed or would be amplified.

    Only the target says that the server has XLA. Without it, every request would fail.
    """
    if options.level < 2 or options.target != "xla":
        return None
    # Each new shape would hold up a request for the seconds that compiling takes.
    if not all(map(_has_one_shape, (node for graph in model.graphs for node in graph.node))):
        return None
    nodes = list(all_nodes(*model.graphs))
    if any(map(_forbids, nodes)) or sum(map(_is_compiled, nodes)) < MANY_OPS:
        return None
    saved = deepcopy(model.saved_model)
    graph = deepcopy(model.graph) if saved is None else saved.meta_graphs[0].graph_def
    model = replace(model, graph=graph, saved_model=saved)
    for node in filter(_is_compiled, all_nodes(*model.graphs)):
        node.attr["_XlaCompile"].b = True
    return model


def _has_one_shape(node: NodeDef) -> bool:
    if node.op not in PLACEHOLDERS:
        return True
    return "shape" in node.attr and tf.TensorShape(node.attr["shape"].shape).is_fully_defined()


def _is_on_floats(node: NodeDef) -> bool:
    return "T" in node.attr and node.attr["T"].type == FLOAT


def _forbids(node: NodeDef) -> bool:
    """Whether it would show a change of rounding, or let shapes vary with the values."""
    if node.op == "Cast":
        return node.attr["SrcT"].type == FLOAT
    is_sensitive = (node.op in DISCONTINUOUS or node.op in STEEP) and _is_on_floats(node)
    return is_sensitive or node.op in BOUNDED - RESHAPES or node.op in PARSERS


def _is_compiled(node: NodeDef) -> bool:
    is_shielded = any(name.startswith("_grappler") for name in node.attr)
    return node.op in COMPILED and _is_on_floats(node) and not is_shielded
