"""Dimensions that may be unknown, and arithmetic on shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from typing import NamedTuple, NoReturn

from rewrites.language.declined import Declined

_MORE = -1
"""It ends the origin of a size that is one more than another."""
_OR_ONE = -2
"""Likewise, of a size that is 1 or equal to another."""

SPREAD = "SpreadRows"
"""An op that reaches no file: its first input, which has one row or as many as its second."""


class Symbol(NamedTuple):
    """One size that only the run will tell."""

    origin: tuple[int, ...]
    estimate: int
    """Its size on the example inputs: good for costs, never for a guard."""


@dataclass(frozen=True, slots=True)
class Unknown:
    """A product of symbols and a number.

    `==` means proven equal, so `!=` means only that equality is not proven. Whatever else
    needs the size itself declines.
    """

    symbols: tuple[Symbol, ...]
    factor: int = 1

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, Unknown):
            return Unknown(tuple(sorted(self.symbols + other.symbols)), self.factor * other.factor)
        return Unknown(self.symbols, self.factor * int(other)) if other else 0

    __rmul__ = __mul__

    def _decline(self, *_: object) -> NoReturn:
        raise Declined("a dimension is not known")

    __index__ = __int__ = __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = _decline
    __add__ = __radd__ = __sub__ = __rsub__ = __mod__ = __rmod__ = _decline
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = _decline

    def __repr__(self) -> str:
        return "?"


Dim = int | Unknown
Shape = tuple[Dim, ...]


def estimate(dim: Dim) -> int:
    if isinstance(dim, Unknown):
        return dim.factor * prod(symbol.estimate for symbol in dim.symbols)
    return dim


def is_static(dims: Iterable[object]) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def quotient(whole: Dim, part: Dim) -> Dim | None:
    """`whole / part`, if it is known to come out even."""
    (top, above), (bottom, below) = _factors(whole), _factors(part)
    if bottom == 0 or top % bottom or below - above:
        return None
    rest = tuple(sorted((above - below).elements()))
    return Unknown(rest, top // bottom) if rest else top // bottom


def _factors(dim: Dim) -> tuple[int, Counter[Symbol]]:
    return (dim.factor, Counter(dim.symbols)) if isinstance(dim, Unknown) else (dim, Counter())


def one_more(size: Dim) -> Dim | None:
    """As the splits of a ragged tensor are, beside its rows."""
    if isinstance(size, int):
        return size + 1
    origin = size.symbols[0].origin
    is_plain = size == Unknown(size.symbols[:1]) and origin[-1] != _MORE
    return Unknown((Symbol((*origin, _MORE), estimate(size) + 1),)) if is_plain else None


def one_less(size: Dim) -> Dim | None:
    """If the size is known to be one more than another: that one."""
    if isinstance(size, int):
        return size - 1 if size > 0 else None
    *origin, last = size.symbols[0].origin
    is_more = size == Unknown(size.symbols[:1]) and last == _MORE
    return Unknown((Symbol(tuple(origin), estimate(size) - 1),)) if is_more else None


def or_one(size: Dim) -> Dim | None:
    """A size that is this one or 1."""
    if isinstance(size, int) or size != Unknown(size.symbols[:1]):
        return None
    return Unknown((Symbol((*size.symbols[0].origin, _OR_ONE), estimate(size)),))


def broadcast(a: Sequence[Dim], b: Sequence[Dim]) -> list[Dim | None]:
    """The shape of an elementwise op's result; None where either of two unknowns may be 1."""
    pairs = zip_longest(reversed(a), reversed(b), fillvalue=1)
    return [_broadcast_dim(x, y) for x, y in pairs][::-1]


def _is_or_one(size: Dim | None, other: Dim | None) -> bool:
    return isinstance(size, Unknown) and isinstance(other, Unknown) and size == or_one(other)


def _broadcast_dim(x: Dim, y: Dim) -> Dim | None:
    if x == y or y == 1 or _is_or_one(y, x):
        return x
    if x == 1 or _is_or_one(x, y):
        return y
    return x if isinstance(x, int) else y if isinstance(y, int) else None


def fits_into(small: Sequence[Dim], large: Sequence[Dim]) -> bool:
    """Whether broadcasting `small` against `large` is proven to give `large`."""
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(s in (1, big) for s, big in pairs)


def reshape_target(shape: Sequence[Dim]) -> list[int]:
    """The constant that makes a Reshape give this shape; declines if there is none."""
    target = [dim if isinstance(dim, int) else -1 for dim in shape]
    if target.count(-1) > 1:
        raise Declined("more than one dimension is not known")
    if -1 in target and 0 in target:
        raise Declined("an empty tensor does not tell its unknown dimension")
    return target
