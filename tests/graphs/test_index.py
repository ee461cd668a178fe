from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from tests.graphs.nodes import edges, ends, flat, values

NODES = flat(
    x="Placeholder",
    two=2.0,
    four="Square two",
    noise="DeepCopy four",
    product="Mul x four",
    twice="AddV2 product product ^noise",
    y="Sub twice two",
)


def test_readers_come_in_order_with_their_positions_and_without_control_edges():
    graph = Index(NODES, ends("x", "y"))
    assert graph.readers[Edge("two", 0)] == [("four", 0), ("y", 1)]
    assert graph.readers[Edge("product", 0)] == [("twice", 0), ("twice", 1)]
    assert graph.readers[Edge("noise", 0)] == []
    assert graph.inputs["twice"] == [*edges("product", "product")]
    assert graph.kept == {"x", "y", "noise"}


def test_constants_are_the_pure_nodes_whose_values_no_feed_changes():
    found = Index(NODES).constants()
    assert found == {"two", "four"}
    assert values(NODES, *sorted(found)) == [4, 2]
    assert Index(NODES).constants(unless="two".__eq__) == set()


def test_following_finds_the_nodes_whose_values_a_feed_changes():
    one, other = (values(NODES, *NODES, x=x) for x in (1, 3))
    changed = {name for name, a, b in zip(NODES, one, other, strict=True) if a != b}
    assert Index(NODES).following(["x"]) == changed == {"x", "product", "twice", "y"}
    assert Index(NODES).following(["x"], ends={"AddV2"}) == {"x", "product"}
