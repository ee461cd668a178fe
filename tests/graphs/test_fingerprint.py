import numpy as np
import pytest

from eqsat.graphs.encoding import LARGE
from eqsat.graphs.fingerprint import content, fingerprint
from eqsat.ops.operations import MARK
from tests.graphs.nodes import ends, flat, values

TEXTS = {"x": "Placeholder", "c": 2.0, "d": "Identity c", "y": "Sub x d"}
ENDS = ends("x", "y")


def test_names_copies_and_dead_nodes_do_not_count():
    other = flat(k=2.0, dead="Neg k", given="Placeholder", out="Sub given k")
    other["out"].attr["_output_shapes"].list.shape.add()
    assert fingerprint(other, ends("given", "out")) == fingerprint(flat(**TEXTS), ENDS)


@pytest.mark.parametrize("change", [{"c": 3.0}, {"y": "Sub d x"}, {"y": "Mul x d"}, {"d": "Neg c"}])
def test_graphs_with_other_values_differ(change):
    one, other = flat(**TEXTS), flat(**TEXTS | change)
    assert values(one, "y", x=5) != values(other, "y", x=5)
    assert fingerprint(one, ENDS) != fingerprint(other, ENDS)


def test_a_copy_counts_if_it_waits_or_is_marked():
    plain, waiting, marked = flat(**TEXTS), flat(**TEXTS | {"d": "Identity c ^x"}), flat(**TEXTS)
    marked["d"].attr[MARK].b = True
    assert len({fingerprint(nodes, ENDS) for nodes in (plain, waiting, marked)}) == 3


def test_feeds_correspond_by_position():
    nodes = flat(a="Placeholder", b="Placeholder", y="Sub a b")
    assert fingerprint(nodes, ends("a b", "y")) != fingerprint(nodes, ends("b a", "y"))


def test_the_last_element_of_a_weight_counts():
    weight = np.arange(LARGE, dtype="f")
    nodes = flat(a=weight, b=weight, c=np.append(weight[:-1], np.float32(0)))
    assert content(nodes["a"]) == content(nodes["b"]) != content(nodes["c"])
