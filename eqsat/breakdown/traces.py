"""The kernels of traced calls, each with its own time, so that none is counted twice."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from eqsat.breakdown.sites import Site, Sites
from eqsat.costs import Operand
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import dtype_named
from eqsat.tfapi.runtime import Trace
from rewrites.ops import names

MOST_STEPS = 2**20
"""TensorFlow records no more of one call."""
MOST_SHAPES = 200_000
"""For so many steps the operands are read. Later rounds of a loop are taken to be like those."""

_NO_KERNELS = names("Const HostConst NoOp _Arg _Retval _DeviceArg _DeviceRetval")
"""An untraced call only hands their tensors on."""


class Operands(NamedTuple):
    inputs: tuple[Operand | None, ...]
    """None where the trace does not tell."""
    outputs: tuple[Operand, ...]


@dataclass
class Ran:
    """A kernel in one request."""

    site: Site
    kernel: str
    runs: int = 0
    seconds: float = 0.0
    operands: Counter[Operands] = field(default_factory=Counter)


class Timeline(NamedTuple):
    kernels: list[Ran]
    is_cut: bool
    """The call had more steps than were recorded."""


def timeline_of(traces: Sequence[Trace], sites: Sites) -> Timeline:
    """The kernels of the first trace, with their least times in all: a busy machine only adds."""
    first, *others = (_read(trace, sites, is_detailed=not at) for at, trace in enumerate(traces))
    times = defaultdict(list)
    for timeline in (first, *others):
        for ran in timeline.kernels:
            times[ran.site, ran.kernel].append(ran.seconds / ran.runs)
    for ran in first.kernels:
        ran.seconds = ran.runs * min(times[ran.site, ran.kernel])
    return first


def _read(trace: Trace, sites: Sites, *, is_detailed: bool) -> Timeline:
    steps, find = trace.steps, cache(sites.find)
    kernels: dict[tuple[Site, str], Ran] = {}
    tensors: dict[Edge, Operand] = {}
    under_way: list[tuple[int, Site]] = []
    spans: list[tuple[Ran, int, int]] = []
    for at, step in enumerate(steps):
        kernel, _, inputs = step.timeline_label.rpartition(" = ")[2].partition("(")
        operands = _operands(step, inputs, tensors) if is_detailed and at < MOST_SHAPES else None
        if kernel in _NO_KERNELS:
            continue
        began = step.all_start_nanos
        start, end = began + step.op_start_rel_nanos, began + step.op_end_rel_nanos
        under_way = under_way and [call for call in under_way if call[0] > start]
        site = find(step.node_name, tuple(call[1] for call in under_way))
        if sites.callees(site.value):
            under_way.append((end, site))
        ran = kernels.get((site, kernel)) or kernels.setdefault((site, kernel), Ran(site, kernel))
        ran.runs += 1
        if operands:
            ran.operands[operands] += 1
        spans.append((ran, start, end))
    # A call whose body is in the trace only waits for it.
    opened = {site.calls[: at + 1] for site, _ in kernels for at in range(len(site.calls))}
    own = {
        id(ran): ran
        for (site, _), ran in kernels.items()
        if (*site.calls, site.value) not in opened
    }
    spans = [span for span in spans if id(span[0]) in own]
    for (ran, *_), nanoseconds in zip(spans, shared([span[1:] for span in spans]), strict=True):
        ran.seconds += nanoseconds / 1e9
    return Timeline([*own.values()], len(steps) >= MOST_STEPS)


def shared(spans: Sequence[tuple[int, int]]) -> list[float]:
    """The length of each, where those that overlap share that time equally."""
    moments, places = np.unique(np.array(spans, np.int64).ravel(), return_inverse=True)
    starts, ends = places.reshape(-1, 2).T
    begun, ended = (np.bincount(edge, minlength=len(moments)).cumsum() for edge in (starts, ends))
    clock = np.cumsum([0, *(np.diff(moments) / np.maximum(begun - ended, 1)[:-1])])
    return (clock[ends] - clock[starts]).tolist()


def _operands(step: Any, inputs: str, tensors: dict[Edge, Operand]) -> Operands:
    """A step lists its outputs, but only names its inputs: those that were last made so."""
    edges = [Edge.parse(text) for text in inputs[:-1].split(", ") if text and text[0] != "^"]
    read, written = tuple(map(tensors.get, edges)), []
    for output in step.output:
        tensor = output.tensor_description
        shape = tuple(dim.size for dim in tensor.shape.dim)
        written.append(Operand(dtype_named(tensor.dtype), shape, False, None))
        tensors[Edge(step.node_name, output.slot)] = written[-1]
    return Operands(read, tuple(written))
