"""What TensorFlow itself offers to make a model faster."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.exporting import OptimizeGraph, convert_variables_to_constants_from_session_graph
from eqsat.files.signatures import ASSETS, DEFAULT_SIGNATURE, INIT_SIGNATURE, MAIN_OP
from eqsat.tfapi import GraphDef, MetaGraphDef, NodeDef, SavedModel, tf
from rewrites.ops import VARIABLES


def grappler(graph: GraphDef, outputs: Sequence[str], only: Sequence[str] = ()) -> GraphDef:
    """Grappler's default passes, or `only` these, run offline. Fusing is left to the runtime."""
    meta = MetaGraphDef(graph_def=graph)
    meta.collection_def["train_op"].node_list.value.extend(outputs)
    config = tf.compat.v1.ConfigProto()
    rewriting = config.graph_options.rewrite_options
    rewriting.remapping, rewriting.min_graph_nodes = rewriting.OFF, -1
    rewriting.optimizers.extend(only)
    return OptimizeGraph(config, meta)


def xla(graph: GraphDef, request: Mapping[str, np.ndarray], output: str) -> GraphDef:
    """One compiled call within a graph, so that no overhead of Python's is held against it."""

    @tf.function(jit_compile=True, autograph=False)
    def compiled(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.import_graph_def(graph, inputs, [f"{output}:0"], "model")[0]

    with tf.Graph().as_default() as wrapper:
        inputs = {k: tf.compat.v1.placeholder(x.dtype, x.shape, k) for k, x in request.items()}
        tf.identity(compiled(inputs), output)
    return wrapper.as_graph_def()


def _is_weight(node: NodeDef) -> bool:
    """The path of an asset is a variable too, which the loader sets."""
    return node.op in VARIABLES and tf.as_dtype(node.attr["dtype"].type) != tf.string


def grappler_on_saved_model(source: Path, target: Path) -> None:
    """Frozen first, and with the op that fills its tables. Only the default signature stays."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(source))
        for key in meta.signature_def.keys() - {DEFAULT_SIGNATURE, INIT_SIGNATURE}:
            del meta.signature_def[key]
        signatures = meta.signature_def.values()
        tensors = [x.name for s in signatures for x in (*s.inputs.values(), *s.outputs.values())]
        tensors += [asset.tensor_info.name for asset in meta.asset_file_def]
        tensors += [op.name for op in tf.compat.v1.get_collection(MAIN_OP)]
        kept = [name.partition(":")[0] for name in tensors]
        inlined = grappler(meta.graph_def, kept, only=["function"])
        weights = [n.name for n in inlined.node if _is_weight(n)]
        frozen = convert_variables_to_constants_from_session_graph(session, inlined, kept, weights)
    meta.graph_def.CopyFrom(grappler(frozen, kept))
    for field in ("saver_def", "object_graph_def"):
        meta.ClearField(field)
    for key in meta.collection_def.keys() - {MAIN_OP, ASSETS}:
        del meta.collection_def[key]
    target.mkdir(exist_ok=True)
    (target / "saved_model.pb").write_bytes(SavedModel(meta_graphs=[meta]).SerializeToString())
    if (source / "assets").exists():
        shutil.copytree(source / "assets", target / "assets")
