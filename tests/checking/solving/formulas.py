"""Random formulas from a small vocabulary, so that many are equal, or nearly."""

import operator
from functools import partial
from itertools import product

import numpy as np
import pytest

from eqsat.checking.solving import trying
from rewrites.meanings.scalars import (
    FLOATS,
    cone,
    constant,
    dot,
    function,
    maximum,
    minimum,
    select,
    variable,
)

CURVES = "Exp Log Sqrt Rsqrt Log1p Expm1 Sin Cos Tanh Sigmoid Softplus Softsign Elu Erf Cosh Asin"
OPS = {
    **{op: (1, partial(function, op)) for op in [*CURVES.split(), "Abs"]},
    **{op: (2, getattr(operator, op)) for op in ("add", "sub", "mul", "truediv")},
    "neg": (1, operator.neg),
    "square": (1, lambda x: x * x),
    "max": (2, maximum),
    "min": (2, minimum),
    "dot": (4, lambda *xs: dot(xs[:2], xs[2:], xs[0].dtype)),
    "select": (3, lambda x, a, b: select(x > 0, a, b)),
}
ARITHMETIC = ["add", "sub", "mul", "truediv", "neg", "max", "min", "Abs", "square"]


def inputs(dtype):
    return [variable(name, 0, dtype) for name in "xy"]


def formulas(random, ops, numbers, dtype, count):
    """Each reads an input, since a proof folds the others."""
    constants = [constant(number, dtype) for number in numbers]
    sizes = dict.fromkeys(inputs(dtype)[: random.randint(1, 2)], 0)
    for _ in range(4 * count):
        arity, build = OPS[random.choice(ops)]
        known, weights = list(sizes), [3.0**-size for size in sizes.values()]
        args = random.choices(known, weights, k=arity)
        if arity > 1 and random.random() < 0.4:
            args[random.randrange(arity == 3, arity)] = random.choice(constants)
        sizes.setdefault(build(*args), 1 + sum(sizes.get(x, 0) for x in args))
        if len(sizes) >= count:
            break
    return list(sizes)


def vocabulary(random):
    return random.sample(ARITHMETIC, random.randint(1, 3)) + random.sample([*OPS], 2)


def grid(values, dtype):
    """Each of the values for one input, with each for the other."""
    columns = np.array(list(product(values, repeat=2)), dtype).T.copy()
    return dict(zip(inputs(dtype), columns, strict=True))


def run(roots, given):
    """Every step on the kernels, as float64 and with one value for each point."""
    shape = next(iter(given.values())).shape
    values = trying.evaluated(roots, given).items()
    return {x: np.broadcast_to(value.astype(np.float64), shape) for x, value in values}


def peak(root, values):
    """Of the steps at each point; NaN if one of them is."""
    steps = (x for x in cone([root]) if x.dtype in FLOATS and x.op != "Const")
    return np.max([np.abs(values[x]) for x in steps], axis=0)


def assert_nowhere(is_wrong, values, *roots):
    for at in np.flatnonzero(is_wrong):
        shown = [x for x in cone(roots) if x.op == "Input"] + list(roots)
        pytest.fail("\n".join(f"{x} = {values[x][at]}" for x in shown))
