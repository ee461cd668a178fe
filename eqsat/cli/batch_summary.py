"""A batch in the terminal: a spinner and a table for a person, plain lines for a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.filesize import decimal
from rich.table import Column, Table

from eqsat.batch.outcomes import BatchReport, Outcome
from eqsat.cli.terminal import console, errors, plain, say, working
from eqsat.errors import listed
from eqsat.reports import wording
from eqsat.reports.latency import BUSY, Speed
from eqsat.reports.precision import lines

STYLES = {"optimized": "green", "skipped": "dim", "failed": "bold red"}
WIDE = 120
"""A smaller terminal has no room for sizes and times."""


@contextmanager
def showing_progress() -> Iterator[Callable[[Outcome | None, int, int], None]]:
    def show(outcome: Outcome | None, done: int, total: int) -> None:
        if outcome and not (console.is_terminal and errors.is_terminal):
            say(f"[{done}/{total}] {_line(outcome)}")
        elif outcome and outcome.cause:
            errors.print(plain(_line(outcome), "red"))

    with working("Running the batch"):
        yield show


def print_batch(batch: BatchReport) -> None:
    if console.is_terminal:
        console.print(_table(batch))
    elif len(timed := [(m, s) for m in batch.ranked if (s := Speed.of(m.report))]) > 1:
        ranking = ", ".join(f"{model.name} {_gain(speed)}" for model, speed in timed)
        say(f"By speed-up: {ranking}")
    if any((speed := Speed.of(m.report)) and speed.remark.endswith(BUSY) for m in batch.models):
        console.print("The machine was busy: trust the speed-ups more than the times.")
    for model in batch.models:
        if model.cause:
            say(f"Failed: {model.name}: {model.cause}", "red")
        elif console.is_terminal and model.report and (warnings := _warnings(model.report)):
            say(f"{model.name}: {'; '.join(warnings)}", "yellow")
    if vain := [model.name for model in batch.models if wording.is_in_vain(model.report)]:
        say(f"Not worth deploying: {listed(vain, wording.MAX_NAMES)}", "yellow")
    counts = ", ".join(f"{count} {status}" for status, count in batch.counts.items())
    console.print(f"{counts} in {batch.seconds:.1f} s.")


def _line(model: Outcome) -> str:
    if model.report is None:
        return f"{model.status} {model.name}: {model.cause}"
    nodes, size = _changes(model.report, "->")
    facts = [f"{speed.times('->')} ({_gain(speed)})"] if (speed := Speed.of(model.report)) else []
    facts += [f"{nodes} nodes", size, f"{model.seconds:.1f} s"]
    facts += ["verified"] * model.report["verified"] + _warnings(model.report)
    return f"{model.status} {model.name}: {', '.join(facts)}"


def _table(batch: BatchReport) -> Table:
    headings = ("latency", "speed-up", "nodes", "size", "time")[: 5 if console.width >= WIDE else 3]
    figures = (Column(name, justify="right", no_wrap=True) for name in headings)
    names, statuses = Column("model", overflow="fold"), Column("status", no_wrap=True)
    table = Table(
        names, statuses, *figures, Column("verified", no_wrap=True), box=None, pad_edge=False
    )
    for model in batch.ranked:
        changes = _changes(model.report, "→") if model.report else ("", "")
        latency = (speed.times(), _gain(speed)) if (speed := Speed.of(model.report)) else ("", "")
        verified = model.report and ("yes" if model.report["verified"] else plain("NO", "yellow"))
        status = plain(model.status, STYLES[model.status])
        shown = (*latency, *changes, f"{model.seconds:.1f} s")[: len(headings)]
        table.add_row(plain(model.name), status, *shown, verified or "")
    return table


def _gain(speed: Speed) -> str:
    return f"{speed.ratio:.2f}x{'' if speed.measured else ' est.'}"


def _changes(report: dict[str, Any], arrow: str) -> tuple[str, str]:
    counts = wording.counts_of(report)
    return (
        f"{counts['before']['nodes']} {arrow} {counts['after']['nodes']}",
        f"{decimal(report['before']['bytes'])} {arrow} {decimal(report['after']['bytes'])}",
    )


def _warnings(report: dict[str, Any]) -> list[str]:
    decision = wording.decision(report, in_brief=True)
    rows = (*decision, *wording.warnings(report), *lines(report.get("precision")))
    warnings = [f"{label.lower()}: {text}" for label, text in rows]
    return warnings + [f"UNVERIFIED: {wording.verification(report)}"] * (not report["verified"])
