"""Timing one node, or one group that the runtime fuses, on made-up operands."""

import time
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from eqsat.costs import Kernel, Operand
from eqsat.costs.work import FAMILIES
from eqsat.deadlines import Overdue
from eqsat.ops.attrs import encode
from eqsat.running.kernels import Specimen, measure
from eqsat.tfapi import NodeDef, registered_op
from eqsat.tfapi.calls import session_config
from rewrites.language.lookups import LOOKUP
from rewrites.ops import FILLS_ROWS, names

MOST_COPIES = 32
MICROSECONDS_A_CALL = 100
"""Quick kernels are repeated within a call, so that the call's own cost does not drown them."""

ELEMENTS_A_CALL = 2**18

DTYPES = names("bool int8 uint8 int32 int64 float16 bfloat16 float32 float64")
FOLLOW_CONTENT = FILLS_ROWS | names(f"""
    {LOOKUP} RaggedRange RaggedTensorToSparse Range SparseCross SparseReshape SparseToDense Where
""")
"""Made-up operands say nothing of their work."""

_IDLE = Specimen([NodeDef(name="nothing", op="NoOp")], ["nothing"])
_VALUES = np.random.default_rng(0).uniform(0.1, 2.0, 1021).astype(np.float32)
_WORDS = np.array([b"%.*f" % (at % 23, x) for at, x in enumerate(_VALUES)], object)
"""One in eleven is too long to be held without an allocation."""


def is_measurable(kernels: Sequence[Kernel]) -> bool:
    """Other ops may have effects, or abort the process on made-up operands."""
    return all(
        kernel.op in FAMILIES
        and kernel.op not in FOLLOW_CONTENT
        and not kernel.is_on_gpu
        and all(x.dtype in DTYPES and x.size for x in (*kernel.inputs, *kernel.outputs))
        for kernel in kernels
    )


def time_of(kernels: Sequence[Kernel], threads: int = 1) -> float | None:
    """Microseconds, or None if the kernels do not run on made-up operands as they do in the model.

    Each kernel after the first reads the one before as its first input.
    """
    elements = sum(x.size for x in (*kernels[0].inputs, *kernels[0].outputs))
    config = _bare(threads, fusing=len(kernels) > 1)
    for copies in (min(max(ELEMENTS_A_CALL // max(elements, 1), 1), MOST_COPIES), MOST_COPIES):
        try:
            busy, idle = measure([_repeated(kernels, copies), _IDLE], config, time.perf_counter)
        except Overdue as error:  # It still runs, and would spoil every later time.
            raise Overdue(f"cannot tune, since {kernels[0].op} hangs: {error}") from None
        if busy - idle >= MICROSECONDS_A_CALL / 4 or copies == MOST_COPIES:
            break
    return (busy - idle) / copies if idle < busy < inf else None


def _bare(threads: int, *, fusing: bool) -> Any:
    """A session's settings to run every node as written, one by one, in the caller's thread."""
    config = session_config(optimizers=False, threads=threads)
    config.use_per_session_threads, config.inter_op_parallelism_threads = False, -1
    rewriting = config.graph_options.rewrite_options
    rewriting.disable_meta_optimizer, rewriting.min_graph_nodes = not fusing, -1
    rewriting.optimizers.append("remap")
    return config


def _repeated(kernels: Sequence[Kernel], copies: int) -> Specimen:
    nodes, ends = list[NodeDef](), list[str]()
    for step, kernel in enumerate(kernels):
        operands = {f"operand{step}_{i}": x for i, x in enumerate(kernel.inputs) if i or not step}
        for name, operand in operands.items():
            attrs = {"dtype": encode(operand.dtype), "value": encode(_made_up(operand), "tensor")}
            nodes.append(NodeDef(name=name, op="Const", attr=attrs))
        definition = registered_op(kernel.op)
        assert definition
        attrs = {a.name: encode(kernel.attrs[a.name], a.type) for a in definition.attr}
        copied = [f"step{step}_{copy}" for copy in range(copies)]
        for copy, name in enumerate(copied):
            inputs = [*ends[copy : copy + 1], *operands]
            nodes.append(NodeDef(name=name, op=kernel.op, input=inputs, attr=attrs))
        ends = copied
    results = kernels[-1].outputs
    # Nothing runs it, but the graph does not load if made-up operands give another shape.
    attrs = {"T": encode(results[0].dtype), "shape": encode(results[0].shape, "shape")}
    nodes.append(NodeDef(name="check", op="EnsureShape", input=ends[:1], attr=attrs))
    if kernels[-1].op != "Unpack":
        return Specimen(nodes, ends)
    # It skips the outputs that nothing reads.
    dtypes = {"T": encode([out.dtype for out in results], "list(type)")}
    for end in ends:
        outputs = [f"{end}:{port}" for port in range(len(results))]
        nodes.append(NodeDef(name=f"{end}_read", op="IdentityN", input=outputs, attr=dtypes))
    return Specimen(nodes, [f"{end}_read" for end in ends])


def _made_up(operand: Operand) -> np.ndarray:
    assert operand.dtype
    is_known = operand.ints is not None and None not in operand.ints
    values = np.array(operand.ints) if is_known else _VALUES
    if operand.dtype == "bool":
        values = _VALUES > 1
    elif operand.dtype == "string" and not is_known:
        values = _WORDS
    return np.resize(values, operand.shape).astype(operand.dtype.numpy, copy=False)
