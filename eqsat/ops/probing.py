"""Shapes from TensorFlow's own shape functions, one op at a time.

Over a whole graph Grappler also infers backwards, even out of a branch that is never taken.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from eqsat.ops.attrs import dims_of, encode
from eqsat.ops.constants import Constant
from eqsat.ops.facts import Facts
from eqsat.ops.operations import Operation
from eqsat.ops.shapes import Dims
from eqsat.tfapi import AttrValue, MetaGraphDef
from eqsat.tfapi.ops import inferred_shapes
from rewrites.language import DType
from rewrites.ops import SIZED_BY_FLOATS

PRODUCER = 1000
"""Any version from after the days when an empty shape meant an unknown one."""

ANY_SHAPE = encode(None, "shape")


Operand = tuple[DType, tuple[int, ...] | None] | Constant
Answer = list[list[int | tuple[int, int] | None] | None]
"""For each dimension of each output: a size, the input and axis that it equals, or None."""


def probed_shapes(operation: Operation, inputs: Sequence[Facts]) -> list[Dims | None]:
    if any(x.dtype is None for x in inputs):
        return [None] * len(operation.dtypes or ())
    operands, answers = [_operand(operation, x) for x in inputs], _answers(operation.digest)
    key = tuple([o.key if isinstance(o, Constant) else o for o in operands])
    if key not in answers:
        answers[key] = _ask(operation, operands)

    def resolve(dim: Any) -> Any:
        return (inputs[dim[0]].shape or ())[dim[1]] if isinstance(dim, tuple) else dim

    return [None if dims is None else list(map(resolve, dims)) for dims in answers[key]]


@lru_cache(1024)
def _answers(operation: bytes) -> dict[Any, Answer]:
    """They are kept, since a model repeats a few layers, and several stages ask about each."""
    return {}


def _operand(operation: Operation, x: Facts) -> Operand:
    assert x.dtype
    may_size = x.dtype.is_integer or operation.op in SIZED_BY_FLOATS
    if x.constant and x.constant.size <= 64 and may_size:
        return x.constant
    sizes = tuple(dim if isinstance(dim, int) else -1 for dim in x.shape or ())
    return x.dtype, None if x.shape is None else sizes


def _ask(operation: Operation, operands: Sequence[Operand]) -> Answer:
    meta = MetaGraphDef()
    meta.graph_def.versions.producer = PRODUCER
    add = meta.graph_def.node.add
    for at, operand in enumerate(operands):
        if isinstance(operand, Constant):
            dtype = encode(operand.dtype)
            value = AttrValue(tensor=operand.proto())
            add(name=f"in{at}", op="Const", attr={"dtype": dtype, "value": value})
            continue
        dtype, shape = encode(operand[0]), encode(operand[1], "shape")
        add(name=f"fed{at}", op="Placeholder", attr={"dtype": dtype, "shape": ANY_SHAPE})
        # Grappler ignores the shape of a Placeholder.
        add(name=f"in{at}", op="EnsureShape", input=[f"fed{at}"], attr={"T": dtype, "shape": shape})
    reads = [f"in{at}" for at in range(len(operands))]
    add(name="op", op=operation.op, input=reads, attr=operation.node.attr)
    meta.collection_def["train_op"].node_list.value.append("op")

    found = inferred_shapes(meta)
    outputs = found.get("op", [])
    if len(outputs) != len(operation.dtypes or ()):
        return [None] * len(operation.dtypes or ())
    symbols: dict[int, tuple[int, int]] = {}
    for at, operand in enumerate(operands):
        if not isinstance(operand, Constant) and operand[1]:
            for axis, size in enumerate(dims_of(found[f"in{at}"][0]) or ()):
                if size < -1:
                    symbols.setdefault(size, (at, axis))
    shapes = map(dims_of, outputs)
    return [None if s is None else [d if d >= 0 else symbols.get(d) for d in s] for s in shapes]
