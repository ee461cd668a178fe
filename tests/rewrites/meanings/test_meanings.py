"""Each meaning, in each of the forms that a proof gives it, is held to TensorFlow's kernel."""

from zlib import crc32

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from eqsat.checking.solving import trying
from eqsat.checking.solving.bits import Bits, real
from eqsat.checking.solving.forms import Forms
from eqsat.checking.solving.kernels import FORMATS, compute, direction, operation_named
from eqsat.checking.solving.reals import Reals
from eqsat.checking.solving.solver import solve
from eqsat.checking.solving.tensors import Machine
from eqsat.tfapi import registered_op
from rewrites.language import Declined, DType
from rewrites.meanings.kinds import Curve, Whole
from rewrites.meanings.scalars import FLOATS, cone, literal, make, parts
from rewrites.ops import MEANINGS
from tests.rewrites.meanings.uses import ATTRS, USES, Free

OTHERS = [("float16", "int32"), ("bfloat16", "uint8"), ("float64", "int64")]
BY_ELEMENT = sorted(op for op, meaning in MEANINGS.items() if not isinstance(meaning, Whole))
COUNT = 11
"""Enough for a vector and a remainder."""

ONCE = settings(max_examples=1, phases=[Phase.generate])
"""An example is a tensor of values, in several dtypes."""


def drawn(dtype, shape, rng, is_special):
    if dtype.startswith("complex"):
        return (rng.integers(-3, 4, shape) + 1j * rng.integers(1, 4, shape)).astype(dtype)
    if is_special or dtype == "bool":
        return np.asarray(rng.choice(trying.special_values(dtype), shape))
    return np.asarray(rng.uniform(-3 * (dtype[0] != "u"), 3, shape)).astype(dtype)


def applied(op, attrs, operands, known, *, is_exact):
    """Each element of the outputs as a formula on constants, with what the kernel gives."""
    dtypes = [x.dtype.name for x in operands]
    operation, machine = operation_named(op, dtypes, **attrs), Machine(is_exact=is_exact)
    wanted = compute(operation, list(zip(operands, dtypes, strict=True)))
    constants = list(map(machine.known, operands, dtypes))
    inputs = [
        c if at in known else machine.input(at, c.dtype, c.shape) for at, c in enumerate(constants)
    ]
    step = machine.apply(operation, inputs, is_sized=True, draw=None)
    values = {
        x: c
        for free, constant in zip(inputs, constants, strict=True)
        for element, number in zip(free.elements.flat, constant.elements.flat, strict=True)
        for x, c in zip(parts(element), parts(number), strict=True)
    }
    pairs = [
        pair
        for found, value in zip(step.outputs, wanted, strict=True)
        for x, y in zip(
            found.elements.flat, machine.known(value, found.dtype).elements.flat, strict=True
        )
        for pair in zip(parts(x), parts(y), strict=True)
    ]
    for x in cone([x for x, _ in pairs] + step.failures, values):
        values[x] = make(x.op, x.dtype, tuple(values[a] for a in x.args), x.tag) if x.args else x
    failures = [(values[x], literal(False, "bool")) for x in step.failures]
    return [(values[x], y) for x, y in pairs] + failures


def uses_by_element(op, dtypes, rng, is_special):
    arguments = registered_op(op).input_arg
    for dtype in dtypes:
        for attrs in ATTRS.get(op, [{}]):
            kinds = ["bool" if a.name == "condition" else dtype for a in arguments]
            operands = [drawn(kind, COUNT, rng, is_special) for kind in kinds]
            if "int" in dtype and getattr(MEANINGS[op], "fails", None):
                operands[1] = np.where(operands[1] == -1, 3, operands[1])  # The least would trap.
                operands[1] = operands[1] % 5 if op == "Pow" else operands[1] + (operands[1] == 0)
            try:
                if operation_named(op, kinds, **attrs).has_kernel:
                    yield attrs, operands
            except Declined:
                continue


def allows_bits(pairs):
    script = Bits()
    for x, y in pairs:
        script.demand(f"(not {script.differ(x, y)})")
    return solve(script.text, 60) not in ("impossible", "unknown")


def shown(pairs, holds):
    return [pair for pair in pairs if not holds([pair])][:2]


@pytest.mark.parametrize("op", [op for op in BY_ELEMENT if not isinstance(MEANINGS[op], Curve)])
@ONCE
@given(seed=st.integers(0, 99))
def test_the_solver_allows_the_bits_that_a_kernel_gives(op, seed):
    rng = np.random.default_rng([seed, crc32(op.encode())])
    dtypes = ("float32", "bool", *OTHERS[rng.integers(len(OTHERS))])
    for attrs, operands in uses_by_element(op, dtypes, rng, is_special=True):
        pairs = applied(op, attrs, operands, (), is_exact=True)
        assert allows_bits(pairs), (operands[0].dtype, attrs, shown(pairs, allows_bits))


def test_a_meaning_that_forgot_to_flush_would_fail():
    denormal = np.full(COUNT, 1e-40, "float32")
    pairs = applied("Mul", {}, [denormal, np.ones_like(denormal)], (), is_exact=True)
    assert allows_bits(pairs)
    assert not allows_bits([(pairs[0][0], literal(float(denormal[0]), "float32"))])


def slack(y):
    return max(1e-4, FORMATS[y.dtype].epsilon) * (1 + abs(y.tag))


def allows_reals(pairs):
    """The same NaNs and infinities, and otherwise nearly the same number."""
    script = Reals()
    for x, y in pairs:
        if x.dtype not in FLOATS:
            script.demand(f"(not {script.differ(x, y)})")
            continue
        found = script.real(x)
        if np.isnan(y.tag):
            script.demand(found.nan)
        elif np.isinf(y.tag):
            script.demand(f"(and (not {found.nan}) {found.inf})")
        else:
            low, high = (real(y.tag + sign * slack(y)) for sign in (-1, 1))
            script.demand(f"(and {found.finite} (<= {low} {found.value} {high}))")
    return solve(script.text, 60) not in ("impossible", "unknown")


def spoiled(operands, known, rng):
    """With NaN, infinities and zeros among the floats."""
    for at, x in enumerate(operands):
        if at not in known and x.dtype.kind == "f":
            is_rare = rng.random(x.shape) < max(0.04, 6 / max(x.size, 12))
            x = np.where(is_rare, rng.choice([np.nan, np.inf, -np.inf, 0, 1], x.shape), x).astype(
                x.dtype
            )
        yield x


def has_its_value(pairs):
    """In both normal forms, where the kernel's is finite and no function is unknown."""
    for is_careful in (False, True):
        forms = Forms([x for x, _ in pairs], is_careful=is_careful)
        for x, y in pairs:
            form = forms.of(x)
            is_number = x.dtype in FLOATS and np.isfinite(y.tag) and set(form) <= {()}
            if is_number and form.get((), [0])[0] != pytest.approx(y.tag, abs=slack(y)):
                return False
    return True


@pytest.mark.parametrize("op", BY_ELEMENT)
@ONCE
@given(seed=st.integers(0, 99))
def test_an_element_has_its_real_value_and_its_nan(op, seed):
    rng = np.random.default_rng([seed, crc32(op.encode())])
    for attrs, operands in uses_by_element(op, ("float32", "complex64"), rng, is_special=False):
        pairs = applied(op, attrs, operands, (), is_exact=False)
        assert has_its_value(pairs), shown(pairs, has_its_value)
        pairs = applied(op, attrs, list(spoiled(operands, (), rng)), (), is_exact=False)
        assert allows_reals(pairs), shown(pairs, allows_reals)


@pytest.mark.parametrize("op", [op for op in BY_ELEMENT if isinstance(MEANINGS[op], Curve)])
def test_a_curve_has_its_domain_direction_and_definition(op):
    curve, x = MEANINGS[op], make("Input", "float64", (), ("x", 0, None))
    inner = np.random.default_rng(0).normal(0, 2, 500)
    at = np.sort(np.concatenate([inner, [-np.inf, -30, -1, 0, 1, 30, np.inf]]))
    roots = [make(op, "float64", (x,)), make(op, "float64", (-x,))]
    roots += [curve.definition(x)] if curve.definition else []
    values = trying.evaluated(roots, {x: at})
    found, mirrored, *defined = (values[root] for root in roots)
    low, high = curve.domain
    within = (low < at) & (at < high)
    assert np.isfinite(found[within]).all() and np.isnan(found[(at < low) | (at > high)]).all()
    assert (np.diff(found[within]) * direction(op) >= 0).all()
    assert not curve.is_odd or np.allclose(found, -mirrored, equal_nan=True)
    holds = np.isfinite(at) | all(step.op != "Roughly" for step in cone(roots))
    assert all(np.allclose(found[holds], x[holds], atol=1e-12, equal_nan=True) for x in defined)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, -1, -2, 0.5, -0.5])
def test_a_known_exponent_is_spelled_out(exponent):
    x = np.array([np.nan, np.inf, -np.inf, 0, 1, -1, 2.5, -2.5, 0.3, 7, 1e-40], "float32")
    operands = [x, np.array(exponent, "float32")]
    assert allows_bits(applied("Pow", {}, operands, {1}, is_exact=True))
    pairs = applied("Pow", {}, [x[:-1], operands[1]], {1}, is_exact=False)
    assert has_its_value(pairs) and allows_reals(pairs), shown(pairs, allows_reals)


def test_each_meaning_of_a_whole_tensor_has_a_use():
    assert {op for op, _, _ in USES} == {op for op, m in MEANINGS.items() if isinstance(m, Whole)}


@pytest.mark.parametrize(("op", "inputs", "attrs"), USES, ids=[use[0] for use in USES])
@ONCE
@given(seed=st.integers(0, 99))
def test_a_whole_tensor_has_the_elements_that_a_kernel_gives(op, inputs, attrs, seed):
    rng = np.random.default_rng([seed, crc32(op.encode())])
    known = {at for at, x in enumerate(inputs) if not isinstance(x, Free)}

    def operands(is_special):
        return [
            np.asarray(
                x,
                getattr(x, "dtype", None)
                or DType("bool" if np.asarray(x).dtype == bool else "int32").numpy,
            )
            if at in known
            else np.asarray(x.value, x.dtype)
            if x.value is not None
            else drawn(x.dtype, x.shape, rng, is_special)
            for at, x in enumerate(inputs)
        ]

    pairs = applied(op, attrs, operands(False), known, is_exact=False)
    assert has_its_value(pairs), shown(pairs, has_its_value)
    fixed = known | {at for at, x in enumerate(inputs) if at not in known and x.value is not None}
    pairs = applied(op, attrs, list(spoiled(operands(False), fixed, rng)), known, is_exact=False)
    assert allows_reals(pairs[:8]), shown(pairs[:8], allows_reals)
    pairs = applied(op, attrs, operands(True), known, is_exact=True)
    assert allows_bits(pairs[:8]), shown(pairs[:8], allows_bits)


def test_the_formats_are_those_of_numpy():
    for dtype in ("float16", "float32", "float64"):
        kind, limits = FORMATS[dtype], np.finfo(dtype)
        assert (kind.largest, kind.normal, kind.epsilon) == (limits.max, limits.tiny, limits.eps)
