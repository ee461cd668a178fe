import pytest
import tensorflow as tf

from eqsat.errors import InputError
from eqsat.graphs.edits import nodes_of
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import declared_shape, pinned, shaped
from tests.graph_making import graph_of, x_of
from tests.graphs.nodes import flat, values

PRODUCER, X = tf.version.GRAPH_DEF_VERSION, Edge("x", 0)


def doubling(*shape, dtype=tf.float32):
    return nodes_of(graph_of(lambda: x_of(*shape, dtype=dtype) * 2))


@pytest.mark.parametrize(("pin", "wanted"), [("[1, 2.5]", [2, 5]), (3, [6, 6])])
def test_a_pin_is_json_or_one_number_that_fills_the_shape(pin, wanted):
    assert values(pinned(doubling(2), X, pin, PRODUCER), "y") == [wanted]


@pytest.mark.parametrize(
    ("pin", "cause"), [("1.5", "no int32"), (2**40, "no int32"), ("[1, 2, 3]", "to the shape")]
)
def test_a_pin_that_does_not_fit_is_refused(pin, cause):
    with pytest.raises(InputError, match=f"cannot pin 'x'.*{cause}"):
        pinned(doubling(2, dtype=tf.int32), X, pin, PRODUCER)


def test_pinning_one_output_leaves_the_others():
    nodes = flat(a=1.0, b=2.0, both="IdentityN a b", y="Sub both both:1")
    assert values(pinned(nodes, Edge("both", 1), 10, PRODUCER), "y") == [-9]


def test_a_given_shape_adds_to_the_declared_one_and_may_not_contradict_it():
    nodes = shaped(doubling(None, 3), X, [2, -1], PRODUCER)
    assert tf.TensorShape(declared_shape(nodes["x"], PRODUCER)) == [2, 3]
    with pytest.raises(InputError, match=r"cannot give 'x' the shape \[2, 4\]"):
        shaped(nodes, X, [2, 4], PRODUCER)


def test_an_inner_tensor_is_checked_for_the_shape_that_it_was_given():
    nodes = shaped(flat(x="Placeholder", a="Neg x", y="Square a"), Edge("a", 0), [2], PRODUCER)
    assert values(nodes, "y", x=[1, 2]) == [[1, 4]]
    with pytest.raises(tf.errors.InvalidArgumentError):
        values(nodes, "y", x=[1, 2, 3])


def test_an_empty_shape_was_unknown_to_old_producers():
    scalar = doubling()["x"]
    assert [declared_shape(scalar, producer).unknown_rank for producer in (21, 22)] == [True, False]
