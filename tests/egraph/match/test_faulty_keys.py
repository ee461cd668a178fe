"""A rule that raises while its siblings are grouped is reported like any other that raises."""

import tensorflow as tf

import eqsat
from eqsat.rules import EXACT, Many, Result, computed, op, rule, siblings
from tests.graph_making import build, v1


@rule(EXACT)
def faulty(xs: Many, out: Result):
    return siblings(op.Tanh(xs), by=[computed(lambda _: 1 / 0)(out)]).to(xs)


def test_it_does_not_end_the_run():
    def model():
        x = v1.placeholder("float32", [2], "x")
        tf.add(tf.tanh(x), tf.tanh(-x), "y")

    result = eqsat.optimize(build(model), rules=[faulty], only="faulty", verify=False)
    assert "ZeroDivisionError" in result.report.faults["faulty"]
