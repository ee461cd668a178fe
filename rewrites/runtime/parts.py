"""The hazards' prelude: the rule language, spellings that the runtime makes alike, and guards."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any as Pattern

import numpy as np

from rewrites.language import *
from rewrites.ops import BATCH_NORMS, COPIES, MOVES

SUM, QUOTIENT = ("Add", "AddV2"), ("Div", "RealDiv")
PRODUCT = ("Mul", *QUOTIENT)

MAX_STEPS = 32
"""How many nodes a guard visits around a match."""

_POLES = {"Log": 0, "Sqrt": 0, "Rsqrt": 0, "Reciprocal": 0, "Inv": 0, "Pow": 0, "Xlogy": 1}
_POLES |= dict.fromkeys((*QUOTIENT, "Xdivy"), 1)
"""The input near whose zero an op turns a small difference into a large one."""
_KEEP_ZERO = COPIES | MOVES | {*PRODUCT, "Neg", "Abs", "Square", "Cast", "Relu", "Maximum"}


class Loaded(Value):
    """A tensor of a finished graph, whose readers are all known."""

    op: str

    @property
    @abstractmethod
    def inputs(self) -> Sequence["Loaded"]: ...

    @property
    @abstractmethod
    def results(self) -> Sequence["Loaded"]:
        """What its readers compute."""

    @property
    @abstractmethod
    def is_fetched(self) -> bool:
        """Also if only a copy of it is."""

    @property
    @abstractmethod
    def has_later_output(self) -> bool:
        """Whether another result of its node than the first is fetched."""

    @property
    @abstractmethod
    def source(self) -> tuple[str, int]:
        """The node and the port that give it, once the ops that do nothing have gone."""

    @property
    @abstractmethod
    def is_amplified(self) -> bool:
        """Whether an op such as Floor may turn its last digit into a whole step."""


def unless(is_safe: Callable[..., object]) -> Callable[..., Pattern]:
    """Make a guard that holds wherever the function fails to prove the match safe."""

    @wraps(is_safe)
    def is_unproven(*arguments: Pattern) -> bool:
        try:
            return not is_safe(*arguments)
        except Declined:
            return True

    return computed(is_unproven)


@computed
def is_amplified(x: Loaded) -> bool:
    return x.is_amplified and x.dtype.is_floating


@computed
def on_later_port(*tensors: Loaded) -> bool:
    """Many rewrites wire a node's name where they mean a tensor, and so read its first output."""
    return any(x.source[1] for x in tensors)


@computed
def nears_pole(x: Value) -> bool:
    """Whether a logarithm, a root or a division tells its smallest values apart."""
    reached = [x]
    for y in reached:
        for node in y.readers:
            if node.op in _POLES and node.inputs[_POLES[node.op]] == y:
                return True
            if node.op in _KEEP_ZERO and len(reached) < MAX_STEPS:
                reached.append(node.output)
    return False


def sizes(constant: Value) -> np.ndarray:
    """Its absolute values, other than 0."""
    values = np.abs(np.asarray(constant.fill if constant.is_uniform else constant.value, float))
    return values[values > 0]


@computed
def is_extreme(x: Value) -> bool:
    """Whether it is a constant factor, three of which may leave the range of their dtype."""
    if not (x.is_const and x.dtype.is_floating):
        return False
    limit = float(np.finfo(np.float32 if x.dtype == "bfloat16" else x.dtype.numpy).max) ** (1 / 3)
    return bool(np.any((found := sizes(x)) > limit) or np.any(found < 1 / limit))


def factor_of(node: Node) -> float | None:
    """The one number by which a node scales its other input."""
    if node.op == "Neg":
        return -1.0
    for x in node.inputs[node.op in QUOTIENT :]:
        if x.is_const and x.size == 1 and x.dtype.is_floating:
            number = float(x.value.item())
            return 1 / number if number and node.op in QUOTIENT else number
    return None


def scalings() -> Through:
    """Scalar factors, divisors and signs, which the runtime folds into one factor."""
    return through(PRODUCT, "Neg", where=factor_of)


def named(part: str, *alternatives: Pattern) -> Expr:
    """Any of these, under the name by which a shield or a guard knows it."""
    pattern = one_of(*alternatives)
    pattern.alias = part
    return pattern


def scaled(x: Pattern, factor: Pattern) -> Expr:
    """A division by a constant becomes a product."""
    quotient = Op(QUOTIENT, x, factor).where(lambda node: node.inputs[1].is_const)
    return one_of(CommutativeOp("Mul", x, factor), quotient)


def biased(layer: Pattern) -> Op:
    """A batch norm becomes a bias."""
    return Op(BATCH_NORMS | {"BiasAdd"}, layer, Variadic(Any()))


def weighted(layer: Pattern) -> Expr:
    """A layer under any constant factors, which go into its weights."""
    return through(PRODUCT, where=lambda node: any(x.is_const for x in node.inputs))(layer)


def shifted(*ops: str) -> Expr:
    """A layer with a bias."""
    layer = weighted(Op(ops))
    bias = Any().where(lambda x: x.is_const or x.rank == 1)
    return one_of(biased(layer), CommutativeOp(SUM, layer, bias))


def mish(x: Expr) -> Expr:
    """For examples."""
    return x * op.Tanh(op.Softplus(x))


def second(*shape: int) -> Expr:
    """For examples: a tensor that is its node's second output."""
    return op.Unpack(f32[2, *shape], num=2)[1]


def known(*shape: int) -> Expr:
    """For examples: an input whose shape the runtime knows. A session forgets those of feeds."""
    return op.EnsureShape(f32[shape], shape=shape)
