"""A profile as plain JSON data, from which it is shown too. docs/profiling.md has the format."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from eqsat.breakdown.causes import Causes, Finding
from eqsat.breakdown.measuring import measure
from eqsat.breakdown.parts import Breakdown, Part
from eqsat.breakdown.scopes import Item, scope_rows, share_of
from eqsat.costs import Operand
from eqsat.costs.machine import this_cpu
from eqsat.options import Options
from eqsat.progress import phases
from eqsat.running.session import Subject
from eqsat.tfapi import tf

FORMAT_VERSION = 1
CALL, UNSCOPED = "(the call)", "(no scope)"
MOST_OPERANDS = 4


@phases({"loading": 3, "tracing": 2, "reading the traces": 2})
def profile_of(
    subjects: Sequence[Subject],
    options: Options,
    seconds: float,
    *,
    latencies: Sequence[float] = (),
    most_kernels: int | None = None,
) -> dict[str, Any]:
    """Of one model, or of two with the same entries. The findings are about the last.

    The parts add up to the `latencies`, if those have been measured already.
    """
    found, last = measure(subjects, options, seconds), subjects[-1]
    limits, breakdowns = found.limits, found.breakdowns
    causes = Causes(last, last.flows[found.entry], options, limits, found.custom_ops)
    findings = [_finding(each, breakdowns[-1]) for each in causes.findings(breakdowns[-1])]
    breakdowns = [*map(Breakdown.scaled_to, breakdowns, latencies or found.latencies)]
    return {
        "version": FORMAT_VERSION,
        "signature": last.entries[found.entry].signature,
        "inputs": {key: list(value.shape) for key, value in found.feeds.items()},
        "threads": options.threads,
        "onednn": found.onednn,
        "busy": found.is_busy,
        "machine": {
            "cpu": this_cpu()[0],
            "tensorflow": tf.__version__,
            "flops": 2 * limits.multiplications,
            "bytes_per_second": limits.bytes,
        },
        "models": [_model(breakdown, most_kernels) for breakdown in breakdowns],
        "ops": _ops(breakdowns),
        "scopes": _scopes(breakdowns),
        "findings": findings,
    }


def _model(breakdown: Breakdown, most_kernels: int | None) -> dict[str, Any]:
    return {
        "latency": breakdown.latency,
        "traced": breakdown.traced,
        "runs": sum(part.runs for part in breakdown.parts),
        "notes": list(breakdown.notes),
        "kernels": list(map(_kernel, breakdown.parts[:most_kernels])),
    }


def _kernel(part: Part) -> dict[str, Any]:
    return {
        "node": part.site.name,
        "scope": "/".join(part.scope),
        "op": part.op,
        "fused": list(part.fused),
        "kernel": part.kernel,
        "seconds": part.seconds,
        "runs": part.runs,
        "inputs": _types(part.operands.inputs),
        "outputs": _types(part.operands.outputs),
        "flops": 2 * part.multiplications,
        "bytes": part.bytes,
    }


def _types(operands: Sequence[Operand | None]) -> list[str | None]:
    return [x and f"{x.dtype}{list(x.shape)}" for x in operands[:MOST_OPERANDS]]


def _ops(breakdowns: Sequence[Breakdown]) -> list[dict[str, Any]]:
    items = defaultdict(list)
    for at, breakdown in enumerate(breakdowns):
        items[CALL].append(Item((), at, breakdown.call, 0))
        for part in breakdown.parts:
            items[part.op].append(Item((), at, part.seconds, part.runs))
    latencies = [breakdown.latency for breakdown in breakdowns]
    ranked = sorted(items, key=lambda op: -share_of(items[op], latencies))
    return [{"name": op, **_sums(items[op], len(breakdowns))} for op in ranked]


def _scopes(breakdowns: Sequence[Breakdown]) -> list[dict[str, Any]]:
    items = []
    for at, breakdown in enumerate(breakdowns):
        items.append(Item((CALL,), at, breakdown.call, 0))
        for part in breakdown.parts:
            scope = part.scope or (UNSCOPED, part.site.node.rpartition("/")[2])
            items.append(Item(scope, at, part.seconds, part.runs))
    return [
        {"name": row.name, "path": "/".join(row.path), "depth": row.depth, "alike": row.alike}
        | _sums(row.items, len(breakdowns))
        for row in scope_rows(items, [breakdown.latency for breakdown in breakdowns])
    ]


def _sums(items: Iterable[Item], models: int) -> dict[str, Any]:
    seconds, runs = [0.0] * models, [0] * models
    for item in items:
        seconds[item.model] += item.seconds
        runs[item.model] += item.runs
    return {"seconds": seconds, "runs": runs}


def _finding(finding: Finding, breakdown: Breakdown) -> dict[str, Any]:
    return {
        "cause": finding.cause,
        "subject": finding.subject,
        "share": sum(part.seconds for part in finding.parts) / breakdown.latency,
        "runs": sum(part.runs for part in finding.parts),
        "node": finding.parts[0].site.name,
        "text": finding.text,
        "remedy": finding.remedy,
    }
