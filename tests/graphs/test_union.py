import tensorflow as tf

from eqsat.graphs.edits import nodes_of
from eqsat.graphs.union import Union
from tests.graph_making import graph_of, v1, x_of
from tests.graphs.nodes import flat, values

KEPT = {"x": "x", "y": "y"}


def test_equal_nodes_are_held_once_and_each_graph_keeps_its_value():
    union = Union(v1.GraphDef())
    first = union.add(flat(x="Placeholder", a=3.0, h="Mul x a", y="Neg h"), KEPT)
    second = union.add(flat(x="Placeholder", b=3.0, h="Mul x b", y="Square h"), KEPT)
    assert list(union.nodes) == ["x", "a", "h", "y", "y_1"]
    assert values(union.nodes, first["y"], second["y"], x=2) == [-6, 36]


def test_nodes_that_look_alike_stay_apart_if_their_inputs_differ():
    union = Union(v1.GraphDef())
    added = [union.add(flat(x="Placeholder", c=c, y="Mul x c"), KEPT) for c in (2.0, 5.0)]
    assert values(union.nodes, *(names["y"] for names in added), x=3) == [6, 15]


def test_a_v1_loop_keeps_its_back_edge_when_its_nodes_are_renamed(v1_control_flow):
    graph = graph_of(lambda: tf.while_loop(lambda x: x < 10, lambda x: [x * 3], [x_of()])[0])
    union = Union(v1.GraphDef())
    union.add(flat(**{"while/NextIteration": 0.0}), {})
    names = union.add(nodes_of(graph), KEPT)
    assert values(union.nodes, names["y"], x=2) == [18]
