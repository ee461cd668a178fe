"""What becomes of a value, and so whether digits that it loses close to zero would be missed."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from rewrites import ops
from rewrites.language import *
from rewrites.language.patterns import Step
from rewrites.ops import LAYERS, SHAPE_QUERIES, STEEP, names

MIN_TERMS = 4
"""The weights of a real sum add up to so many times the largest of them."""

MAX_VALUES, MAX_STEPS = 256, 16
"""How far to look downstream, and upstream from a value that a rule has made."""

_GENTLE = set[str]().union(
    ops.ACTIVATIONS | ops.BATCH_NORMS | LAYERS | ops.MAX_POOLS | ops.RESIZES | ops.SUMS,
    ops.COPIES | ops.JOINS | ops.PADS | (ops.MOVES - ops.SPLITS),
    names("Div RealDiv"),
    names("Abs AvgPool BiasAdd Cast Erf Erfc IdentityN Maximum Mean Minimum Mul Neg Sub Sum"),
)
"""A small error in an input, other than a divisor, stays a small one in the result."""


def is_flipped(layer: Node) -> bool:
    """Whether the weights end in [outputs, inputs] rather than [inputs, outputs]."""
    flag = layer.attrs.get("transpose_b") or layer.attrs.get("adj_y")
    return layer.op == "Conv2DBackpropInput" or bool(flag)


@computed
def is_real_sum(layer: Node) -> bool:
    """Whether each result mixes several channels, and none of them has most of the weight."""
    w = layer.inputs[1]
    if layer.op == "DepthwiseConv2dNative" or not (w.is_const and w.size and w.rank > 1):
        return False
    return w.measure(_is_spread, -1 if is_flipped(layer) else -2)


def _is_spread(weights: np.ndarray, inputs: int) -> bool:
    sizes = np.abs(weights)
    with np.errstate(over="ignore"):
        return bool((sizes.sum(inputs) / MIN_TERMS >= sizes.max(inputs)).all())


def _is_steep(reader: Node, x: Value) -> bool:
    if reader.op == "Pow" and any(map(reader.inputs[1].is_all, (2, 3))):
        return False
    return reader.inputs[1] == x if reader.op in ("Div", "RealDiv") else reader.op in STEEP


def _origin(x: Value) -> tuple[Value, int]:
    """The last value on the way to it whose readers are known, and how many layers lie between."""
    layers = 0
    for _ in range(MAX_STEPS):
        if is_written(x) or not (node := x.node()) or not node.inputs:
            break
        x, layers = Step.of(node).operand, layers + (node.op in LAYERS)
    return x, layers


def _ends(start: Value) -> Iterator[bool]:
    """For each way that ends in no real sum: whether it is known to end in a steep op."""
    origin = _origin(start)
    pending, seen = deque([origin] if is_written(origin[0]) else []), {origin}
    if not pending:
        yield False
    while pending and len(seen) < MAX_VALUES:
        x, layers = pending.popleft()
        if x.is_output:
            yield False
        for reader in x.readers:
            is_layer = reader.op in LAYERS
            if reader.op in SHAPE_QUERIES or (is_layer and not layers and is_real_sum(reader)):
                continue
            is_square = reader.op == "Mul" and len(set(reader.inputs)) == 1
            if (is_steep := _is_steep(reader, x)) or is_square or reader.op not in _GENTLE:
                yield is_steep
            elif (following := (reader.output, max(layers - is_layer, 0))) not in seen:
                seen.add(following)
                pending.append(following)
    if pending:
        yield False


@computed
def ends_in_sums(x: Value) -> bool:
    """Whether it is seen only in real sums, where the other channels hide a small error in one."""
    return next(_ends(x), None) is None


@computed
def meets_steep_op(x: Value) -> bool:
    """Whether an op such as Log sees it before a real sum does."""
    return any(_ends(x))
