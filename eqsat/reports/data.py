"""A report as plain JSON data, from which its page is made too. docs/reports.md has the format."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

from eqsat.graphs.runs import GraphRuns
from eqsat.reports.pictures import picture_of
from eqsat.reports.regions import Region, regions_of
from eqsat.reports.report import Census, Report

FORMAT_VERSION = 1

MAX_CHANGES, MAX_PLACES = 40, 20


def report_data(report: Report, *, with_regions: bool = True) -> dict[str, Any]:
    """Finding the changed regions takes long in a large graph, and a summary does not show them."""
    changes, request = _changes(report) if with_regions else [], report.request
    return {
        "version": FORMAT_VERSION,
        "kind": "model",
        "source": report.source,
        "level": report.level,
        "objective": report.objective,
        "seconds": report.seconds,
        "verified": report.verified,
        "verdict": None if report.verdict is None else report.verdict.to_dict(),
        "misserved": [finding.to_dict() for finding in report.misserved],
        "before": _census(report.before),
        "after": _census(report.after),
        "request": {
            "signature": request.signature,
            "before": {"nodes": sum(request.before.values()), "ops": request.before},
            "after": {"nodes": sum(request.after.values()), "ops": request.after},
        },
        "speed": report.speed and asdict(report.speed),
        "cost": report.cost and asdict(report.cost),
        "latency": report.latency and asdict(report.latency),
        "footprint": report.footprint and asdict(report.footprint),
        "tuning": report.tuning and asdict(report.tuning),
        "rules": _rules(report, changes),
        "stop_reason": report.stop_reason,
        "parts": list(map(_part, report.parts)),
        "regions": sum(map(len, changes)),
        "changes": list(map(_change, changes[:MAX_CHANGES])),
        "sinks": list(report.sinks),
        "backed_off": report.backed_off,
        "faults": report.faults,
        "left_out": list(report.left_out),
        "forbidden_left": list(report.forbidden_left),
        "notes": list(report.notes),
        "request_notes": list(report.request_notes),
        "unused_rules": report.unused_rules,
        "lacking_ops": report.lacking_ops,
        "profile": None,
        "not_profiled": None,
        "target": report.target,
        "needs": list(map(asdict, report.needs)),
        "worth": report.worth and asdict(report.worth),
        "precision": report.precision and report.precision.to_dict(),
    }


def _census(census: Census) -> dict[str, Any]:
    return {"nodes": census.nodes, "bytes": census.bytes, "ops": census.ops}


def _rules(report: Report, changes: list[list[Region]]) -> list[dict[str, Any]]:
    """Every rule that found something, the most used first."""
    used = Counter(report.rules)
    found = sum((Counter(run.fired) for run in report.runs), Counter[str]())
    made = Counter(rule for run in report.runs for rule in run.made_by.values())
    regions = Counter(rule for alike in changes for region in alike for rule in region.rules)
    return [
        {"name": n, "used": used[n], "found": found[n], "made": made[n], "regions": regions[n]}
        for n in sorted(found, key=lambda name: (-used[name], -found[name], name))
    ]


def _part(part: GraphRuns) -> dict[str, Any]:
    return {
        "kind": part.origin.kind,
        "name": part.origin.name,
        "cost": asdict(part.cost),
        "runs": [{"growth": run.growth, "stop_reason": run.stop_reason} for run in part.runs],
    }


def _changes(report: Report) -> list[list[Region]]:
    """Regions in which the same rules put the same ops for the same ops; the most nodes first."""
    alike = defaultdict(list)
    for run in report.runs:
        for region in regions_of(run.outline):
            alike[frozenset(region.rules), region.before.ops, region.after.ops].append(region)
    weights = {key: len(regions) * (len(key[1]) + len(key[2])) for key, regions in alike.items()}
    return [alike[key] for key in sorted(alike, key=lambda key: -weights[key])]


def _change(alike: list[Region]) -> dict[str, Any]:
    return {
        "count": len(alike),
        "places": [region.name for region in alike[:MAX_PLACES]],
        "rules": list(alike[0].rules),
        "before": asdict(picture_of(alike[0].before)),
        "after": asdict(picture_of(alike[0].after)),
    }
