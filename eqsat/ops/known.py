"""Facts, as the rule language asks for them."""

from collections.abc import Callable, Hashable
from typing import Any, NoReturn, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from eqsat.ops.constants import Constant
from eqsat.ops.facts import Facts
from rewrites.language import Declined, Dim, DType, Shape, Value

_MEASURES: WeakKeyDictionary[Constant, dict[Hashable, Any]] = WeakKeyDictionary()


class Informed(Protocol):
    @property
    def facts(self) -> Facts: ...


class KnownValue(Value):
    known: Informed

    def _unknown(self, what: str) -> NoReturn:
        raise Declined(f"the {what} of {self!r} is not known")

    @property
    def dtype(self) -> DType:
        return self.known.facts.dtype or self._unknown("dtype")

    @property
    def has_rank(self) -> bool:
        return self.known.facts.shape is not None

    @property
    def shape(self) -> Shape:
        shape = self.known.facts.shape
        return self._unknown("rank") if shape is None else shape

    @property
    def example_shape(self) -> tuple[int, ...]:
        return self.known.facts.example

    @property
    def is_const(self) -> bool:
        return self.known.facts.constant is not None

    @property
    def _constant(self) -> Constant:
        return self.known.facts.constant or self._unknown("value")

    @property
    def value(self) -> np.ndarray:
        return self._constant.array

    def measure(self, function: Callable[..., Any], *arguments: Any) -> Any:
        known, key = _MEASURES.setdefault(self._constant, {}), (function, *arguments)
        if key not in known:
            known[key] = super().measure(function, *arguments)
        return known[key]

    @property
    def magnitude(self) -> float:
        return self._constant.magnitude

    @property
    def is_uniform(self) -> bool:
        return self.known.facts.fill is not None

    @property
    def fill(self) -> Any:
        fill = self.known.facts.fill
        return self._unknown("common value") if fill is None else fill

    @property
    def items(self) -> tuple[Dim | None, ...]:
        items = self.known.facts.items
        return self._unknown("content") if items is None else items

    @property
    def is_dead(self) -> bool:
        return self.known.facts.dead
