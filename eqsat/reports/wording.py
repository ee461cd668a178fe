"""What the terminal and the page both say of a report's data.

That of an early release lacks some keys, which are therefore read with `get`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from eqsat.errors import listed
from eqsat.reports.latency import Latency, Speed

MAX_NAMES = 12
NEEDS = "Server needs"


def counts_of(report: Mapping[str, Any]) -> Mapping[str, Any]:
    """With `before` and `after`. An early report has only those of the whole file."""
    return report.get("request", report)


def rank(report: Mapping[str, Any] | None) -> tuple[int, float]:
    """The greatest gain first; but an estimate does not compete with a measurement."""
    if speed := Speed.of(report):
        return not speed.measured, -speed.ratio
    return 2, not report


def op_rows(report: Mapping[str, Any]) -> list[tuple[str, int, int]]:
    """Each op with its counts before and after. Those that have changed most come first."""
    before, after = (counts_of(report)[side]["ops"] for side in ("before", "after"))
    rows = [(op, before.get(op, 0), after.get(op, 0)) for op in before | after]
    return sorted(rows, key=lambda row: (-abs(row[1] - row[2]), -row[1], row[0]))


def verification(report: Mapping[str, Any]) -> str:
    """How the result was verified, or why it was not."""
    return report["verdict"]["reason"] if report["verdict"] else "verification was switched off"


def remarks(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Labels and texts for what the figures refer to."""
    if signature := counts_of(report).get("signature"):
        yield "Request", f"one call of {signature}"
    yield from (("Examples", note) for note in report.get("request_notes", ()))
    if report["sinks"]:
        sinks = listed(report["sinks"], MAX_NAMES)
        yield "Outputs", f"{sinks} (none were named; nothing reads these)"
    if tuning := report["tuning"]:
        kernels = f"{tuning['measured']} of {tuning['kernels']} kernels measured"
        yield "Tuned", f"{kernels}; {tuning['outcome']}"
        if tuning["latency"] and tuning["kept_original"]:
            yield "Best form", str(Latency(**tuning["latency"]))


def decision(report: Mapping[str, Any], *, in_brief: bool = False) -> Iterator[tuple[str, str]]:
    """Labels and texts for whether to deploy the result, and on what.

    In brief, it leaves out the release and the CPU, unless the original did with less.
    """
    if worth := report.get("worth"):
        verdict = "NOT WORTH IT" if is_in_vain(report) else "not for its speed"
        yield "Deploying", f"{verdict}: {worth['reason']}"
    for need in report.get("needs", ()):
        if need["is_new"] or need["kind"] in ("xla", "library") or not in_brief:
            yield NEEDS, need["text"]
    if "needs" not in report and report.get("precision"):
        yield from ((NEEDS, text) for text in report["precision"]["needs"])


def is_in_vain(report: Mapping[str, Any] | None) -> bool:
    """Whether deploying the result is not worth it."""
    return bool(report and report.get("worth") and not report["worth"]["has_merit"])


def warnings(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Labels and texts for what to know before deploying the result."""
    for label, key, why in (
        ("Backed off", "backed_off", "grew the e-graph too much"),
        ("Left out", "left_out", "changed the results"),
        ("Forbidden", "forbidden_left", "left in the graph"),
    ):
        if report[key]:
            yield label, f"{listed(report[key], MAX_NAMES)} ({why})"
    yield from (("Failed rule", f"{name} {cause}") for name, cause in report["faults"].items())
    for reason, rules in _by_value(report.get("unused_rules", {})).items():
        yield "Not used", f"{', '.join(rules)}: {reason}"
    lacking = {tool: ", ".join(ops) for tool, ops in report.get("lacking_ops", {}).items()}
    for ops, tools in _by_value(lacking).items():
        lack = f"{', '.join(tools)} cannot take {ops}, which the result has gained"
        advice = f"to convert it, optimize with --target {' or '.join(tools)}"
        yield "New ops", lack if report.get("target") in tools else f"{lack}; {advice}"
    yield from (("Note", note) for note in report.get("notes", ()))
    yield from (("Misserved", finding["message"]) for finding in report.get("misserved", ()))


def _by_value(texts: Mapping[str, str]) -> dict[str, list[str]]:
    """So that names with the same text share a line."""
    names: dict[str, list[str]] = {}
    for name, text in texts.items():
        names.setdefault(text, []).append(name)
    return names
