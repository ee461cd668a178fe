"""A small graph as a flat list of parts, which is easy to vary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeVar

import numpy as np

from eqsat.authoring.soundness.flavours import Flavour, sample
from rewrites.language import DType, Expr, Op
from rewrites.language.examples import Spec

Feeds = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]

UNKNOWN_SIZE, UNKNOWN_SHAPE = 3, (2, 3)
"""What is fed where an example leaves a size or a rank open."""


@dataclass(frozen=True)
class Input:
    """A placeholder, or a constant whose content is drawn."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    hidden: frozenset[int] | None = frozenset()
    """The axes whose size the graph does not tell; None if it does not even tell the rank."""
    low: float | None = None
    high: float | None = None
    content: Flavour | None = None
    """For a constant, what kind of values it holds."""
    has_runs: bool = False

    @property
    def spec(self) -> Spec:
        hidden = self.hidden if self.content is None else frozenset[int]()
        sizes = (None if at in (hidden or ()) else size for at, size in enumerate(self.shape))
        shape = None if hidden is None else tuple(sizes)
        return Spec(self.dtype, shape, self.low, self.high, self.content is not None, self.has_runs)

    def is_open(self, axis: int) -> bool:
        return self.hidden is None or axis in self.hidden

    def sized(self, size: int) -> tuple[int, ...]:
        """Its shape, with this size wherever the graph leaves it open."""
        return tuple(size if self.is_open(at) else own for at, own in enumerate(self.shape))


@dataclass(frozen=True)
class Literal:
    """A number or an array, which takes the dtype that its reader calls for."""

    value: Any

    @property
    def is_indices(self) -> bool:
        return np.asarray(self.value).dtype.kind == "i"

    @property
    def may_be_shape(self) -> bool:
        return self.is_indices and np.ndim(self.value) == 1

    def spread(self, shape: tuple[int, ...]) -> Literal:
        return Literal(np.resize(self.value, shape).tolist())

    def filled(self, number: float) -> Literal:
        return Literal(np.full(np.shape(self.value), number).tolist())


@dataclass(frozen=True)
class Apply:
    op: str
    inputs: tuple[tuple[int, int], ...]
    """The position of each part that it reads, and the port."""
    attrs: Mapping[str, Any]


Part = Input | Literal | Apply
P = TypeVar("P", Input, Literal, Apply)


@dataclass(frozen=True)
class Sketch:
    parts: tuple[Part, ...]
    """Each comes after those that it reads."""
    roots: tuple[tuple[int, int], ...]

    @property
    def elements(self) -> int:
        return sum(prod(part.shape) for part in self.every(Input))

    @property
    def fed(self) -> list[Input]:
        return [x for x in self.every(Input) if x.content is None]

    @property
    def constants(self) -> dict[int, np.ndarray]:
        """Their content, by the position of the part."""
        found = {}
        for at, x in enumerate(self.parts):
            if isinstance(x, Literal):
                found[at] = np.asarray(x.value)
            elif isinstance(x, Input) and x.content:
                found[at] = sample(x.spec, x.shape, x.content, np.random.default_rng(at))
        return found

    @property
    def widest(self) -> tuple[int, ...]:
        """The shape of the first input with the highest rank."""
        return max((x.shape for x in self.every(Input)), key=len, default=())

    @property
    def key(self) -> str:
        """The same for equal sketches alone: `repr` would abridge a large array."""
        parts = (
            (x.value.dtype, x.value.shape, x.value.tolist())
            if isinstance(x, Literal) and isinstance(x.value, np.ndarray)
            else x
            for x in self.parts
        )
        return repr((*parts, self.roots))

    def ordinary_feeds(self, shapes: Shapes) -> Feeds:
        """An input that `shapes` leaves out has its own."""
        rng = np.random.default_rng(0)
        sized = ((x, shapes.get(x.name, x.shape)) for x in self.fed)
        return {x.name: sample(x.spec, shape, Flavour.ORDINARY, rng) for x, shape in sized}

    def every(self, kind: type[P]) -> list[P]:
        return [part for part in self.parts if isinstance(part, kind)]

    def changed(self, kind: type[P], change: Callable[[P], Part]) -> Sketch:
        parts = (change(part) if isinstance(part, kind) else part for part in self.parts)
        return replace(self, parts=tuple(parts))

    def swapped(self, old: Part | Sequence[Part], new: Part) -> Sketch:
        gone = set(map(id, old if isinstance(old, Sequence) else [old]))
        return replace(self, parts=tuple(new if id(part) in gone else part for part in self.parts))


def sketch_of(roots: Sequence[Any], variables: Mapping[str, Any]) -> Sketch:
    """Of ops on specs and numbers. Inputs are named after the variables that they stand for."""
    names = {id(value): name for name, value in _named(variables)}
    parts: list[Part] = []
    known: dict[int, int] = {}

    def add(thing: Any) -> tuple[int, int]:
        key = id(thing.attrs if isinstance(thing, Op) else thing)
        if key not in known or not isinstance(thing, Expr):
            if isinstance(thing, Op):
                parts.append(Apply(thing.type, tuple(map(add, thing.inputs)), thing.attrs))
            elif isinstance(thing, Spec):
                parts.append(_input(names.get(key, f"input{len(parts)}"), thing))
            else:
                parts.append(Literal(thing))
            known[key] = len(parts) - 1
        return known[key], (thing.port or 0) if isinstance(thing, Op) else 0

    outputs = tuple(map(add, roots))
    return Sketch(tuple(parts), outputs)


def _named(variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in variables.items():
        if name.isidentifier() and name.isascii() and name[0] != "_":
            members = enumerate(value) if isinstance(value, list | tuple) else [("", value)]
            yield from ((f"{name}{at}", member) for at, member in members)


def _input(name: str, spec: Spec) -> Input:
    sizes = UNKNOWN_SHAPE if spec.shape is None else spec.shape
    shape = tuple(UNKNOWN_SIZE if size is None else size for size in sizes)
    unknown = frozenset(at for at, size in enumerate(sizes) if size is None)
    hidden = None if spec.shape is None else unknown
    content = Flavour.ORDINARY if spec.is_const else None
    return Input(name, spec.dtype, shape, hidden, spec.low, spec.high, content, spec.has_runs)
