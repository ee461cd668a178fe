"""Which sizes the parts of a sparse or ragged tensor share. TensorFlow knows none of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from eqsat.ops.facts import Facts
from eqsat.ops.operations import Operation
from eqsat.ops.shapes import items_of, shape_of
from rewrites.language import Declined, Dim, require
from rewrites.language.dims import Symbol, Unknown, estimate, one_less, one_more
from rewrites.ops import FILLS_ROWS, PARSERS

News = Iterator[tuple[int, Facts]]
"""Outputs of which more is known, by their number."""


def related(
    operation: Operation, inputs: Sequence[Facts], outputs: list[Facts], origin: int
) -> list[Facts]:
    """The outputs, with one symbol for equal sizes. A row is expected to hold one value."""
    try:
        news = dict(_news(operation, inputs, outputs, origin))
    except (Declined, IndexError, ValueError):
        return outputs
    return [news.get(port, out) for port, out in enumerate(outputs)] if news else outputs


def _news(operation: Operation, inputs: Sequence[Facts], outputs: list[Facts], origin: int) -> News:
    def sized(port: int, *shape: Dim) -> tuple[int, Facts]:
        return port, replace(outputs[port], shape=shape, example=tuple(map(estimate, shape)))

    def new(port: int, typical: int, axis: int = 0) -> Unknown:
        return Unknown((Symbol((origin, port, axis), typical),))

    def matrix(at: int, values: int, shape: int, rows: Dim | None) -> News:
        rows = new(shape, outputs[values].example[0], 0) if rows is None else rows
        count = new(values, estimate(rows))
        yield from (sized(at, count, 2), sized(values, count))
        yield shape, replace(sized(shape, 2)[1], items=(rows, new(shape, 1, 1)))

    op, attrs = operation.op, operation.all_attrs
    if op in PARSERS and len(shape_of(inputs[0])) == 1:
        (rows,), sparse = shape_of(inputs[0]), len(attrs["sparse_types"])
        for k in range(sparse):
            yield from matrix(k, sparse + k, 2 * sparse + k, rows)
        ends = one_more(rows)
        splits = len(outputs) - (ragged := len(attrs.get("ragged_value_types", ())))
        for k in range(splits, len(outputs)):
            yield sized(k - ragged, new(k - ragged, estimate(rows)))
            yield sized(k, new(splits, estimate(rows) + 1) if ends is None else ends)
    elif op == "SparseCross":
        first = inputs[2 * (sparse := len(attrs["sparse_types"]))]
        require(sizes := items_of(first) if sparse else shape_of(first), "it has no rows")
        yield from matrix(0, 1, 2, sizes[0])
        if all(shape_of(x)[1:] == (1,) for x in inputs):
            yield sized(1, shape_of(first)[0])
    elif op == "RaggedTensorToSparse":
        require(len(inputs) == 2 and len(shape_of(inputs[1])) == 1, "it is no ragged matrix")
        (stops,), (count,) = shape_of(inputs[0]), shape_of(inputs[1])
        yield from (sized(0, count, 2), sized(1, count))
        yield 2, replace(sized(2, 2)[1], items=(one_less(stops), new(2, 1, 1)))
    elif op in FILLS_ROWS:
        count = new(1, prod(inputs[1].example))
        yield from (sized(0, count, *shape_of(inputs[0])[1:]), sized(1, count))
    elif op == "SparseReshape" and -1 in items_of(inputs[2]):
        # Sizes of its own, or the graph would read them elsewhere and no longer fail on a 0.
        own = [new(1, max(typical, 1), k) for k, typical in enumerate(_typical(inputs[2]))]
        yield 1, replace(sized(1, len(own))[1], items=tuple(own))
    elif op == "SparseSlice" and inputs[3].fill == 0 and inputs[2].items == items_of(inputs[4]):
        sizes = items_of(inputs[4])
        yield 2, replace(sized(2, len(sizes))[1], items=sizes)
    elif op == "Where":
        yield sized(0, new(0, prod(inputs[0].example)), len(shape_of(inputs[0])))


def _typical(x: Facts) -> list[int]:
    return [1 if item is None else estimate(item) for item in items_of(x)]
