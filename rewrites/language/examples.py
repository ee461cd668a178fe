"""A rule's examples: values for its variables, which make its pattern a small graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from rewrites.language.dtypes import DType
from rewrites.language.expressions import Expr


@dataclass(frozen=True, eq=False)
class Spec(Expr):
    """An input of an example, `f32[None, 3]`, or a constant with arbitrary content."""

    dtype: DType
    shape: tuple[int | None, ...] | None = None
    """None for an unknown rank; None within for an unknown size."""
    low: float | None = None
    high: float | None = None
    is_const: bool = False
    has_runs: bool = False

    def __getitem__(self, shape: Any) -> Spec:
        return replace(self, shape=shape if isinstance(shape, tuple) else (shape,))

    def between(self, low: float, high: float) -> Spec:
        """With values from `low` up to, but not including, `high`."""
        return replace(self, low=low, high=high)

    @property
    def const(self) -> Spec:
        return replace(self, is_const=True)

    @property
    def in_runs(self) -> Spec:
        """As if the example requests repeated its rows."""
        return replace(self, has_runs=True)


f16, bf16, f32, f64 = (Spec(DType(n)) for n in ("float16", "bfloat16", "float32", "float64"))
i8, u8, i32, i64 = (Spec(DType(n)) for n in ("int8", "uint8", "int32", "int64"))
c64, boolean, string = (Spec(DType(n)) for n in ("complex64", "bool", "string"))


@dataclass(frozen=True)
class Case:
    variables: dict[str, Any]
    choice: int = 0
    """Which alternative it takes, of those whose variables it gives."""


def case(**variables: Any) -> Case:
    """A value for each variable of the pattern.

    A tensor is a `Spec`, a number, an array or ops on those; a `Spec` for a `Const` is a constant.
    One `Spec` object used twice is one tensor. A `Many` is a list; a `Like` is an op's name, or
    `op.Name(**attrs)` with no inputs, and may be left out if it has only one op. A `Through` is a
    function that puts ops around a tensor, or is left out. It, `product_of`, `sum_of` and a named
    pattern may also be given the whole graph that they should match, under their name.
    """
    return Case(variables)
