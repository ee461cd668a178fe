"""Bringing a model to life in a runtime, as TensorFlow Serving's loader would."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from eqsat.files import Model, initializers
from eqsat.files.signatures import assets_of
from eqsat.graphs.edits import make_node
from eqsat.graphs.names import Edge
from eqsat.tfapi import GraphDef, MetaGraphDef, NodeDef, tf
from eqsat.tfapi.runtime import Runtime
from rewrites.ops import VARIABLES


def load(
    runtime: Runtime,
    model: Model,
    tags: Iterable[str] | None,
    graph: GraphDef,
    config: tf.compat.v1.ConfigProto,
    added: Iterable[NodeDef] = (),
) -> None:
    """Restore variables and fill tables. `graph` stands in for the model's own.

    This raises what TensorFlow raises, and the caller closes the runtime in any case.
    """
    metas = model.meta_graphs if tags is None else [model.tagged(tags)]
    meta = metas[0] if metas else MetaGraphDef()
    saver, assets, more = meta.saver_def, {}, GraphDef(node=added)
    if model.is_saved_model and model.path:
        assets = {name: str(model.path / "assets" / f) for name, f in assets_of(meta).items()}
    steps: list[tuple[list[str], Mapping[str, Any]]] = []
    if model.checkpoint and saver.restore_op_name:
        prefix = {saver.filename_tensor_name: str(model.checkpoint)}
        steps.append(([Edge.parse(saver.restore_op_name).node], assets | prefix))
    elif model.checkpoint and not model.is_saved_model:
        steps.append(_restoring_by_name(graph, str(model.checkpoint), more))
    if model.is_saved_model:
        steps.append((initializers(meta), assets))
    # Messages that are joined as bytes are merged.
    runtime.open(graph.SerializeToString() + more.SerializeToString(), config)
    for targets, feeds in steps:
        if targets:
            values = [np.array(v, object if isinstance(v, str) else None) for v in feeds.values()]
            tensors = [Edge.parse(name).tensor for name in feeds]
            runtime.run(runtime.prepare(tensors, [], targets), values)


def _restoring_by_name(
    graph: GraphDef, checkpoint: str, more: GraphDef
) -> tuple[list[str], dict[str, Any]]:
    """Without a saver, a variable's key in the checkpoint is its name. Writes go into `more`."""
    reader = tf.train.load_checkpoint(checkpoint)
    targets, feeds = [], {}
    for node in graph.node:
        if node.op in VARIABLES and reader.has_tensor(node.name):
            value, write = f"{node.name}/eqsat_saved", f"{node.name}/eqsat_restore"
            dtype = node.attr["dtype"]
            op, key = ("AssignVariableOp", "dtype") if node.op == "VarHandleOp" else ("Assign", "T")
            inputs = [Edge(node.name, 0), Edge(value, 0)]
            more.node.append(make_node(value, "Placeholder", dtype=dtype))
            more.node.append(make_node(write, op, inputs, **{key: dtype}))
            targets.append(write)
            feeds[value] = reader.get_tensor(node.name)
    return targets, feeds
