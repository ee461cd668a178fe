"""The settings of a session, and of the calls in its graph."""

from collections.abc import Iterator
from itertools import chain

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.config_pb2 import ConfigProto, OptimizerOptions

from rewrites.ops import CALLS


def session_config(*, optimizers: bool, threads: int = 1) -> ConfigProto:
    """A session on the CPU, with TensorFlow's run-time optimizers at their defaults or all off."""
    config = ConfigProto(
        allow_soft_placement=True,
        device_count={"GPU": 0},
        use_per_session_threads=True,
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=threads,
    )
    if not optimizers:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = OptimizerOptions.L0
    return config


def with_calls_configured(graph: GraphDef, config: ConfigProto) -> GraphDef:
    """The graph, or a copy whose calls obey the config.

    A PartitionedCall ignores its session's settings, and runs Grappler on its body by its own.
    """
    if not any(node.op in CALLS for node in all_nodes(graph)):
        return graph
    copy = GraphDef()
    copy.CopyFrom(graph)
    for node in (node for node in all_nodes(copy) if node.op in CALLS):
        node.attr["config"].s = b""
        node.attr["config_proto"].s = config.SerializeToString()
    return copy


def all_nodes(*graphs: GraphDef) -> Iterator[NodeDef]:
    """With those of their functions."""
    for graph in graphs:
        yield from chain(graph.node, *(function.node_def for function in graph.library.function))
