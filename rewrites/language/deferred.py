"""Python that a rule states once and that runs on each match: guards and computed results."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from enum import Enum
from typing import Any, NoReturn

from rewrites.language.expressions import Flexible, Head, MalformedRule, Op, Variadic

defining = ContextVar("defining", default=False)
"""Whether a rule's function is being run, on variables, to learn its identity."""


def _infix(symbol: str, function: Callable[..., Any], *, swapped: bool = False) -> Any:
    def method(self: Deferred, other: Any) -> Thunk:
        operands = (other, self) if swapped else (self, other)
        return Thunk(function, operands, lambda a, b: f"{a} {symbol} {b}")

    return method


class Symbolic:
    """Something whose value only a match supplies."""

    def __bool__(self) -> NoReturn:
        raise MalformedRule(
            f"`{self!r}` has no value until the rule matches: put conditions in .when(), "
            "join them with & | ~, or move the logic into a @computed function"
        )


class Deferred(Symbolic):
    """A Python value that is known once the rule has matched. Operators on it are deferred too."""

    __array_ufunc__ = None
    __hash__ = object.__hash__

    __eq__, __ne__ = _infix("==", operator.eq), _infix("!=", operator.ne)
    __lt__, __le__ = _infix("<", operator.lt), _infix("<=", operator.le)
    __gt__, __ge__ = _infix(">", operator.gt), _infix(">=", operator.ge)
    __add__, __radd__ = _infix("+", operator.add), _infix("+", operator.add, swapped=True)
    __sub__, __rsub__ = _infix("-", operator.sub), _infix("-", operator.sub, swapped=True)
    __mul__, __rmul__ = _infix("*", operator.mul), _infix("*", operator.mul, swapped=True)
    __truediv__ = _infix("/", operator.truediv)
    __rtruediv__ = _infix("/", operator.truediv, swapped=True)
    __floordiv__, __mod__ = _infix("//", operator.floordiv), _infix("%", operator.mod)
    __and__, __or__ = _infix("and", lambda a, b: a and b), _infix("or", operator.or_)
    __pow__, __rpow__ = _infix("**", operator.pow), _infix("**", operator.pow, swapped=True)
    __xor__ = _infix("^", operator.xor)

    def __neg__(self) -> Thunk:
        return Thunk(operator.neg, (self,), lambda a: f"-{a}")

    def __invert__(self) -> Thunk:
        return Thunk(operator.not_, (self,), lambda a: f"not {a}")

    def __getitem__(self, key: Any) -> Thunk:
        return Thunk(operator.getitem, (self, key), lambda a, k: f"{a}[{k}]")

    def __getattr__(self, name: str) -> Thunk:
        return attribute(self, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _call(operator.call, (self, *arguments), keywords, None)

    def __iter__(self) -> Iterator[Variadic]:
        yield Variadic(self)

    def is_in(self, *choices: Any) -> Thunk:
        return Thunk(operator.contains, (choices, self), lambda c, a: f"{a} in {c}")


class Thunk(Deferred):
    """A function of other deferred values."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], show: Callable[..., str]
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._show = show
        self._text = ""

    def __repr__(self) -> str:
        self._text = self._text or self._show(*map(_shown, self._arguments))
        return self._text


class Attribute(Thunk):
    """`owner.name`."""

    def __init__(self, owner: Any, name: str) -> None:
        super().__init__(operator.attrgetter(name), (owner,), lambda a: f"{a}.{name}")
        self._attribute = name


def _shown(argument: Any) -> str:
    if isinstance(argument, dict | frozenset | set):
        return "…"
    name = argument.name if isinstance(argument, Enum) else getattr(argument, "__name__", None)
    return name or repr(argument)


def attribute(owner: Any, name: str) -> Thunk:
    if name.startswith("_"):
        raise AttributeError(name)
    return Attribute(owner, name)


def _call(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    name: str | None,
) -> Thunk:
    count = len(arguments)

    def run(*values: Any) -> Any:
        given = len(values) - len(keywords)  # A starred list has been spread by now.
        return function(*values[:given], **dict(zip(keywords, values[given:], strict=True)))

    def show(*texts: str) -> str:
        callee, *listed = (name, *texts[:count]) if name else texts[:count]
        listed += [f"{key}={text}" for key, text in zip(keywords, texts[count:], strict=True)]
        return f"{callee}({', '.join(listed)})"

    return Thunk(run if keywords else function, (*arguments, *keywords.values()), show)


def parts(thing: Any) -> tuple[Any, ...]:
    """What an expression is directly made of."""
    if isinstance(thing, Thunk):
        return thing._arguments
    if isinstance(thing, Variadic | Head):
        return (thing.pattern,)
    if isinstance(thing, Op):
        return (thing.type, *thing.inputs, *thing.attrs.values(), thing.port)
    if isinstance(thing, Flexible):
        return thing.parts
    if isinstance(thing, slice):
        return (thing.start, thing.stop, thing.step)
    return tuple(thing) if isinstance(thing, list | tuple) else ()


def computed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a rule call plain Python, as a guard or for a result.

    The function gets the matched values. It declines by returning None, or through `require`.
    Called with matched values, as from another such function, it simply runs.
    """

    @functools.wraps(function)
    def deferring(*arguments: Any, **keywords: Any) -> Any:
        if not defining.get():
            return function(*arguments, **keywords)
        return _call(function, arguments, keywords, function.__name__)

    return deferring
