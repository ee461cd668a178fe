"""Formulas that have equal normal forms must agree on the kernels, since no solver is asked."""

from collections import defaultdict
from random import Random

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from eqsat.checking.solving.forms import Forms, equal_integers
from rewrites.meanings.elementwise import exp, log, sqrt
from rewrites.meanings.scalars import cone, function, maximum, minimum
from tests.checking.solving.formulas import (
    assert_nowhere,
    formulas,
    grid,
    inputs,
    peak,
    run,
    vocabulary,
)

NUMBERS = [0, 1, -1, 2, 0.5, -2, 3, -3, 1.5, np.inf, -np.inf]
ORDINARY = [0.37, 0.9, 1.73, 4.3, -0.61, -2.41, -7.7]
SPECIAL = [0, 1, -1, 2, -0.5, np.inf, -np.inf, np.nan]

SEEDS = settings(max_examples=100, phases=[Phase.generate])


def suspects(random, pool, values, is_careful):
    """Pairs with the same monomials, or with the same size at one point."""
    groups, forms = defaultdict(list), Forms(pool, is_careful=is_careful)
    for x in pool:
        groups[f"{abs(values[x][1]):.8g}"].append(x)
        groups[frozenset(forms.of(x))].append(x)
    shared = (group for group in groups.values() if group[1:])
    return dict.fromkeys(tuple(random.sample(group, 2)) for group in shared for _ in group[:12])


def equal_pairs(seed, is_careful):
    random = Random(seed)
    numbers = random.sample(NUMBERS if is_careful else NUMBERS[:-2], 2)
    pool = formulas(random, vocabulary(random), numbers, "float64", 120)
    values = run(pool, grid(ORDINARY, "float64"))
    pairs = suspects(random, pool, values, is_careful)
    return [(a, b) for a, b in pairs if Forms([a], is_careful=is_careful).equal(a, b)]


@pytest.mark.parametrize("is_careful", [False, True])
@SEEDS
@given(seed=st.integers(0, 10**6))
@np.errstate(all="ignore")
def test_equal_forms_have_equal_values(is_careful, seed):
    pairs = equal_pairs(seed, is_careful)
    values = run([x for pair in pairs for x in pair], grid(ORDINARY, "float64"))
    for a, b in pairs:
        size = np.maximum(peak(a, values), peak(b, values))
        agree = abs(values[a] - values[b]) <= 1e-6 * (1 + size)
        assert_nowhere((size < 1e4) & ~agree, values, a, b)


@SEEDS
@given(seed=st.integers(0, 10**6))
@np.errstate(all="ignore")
def test_equal_careful_forms_have_the_same_nans_and_infinities(seed):
    pairs = equal_pairs(seed, is_careful=True)
    values = run([x for pair in pairs for x in pair], grid(SPECIAL, "float64"))
    for a, b in pairs:
        agree = np.isclose(values[a], values[b], atol=1e-6, equal_nan=True)
        for x in cone([a, b]):  # What the sign of a zero does to a quotient is not proved.
            if x.op in ("RealDiv", "Rsqrt") and x.args[-1].op != "Input":
                agree |= (values[x.args[-1]] == 0) & np.isinf(values[x])
        assert_nowhere(~agree, values, a, b)


def test_the_random_formulas_are_often_equal():
    for is_careful in (False, True):
        assert sum(len(equal_pairs(seed, is_careful)) for seed in range(5)) > 50


@pytest.mark.parametrize(
    ("identity", "holds_for_nan"),
    [
        (lambda x, y: ((x + 1) * 2 + y, y + x * 2 + 2), True),
        (lambda x, y: (minimum(maximum(x * 2, 0), 6), minimum(maximum(x, 0), 3) * 2), True),
        (lambda x, y: (maximum(-x, 1), -minimum(x, -1)), True),
        (lambda x, y: (function("Abs", x * -3), function("Abs", x) * 3), True),
        (lambda x, y: (x / y / y, x / (y * y)), True),
        (lambda x, y: (x + y - y, x), False),
        (lambda x, y: (x * 2 - x, x), False),
        (lambda x, y: ((x + y) * (x - y), x * x - y * y), False),
        (lambda x, y: (x / (x + y) + y / (x + y), x / x), False),
        (lambda x, y: (sqrt(x) * sqrt(x), x), False),
        (lambda x, y: (exp(x) * exp(y), exp(x + y)), False),
        (lambda x, y: (log(x * y), log(x) + log(y)), False),
    ],
)
def test_an_identity_needs_no_solver(identity, holds_for_nan):
    a, b = identity(*inputs("float32"))
    assert Forms([a], is_careful=False).equal(a, b)
    assert Forms([a], is_careful=True).equal(a, b) == holds_for_nan


@pytest.mark.parametrize(("last_digits", "is_equal"), [(0, True), (4, False)])
def test_a_folded_constant_may_be_rounded_but_no_more(last_digits, is_equal):
    x, _ = inputs("float32")
    folded = np.float32(0.1) * np.float32(0.7)
    a, b = x * 0.1 * 0.7, x * (folded + last_digits * np.spacing(folded))
    assert Forms([a], is_careful=True).equal(a, b) == is_equal


@settings(SEEDS, max_examples=20)
@given(seed=st.integers(0, 10**6))
def test_equal_polynomials_wrap_alike(seed):
    random = Random(seed)
    ops, numbers = ["add", "sub", "mul", "neg", "dot", "max"], [1, 2, -1, 16, 64, -128]
    pool = formulas(random, random.sample(ops, 3), random.sample(numbers, 2), "int8", 120)
    values = run(pool, grid([0, 2, 1, 3, -1, -5, 16, 127, -128], "int8"))
    alike = defaultdict(list)
    for x in pool:
        alike[values[x][10]].append(x)
    for a, *others in alike.values():
        for b in (b for b in others if equal_integers(a, b, 8)):
            assert_nowhere(values[a] != values[b], values, a, b)


def test_integers_wrap_at_their_own_width():
    (x, y), (p, q) = inputs("int8"), inputs("int32")
    assert equal_integers(x * 16 * 16 + y, y, 8) and not equal_integers(p * 16 * 16 + q, q, 32)
