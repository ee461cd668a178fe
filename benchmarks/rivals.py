"""What TensorFlow itself offers to make a frozen graph faster."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.exporting import OptimizeGraph
from eqsat.tfapi import GraphDef, MetaGraphDef, tf


def grappler(graph: GraphDef, outputs: Sequence[str]) -> GraphDef:
    """Grappler's default passes, run offline. Fused kernels are left to the runtime."""
    meta = MetaGraphDef(graph_def=graph)
    meta.collection_def["train_op"].node_list.value.extend(outputs)
    config = tf.compat.v1.ConfigProto()
    rewriting = config.graph_options.rewrite_options
    rewriting.remapping, rewriting.min_graph_nodes = rewriting.OFF, -1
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
