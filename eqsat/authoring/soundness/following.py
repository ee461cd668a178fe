"""Varying each element of a small integer operand, with the sizes that depend on it.

Once `Tile(u, [3, 1])` is `Tile(u, [3, 2])`, the weights of a layer behind it need more rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from eqsat.authoring.soundness.sketch import Apply, Input, Literal, Part, Sketch
from eqsat.authoring.soundness.trial import shapes_of
from eqsat.graphs.order import reached

SMALL = 16
TRIES = 24
"""To make one op run again."""

Sizes = dict[tuple[int, int], tuple[int, ...]]


def other_elements(sketch: Sketch) -> Iterator[Sketch]:
    """Each one up and one down, if the graph can then be made to run."""
    constants = sketch.constants.items()
    operands = {at: x for at, x in constants if x.dtype.kind == "i" and x.size <= SMALL}
    before = shapes_of(sketch) if operands else {}
    for at, value in operands.items():
        for place, step in product(np.ndindex(value.shape), (1, -1)):
            changed, own = value.copy(), int(value[place])
            changed[place] += step
            typed = changed if isinstance(sketch.parts[at], Input) else changed.tolist()
            varied = sketch.swapped(sketch.parts[at], Literal(typed))
            if found := _followed(varied, before, at, (own, own + step)):
                yield found


def _followed(sketch: Sketch, before: Sizes, varied: int, move: tuple[int, int]) -> Sketch | None:
    """It mends the first op that no longer runs, and then the next."""
    now = shapes_of(sketch)
    while broken := min(before.keys() - now.keys(), default=None):
        node = sketch.parts[broken[0]]
        if not isinstance(node, Apply):
            return None
        pairs = (
            zip(before[x], now[x], strict=False) for x in node.inputs if x in now and x in before
        )
        moves = [*(pair for sizes in pairs for pair in sizes if pair[0] != pair[1]), move]
        for mended in islice(_resized(sketch, node, varied, moves), TRIES):
            now = shapes_of(mended)
            if all(x > broken for x in before.keys() - now.keys()):
                sketch = mended
                break
        else:
            return None
    return sketch


def _resized(
    sketch: Sketch, node: Apply, varied: int, moves: list[tuple[int, int]]
) -> Iterator[Sketch]:
    """A size moves as another did: throughout one operand, or else in one place, even in step."""

    def reads(at: int) -> list[int]:
        return [x for x, _ in part.inputs] if isinstance(part := sketch.parts[at], Apply) else []

    def changed(sizes: dict[tuple[int, int], int]) -> Sketch:
        parts = (
            _with_sizes(x, {k: n for (at, k), n in sizes.items() if at == own})
            for own, x in enumerate(sketch.parts)
        )
        return replace(sketch, parts=tuple(parts))

    operands = [
        {
            (at, k): n
            for at in sorted(reached([x], reads) - {varied})
            for k, n in enumerate(_sizes(sketch.parts[at]))
        }
        for x, _ in reversed(node.inputs)
    ]
    moves = [(old, new) for old, new in dict.fromkeys(moves) if old > 0 and new > 0]
    for (old, new), sizes in product(moves, operands):
        if old in sizes.values():
            yield changed({place: new for place, size in sizes.items() if size == old})
    for (old, new), sizes in product(moves, operands):
        for place, size in sizes.items():
            others = {size + new - old, size * new // old} if size >= old else set()
            yield from (changed({place: other}) for other in sorted(others))


def _sizes(part: Part) -> list[int]:
    """Of an input, or in a constant that may be a shape."""
    if isinstance(part, Literal) and part.may_be_shape:
        return list(part.value)
    return list(part.shape) if isinstance(part, Input) else []


def _with_sizes(part: Part, new: dict[int, int]) -> Part:
    if not new:
        return part
    sizes = [new.get(at, int(size)) for at, size in enumerate(_sizes(part))]
    return replace(part, shape=tuple(sizes)) if isinstance(part, Input) else Literal(sizes)
