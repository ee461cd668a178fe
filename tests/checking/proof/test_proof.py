import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.checking.equivalence import check_equivalence
from eqsat.checking.proof.prove import Prover
from eqsat.files import Model
from eqsat.running.pairing import pair_graphs
from tests.checking.graphs import graph, v1, weights


def proof(a, b, level=2):
    """A proof alone, with no run to catch a false one."""
    return Prover(pair_graphs(Model(a), Model(b), (), ["y"]), level).prove()


def custom(graph_def, op="Secret"):
    """The graph with an unregistered op in the place of each Sin."""
    for node in graph_def.node:
        node.op = op if node.op == "Sin" else node.op
    return graph_def


def nested(x):
    return tf.concat([tf.concat([x, -x], 0), x], 0)


def flat(x):
    return tf.concat([x, -x, x], 0)


def test_a_proof_names_the_rules_that_it_needs():
    verdict = check_equivalence(graph(nested, x=[2]), graph(flat, x=[2]))
    assert (verdict.status, verdict.numerics) == ("proved", "exact")
    assert any("concat" in rule for rule in verdict.rules)
    assert len(verdict.rules) <= 3
    assert check_equivalence(graph(nested, x=[2]), graph(flat, x=[2]), level=0).status == "tested"


def test_custom_ops_are_equal_on_equal_inputs_only():
    a = custom(graph(lambda x: tf.sin(nested(x)), x=[2]))
    verdict = check_equivalence(a, custom(graph(lambda x: tf.sin(flat(x)), x=[2])))
    assert verdict.status == "proved"
    assert "Secret" in verdict.notes[0]
    for other in (
        custom(graph(lambda x: tf.sin(-flat(x)), x=[2])),
        custom(graph(lambda x: tf.sin(flat(x)), x=[2]), "Other"),
    ):
        assert check_equivalence(a, other).status == "unknown"


def test_two_calls_of_a_custom_op_are_not_one():
    a = custom(graph(lambda x: tf.sin(x) - tf.sin(x), x=[2]))
    assert not proof(a, custom(graph(lambda x: (s := tf.sin(x)) - s, x=[2])))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tf.function(f, autograph=False)])
def test_random_ops_are_never_equal(wrap):
    a = graph(wrap(lambda x: x + tf.random.normal([2])), x=[2])
    assert not proof(a, a)
    assert check_equivalence(a, a).status == "tested"


def asserting(limit, body):
    def guarded(x):
        y = body(x)
        with tf.control_dependencies([tf.debugging.assert_less(x, limit)]):
            return tf.identity(y)

    return graph(guarded, x=[2])


def test_checks_must_match():
    a = asserting(5.0, nested)
    assert proof(a, asserting(5.0, flat))
    assert not proof(a, asserting(6.0, flat))
    assert not proof(a, graph(flat, x=[2]))
    assert not proof(graph(flat, x=[2]), a)


@pytest.mark.parametrize("functional", [True, False])
def test_loops_are_equal_if_their_bodies_are(functional):
    def loop(factor):
        def body(x):
            return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * factor), (0, x))[1]

        (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
        try:
            return graph(body, x=[2])
        finally:
            v1.enable_control_flow_v2()

    assert proof(loop(2.0), loop(2.0))
    assert not proof(loop(2.0), loop(3.0))


def test_inputs_must_have_one_name_and_type():
    a = graph(lambda x, z: x - z, x=[None], z=[None])
    assert not proof(a, graph(lambda z, x: z - x, z=[None], x=[None]))
    assert not proof(a, graph(lambda x, z: x - z, x=[2], z=[None]))
    with_default = [graph(lambda n=n: v1.placeholder_with_default(1.0, [], n)) for n in "pq"]
    assert proof(with_default[0], with_default[0])
    assert not proof(*with_default)


def test_variables_are_not_equal_by_their_names():
    a, b = (graph(lambda x, k=k: x * tf.Variable(k, name="w"), x=[2]) for k in (1.0, 2.0))
    assert not proof(a, b)


def test_folded_weights_are_proved():
    def model(error):
        return graph(lambda x: x @ tf.exp(weights(64, 64) * np.float32(error)), x=[None, 64])

    result = eqsat.optimize(model(1), outputs="y", verify=False).graph_def
    assert "constant_folding" in proof(model(1), result).rules
    assert not proof(model(1.01), result)


def test_weights_that_each_model_computes_in_its_own_way_are_proved():
    kernel = weights(64, 64)
    a = graph(lambda x: x @ tf.abs(kernel), x=[None, 64])
    assert proof(a, graph(lambda x: x @ tf.nn.relu(np.abs(kernel)), x=[None, 64]))
    assert not proof(a, graph(lambda x: x @ tf.nn.relu(kernel), x=[None, 64]))


def test_a_graph_that_does_not_load_is_not_proved():
    a, b = graph(flat, x=[2]), graph(flat, x=[2])
    b.node[1].attr["_class"].list.s.append(b"loc:@gone")
    assert "only the second model fails" in check_equivalence(a, b).reason
