"""What the guards of the runtime's patterns see of the e-graph."""

import tensorflow as tf

from eqsat.egraph.lift.graph import lift
from eqsat.egraph.select.runtime import Scene
from eqsat.graphs.interface import resolve_interface
from eqsat.options import Options
from tests.graph_making import build, v1


def test_the_first_node_of_a_value_is_one_that_the_scene_shows():
    graph = build(lambda: tf.abs(-v1.placeholder(tf.float32, [2], "x"), "y"))
    lifted = lift(graph, resolve_interface(graph, ["x:0"], ["y:0"]), Options(), {})
    (term,) = lifted.fetches.values()
    root = Scene(lambda term: term.call.op != "Neg").node(term)
    assert root.output.node("Abs") is root
    assert root.inputs[0].node("Neg") is None
