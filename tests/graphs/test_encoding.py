import numpy as np
import tensorflow as tf

from eqsat.graphs.encoding import LARGE, graph_pieces
from tests.graph_making import graph_of, v1, x_of


def test_the_pieces_are_the_graph_and_none_holds_two_weights():
    weight = np.arange(LARGE, dtype="f")
    inner = tf.function(lambda x: x * weight + weight[::-1], autograph=False)
    graph = graph_of(lambda: inner(x_of(LARGE)) - weight)
    graph.library.gradient.add(function_name="f", gradient_func="g")
    pieces = list(graph_pieces(graph))
    assert v1.GraphDef.FromString(b"".join(pieces)) == graph
    assert max(map(len, pieces)) == weight.nbytes
