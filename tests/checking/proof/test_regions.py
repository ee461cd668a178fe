import numpy as np
import pytest
import tensorflow as tf

from eqsat.checking.equivalence import check_equivalence
from eqsat.checking.proof.prove import Prover
from eqsat.checking.proof.regions import Known, solve
from eqsat.files import Model
from eqsat.running.pairing import pair_graphs
from tests.checking.graphs import graph, tower, weights
from tests.checking.proof.test_proof import custom

IDS = (tf.int32, [None, 8])
bits = tf.bitwise


def solved(a, b, level=2, **inputs):
    """The solver alone, with no run to catch a false proof."""
    pair = pair_graphs(Model(graph(a, **inputs)), Model(graph(b, **inputs)), (), ["y"])
    return solve(Prover(pair, level).joints, level, Known({}, {}))


def test_one_value_in_four_billion_is_found():
    a = graph(lambda x: x + 1, x=IDS)
    b = graph(lambda x: x + 1 + tf.cast(tf.equal(x * 7919 + 13, 1_234_567), tf.int32), x=IDS)
    verdict = check_equivalence(a, b)
    assert verdict.status == "different"
    assert (verdict.counterexample.inputs["x"] * np.int32(7919) + 13 == 1_234_567).any()
    within = check_equivalence(a, b, ranges={"x": (0, 99)})
    assert (within.status, within.proof) == ("proved", "solver") and "in range" in within.reason


def test_spellings_that_no_rule_joins_are_proved_ahead_of_layers():
    def model(add):
        return graph(lambda x, z: tower(tf.cast(add(x, z), tf.float32)), x=IDS, z=IDS)

    verdict = check_equivalence(
        model(tf.add), model(lambda x, z: bits.bitwise_and(x, z) + bits.bitwise_or(x, z)), level=1
    )
    assert (verdict.status, verdict.numerics) == ("proved", "exact")
    assert verdict.to_dict()["proof"] == "solver" and "proof: solver" in str(verdict)


def test_each_of_several_parts_is_proved_between_large_layers():
    def model(size):
        return lambda x: size(size(x @ weights(300, 300)) @ weights(300, 300, seed=1))

    spelled = model(tf.abs), model(lambda h: tf.nn.relu(h) + tf.nn.relu(-h))
    assert solved(*spelled, x=[None, 300]).is_proved
    assert not solved(spelled[0], model(tf.nn.relu), x=[None, 300]).is_proved


@pytest.mark.parametrize(
    ("a", "b", "level"),
    [
        (lambda x: x / 6 * tf.sin(x), lambda x: x * tf.sin(x) / 6, 2),
        (lambda x: x * x / x, lambda x: x, 3),
        (lambda x: tf.floor(x / 3 * 5), lambda x: tf.floor(x * (5 / 3)), 3),
        (lambda x: x[::-1][::-1] + x, lambda x: x * 2, 1),
    ],
)
def test_a_proof_waits_for_the_level_that_admits_it(a, b, level):
    assert solved(a, b, level, x=[3]).is_proved
    assert level < 3 or not solved(a, b, level - 1, x=[3]).is_proved


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (lambda x, z: x + z - z, lambda x, z: x),  # z may broadcast x.
        (lambda x, z: x[::-1] + z, lambda x, z: x + z),  # Equal for one row.
        (lambda x, z: x // z * 0 + x, lambda x, z: z * 0 + x),  # Only one fails on a zero.
        (lambda x, z: tf.gather([1, 1], x) + z, lambda x, z: x * 0 + 1 + z),
    ],
)
def test_open_shapes_and_failures_count(a, b):
    assert not solved(a, b, 3, x=IDS, z=IDS).is_proved


def within(dtype, body):
    return lambda x: tf.cast(body(tf.cast(x, dtype)), tf.float32)


def where_positive(function, otherwise):
    return lambda x: tf.where(x > 0, function(x), otherwise)


def if_zero(test):
    return lambda x: tf.where(tf.equal(test(x) * 0, 0), tf.tanh(x), 5 * tf.tanh(x))


def bell(x):
    return tf.exp(-tf.square(x * 10 - 3) * 50)


UNEQUAL = {
    "a factor underflows": (lambda x: bell(x + 0.01) ** 2, lambda x: bell(x + 0.01) ** 3),
    "shifts cancel": (lambda x: x + 1e6 - 1e6, lambda x: x + 1e6 - 999999),
    "a shift is next to another": (lambda x: x + 5e6 + 5e6 - 1e7, lambda x: x + 10000001 - 1e7),
    "a rounded shift cancels": (lambda x: x + 1e8 + 0.3 - 1e8, lambda x: x + 1),
    "a shift drowns": (lambda x: x + 1e30 + 1 - 1e30, lambda x: x),
    "factors cancel": (lambda x: (x * 1000001 - x * 1e6) * tf.sin(x), lambda x: x * 0 * tf.sin(x)),
    "an angle": (lambda x: tf.sin(x * 1e6), lambda x: tf.sin(x * 1000001)),
    "a threshold": (
        within(tf.float32, lambda x: x < 1),
        within(tf.float32, lambda x: x < 0.99999994),
    ),
    "few digits": (within(tf.bfloat16, lambda x: x * 3 * 5), within(tf.bfloat16, lambda x: x * 16)),
    "a coarser type": (lambda x: x, within(tf.bfloat16, tf.identity)),
    "beside a domain": (where_positive(tf.math.log, 0.0), where_positive(tf.math.log, 5.0)),
    "a mask": (where_positive(tf.identity, -np.inf), where_positive(tf.identity, 0.0)),
}
UNEQUAL_AT_LEVEL_2 = {
    "an infinity is lost": (lambda x: x, lambda x: tf.where(tf.math.is_inf(x), 0.0, x)),
    "a test for infinity": (if_zero(tf.identity), if_zero(tf.tanh)),
    "digits cancel": (lambda x: x, lambda x: x + 1e8 - 1e8),
    "digits vanish": (lambda x: x, lambda x: x * 1e-15 * 1e-15 * 1e15 * 1e15),
}


@pytest.mark.parametrize("name", UNEQUAL | UNEQUAL_AT_LEVEL_2)
def test_no_run_is_needed_to_withhold_a_proof(name):
    sides = (UNEQUAL | UNEQUAL_AT_LEVEL_2)[name]
    x = tf.constant([0.3, -2, 0.99999994, 1e-12, np.inf])
    assert not np.allclose(*(side(x) for side in sides), rtol=1e-4, atol=0, equal_nan=True)
    for level in (2, 3) if name in UNEQUAL else (2,):
        assert not solved(*sides, level, x=[3]).is_proved


def test_bytes_are_those_of_their_dtype():
    def reading(dtype):
        return lambda x: tf.cast(tf.bitcast(x, dtype), tf.float32)

    def byte_of(dtype):
        return lambda x: tf.bitcast(tf.cast(x, dtype), tf.uint8)[:, 2]

    for sides, x in (
        ((reading(tf.bfloat16), reading(tf.float16)), tf.constant([16256], tf.int16)),
        ((byte_of(tf.float32), byte_of(tf.float64)), tf.constant([1.0])),
    ):
        assert sides[0](x) != sides[1](x)
        assert not solved(*sides, 3, x=(x.dtype, [1])).is_proved


def test_ahead_of_a_custom_op_folded_constants_are_proved_and_others_are_not():
    def status(*bodies):
        return check_equivalence(
            *(custom(graph(lambda x, f=f: tf.sin(f(x)), x=[3])) for f in bodies)
        ).status

    assert status(*UNEQUAL["shifts cancel"]) == "unknown"
    assert status(lambda x: tf.abs(x + 0.1) * 0.3, lambda x: tf.abs(x * 0.3 + 0.03)) == "proved"
