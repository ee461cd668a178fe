"""Trees of ops. One tree serves as a pattern to find, or as the value to build."""

from __future__ import annotations

import copy
import itertools
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

from rewrites.ops import COMMUTATIVE

AFTER = "#after"
"""The op whose value is its first input, once its other inputs have run: a control edge."""

INFIX = {"AddV2": "+", "Sub": "-", "Mul": "*", "RealDiv": "/", "MatMul": "@", "Pow": "**"}


class MalformedRule(ValueError):
    """A rule or pattern that could never be applied as it is written."""


def _operators(op: str) -> tuple[Callable[[typing.Any, typing.Any], Op], ...]:
    """The methods for an expression on the left of the operator, and on its right."""
    return (lambda x, other: apply(op, x, other)), (lambda x, other: apply(op, other, x))


class Expr:
    """Something that stands for a tensor. Python's operators build ops from it."""

    __array_ufunc__ = None  # Or numpy would take `array * x` for itself.

    __add__, __radd__ = _operators("AddV2")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __truediv__, __rtruediv__ = _operators("RealDiv")
    __pow__, __rpow__ = _operators("Pow")

    def __matmul__(self, other: typing.Any) -> Op:
        return apply("MatMul", self, other)

    def __neg__(self) -> Op:
        return apply("Neg", self)

    def __abs__(self) -> Op:
        return apply("Abs", self)

    def __getitem__(self, index: typing.Any) -> typing.Any:
        return indexed(self, index if isinstance(index, tuple) else [index])

    __iter__: typing.Any = None  # Or Python would take rows for ever.

    def to(self, result: typing.Any) -> Rewrite:
        """State that this pattern equals `result`. Costs decide which of the two is used."""
        return Rewrite((self,), result)

    def where(self, *guards: typing.Any) -> Guarded:
        """This part of a pattern, if guards on its variables, or functions of its node, hold."""
        return Guarded(self, *guards)


class Op(Expr):
    """An op applied to inputs.

    As a pattern it matches a node of this type, or of one of these types (`"*"` for any pure op),
    that has the given attrs and shape (None or -1 for any size). Without inputs it matches any.
    """

    def __init__(
        self,
        type: typing.Any,
        *inputs: typing.Any,
        alias: str | None = None,
        attrs: Mapping[str, typing.Any] | None = None,
        shape: Sequence[int | None] | None = None,
    ) -> None:
        self.type = type
        self.inputs = inputs
        self.alias = alias
        self.attrs = dict(attrs or {})
        self.shape = shape
        self.port: typing.Any = None
        """Which output is meant: None for the first, or for any at the root of a loose pattern."""
        self.commutes = False
        self.strict = False
        """Whether attrs that the pattern leaves out must be at their defaults."""
        self.name: str | None = None
        """What to call the node, if it is built and the name is free."""
        self.priced_as: frozenset[str] | None = None
        """In a fusion: the ops whose share of the kernel this part costs, if not its own."""

    def __getitem__(self, port: typing.Any) -> Op:
        """One of the op's outputs, unless the index is a slice or has several parts."""
        if isinstance(port, tuple | slice | EllipsisType | None):
            return super().__getitem__(port)
        output = copy.copy(self)
        output.port = port
        return output

    def __repr__(self) -> str:
        name = str(self.type)
        if name in INFIX and len(self.inputs) == 2 and not self.attrs:
            return f" {INFIX[name]} ".join(map(_operand, self.inputs))
        if name == "Neg" and len(self.inputs) == 1:
            return f"-{_operand(self.inputs[0])}"
        arguments = [*map(repr, self.inputs), *(f"{k}={v!r}" for k, v in self.attrs.items())]
        return f"{name}({', '.join(arguments)})" + ("" if self.port is None else f"[{self.port}]")


def _operand(operand: object) -> str:
    is_infix = isinstance(operand, Op) and str(operand.type) in INFIX and not operand.attrs
    return f"({operand!r})" if is_infix else repr(operand)


def apply(type: typing.Any, /, *inputs: typing.Any, **attrs: typing.Any) -> Op:
    """An op as the short form writes it: strict about attrs, in either order if it commutes."""
    op = Op(type, *inputs, attrs=attrs)
    op.strict = True
    op.commutes = len(inputs) == 2 and (not isinstance(type, str) or type in COMMUTATIVE)
    return op


def indexed(x: typing.Any, index: Sequence[typing.Any]) -> Op:
    """The StridedSlice that TensorFlow writes for `x[index]`."""
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    spans = []
    for at, item in enumerate(index):
        if isinstance(item, Expr | list):
            raise MalformedRule(f"`{item!r}` is no index; op.GatherV2 looks rows up")
        if isinstance(item, slice):
            masks["begin"] |= (item.start is None) << at
            masks["end"] |= (item.stop is None) << at
            given = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
            spans.append([default if bound is None else bound for bound, default in given])
        else:
            kind = "new_axis" if item is None else "ellipsis" if item is ... else "shrink_axis"
            masks[kind] |= 1 << at
            spans.append([item, item + 1, 1] if kind == "shrink_axis" else [0, 0, 1])
    vectors = ([span[part] for span in spans] for part in range(3))
    return apply("StridedSlice", x, *vectors, **{f"{kind}_mask": m for kind, m in masks.items()})


class CommutativeOp(Op):
    """A pattern for an op of two inputs that may come in either order."""

    def __init__(
        self, type: typing.Any, a: typing.Any, b: typing.Any, **options: typing.Any
    ) -> None:
        super().__init__(type, a, b, **options)
        self.commutes = True


class Any(Expr):
    """A pattern for any tensor. An alias that is used twice means the same value."""

    def __init__(self, alias: str | None = None) -> None:
        self.alias = alias

    def __repr__(self) -> str:
        return self.alias or "_"


class ConstValue(Any):
    """A pattern for a constant that equals `value`, or that holds nothing but that number."""

    def __init__(self, value: typing.Any, alias: str | None = None) -> None:
        super().__init__(alias)
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


class Flexible(Any):
    """A pattern of no fixed form. A query takes it for any tensor, which is then searched."""

    _numbers = itertools.count()
    name = ""

    def __init__(self, *parts: typing.Any) -> None:
        super().__init__(f"#{next(self._numbers)}")
        self.parts = self.shown = parts

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.shown))})"


class Guarded(Flexible):
    """A pattern, followed by its guards."""

    def __repr__(self) -> str:
        guards = (getattr(guard, "__name__", None) or repr(guard) for guard in self.parts[1:])
        return f"{_operand(self.parts[0])}.where({', '.join(guards)})"


class Head(Op):
    """What a query looks for where a whole pattern is flexible: any op that may be outermost."""

    def __init__(self, ops: frozenset[str], pattern: Flexible) -> None:
        super().__init__(ops, alias=pattern.alias)
        self.pattern = pattern

    def __repr__(self) -> str:
        return repr(self.pattern)


@dataclass(frozen=True, eq=False)
class Variadic:
    """A run of an op's inputs that all match `pattern`."""

    pattern: typing.Any
    min_count: int = 0
    max_count: int | None = None
    alias: str | None = None

    def __repr__(self) -> str:
        return f"*each({self.pattern!r})" if isinstance(self.pattern, Op) else f"*{self.pattern!r}"


def each(pattern: Op) -> tuple[Variadic]:
    """`Pack(*each(Relu(xs)))`: a `Many` inside collects, any other variable is shared by all."""
    return (Variadic(pattern, min_count=1),)


class Either(tuple[typing.Any, ...]):
    """Several results, all equal to the pattern."""

    def __repr__(self) -> str:
        return " or ".join(map(repr, self))


def either(*results: typing.Any) -> Either:
    return Either(results)


@dataclass(frozen=True, eq=False)
class Rewrite:
    """An identity: what it finds, what that equals, and when."""

    patterns: tuple[Expr, ...]
    result: typing.Any
    """For several roots, a list with a result, or None, for each."""
    guards: tuple[typing.Any, ...] = ()
    sibling_key: tuple[typing.Any, ...] | None = None
    retires: bool = False
    wins: bool = False
    profits: tuple[typing.Any, ...] = ()

    def when(self, *guards: typing.Any) -> Rewrite:
        """Apply only where every guard is known to hold."""
        return replace(self, guards=self.guards + guards)

    def pays_if(self, *guards: typing.Any) -> Rewrite:
        """Elsewhere the identity holds too, but is not worth a place in the e-graph."""
        return replace(self, profits=self.profits + guards)

    def simplifying(self) -> Rewrite:
        """Match later rules against the result alone. This keeps long chains from exploding."""
        return replace(self, retires=True)

    def one_way(self) -> Rewrite:
        """Use the result whatever it costs: the pattern must never stand in for it."""
        return replace(self, retires=True, wins=True)

    def __repr__(self) -> str:
        found = ", ".join(map(repr, self.patterns))
        found = found if self.sibling_key is None else f"siblings({found})"
        guards = f" when {', '.join(map(repr, self.guards))}" if self.guards else ""
        guards += f"; pays if {', '.join(map(repr, self.profits))}" if self.profits else ""
        return f"{found} → {self.result!r}{guards}"


@dataclass(frozen=True)
class Roots:
    """The left side of a rule that rewrites several nodes at once."""

    patterns: tuple[Expr, ...]
    sibling_key: tuple[typing.Any, ...] | None = None

    def to(self, results: typing.Any) -> Rewrite:
        return Rewrite(self.patterns, results, sibling_key=self.sibling_key)


def together(*patterns: Op) -> Roots:
    """Patterns that share variables and must all match."""
    return Roots(patterns)


def siblings(pattern: Op, by: Sequence[typing.Any] = ()) -> Roots:
    """Every group of two or more matches that agree on the shared variables and on `by`.

    A `Many` collects one value from each member; within `by` it is that member's own.
    """
    return Roots((pattern,), tuple(by))
