"""Timing one node, or one group that the runtime fuses, on made-up operands."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.costs import Kernel, Operand
from eqsat.costs.work import FAMILIES
from eqsat.deadlines import Overdue, within
from eqsat.ops.attrs import encode
from eqsat.running.session import PATIENCE, SECONDS
from eqsat.tfapi import GraphDef, NodeDef, registered_op, tf
from eqsat.tfapi.calls import make_callable
from eqsat.tfapi.timing import bare_session
from rewrites.ops import names

MOST_COPIES = 32
SECONDS_A_CALL = 100e-6
"""Quick kernels are repeated within a call, so that the call's own cost does not drown them."""

ELEMENTS_A_CALL = 2**18

DTYPES = names("bool int8 uint8 int32 int64 float16 bfloat16 float32 float64")
_VALUES = np.random.default_rng(0).uniform(0.1, 2.0, 1021).astype(np.float32)


def is_measurable(kernels: Sequence[Kernel]) -> bool:
    """Other ops may have effects, or abort the process on made-up operands."""
    return all(
        kernel.op in FAMILIES
        and not kernel.is_on_gpu
        and all(x.dtype in DTYPES and x.size for x in (*kernel.inputs, *kernel.outputs))
        for kernel in kernels
    )


def measure(kernels: Sequence[Kernel], threads: int = 1, seconds: float = 0.005) -> float | None:
    """Microseconds, or None if the kernels do not run on made-up operands as they do in the model.

    Each kernel after the first reads the one before as its first input.
    """
    elements = sum(x.size for x in (*kernels[0].inputs, *kernels[0].outputs))
    copies = min(max(ELEMENTS_A_CALL // max(elements, 1), 1), MOST_COPIES)

    def timed(count: int) -> float:
        return within(PATIENCE * SECONDS, lambda: _seconds_each(kernels, count, threads, seconds))

    try:
        each = timed(copies)
        if each * copies < SECONDS_A_CALL / 4 and copies < MOST_COPIES:
            each = timed(MOST_COPIES)
    except (tf.errors.OpError, ValueError):
        return None
    except Overdue as error:  # It still runs, and would spoil every later time.
        raise Overdue(f"cannot tune, since {kernels[0].op} hangs: {error}") from None
    return each * 1e6 if each > 0 else None


def _seconds_each(kernels: Sequence[Kernel], copies: int, threads: int, seconds: float) -> float:
    graph = GraphDef(node=[NodeDef(name="nothing", op="NoOp")])
    graph.versions.producer = tf.version.GRAPH_DEF_VERSION
    ends = _add_copies(graph, kernels, copies)
    with bare_session(graph, threads, fusing=len(kernels) > 1) as session:
        result = session.graph.get_tensor_by_name(f"{ends[0]}:0")
        result.shape.assert_is_compatible_with(kernels[-1].outputs[0].shape)
        idle, busy = (make_callable(session, (), (), ops) for ops in (["nothing"], ends))
        return (_least_time(busy, seconds) - _least_time(idle, seconds / 10)) / copies


def _least_time(call: Callable[[], Any], seconds: float) -> float:
    """Whatever else the machine does can only add to a time."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _add_copies(graph: GraphDef, kernels: Sequence[Kernel], copies: int) -> list[str]:
    ends: list[str] = []
    for step, kernel in enumerate(kernels):
        operands = {f"operand{step}_{i}": x for i, x in enumerate(kernel.inputs) if i or not step}
        for name, operand in operands.items():
            value = encode(_made_up(operand), "tensor")
            attrs = {"dtype": encode(operand.dtype), "value": value}
            graph.node.add(name=name, op="Const", attr=attrs)
        definition = registered_op(kernel.op)
        assert definition
        attrs = {a.name: encode(kernel.attrs[a.name], a.type) for a in definition.attr}
        copied = [f"step{step}_{copy}" for copy in range(copies)]
        for copy, name in enumerate(copied):
            inputs = [*ends[copy : copy + 1], *operands]
            graph.node.add(name=name, op=kernel.op, input=inputs, attr=attrs)
        ends = copied
    if kernels[-1].op != "Unpack":
        return ends
    # It skips the outputs that nothing reads.
    dtypes = {"T": encode([out.dtype for out in kernels[-1].outputs], "list(type)")}
    for end in ends:
        outputs = [f"{end}:{port}" for port in range(len(kernels[-1].outputs))]
        graph.node.add(name=f"{end}_read", op="IdentityN", input=outputs, attr=dtypes)
    return [f"{end}_read" for end in ends]


def _made_up(operand: Operand) -> np.ndarray:
    assert operand.dtype
    is_known = operand.ints is not None and None not in operand.ints
    values = np.array(operand.ints) if is_known else _VALUES
    if operand.dtype == "bool":
        values = _VALUES > 1
    return np.resize(values, operand.shape).astype(operand.dtype.numpy, copy=False)
