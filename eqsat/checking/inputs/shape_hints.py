"""The shapes that a graph's weights demand of inputs whose shapes are left open."""

from collections.abc import Iterator

import numpy as np

from eqsat.ops.definitions import attr_of
from eqsat.requests.values import Shape
from eqsat.running.flow import Flow, Value
from rewrites.ops import PLANAR, RESIZES, names

_CONVOLUTIONS = PLANAR | {"QuantizedConv2D"}
_KEEPING_CHANNELS = RESIZES | names("Cast Pad MirrorPad QuantizeV2 Add AddV2 Sub Mul RealDiv")


def shape_hints(flow: Flow) -> dict[Value, tuple[int | None, ...]]:
    hints: dict[Value, tuple[int | None, ...]] = {}
    pending = list(_demands(flow))
    for value, hint in pending:
        if value in hints:
            continue
        hints[value] = hint
        op, operands = flow.op(value), flow.operands(value)
        if op == "ExpandDims":
            axis = flow.constant(operands[1])
            if axis is not None and hint:
                at = axis.item() % len(hint)
                pending.append((operands[0], hint[:at] + hint[at + 1 :]))
        else:
            sources = operands[:1] if op in _KEEPING_CHANNELS else flow.aliases(value)
            pending += [(source, hint) for source in sources]
    return hints


def completed(shape: Shape, hint: Shape) -> Shape:
    """The declared shape, with what the hint adds to it."""
    if shape is None or hint is None or len(shape) != len(hint):
        return hint if shape is None else shape
    return tuple(other if size is None else size for size, other in zip(shape, hint, strict=True))


def _demands(flow: Flow) -> Iterator[tuple[Value, tuple[int | None, ...]]]:
    for site, node in flow.nodes.items():
        if node.op not in _CONVOLUTIONS and node.op not in ("MatMul", "Reshape"):
            continue
        data, second, *_ = flow.operands(site)
        weights = [size if size >= 0 else None for size in flow.declared_shape(second) or ()]
        if node.op == "Reshape":
            target = flow.constant(second)
            if target is not None and target.ndim == 1 and target[0] == -1 and np.prod(target) < -1:
                yield data, (None, int(-np.prod(target)))
        elif node.op == "MatMul" and len(weights) == 2:
            hint = (None, weights[attr_of(node, "transpose_b").b])
            yield data, hint[::-1] if attr_of(node, "transpose_a").b else hint
        elif len(weights) == 4 and attr_of(node, "data_format").s == b"NCHW":
            yield data, (None, weights[2], None, None)
        elif len(weights) == 4:
            yield data, (None, None, None, weights[2])
