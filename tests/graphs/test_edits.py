from eqsat.graphs.edits import bypassed, fresh_name, recolocate, rewired, spelled
from eqsat.graphs.names import Edge
from tests.graphs.nodes import edges, flat, values


def test_rewiring_changes_the_value_and_leaves_the_given_graph_alone():
    nodes = flat(a=2.0, b=5.0, y="Mul a a", z="Neg b")
    result = rewired(nodes, {Edge("a", 0): Edge("b", 0)})
    assert (values(nodes, "y"), values(result, "y")) == ([4], [25])
    assert result["z"] is nodes["z"]


def test_only_copies_that_no_control_edge_touches_are_bypassed():
    nodes = flat(
        x="Placeholder",
        a="Identity x",
        b="Identity a",
        awaited="Identity b",
        waiting="Identity b ^awaited",
        y="AddV2 b waiting",
        z="Identity y",
    )
    result, moves = bypassed(nodes, nodes.keys() - {"z"})
    assert list(result) == ["x", "awaited", "waiting", "y", "z"]
    assert moves == dict.fromkeys(edges("a", "b"), Edge("x", 0))
    assert values(result, "z", x=3) == values(nodes, "z", x=3) == [6]


def test_control_edges_are_spelled_last_and_once():
    assert spelled(edges("^c", "a:0", "^c", "b:2", "a")) == ["a", "b:2", "a", "^c"]


def test_a_fresh_name_is_the_first_that_is_free():
    assert [fresh_name(name, {"a", "a_1"}) for name in "ab"] == ["a_2", "b"]


def test_colocation_follows_a_renaming_and_forgets_what_has_gone():
    node = flat(a=1.0)["a"]
    node.attr["_class"].list.s[:] = [b"loc:@old", b"loc:@gone"]
    recolocate(node, {"old": "new"})
    assert node.attr["_class"].list.s == [b"loc:@new"]
    recolocate(node, {})
    assert "_class" not in node.attr
