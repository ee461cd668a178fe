"""A result that is called safe must not overflow on the kernels, since no solver is asked."""

from functools import partial
from random import Random

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from eqsat.checking.solving.forms import Forms
from eqsat.checking.solving.ranges import Ranges, jumps
from eqsat.checking.solving.trying import special_values
from rewrites.meanings.elementwise import exp, log, sqrt
from rewrites.meanings.reductions import total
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


size, tanh, log1p = (partial(function, op) for op in ("Abs", "Tanh", "Log1p"))


def powers(x, y):
    return total([exp(x - maximum(x, y)), exp(y - maximum(x, y))], x.dtype)


@pytest.mark.parametrize(
    "sides",
    [
        lambda x, y: (x * 4 * 0.5, x * 2),
        lambda x, y: (tanh(x) * 3 * 5, tanh(x) * 15),
        lambda x, y: (1 / sqrt(y * 3), function("Rsqrt", y * 3)),
        lambda x, y: (maximum(x * 2, y * 2), maximum(x, y) * 2),
        lambda x, y: (log(tanh(x) + 1), log1p(tanh(x))),
        lambda x, y: (powers(x, y), log(powers(x, y))),
    ],
)
def test_a_safe_result_is_known_for_one(sides):
    assert risk(*sides(*inputs("float32"))) is None


def there_and_back(x):
    return x, x * 1e9 * 1e-9


RISKS = {
    "a factor": (lambda x, y: there_and_back(x), 1e30),
    "no bound": (lambda x, y: there_and_back(minimum(size(x), np.inf)), 1e30),
    "an infinite step": (lambda x, y: there_and_back(minimum(maximum(x, log(y)), 0)), -1e30),
    "a mask": (lambda x, y: (exp(x - np.inf + x), exp(x + x - np.inf)), 3e38),
    "an underflow": (lambda x, y: (minimum(x, exp(x)), minimum(log(exp(x)), exp(x))), -200),
    "a pole at -1": (lambda x, y: (-function("Softplus", x), log1p(-function("Sigmoid", x))), 30),
}


@pytest.mark.parametrize("name", RISKS)
def test_what_spoils_a_finite_value_is_a_risk(name):
    (sides, at), (x, y) = RISKS[name], inputs("float32")
    original, result = sides(x, y)
    values = run([original, result], {x: np.float32([at]), y: np.float32([0])})
    assert np.isfinite(values[original]) and not np.isfinite(values[result])
    assert risk(original, result) is not None


def test_headroom_admits_a_factor_up_to_its_size():
    x, _ = inputs("float32")
    assert risk(x, x * 1000, room=1000) is None
    assert risk(x, x * 1001, room=1000) is not None


def test_only_a_step_on_a_rounded_value_is_a_jump():
    x, y = inputs("float32")
    floor, test = function("Floor", x * 3), x * 3 > 1
    assert jumps(floor + function("Floor", maximum(-x, y))) == {floor}
    assert jumps(select(test, y, 0)) == {test}
    assert not jumps(select(test, x, x * 0.1))
