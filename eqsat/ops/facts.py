"""What is known of a tensor before the graph runs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eqsat.ops.constants import Constant
from rewrites.language import DType
from rewrites.language.dims import Dim, Shape, Unknown, estimate, is_static

MAX_ITEMS = 32
INDEX_TYPES = ("int32", "int64")

Items = tuple[Dim | None, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Facts:
    """None means not known. All but `example` hold on every run in which the tensor is computed."""

    dtype: DType | None = None
    shape: Shape | None = None
    example: tuple[int, ...] = ()
    """The shape to expect, for costs."""
    constant: Constant | None = None
    fill: Any = None
    """The one value of all its elements."""
    items: Items | None = None
    """The elements of a short vector or scalar of indices, such as a shape."""
    dead: bool = False
    """It lies in a branch that is never taken."""

    @classmethod
    def of(cls, constant: Constant) -> Facts:
        is_short = constant.size <= MAX_ITEMS and len(constant.shape) <= 1
        has_items = is_short and constant.dtype in INDEX_TYPES
        items = tuple(constant.array.ravel().tolist()) if has_items else None
        return cls(constant.dtype, constant.shape, constant.shape, constant, constant.fill, items)

    def settled(self) -> Facts:
        """With the constant that known items amount to."""
        if self.constant or not self.dtype or self.items is None or not is_static(self.items):
            return self
        if self.shape is None or not is_static(self.shape):
            return self
        array = np.array(self.items, np.int64).astype(self.dtype.numpy).reshape(self.example)
        return replace(Facts.of(Constant.of_array(array, self.dtype)), dead=self.dead)

    def as_example(self) -> Facts:
        """The facts that the example inputs would add, as if they always held."""
        if self.shape == self.example and self.items is None:
            return self
        items = self.items and tuple(None if i is None else estimate(i) for i in self.items)
        return replace(self, shape=self.example, items=items).settled()

    def joined(self, other: Facts) -> Facts:
        """All that two descriptions of one tensor say; `self` itself if the other adds nothing."""
        if other is self or self.constant:
            return self
        if other.constant:
            return other
        shape, items = _sharper(self.shape, other.shape), _sharper(self.items, other.items)
        fill = other.fill if self.fill is None else self.fill
        dtype, dead = self.dtype or other.dtype, self.dead or other.dead
        is_same = (shape, items, dtype, dead) == (self.shape, self.items, self.dtype, self.dead)
        if is_same and fill is self.fill:
            return self
        example = self.example if shape is None else tuple(map(estimate, shape))
        return Facts(dtype, shape, example, None, fill, items, dead).settled()

    def contradiction(self, other: Facts) -> str | None:
        """Why the two cannot describe one tensor."""
        if self.dtype and other.dtype and self.dtype != other.dtype:
            return f"dtype {other.dtype} instead of {self.dtype}"
        if self.shape is None or other.shape is None or self.shape == other.shape:
            return None
        pairs = zip(self.shape, other.shape, strict=False)
        if len(self.shape) != len(other.shape) or any(is_static(p) and p[0] != p[1] for p in pairs):
            return f"shape {list(other.shape)} instead of {list(self.shape)}"
        return None


def _sharper(mine: Any, theirs: Any) -> Any:
    if mine is None or theirs is None or mine == theirs or len(mine) != len(theirs):
        return theirs if mine is None else mine
    return tuple(min(pair, key=_vagueness) for pair in zip(mine, theirs, strict=True))


def _vagueness(dim: Dim | None) -> tuple[Any, ...]:
    """Numbers beat symbols, and older symbols, which more tensors share, beat newer ones."""
    if isinstance(dim, Unknown):
        return (1, dim.symbols[-1].origin)
    return (2,) if dim is None else (0,)
