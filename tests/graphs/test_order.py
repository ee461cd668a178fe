import pytest
import tensorflow as tf

from eqsat.errors import InputError
from eqsat.graphs.edits import edges_of, needed, nodes_of
from eqsat.graphs.order import upstream
from tests.graph_making import graph_of, x_of
from tests.graphs.nodes import flat, values


def test_needed_nodes_follow_their_inputs_from_left_to_right():
    nodes = flat(y="Sub b a ^c", unused="Neg a", a=1.0, b="Neg a", c="NoOp")
    live = needed(nodes, ["y"])
    assert list(live) == ["a", "b", "c", "y"]
    assert values(live, "y") == [-2]


def test_only_the_back_edges_of_a_v1_loop_point_forwards(v1_control_flow):
    graph = graph_of(lambda: tf.while_loop(lambda x: x < 10, lambda x: [x * 3], [x_of()])[0])
    live = needed(dict(reversed(nodes_of(graph).items())), ["y"])
    position = {name: at for at, name in enumerate(live)}
    forwards = [
        (node.op, live[edge.node].op)
        for name, node in live.items()
        for edge in edges_of(node)
        if position[edge.node] > position[name]
    ]
    assert forwards == [("Merge", "NextIteration")]
    assert values(live, "y", x=2) == [18]


def test_a_chain_may_be_longer_than_the_stack_is_deep():
    nodes = flat(n0=1.0, **{f"n{at + 1}": f"Neg n{at}" for at in range(3000)})
    assert list(needed(nodes, ["n3000"])) == list(nodes)


def test_a_cycle_through_a_merge_is_no_loop():
    with pytest.raises(InputError, match="'b' depends on itself through 'a'"):
        needed(flat(x=1.0, a="Merge x b", b="Neg a"), ["a"])


def test_upstream_reads_the_edges_of_a_function_and_stops_at_a_cut():
    nodes = flat(a="Neg argument", b="Neg a:y:0", c="NoOp", d="Neg b:y:0 ^c", e="NoOp").values()
    assert [node.name for node in upstream(nodes, ["d:y:0"])] == [*"abcd"]
    assert [node.name for node in upstream(nodes, ["d:y:0"], cut={"b"})] == [*"bcd"]
