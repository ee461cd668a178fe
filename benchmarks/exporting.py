"""TensorFlow's own ways to freeze and to optimize a graph, which the benchmarks start from."""

from tensorflow.python.framework.convert_to_constants import (
    convert_variables_to_constants_from_session_graph,
    convert_variables_to_constants_v2,
)
from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

__all__ = [
    "OptimizeGraph",
    "convert_variables_to_constants_from_session_graph",
    "convert_variables_to_constants_v2",
]
