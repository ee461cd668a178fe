"""The graphs on which a rule is proved, and the shapes that each is fed. See docs/proofs.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from eqsat.authoring.soundness import variations
from eqsat.authoring.soundness.following import other_elements
from eqsat.authoring.soundness.sketch import Apply, Input, Literal, Shapes, Sketch
from eqsat.authoring.soundness.variations import number_operands, reranked, resized, sizes_in
from rewrites.language import DType, Rule
from rewrites.language.wellformed import walk

DTYPES = tuple(map(DType, ("float32", "float16", "complex64", "int32", "uint8")))
EXTREMES = (0.0, 1e30, 1e-30)
MORE_EXTREMES = (-3.0, -0.0, 3e38, 1e-40, np.inf, np.nan)

LEAN = 150
"""An example with more elements is varied with one row where it leaves their number open."""
MAX_SIZE, MAX_RANK = 64, 6


def around(rule: Rule, examples: Sequence[Sketch], *, is_wide: bool) -> Iterator[Sketch]:
    """Each differs from an example in one respect, or in a family's member and its dtype."""
    for example in examples if is_wide else examples[:1]:
        start = example.changed(Input, _one_row) if example.elements > LEAN else example
        for member in variations.other_ops(start, variations.families_of(rule)):
            yield variations.repaired(member)
            yield from variations.other_dtypes(member) if is_wide else ()
        for x, dtype in product(start.every(Input)[:1], DTYPES):
            yield variations.retyped(start, x.dtype, dtype)
        yield from _shapes(start)
        yield from variations.other_attrs(start, kinds=("bool", "string"), is_apart=False)
        yield from _axes(start)
        yield from _extremes(start, EXTREMES + MORE_EXTREMES * is_wide)
        for vary in (*variations.VARIATIONS, other_elements, _integer_ends) if is_wide else ():
            yield from vary(start)
        yield from _guard_numbers(rule, start) if is_wide else ()


def broadcasts(sketch: Sketch) -> Iterator[Sketch]:
    """All that can happen on one axis: each operand lacks it, or has one element there, or more."""
    operands = [x for x in sketch.parts if not isinstance(x, Apply)]
    for shapes in product([(), (1,), (2,)], repeat=len(operands)):
        changed = sketch
        for x, shape in zip(operands, shapes, strict=True):
            if isinstance(x, Input):
                changed = changed.swapped(x, replace(x, shape=shape, hidden=frozenset()))
            else:
                changed = changed.swapped(x, x.spread(shape))
        yield changed


def fed_shapes(sketch: Sketch) -> list[Shapes]:
    """What the graph leaves open is as in the example, all 1, all 0, or 1 in one input alone."""
    inputs = sketch.fed
    own = {x.name: x.shape for x in inputs}
    found = [own, *({x.name: x.sized(size) for x in inputs} for size in (1, 0))]
    found += [own | {x.name: x.sized(1)} for x in inputs]
    found += [own | {x.name: x.shape[1:]} for x in inputs if x.hidden is None]
    return list({repr(shapes): shapes for shapes in found}.values())


def _one_row(x: Input) -> Input:
    return replace(x, shape=(1, *x.shape[1:])) if 0 in (x.hidden or ()) else x


def _shapes(sketch: Sketch) -> Iterator[Sketch]:
    for old, new in product(sizes_in(sketch), (0, 1)):
        yield from list(resized(sketch, old, new))[1:]
    for x in sketch.every(Input)[:3]:
        yield from (sketch.swapped(x, reranked(x, shape)) for shape in ((), (1, *x.shape)))
    yield from (sketch.swapped(x, x.spread((2, *sketch.widest))) for x in number_operands(sketch))
    yield from list(variations.unknown_sizes(sketch))[:2]


def _axes(sketch: Sketch) -> Iterator[Sketch]:
    for x in sketch.every(Literal):
        if x.is_indices and np.size(x.value) == 1:
            yield from (sketch.swapped(x, Literal(np.add(x.value, n).tolist())) for n in (1, -1))


def _extremes(sketch: Sketch, numbers: Sequence[float]) -> Iterator[Sketch]:
    """Each float constant with one channel set to each of the numbers."""
    for at, value in sketch.constants.items():
        x = sketch.parts[at]
        for number in numbers if value.size and value.dtype.kind == "f" else ():
            changed = value.astype(np.float64)
            changed[(..., -1)[: 1 + bool(value.ndim)]] = number
            with np.errstate(over="ignore"):
                typed = changed.astype(value.dtype)
            is_plain = isinstance(x, Literal) and not isinstance(x.value, np.ndarray)
            yield sketch.swapped(x, Literal(changed.tolist() if is_plain else typed))


def _integer_ends(sketch: Sketch) -> Iterator[Sketch]:
    for x, number in product(number_operands(sketch), (3, 6, -2, 2**16, 2**31 - 1, -(2**31))):
        if x.is_indices:
            yield sketch.swapped(x, x.filled(number))


def _guard_numbers(rule: Rule, sketch: Sketch) -> Iterator[Sketch]:
    """On and beside each number that a guard names: as a constant, as a size and as a rank."""
    named = {n for n in walk(rule.rewrite.guards) if type(n) in (int, float) and np.isfinite(n)}
    for number in sorted(named):
        near = [number, number * 0.99, number * 1.01, -number]
        yield from _extremes(sketch, [float(n) for n in near])
        for n in range(int(number) - 1, int(number) + 2) if type(number) is int else ():
            for x in number_operands(sketch):
                yield sketch.swapped(x, x.filled(n))
            for old in sizes_in(sketch) if 0 <= n <= MAX_SIZE else ():
                yield from resized(sketch, old, n)
            if 0 <= n <= MAX_RANK:
                yield sketch.changed(Input, partial(_of_rank, n))


def _of_rank(rank: int, x: Input) -> Input:
    return reranked(x, ((1,) * rank + x.shape)[len(x.shape) :])
