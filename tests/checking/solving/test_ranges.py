"""A result that is called safe must not overflow on the kernels, since no solver is asked."""

from random import Random

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from eqsat.checking.solving.forms import Forms
from eqsat.checking.solving.ranges import Ranges, jumps
from eqsat.checking.solving.trying import special_values
from rewrites.meanings.elementwise import exp, log, sqrt
from rewrites.meanings.scalars import FLOATS, cone, function, maximum, minimum, select
from tests.checking.solving.formulas import (
    assert_nowhere,
    formulas,
    grid,
    inputs,
    run,
    vocabulary,
)

NUMBERS = [0, 1, -1, 2, 0.5, -2, 3, 1e10, 1e-10, 1e30, -1e30, 1e-30, 2e38, np.inf, -np.inf]
TINY = np.finfo("float32").tiny
VALUES = [x for x in special_values("float32") if abs(x) != TINY] + [20, -20, 88, -88, 1e10, -1e10]
"""`4 / TINY` overflows by one last digit, which a proof does not cover."""

X, Y = inputs("float32")
POWERS = exp(X - maximum(X, Y)) + exp(Y - maximum(X, Y))


def risk(original, result, room=1):
    return Ranges([original], Forms([original], is_careful=True), room).risk(result)


def at_pole(x, values):
    pole = {"RealDiv": 0, "Log": 0, "Rsqrt": 0, "Log1p": -1}.get(x.op, np.nan)
    return abs(values[x.args[-1]] - pole) < TINY


def overflows(x, values):
    is_given_finite = np.all([np.isfinite(values[arg]) for arg in x.args], axis=0)
    return is_given_finite & np.isinf(values[x]) & ~at_pole(x, values)


def underflows(x, values):
    is_given_plain = np.all([(values[a] != 0) & np.isfinite(values[a]) for a in x.args], axis=0)
    return is_given_plain & (values[x] == 0) & (x.op in ("Mul", "RealDiv", "Exp"))


def steps(root, known=()):
    return [x for x in cone([root], known) if x.args and x.dtype in FLOATS]


@settings(max_examples=150, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6))
@np.errstate(all="ignore")
def test_a_safe_result_overflows_only_where_its_original_does(seed):
    random = Random(seed)
    pool = formulas(random, vocabulary(random), random.sample(NUMBERS, 2), "float32", 60)
    safe = []
    for a in pool:
        scaled = random.choice([a, *pool]) * random.choice([1.5, 4, 1e10, 1e30])
        safe += [(a, b) for b in (random.choice(pool), scaled, a * 1.5) if risk(a, b) is None]
    values = run([x for pair in safe for x in pair], grid(VALUES, "float32"))
    for a, b in safe:
        is_excused = np.any(
            [overflows(x, values) | underflows(x, values) for x in steps(a)], axis=0
        )
        for x in steps(b, cone([a])):
            assert_nowhere(overflows(x, values) & ~is_excused, values, a, x)


def tanh(x):
    return function("Tanh", x)


@pytest.mark.parametrize(
    ("original", "result"),
    [
        (X * 4 * 0.5, X * 2),
        (tanh(X) * 3 * 5, tanh(X) * 15),
        (1 / sqrt(Y * 3), function("Rsqrt", Y * 3)),
        (maximum(X * 2, Y * 2), maximum(X, Y) * 2),
        (log(tanh(X) + 1), function("Log1p", tanh(X))),
        (POWERS, log(POWERS)),
    ],
)
def test_a_safe_result_is_known_for_one(original, result):
    assert risk(original, result) is None


@pytest.mark.parametrize(
    ("original", "result", "x", "y"),
    [
        (X * 0.5 * 4, X * 4 * 0.5 * 1.5, 1e38, 0),
        (function("Abs", X), minimum(function("Abs", X), np.inf) * 1e9 * 1e-9, 1e30, 0),
        (minimum(maximum(X, log(Y)), 0), minimum(maximum(X, log(Y)), 0) * 1e9 * 1e-9, -1e30, 0),
        (minimum(X, exp(X)), minimum(log(exp(X)), exp(X)), -200, 0),
        (-function("Softplus", X), function("Log1p", -function("Sigmoid", X)), 30, 0),
        (exp(X + -np.inf + X), exp(X + X + -np.inf), 3e38, 0),
    ],
    ids=["a factor", "no bound", "an infinite step", "an underflow", "a pole at -1", "a mask"],
)
def test_what_makes_a_finite_value_infinite_is_a_risk(original, result, x, y):
    values = run([original, result], {X: np.float32([x]), Y: np.float32([y])})
    assert np.isfinite(values[original]) and not np.isfinite(values[result])
    assert risk(original, result) is not None


def test_headroom_admits_a_factor_up_to_its_size():
    assert risk(X, X * 1000, room=1000) is None
    assert risk(X, X * 1001, room=1000) is not None


def test_only_a_step_on_a_rounded_value_is_a_jump():
    floor, test = function("Floor", X * 3), X * 3 > 1
    assert jumps(floor + function("Floor", maximum(-X, Y))) == {floor}
    assert jumps(select(test, Y, 0)) == {test}
    assert not jumps(select(test, X, X * 0.1))
