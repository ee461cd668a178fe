"""A request's latency in parts that add up to it: one for each kernel, and the call itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eqsat.breakdown.scopes import Scope, scope_of
from eqsat.breakdown.sites import Site, Sites, plain_op
from eqsat.breakdown.traces import Operands, Ran, Timeline
from eqsat.costs import Kernel, Operand
from eqsat.costs.work import METADATA, multiplications, read_bytes
from eqsat.ops.attrs import decode
from eqsat.ops.definitions import defaults_of
from eqsat.tfapi import NodeDef
from rewrites.language import DType

MOST_ADDED, MOST_MISSED = 1e-6, 0.3e-6
"""The seconds that tracing may add to one run of a kernel, and those of scheduling it."""


@dataclass(frozen=True)
class Part:
    """A kernel, with all of its runs in one request."""

    site: Site
    """Of the node that does its main work."""
    scope: Scope
    kernel: str
    fused: tuple[str, ...]
    """The user's ops that follow that node in the same kernel."""
    runs: int
    seconds: float
    operands: Operands
    """The most frequent."""
    multiplications: float
    bytes: float
    """Read and written."""

    @property
    def op(self) -> str:
        return plain_op(self.kernel)

    @property
    def dtype(self) -> DType | None:
        """Of what it reads first."""
        known = filter(None, (*self.operands.inputs, *self.operands.outputs))
        return next((x.dtype for x in known if x.dtype != "resource"), None)

    @property
    def precision(self) -> str:
        """In which it multiplies."""
        dtypes = (x.dtype for x in self.operands.outputs if x.dtype and x.dtype.is_numeric)
        return "int8" if "Quantized" in self.op else next(dtypes, "float32")


@dataclass(frozen=True)
class Breakdown:
    parts: Sequence[Part]
    """The dearest first."""
    call: float
    """The seconds of handing the request to the runtime."""
    traced: float
    """What all of that added up to under tracing."""
    notes: Sequence[str] = ()

    @property
    def latency(self) -> float:
        return self.call + sum(part.seconds for part in self.parts)

    def scaled_to(self, latency: float) -> "Breakdown":
        factor = latency / self.latency
        parts = [replace(part, seconds=part.seconds * factor) for part in self.parts]
        return replace(self, parts=parts, call=self.call * factor)


def breakdown_of(timeline: Timeline, sites: Sites, idle: float, least: float) -> Breakdown:
    """As on a quiet machine: `least` is the quickest untraced call, `idle` one of no kernel."""
    kernels, ran = timeline.kernels, {kernel.site.value for kernel in timeline.kernels}
    call, traced = min(idle, least / 2), [kernel.seconds for kernel in kernels]
    times = untraced(traced, [kernel.runs for kernel in kernels], least - call) if kernels else []
    parts = []
    for kernel, seconds in zip(kernels, times, strict=True):
        op = plain_op(kernel.kernel)
        first, *rest = sites.fused(kernel.site, op, ran)
        fused = tuple(node.op for node in map(sites.node, rest) if node)
        usual = max(kernel.operands, key=kernel.operands.__getitem__, default=Operands((), ()))
        work = _work(kernel, op, sites.node(first))
        scope = scope_of(sites.scoped(first))
        parts.append(Part(first, scope, kernel.kernel, fused, kernel.runs, seconds, usual, *work))
    return Breakdown(sorted(parts, key=lambda part: -part.seconds), call, call + sum(traced))


def untraced(traced: Sequence[float], runs: Sequence[int], total: float) -> list[float]:
    """The times of kernels that take no more than `total` together when nothing traces them.

    Tracing slows each run by about the same, and misses the scheduling between them. So the
    difference goes to the runs equally, as far as that is plausible, and not in proportion.
    """
    times, counts = np.array(traced), np.array(runs)
    each = np.clip((total - times.sum()) / counts.sum(), -MOST_ADDED, MOST_MISSED)
    times = np.maximum(times + each * counts, times / 2)
    return (times * min(total / times.sum(), 1)).tolist()


def _work(ran: Ran, op: str, node: NodeDef | None) -> tuple[float, float]:
    """The multiplications and the bytes of all its runs, as far as the trace shows them."""
    if op in METADATA:
        return 0, 0
    op = op.replace("Quantized", "").replace("DepthwiseConv2D", "DepthwiseConv2dNative")
    written = {name: node.attr[name] for name in node.attr if name != "value"} if node else {}
    attrs = {name: decode(value) for name, value in (defaults_of(op) | written).items()}
    products = moved = 0.0
    for (inputs, outputs), runs in ran.operands.items():
        known = tuple(x or Operand(None, (), False, None) for x in inputs)
        kernel = Kernel(op, attrs, known, outputs, "")
        moved += runs * (read_bytes(kernel) + sum(out.bytes for out in outputs))
        try:
            products += runs * multiplications(kernel) * all(inputs[:2])
        except KeyError:  # The runtime has made the node, with attributes that nobody knows.
            continue
    scale = ran.runs / max(ran.operands.total(), 1)
    return products * scale, moved * scale
