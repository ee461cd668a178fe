"""The sketches that differ from a given one in one respect."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eqsat.authoring.soundness.examples import graph_of
from eqsat.authoring.soundness.flavours import Flavour
from eqsat.authoring.soundness.sketch import Apply, Input, Literal, Sketch
from eqsat.egraph.match.queries import op_types
from eqsat.ops.attrs import decode
from eqsat.ops.operations import HINTS
from eqsat.tfapi import OpDef, registered_op
from rewrites.language import Declined, DType, Op, Rule, Through
from rewrites.language.wellformed import walk
from rewrites.ops import BINARY, REDUCTIONS, UNARY

_DTYPES = "int32 float16 complex64 float64 uint8 int64 float32 bool bfloat16 string"
DTYPES = tuple(map(DType, _DTYPES.split()))
NUMBERS = (0.0, 1.0, -1.0, 2.0, -0.0, 0.5, 3.0, -2.0, -0.5, 1.001, 1e20, 1e-20, np.inf, np.nan)

REPAIRS = tuple(map(DType, ("float32", "int32", "bool", "complex64")))
"""Some members of a family, such as Invert or LogicalNot, take none but one of these."""


def retyped(sketch: Sketch, old: DType, new: DType) -> Sketch:
    return sketch.changed(Input, lambda x: replace(x, dtype=new) if x.dtype == old else x)


def repaired(sketch: Sketch) -> Sketch:
    """With a dtype that its ops take."""
    inputs = sketch.every(Input)[:1]
    for other in (sketch, *(retyped(sketch, x.dtype, new) for x in inputs for new in REPAIRS)):
        with suppress(Declined):
            graph_of(other)
            return other
    return sketch


def other_dtypes(sketch: Sketch) -> Iterator[Sketch]:
    for old in dict.fromkeys(x.dtype for x in sketch.every(Input)):
        yield from (retyped(sketch, old, new) for new in DTYPES if new != old)


def resized(sketch: Sketch, old: int, new: int) -> Iterator[Sketch]:
    """Wherever an input has that size; and then also in the constants that may be shapes."""

    def shape(sizes: Any) -> tuple[int, ...]:
        return tuple(new if size == old else size for size in sizes)

    def literal(x: Literal) -> Literal:
        return Literal(list(shape(x.value))) if x.may_be_shape else x

    inputs = sketch.changed(Input, lambda x: replace(x, shape=shape(x.shape)))
    yield from (inputs, inputs.changed(Literal, literal))


def sizes_in(sketch: Sketch) -> list[int]:
    return sorted({size for x in sketch.every(Input) for size in x.shape})


def other_sizes(sketch: Sketch) -> Iterator[Sketch]:
    """Empty, of one, equal to another so that axes can be mixed up, and too long for one vector."""
    sizes = sizes_in(sketch)
    for old in sizes:
        for new in sorted({0, 1, old + 1, 9, *sizes} - {old}):
            yield from resized(sketch, old, new)


def reranked(x: Input, shape: tuple[int, ...]) -> Input:
    shift = len(shape) - len(x.shape)
    hidden = x.hidden and frozenset(at + shift for at in x.hidden if at + shift >= 0)
    return replace(x, shape=shape, hidden=hidden)


def broadcasts(sketch: Sketch) -> Iterator[Sketch]:
    inputs = sketch.every(Input)
    for x in inputs:
        thinned = [(*x.shape[:at], 1, *x.shape[at + 1 :]) for at in range(len(x.shape))]
        others = [(), x.shape[1:], (1, *x.shape), (2, *x.shape), *(y.shape for y in inputs)]
        for shape in dict.fromkeys(thinned + others):
            yield sketch.swapped(x, reranked(x, shape))
    yield sketch.changed(Input, lambda x: reranked(x, (2, *x.shape)))
    yield sketch.changed(Input, lambda x: reranked(x, x.shape[1:]))


def unknown_sizes(sketch: Sketch) -> Iterator[Sketch]:
    def hiding(size: int, x: Input) -> Input:
        axes = {at for at, own in enumerate(x.shape) if own == size}
        return x if x.hidden is None else replace(x, hidden=x.hidden | axes)

    yield sketch.changed(Input, lambda x: replace(x, hidden=frozenset(range(len(x.shape)))))
    yield sketch.changed(Input, lambda x: replace(x, hidden=None))
    yield from (sketch.changed(Input, partial(hiding, size)) for size in sizes_in(sketch))
    yield from (sketch.swapped(x, replace(x, hidden=None)) for x in sketch.every(Input))


def other_weights(sketch: Sketch) -> Iterator[Sketch]:
    for x in sketch.every(Input):
        contents = [Flavour.ORDINARY, Flavour.TIES] if x.content is None else [None, *Flavour]
        for content in contents:
            if x.dtype.is_floating or content is not Flavour.VAST:
                yield sketch.swapped(x, replace(x, content=content))
        for number in NUMBERS[:9] if x.content else ():
            yield sketch.swapped(x, Literal(np.full(x.shape, number)))


def other_literals(sketch: Sketch) -> Iterator[Sketch]:
    literals = sketch.every(Literal)
    for x in literals:
        alike = [y for y in literals if repr(y) == repr(x)]
        values = _other_indices if x.is_indices else _other_numbers
        for value in values(np.asarray(x.value), sketch.widest):
            yield from (sketch.swapped(old, Literal(value)) for old in (alike, x))


def wider_literals(sketch: Sketch) -> Iterator[Sketch]:
    """One number in the shapes that broadcast the other operand, or are broadcast by it."""
    widest = sketch.widest
    for x in number_operands(sketch):
        for shape in ((2, *widest), (1,) * (len(widest) + 1), widest, widest[-1:]):
            yield sketch.swapped(x, x.spread(shape))


def number_operands(sketch: Sketch) -> list[Literal]:
    """Those of the ops that broadcast."""
    read = {at for node in sketch.every(Apply) if node.op in BINARY for at, _ in node.inputs}
    parts = (sketch.parts[at] for at in sorted(read))
    return [x for x in parts if isinstance(x, Literal) and np.size(x.value)]


def _other_indices(value: np.ndarray, shape: tuple[int, ...]) -> Iterator[Any]:
    """Axes, permutations, shapes and paddings."""
    yield value.astype(np.int64)
    for at in range(min(value.size, 8)):
        own = int(value.flat[at])
        for other in sorted({own + 1, own - 1, own - len(shape), 0, 1, -1} - {own}):
            yield np.where(np.arange(value.size).reshape(value.shape) == at, other, value).tolist()
    if value.ndim:
        yield from (v.tolist() for v in (value[::-1], np.roll(value, 1, 0), value[1:]))
    if value.ndim < 2:
        yield from (np.append(value, extra).tolist() for extra in (0, 1, value.size))


def _other_numbers(value: np.ndarray, shape: tuple[int, ...]) -> Iterator[Any]:
    if value.dtype.kind == "b":
        yield (~value).tolist()
    if value.dtype.kind == "f":
        yield from (np.full(value.shape, number).tolist() for number in NUMBERS)
        uneven = np.resize(value, value.shape if value.size > 1 else shape[-1:])
        uneven.flat[-1:] = -3
        yield uneven.tolist()


def other_attrs(
    sketch: Sketch, kinds: Collection[str] | None = None, *, is_apart: bool = True
) -> Iterator[Sketch]:
    """In all like nodes at once, and if `is_apart` also in each alone."""
    nodes = sketch.every(Apply)
    for node in nodes:
        definition = registered_op(node.op) or OpDef()
        derived = {name for a in definition.input_arg for name in (a.type_attr, a.number_attr)}
        attrs = (a for a in definition.attr if a.name not in derived | HINTS)
        for attr in (a for a in attrs if kinds is None or a.type in kinds):
            for value in _other_values(attr, node.attrs.get(attr.name, decode(attr.default_value))):
                change = partial(_with_attr, node, attr.name, value)
                yield sketch.changed(Apply, change)
                yield from [sketch.swapped(node, change(node))] * is_apart


def _with_attr(model: Apply, name: str, value: Any, node: Apply) -> Apply:
    is_alike = node.op == model.op and repr(node.attrs) == repr(model.attrs)
    return replace(node, attrs={**node.attrs, name: value}) if is_alike else node


def _other_values(attr: OpDef.AttrDef, own: Any) -> list[Any]:
    match attr.type:
        case "bool":
            return [not own]
        case "string":
            return [text.decode() for text in attr.allowed_values.list.s]
        case "type":
            return list(DTYPES)
        case "float":
            return [0.0, -0.5, 2.0]
        case "int" if isinstance(own, int):
            return [own + 1, own - 1, own ^ 2]
        case "list(int)" if isinstance(own, list | tuple):
            steps = [[*own[:at], n % 2 + 1, *own[at + 1 :]] for at, n in enumerate(own)]
            spatial = [[own[0], *[own[1] % 2 + 1] * 2, own[3]]] if len(own) == 4 else []
            return [*steps, *spatial, [], [0], [-1]]
    return []


def families_of(rule: Rule) -> list[frozenset[str]]:
    parts = list(walk(rule.rewrite.patterns))
    families = [op_types(part) for part in parts if isinstance(part, Op)]
    families = [types for types in families if len(types) > 1]
    return families + [part.types for part in parts if isinstance(part, Through)]


def other_ops(sketch: Sketch, families: list[frozenset[str]]) -> Iterator[Sketch]:
    for old in dict.fromkeys(node.op for node in sketch.every(Apply)):
        for new in sorted({op for family in families if old in family for op in family} - {old}):
            yield sketch.changed(Apply, partial(_renamed, old, new))


def _renamed(old: str, new: str, node: Apply) -> Apply:
    needed = {"DstT": "float64"} if new == "Cast" else {}
    return replace(node, op=new, attrs={**needed, **node.attrs}) if node.op == old else node


def other_op_once(sketch: Sketch) -> Iterator[Sketch]:
    """This reaches the ops that a guard inspects, and pairs of ops that ought to be equal."""
    for node in sketch.every(Apply):
        for family in (f for f in (UNARY, BINARY, REDUCTIONS) if node.op in f):
            yield from (sketch.swapped(node, _renamed(node.op, op, node)) for op in sorted(family))


VARIATIONS: tuple[Callable[[Sketch], Iterator[Sketch]], ...] = (
    other_dtypes,
    broadcasts,
    unknown_sizes,
    other_sizes,
    wider_literals,
    other_literals,
    other_weights,
    other_attrs,
)
