"""What a guard or a computed result may ask about a match."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewrites.language.declined import Declined
from rewrites.language.dims import Dim, Shape, Unknown, fits_into, product
from rewrites.language.dtypes import DType
from rewrites.language.expressions import Expr, Op, apply
from rewrites.language.slicing import Index, read_index


class Value(Expr, ABC):
    """A matched tensor: an e-class. Two are `==` if they are proven to be the same.

    Reading a fact that is not known declines the match; the `has_` and `is_` ones never do.
    """

    @property
    @abstractmethod
    def dtype(self) -> DType: ...

    @property
    @abstractmethod
    def has_rank(self) -> bool: ...

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    @abstractmethod
    def example_shape(self) -> tuple[int, ...]:
        """The shape on the example inputs. It may steer a choice, but proves nothing."""

    @property
    @abstractmethod
    def is_const(self) -> bool: ...

    @property
    @abstractmethod
    def value(self) -> np.ndarray:
        """A constant's content. To transform weights, build ops on them instead: those are
        folded, and computed only if the result is used."""

    @property
    @abstractmethod
    def magnitude(self) -> float:
        """An upper bound on a constant's absolute values; infinite if one is not finite."""

    @property
    def literal(self) -> Expr:
        """A constant as one Const node."""
        return self

    @property
    def is_literal(self) -> bool:
        """Whether it is one Const node already."""
        return False

    @property
    @abstractmethod
    def is_uniform(self) -> bool:
        """Whether every element is one known number, as in a Fill of unknown shape."""

    @property
    @abstractmethod
    def fill(self) -> Any:
        """That number."""

    @property
    @abstractmethod
    def items(self) -> tuple[Dim | None, ...]:
        """The elements of a short integer vector or scalar, such as a shape; None if not known."""

    @property
    @abstractmethod
    def is_dead(self) -> bool:
        """Whether it lies in a branch of a v1 cond that is never taken."""

    @property
    def is_in_loop(self) -> bool:
        """Whether it may differ from one round of a scan to the next."""
        return False

    @property
    def is_output(self) -> bool:
        """Whether the graph's caller fetches it."""
        return False

    @property
    def depth(self) -> int:
        """The length of its longest path from an input. Values of one depth are independent."""
        return 0

    @property
    def readers(self) -> list[Node]:
        """The original graph's nodes that read it. They may steer a choice, but prove nothing."""
        return []

    @property
    def repeats_with(self) -> list[Value]:
        """If it is an input whose rows the example requests repeat: all such that are proven to
        have as many rows, and to be fed whenever it is. That rows repeat is only a hint."""
        return []

    @abstractmethod
    def nodes(self, *ops: str) -> list[Node]:
        """The known ways to compute it with one of these ops, or with any; the oldest first.

        Following them can lead in a circle.
        """

    def source_of(self, dim: Unknown) -> tuple[Value, int]:
        """The first tensor on the way to this one that has the size, and the axis that has it."""
        raise Declined(f"the tensor that a size comes from is out of the reach of {self!r}")

    def count_in_graph(self, op: str) -> int:
        """How many nodes of this op the original graph has. It may steer, but proves nothing."""
        return 0

    def may_use(self, op: str) -> bool:
        """Whether the target and the user allow this op in the result."""
        return True

    def node(self, *ops: str) -> Node | None:
        return next(iter(self.nodes(*ops)), None)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def ints(self) -> list[int]:
        """A constant's elements, flattened: axes, a permutation, paddings."""
        return self.value.ravel().tolist()

    @property
    def is_scalar(self) -> bool:
        return self.has_rank and self.rank == 0

    def measure(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(self.value, *arguments)`, which may be remembered: weights are slow to read."""
        return function(self.value, *arguments)

    def is_all(self, number: Any) -> bool:
        """Whether every element is known to equal `number`. Zeros of both signs equal 0."""
        return self.is_uniform and bool(np.asarray(self.fill).item() == number)

    @property
    def is_positive_zero(self) -> bool:
        """Whether it is known to hold nothing but +0, the zero whose bits are all clear."""
        return self.is_all(0) and not any(np.asarray(self.fill).tobytes())

    def same_shape(self, other: Value) -> bool:
        return self == other or self.shape == other.shape

    def broadcasts_into(self, other: Value) -> bool:
        """Whether an elementwise op on the two is proven to have the shape of `other`."""
        return self == other or self.is_scalar or fits_into(self.shape, other.shape)


@dataclass(eq=False, slots=True)
class Node:
    """One way to compute a value: an e-node. Calling it applies the same op to other inputs."""

    op: str
    attrs: Mapping[str, Any]
    """With defaults filled in, and without those that follow from the inputs, such as T and N."""
    inputs: Sequence[Value]
    output: Value
    port: int

    def __call__(self, *inputs: Any, **changed: Any) -> Op:
        op = apply(self.op, *inputs, **{**self.attrs, **changed})
        return op[self.port] if self.port else op

    def __getitem__(self, attr: str) -> Any:
        return self.attrs[attr]

    def require_attrs_of(self, pattern: Op) -> None:
        """Decline unless it has those that the pattern spells out, or leaves at their defaults."""
        raise NotImplementedError

    def renamed(self, ops: str | Mapping[str, str]) -> Node:
        """The same attrs on another op, given by name or in a table. Those it lacks are dropped."""
        name = ops if isinstance(ops, str) else ops[self.op]
        return Node(name, self.attrs, self.inputs, self.output, self.port)

    def is_like(self, other: Node) -> bool:
        return self.op == other.op and self.attrs == other.attrs

    @property
    def index(self) -> list[Index]:
        """What a StridedSlice or Slice takes, as a Python index that covers every axis."""
        x, begin, *rest = self.inputs
        if self.op == "StridedSlice":
            return read_index(x.rank, begin.ints, rest[0].ints, rest[1].ints, self.attrs)
        spans = zip(begin.ints, rest[0].ints, strict=True)
        return [slice(at or None, None if size < 0 else at + size, 1) for at, size in spans]
