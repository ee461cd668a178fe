"""One element of a tensor, as a formula. Equal formulas are one object.

A formula's ops have TensorFlow's names, and a few others:

| Op | Value |
|---|---|
| `Input`, `Const` | The element that the tag names, and the number that it is |
| `Dot` | The sum of the first half of its arguments, each times one of the second half |
| `Pick` | The argument after the first that the first counts to; the last if there is none |
| `Byte`, `Join` | The byte of a value that the tag counts to; some bytes as the tag's dtype |
| `Roughly` | Its argument if all is finite on the way, and otherwise whatever the kernel likes |
| `Opaque` | Some function of its arguments, which the tag names |

A complex number is always a `Complex` of its parts. What is simplified here holds bit for bit.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from itertools import count
from math import frexp
from operator import attrgetter
from typing import Any

import numpy as np

FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
PARTS = {"complex64": "float32", "complex128": "float64"}
OR_ZERO = "or zero"
"""The tag of a `Roughly` whose kernel takes one liberty: it may give 0 for a NaN."""

_made: dict[Hashable, Scalar] = {}
_ids = count()
by_age = attrgetter("id")


class Scalar:
    __slots__ = ("args", "dtype", "id", "op", "tag")

    def __init__(self, op: str, dtype: str, args: tuple[Scalar, ...], tag: Any) -> None:
        self.op, self.dtype, self.args, self.tag, self.id = op, dtype, args, tag, next(_ids)

    def __repr__(self) -> str:
        return f"{self.op}{self.args}" if self.args else str(self.tag)

    def like(self, number: Any) -> Scalar:
        return number if isinstance(number, Scalar) else constant(number, self.dtype)

    def __add__(self, other: Any) -> Scalar:
        other = self.like(other)
        if self.dtype in PARTS:
            return complex_of(*(a + b for a, b in zip(self.args, other.args, strict=True)))
        if self.dtype == "string":
            return make("Opaque", self.dtype, (self, other), "Add")
        return unordered("AddV2", self.dtype, (self, other))

    def __mul__(self, other: Any) -> Scalar:
        other = self.like(other)
        if self.dtype in PARTS:
            (a, b), (c, d) = self.args, other.args
            return complex_of(a * c - b * d, a * d + b * c)
        if self is other and self.op == "AddV2" and self.dtype in FLOATS:
            # A difference has the same square either way round.
            p, q = self.args
            base = min(self, -p + -q, key=by_age)
            return make("Mul", self.dtype, (base, base))
        return unordered("Mul", self.dtype, (self, other))

    def __truediv__(self, other: Any) -> Scalar:
        other = self.like(other)
        if self.dtype in PARTS:
            size = (other * conjugate(other)).args[0]
            above = (self * conjugate(other)).args
            return complex_of(*(make("RealDiv", size.dtype, (x, size), "complex") for x in above))
        if self.dtype in ("float32", "float64") and other.op == "Const":
            fraction, exponent = frexp(other.tag)
            if abs(fraction) == 0.5 and -125 <= exponent <= 127:
                return self * (1 / other.tag)
        return make("RealDiv", self.dtype, (self, other))

    def __neg__(self) -> Scalar:
        if self.dtype in PARTS:
            return complex_of(*(-x for x in self.args))
        if self.op == "Const" and self.dtype in FLOATS:
            return literal(-self.tag, self.dtype)
        return self.args[0] if self.op == "Neg" else make("Neg", self.dtype, (self,))

    def __sub__(self, other: Any) -> Scalar:
        return self + -self.like(other)

    def __rsub__(self, other: Any) -> Scalar:
        return self.like(other) - self

    def __rtruediv__(self, other: Any) -> Scalar:
        return self.like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Any) -> Scalar:
        return make("Less", "bool", (self, self.like(other)))

    def __gt__(self, other: Any) -> Scalar:
        return self.like(other) < self

    def __le__(self, other: Any) -> Scalar:
        return (self < other) | equal(self, other)

    def __ge__(self, other: Any) -> Scalar:
        return self.like(other) <= self

    def __and__(self, other: Scalar) -> Scalar:
        return unordered("LogicalAnd", "bool", (self, other))

    def __or__(self, other: Scalar) -> Scalar:
        return unordered("LogicalOr", "bool", (self, other))

    def __invert__(self) -> Scalar:
        return self.args[0] if self.op == "LogicalNot" else make("LogicalNot", "bool", (self,))

    def __bool__(self) -> bool:
        raise TypeError("a formula has no truth value: use `select`")


def forget() -> None:
    """Free the formulas. Later ones are no longer the same objects as their earlier likes."""
    _made.clear()


def make(op: str, dtype: str, args: tuple[Scalar, ...], tag: Any = None) -> Scalar:
    key = (op, dtype, args, tag)
    if (found := _made.get(key)) is not None:
        return found
    if op != "Complex" and (dtype in PARTS or any(x.dtype in PARTS for x in args)):
        found = _in_parts(op, dtype, args, tag)
    elif op not in ("Pick", "Complex"):
        found = lifted(lambda *xs: make(op, dtype, xs, tag), args)
    found = Scalar(op, dtype, args, tag) if found is None else found
    _made[key] = found
    return found


def _in_parts(op: str, dtype: str, args: tuple[Scalar, ...], tag: Any) -> Scalar:
    if op in ("SelectV2", "Pick"):
        sides = ((args[0], *(x.args[at] for x in args[1:])) for at in (0, 1))
        return complex_of(*(make(op, PARTS[dtype], side) for side in sides))
    flat = tuple(part for x in args for part in parts(x))
    if dtype not in PARTS:
        return make("Opaque", dtype, flat, (op, tag))
    return complex_of(*(make("Opaque", PARTS[dtype], flat, (op, tag, at)) for at in (0, 1)))


def lifted(function: Callable[..., Scalar], args: Sequence[Scalar]) -> Scalar | None:
    """A function of constants and of what one id picks, as that id's pick among its values."""
    picks = []
    for x in args:
        if x.op == "Pick" and x.dtype in FLOATS:
            picks.append(x)
        elif x.op != "Const":
            return None
    if len({(x.args[0], len(x.args)) for x in picks}) != 1:
        return None
    index, *options = picks[0].args
    rows = ([x.args[at + 1] if x.op == "Pick" else x for x in args] for at in range(len(options)))
    return pick(index, [function(*row) for row in rows])


def unordered(op: str, dtype: str, args: Iterable[Scalar]) -> Scalar:
    return make(op, dtype, tuple(sorted(args, key=by_age)))


def parts(x: Scalar) -> tuple[Scalar, ...]:
    return x.args if x.op == "Complex" else (x,)


def literal(value: Any, dtype: str) -> Scalar:
    """Of a Python value that the dtype holds."""
    if dtype in PARTS:
        return complex_of(literal(value.real, PARTS[dtype]), literal(value.imag, PARTS[dtype]))
    key = (dtype, value.hex() if dtype in FLOATS else value)
    if (found := _made.get(key)) is None:
        found = _made[key] = Scalar("Const", dtype, (), value)
    return found


def constant(number: Any, dtype: str) -> Scalar:
    if dtype == "string":
        return literal(number or b"", dtype)
    with np.errstate(all="ignore"):
        value = np.array(number).astype(dtype)
    return literal(float(value) if dtype in FLOATS else value.item(), dtype)


def variable(name: Hashable, index: int, dtype: str) -> Scalar:
    if dtype in PARTS:
        return complex_of(*(make("Input", PARTS[dtype], (), (name, index, at)) for at in (0, 1)))
    return make("Input", dtype, (), (name, index, None))


def complex_of(real: Scalar, imaginary: Scalar) -> Scalar:
    dtype = "complex64" if real.dtype == "float32" else "complex128"
    return make("Complex", dtype, (real, imaginary))


def conjugate(x: Scalar) -> Scalar:
    return complex_of(x.args[0], -x.args[1]) if x.dtype in PARTS else x


def equal(x: Scalar, y: Any) -> Scalar:
    if x.dtype in PARTS:
        real, imaginary = map(equal, x.args, x.like(y).args)
        return real & imaginary
    return unordered("Equal", "bool", (x, x.like(y)))


def select(condition: Scalar, a: Scalar, b: Any) -> Scalar:
    b = a.like(b)
    if condition.op == "Const" or a is b:
        return a if a is b or condition.tag else b
    if condition.op == "LogicalNot":
        return select(~condition, b, a)
    return make("SelectV2", a.dtype, (condition, a, b))


def pick(index: Scalar, options: Sequence[Scalar]) -> Scalar:
    if len(set(options)) == 1:
        return options[0]
    return make("Pick", options[0].dtype, (index, *options))


def maximum(x: Scalar, y: Any) -> Scalar:
    return make("Maximum", x.dtype, (x, x.like(y)))


def minimum(x: Scalar, y: Any) -> Scalar:
    return make("Minimum", x.dtype, (x, x.like(y)))


def function(op: str, x: Scalar, *others: Scalar) -> Scalar:
    """The elementwise op of this name."""
    return make(op, x.dtype, (x, *others))


def roughly(x: Scalar, tag: str | None = None) -> Scalar:
    return make("Roughly", x.dtype, (x,), tag)


def cast(x: Scalar, dtype: str) -> Scalar:
    if x.dtype == dtype:
        return x
    if dtype in PARTS:
        real, imaginary, *_ = *parts(x), constant(0, PARTS[dtype])
        return complex_of(cast(real, PARTS[dtype]), cast(imaginary, PARTS[dtype]))
    if x.dtype in PARTS:
        return make("Cast", dtype, (x,)) if dtype == "bool" else cast(x.args[0], dtype)
    if x.dtype == "bool":
        return select(x, constant(1, dtype), 0)
    return ~equal(x, 0) if dtype == "bool" else make("Cast", dtype, (x,))


def dot(a: Sequence[Scalar], b: Sequence[Scalar], dtype: str) -> Scalar:
    """In no particular order."""
    if dtype in PARTS and a:
        (p, q), (r, s) = (zip(*(x.args for x in side), strict=True) for side in (a, b))
        real = dot([*p, *(-x for x in q)], r + s, PARTS[dtype])
        return complex_of(real, dot(p + q, s + r, PARTS[dtype]))
    return make("Dot", dtype, (*a, *b)) if a else constant(0, dtype)


def cone(roots: Iterable[Scalar], known: Container[Scalar] = ()) -> list[Scalar]:
    """All that the roots are made of, up to what is known; each after its arguments."""
    found: dict[Scalar, None] = {}
    pending = [(x, False) for x in roots][::-1]
    while pending:
        x, is_ready = pending.pop()
        if x in found or x in known:
            continue
        if is_ready or not x.args:
            found[x] = None
        else:
            pending.append((x, True))
            pending += [(arg, False) for arg in x.args[::-1]]
    return list(found)
