"""A tensor that joins shared and own columns, by where they come from."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

from rewrites import ops
from rewrites.concats import concatenated
from rewrites.folding.bounds import PICKS
from rewrites.language import *
from rewrites.language.expressions import AFTER
from rewrites.ops import names
from rewrites.repeats.kinds import Repeat, forms_of, repeats_of
from rewrites.repeats.lanes import joined_along

MAX_DEPTH, MAX_STEPS, MAX_VALUES = 4, 8, 4096
LARGEST = 1e9


class Part(NamedTuple):
    value: Value
    columns: range


@dataclass(frozen=True)
class Mixture:
    """Parts side by side along an axis, and then steps that treat each column by itself."""

    parts: list[Part]
    axis: int
    steps: tuple[Node, ...] = ()

    def joined(self, cores: Sequence[Expr], columns: list[int]) -> Expr:
        """What becomes of some of the parts, which stand in those columns."""
        x = concatenated(list(cores), self.axis)
        for step in self.steps:
            x = step(*[_at(columns, y) if y.is_const else x for y in step.inputs])
        return x


def _at(columns: list[int], c: Value) -> Expr:
    return c if c.size == 1 else op.GatherV2(c, columns, c.rank - 1)


def mixture_of(x: Value, axis: int) -> Mixture:
    """Its concats along the axis are taken apart, as far as they do not repeat as a whole."""
    inner, steps = x, list[Node]()
    while len(values := _leaves(inner, axis, MAX_DEPTH)) == 1:
        step = next((n for n in forms_of(inner, *_STEPS) if _is_step(n, axis)), None)
        if step is None or len(steps) == MAX_STEPS:
            values, steps = [x], []
            break
        steps.insert(0, step)
        inner = next(y for y in step.inputs if not y.is_const)
    spans = pairwise(accumulate((int(value.shape[axis]) for value in values), initial=0))
    parts = [Part(value, range(*span)) for value, span in zip(values, spans, strict=True)]
    return Mixture([part for part in parts if part.columns], axis, tuple(steps))


_STEPS = ops.UNARY | ops.BINARY | {"BiasAdd"}


def _is_step(f: Node, axis: int) -> bool:
    xs, constants = ([y for y in f.inputs if y.is_const == kind] for kind in (False, True))
    if len(xs) != 1 or xs[0].dtype != f.output.dtype or not xs[0].same_shape(f.output):
        return False
    width = xs[0].shape[axis] if axis == xs[0].rank - 1 else None
    if f.op == "BiasAdd":
        return f["data_format"] == "NHWC" and f.inputs[1].shape == (width,) != (1,)
    return all(c.size == 1 or c.size == c.shape[-1] == width for c in constants)


def _leaves(x: Value, axis: int, depth: int) -> list[Value]:
    if not depth or repeats_of(x):
        return [x]
    ways = (joined_along(node) for node in forms_of(x, "ConcatV2"))
    # The first is as the model has it, and later ones may know of more that repeats.
    best = max(
        (parts for parts, along in ways if along == axis and x not in parts),
        key=lambda parts: sum(int(part.shape[axis]) for part in parts if repeats_of(part)),
        default=(),
    )
    return [leaf for value in best for leaf in _leaves(value, axis, depth - 1)] or [x]


@dataclass
class Group:
    """Operands that repeat alike, wherever their columns stand. None is tiled from one row."""

    repeat: Repeat | None
    operands: list[Value] = field(default_factory=list)

    def core_of(self, x: Value) -> Expr:
        return repeats_of(x)[self.repeat.axis].core if self.repeat else x

    def widened(self, core: Expr, shape: Shape) -> Expr:
        return self.repeat.widened(core, self.repeat.axis, shape) if self.repeat else core


def groups_of(operands: Iterable[Value], joined: int) -> list[Group]:
    """By how they repeat ahead of the axis that joins them. The smallest come first."""
    groups: dict[Hashable, Group] = {}
    for x in operands:
        repeat = next((r for axis, r in repeats_of(x).items() if axis < joined), None)
        key = tuple(size == 1 for size in x.shape[:joined]), repeat and (repeat.axis, repeat.key)
        groups.setdefault(key, Group(repeat)).operands.append(x)

    def size(group: Group) -> tuple[bool, int, bool]:
        x = group.operands[0]
        is_many = any(size != 1 for size in x.shape[:joined])
        return is_many, prod(x.example_shape[:joined]), group.repeat is None

    return sorted(groups.values(), key=size)


_SQUASHING = ops.SOFTMAXES - {"LogSoftmax"} | names("Relu6 Sigmoid Tanh Sign")
_TAME = (ops.ACTIVATIONS | ops.SUMS | ops.DENSE | ops.JOINS | ops.SELECTS | ops.COPIES) | names(
    "Abs BiasAdd Maximum Mean Minimum Mul Neg OneHot Split Sub Sum ZerosLike"
)


def is_never_infinite(x: Value) -> bool:
    """Whether it is made of ordinary constants, such as embeddings, by ops that cannot blow up."""
    seen, pending = {x}, [x]
    while pending:
        value = pending.pop()
        if value.is_const and value.dtype.is_floating and not value.magnitude < LARGEST:
            return False
        if value.is_const or not value.dtype.is_floating or value.node(*_SQUASHING):
            continue
        node = value.node(*_TAME, *PICKS, *ops.SPARSE_SEGMENTS, "Cast")
        if node is None or len(seen) > MAX_VALUES:
            return False
        inputs = node.inputs[:1] if node.op == AFTER else node.inputs
        if node.op == "Cast" and inputs[0].dtype != "bool":
            return False
        pending += set(inputs) - seen
        seen.update(inputs)
    return True
