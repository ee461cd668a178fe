import pytest

from eqsat.graphs.copies import ANY_COPY, origin, origins
from eqsat.graphs.names import Edge
from tests.graphs.nodes import flat, values

NODES = flat(
    a=1.0,
    b=2.0,
    both="IdentityN a b",
    held="StopGradient both:1",
    c="Identity held",
    d="Identity c",
)


@pytest.mark.parametrize(
    ("start", "settings", "wanted"),
    [
        ("d", {}, "held"),
        ("d", {"through": ANY_COPY}, "b"),
        ("both", {"through": ANY_COPY}, "a"),
        ("d", {"through": ANY_COPY, "unless": lambda edge: edge.node == "both"}, "both:1"),
    ],
)
def test_an_origin_has_the_value_of_its_copy(start, settings, wanted):
    found = str(origin(NODES, Edge.parse(start), **settings))
    assert found == wanted
    assert values(NODES, found) == values(NODES, start)


@pytest.mark.parametrize("text", ["^d", "elsewhere:1"])
def test_what_is_no_tensor_of_the_graph_is_its_own_origin(text):
    assert origin(NODES, Edge.parse(text)) == Edge.parse(text)


def test_all_origins_at_once_are_those_of_each():
    assert origins(NODES) == {Edge(name, 0): origin(NODES, Edge(name, 0)) for name in "cd"}
    assert origins(NODES, unless=lambda node: node.name == "c") == {Edge("d", 0): Edge("c", 0)}
