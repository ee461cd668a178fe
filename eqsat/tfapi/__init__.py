"""The one place that imports TensorFlow, and so the only one that reaches its private modules."""

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef, MetaGraphDef, TensorInfo
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from eqsat.tfapi.api import tf
from eqsat.tfapi.calls import all_nodes
from eqsat.tfapi.registry import registered_op

__all__ = [
    "AssetFileDef",
    "AttrValue",
    "FunctionDef",
    "GraphDef",
    "MetaGraphDef",
    "NodeDef",
    "OpDef",
    "SavedModel",
    "TensorInfo",
    "TensorProto",
    "TensorShapeProto",
    "VariableDef",
    "all_nodes",
    "registered_op",
    "tf",
]
