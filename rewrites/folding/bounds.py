"""Between which numbers the elements of an integer tensor lie."""

from math import inf

import numpy as np

from rewrites.language import Dim, Node, Value
from rewrites.language.expressions import AFTER
from rewrites.language.lookups import LOOKUP
from rewrites.ops import COUNTS, GATHERS, HASHES, MOVES, SELECTS

Bounds = tuple[float, float]
"""The least and the greatest that an element can be."""

DEPTH = 8

PICKS = (MOVES - {"Split"}) | GATHERS | {AFTER}
"""Each element of the result is one of the first input."""


def bounds(x: Value, depth: int = DEPTH) -> Bounds:
    limits = np.iinfo(x.dtype.numpy)
    if x.is_uniform:
        return int(x.fill), int(x.fill)
    if x.is_const and x.size:
        return int(x.value.min()), int(x.value.max())
    # One form is enough, and asking them all would take exponential time.
    for node in (x.nodes() or x.nodes(AFTER))[:1] if depth else ():
        low, high = _of_node(node, depth - 1)
        if limits.min <= low and (high <= limits.max or node.op in COUNTS):
            return low, min(high, limits.max)
    return limits.min, limits.max


def are_places(ids: Value, size: Dim) -> bool:
    """Whether each is known to be a place on an axis of that size."""
    low, high = bounds(ids)
    return isinstance(size, int) and low >= 0 and high < size


def _of_node(node: Node, depth: int) -> Bounds:
    """As if integers did not wrap."""
    if node.op in ("LowerBound", "UpperBound") and node.inputs[0].is_const and node.inputs[0].rank:
        return 0, int(node.inputs[0].shape[-1])
    if node.op in COUNTS:
        return (0, inf) if node.output.dtype in ("int32", "int64") else (-inf, inf)
    if node.op in HASHES:
        return 0, node["num_buckets"] - 1
    if node.op == "SparseCross" and node.port == 1 and node["hashed_output"]:
        return 0, (node["num_buckets"] or 2**63) - 1
    if node.op == "Bucketize":
        return 0, len(node["boundaries"])
    if node.op in (LOOKUP, "SparseToDense"):
        values_and_default = node.inputs[1:3] if node.op == LOOKUP else node.inputs[2:]
        lows, highs = zip(*[bounds(x, depth) for x in values_and_default], strict=True)
        return min(lows), max(highs)
    if node.op in PICKS or (node.op == "Cast" and node.inputs[0].dtype.is_integer):
        return bounds(node.inputs[0], depth)
    if node.op == "Cast" and node.inputs[0].dtype == "bool":
        return 0, 1
    if node.op in ("Max", "Min"):
        # Of no elements, they give the far end of the type.
        (low, high), limits = bounds(node.inputs[0], depth), np.iinfo(node.output.dtype.numpy)
        return (limits.min, high) if node.op == "Max" else (low, limits.max)
    if node.op in SELECTS:
        return _of_select(*node.inputs, depth=depth)
    if node.op in ("Maximum", "Minimum", "Add", "AddV2", "Sub", "FloorMod", "ClipByValue"):
        return _of_arithmetic(node.op, *[bounds(x, depth) for x in node.inputs])
    return -inf, inf


def _of_arithmetic(op: str, a: Bounds, b: Bounds, *upper: Bounds) -> Bounds:
    match op:
        case "Maximum":
            return max(a[0], b[0]), max(a[1], b[1])
        case "Minimum":
            return min(a[0], b[0]), min(a[1], b[1])
        case "ClipByValue":
            return min(b[0], upper[0][0]), max(b[1], upper[0][1])
        case "Sub":
            return a[0] - b[1], a[1] - b[0]
        case "FloorMod":
            return (0, b[1] - 1) if b[0] > 0 else (-inf, inf)
    return a[0] + b[0], a[1] + b[1]


def _of_select(condition: Value, a: Value, b: Value, *, depth: int) -> Bounds:
    """`Select(b < 0 or b >= n, default, b)` is how a feature column brings ids into range."""
    low, high = _unless_equal(b, condition.nodes("Equal"), depth)
    either_of = [x for node in condition.nodes("LogicalOr") for x in node.inputs]
    for test in (n for x in (condition, *either_of) for n in x.nodes("Less", "GreaterEqual")):
        tested, limit = test.inputs
        if tested == b and limit.is_uniform and limit.is_scalar:
            if test.op == "Less":
                low = max(low, int(limit.fill))
            else:
                high = min(high, int(limit.fill) - 1)
    least, greatest = _unless_equal(a, condition.nodes("NotEqual"), depth)
    return min(low, least), max(high, greatest)


def _unless_equal(x: Value, tests: list[Node], depth: int) -> Bounds:
    """A lookup's -1 for an unknown word is replaced by an out-of-vocabulary bucket."""
    low, high = bounds(x, depth)
    for test in tests:
        if test.inputs[0] == x and test.inputs[1].is_all(low) and test["incompatible_shape_error"]:
            return min(low + 1, high), high
    return low, high
