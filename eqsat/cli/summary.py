"""A report in the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from rich import box
from rich.filesize import decimal
from rich.table import Column, Table

from eqsat.cli.terminal import console, plain
from eqsat.errors import listed
from eqsat.reports import precision, wording
from eqsat.reports.latency import duration

if TYPE_CHECKING:
    from eqsat.reports.report import Report

MAX_OPS, SIDES = 15, ("before", "after")
STYLES = {"New ops": "", "Misserved": "bold yellow"}
"""Of warnings. The others are yellow."""

Row = tuple[str, ...]
"""A label, a text, and maybe its style."""


def print_summary(report: Report) -> None:
    from eqsat.reports.data import report_data  # It imports TensorFlow.

    data = report_data(report, with_regions=False)
    console.print(_grid([*_latency(report), *_decision(data)]))
    if report.precision:
        console.print(_grid(precision.summary(report.precision)))
    console.print(_op_counts(data))
    console.print(_grid(_facts(report, data)))


def _grid(rows: Iterable[Row]) -> Table:
    grid = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text, *style in rows:
        grid.add_row(label, plain(text, *style))
    return grid


def _latency(report: Report) -> Iterator[Row]:
    if speed := report.speed:
        latency, mark = report.latency, "" if speed.measured else "about "
        style = "green" if latency and latency.is_gain else "yellow"
        yield "Latency", f"{mark}{speed.times()}, {speed.outcome}", f"bold {style}"
        yield "", speed.basis
    elif report.tuning and report.tuning.kept_original:
        yield "Latency", "unchanged, since the original was kept"
    else:
        yield "Latency", "not measured" + (f": {report.timing.remark}" if report.timing else "")
    if served := report.footprint:
        memory = f"{decimal(served.memory_before)} → {decimal(served.memory_after)}"
        yield "Memory", f"{memory} to serve, beyond TensorFlow's own"
        times = f"{duration(served.load_before)} → {duration(served.load_after)}"
        yield "Load time", f"{times}, with the first call"


def _decision(data: dict[str, Any]) -> Iterator[Row]:
    for label, rows in groupby(wording.decision(data), itemgetter(0)):
        for at, (_, text) in enumerate(rows):
            yield "" if at else label, text, "" if label == wording.NEEDS else "bold yellow"


def _op_counts(data: dict[str, Any]) -> Table:
    table = Table("ops of a request", box=box.SIMPLE, pad_edge=False)
    for side in SIDES:
        table.add_column(side, justify="right")
    rows = wording.op_rows(data)
    for op, *counts in rows[:MAX_OPS]:
        table.add_row(plain(op), *map(str, counts))
    if rest := rows[MAX_OPS:]:
        _, *columns = zip(*rest, strict=True)
        table.add_row(f"{len(rest)} other ops", *(str(sum(c)) for c in columns), style="dim")
    table.add_section()
    table.add_row("nodes", *(str(data["request"][side]["nodes"]) for side in SIDES), style="bold")
    table.add_row("size of the model", *(decimal(data[side]["bytes"]) for side in SIDES))
    return table


def _facts(report: Report, data: dict[str, Any]) -> Iterator[Row]:
    yield from wording.remarks(data)
    used = (f"{name} ({count})" for name, count in report.rules.items())
    yield "Rules", listed(used, wording.MAX_NAMES) or "none"
    yield "Stopped", report.stop_reason, "yellow" * (report.stop_reason != "saturated")
    if report.verified:
        yield "Verified", f"yes, {wording.verification(data)}", "green"
    else:
        yield "Verified", f"no, UNVERIFIED: {wording.verification(data)}", "bold yellow"
    for note in () if report.verdict is None else report.verdict.notes:
        yield "Note", note, "yellow"
    for label, text in wording.warnings(data):
        yield label, text, STYLES.get(label, "yellow")
