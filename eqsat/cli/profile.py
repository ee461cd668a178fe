"""`eqsat profile`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from eqsat.cli.bench import UNUSED_FLAGS, check_seconds
from eqsat.cli.flags import with_settings
from eqsat.cli.terminal import console, plain, say, working
from eqsat.reports import profile as shown
from eqsat.startup import load_tensorflow


@with_settings(without=UNUSED_FLAGS)
def profile(
    model: Annotated[Path, typer.Argument(help="A graph, a SavedModel or a Keras file.")],
    result: Annotated[Path | None, typer.Argument(help="A model to show beside it.")] = None,
    *,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="The rows of each table.")] = 12,
    seconds: Annotated[float, typer.Option(min=0, help="How long calls are timed.")] = 2.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")] = False,
    settings: dict[str, Any],
) -> None:
    """Show where the time of a request goes, by op and by layer, and why."""
    check_seconds(seconds)
    load_tensorflow()
    from eqsat.breakdown.data import profile_of
    from eqsat.files import read_model
    from eqsat.options import Options
    from eqsat.running.requests import with_requests
    from eqsat.tuning.bench import subjects_of

    options, paths = Options.of(**settings), [model, *filter(None, [result])]
    with working("Profiling"):
        models = [read_model(path, options) for path in paths]
        options, remarks = with_requests(models[0], options)
        subjects = subjects_of(models[0], models[-1:], options)[: len(models)]
        data = profile_of(subjects, options, seconds)
    if as_json:
        print(json.dumps(data, indent=2))
    else:
        _show(data, paths, top)
        for remark in remarks:
            say(f"Examples: {remark}")


def _show(data: shown.Data, paths: Sequence[Path], top: int) -> None:
    labels = ["A", "B"] if len(paths) > 1 else [""]
    for label, path, model in zip(labels, paths, data["models"], strict=True):
        total = f"{shown.brief(model['latency'])} in {model['runs']:,} kernel runs"
        say(f"{label}  {path}: {total}".lstrip(), "bold")
    say(shown.conditions(data), "dim")
    for note in shown.notes(data):
        say(f"Note: {note}.", "yellow")
    whose = f" of {labels[-1]}" if labels[-1] else ""
    for table in (
        _lines("op", shown.op_lines(data, top), labels),
        _lines("layer or scope", shown.scope_lines(data, 2 * top), labels),
        _kernels(f"dearest kernels{whose}", data, -(-top // 2)),
        _findings(f"why the time{whose} stays", data),
    ):
        if table.row_count:
            console.print()
            console.print(table)


def _table(title: str, labels: Sequence[str]) -> Table:
    headings = [text for label in labels for text in (f"{label} time", "share", "runs")]
    figures = (Column(text.strip(), justify="right", no_wrap=True) for text in headings)
    return Table(
        Column(title, overflow="fold"), *figures, box=None, padding=(0, 0, 0, 2), pad_edge=False
    )


def _lines(title: str, lines: Sequence[shown.Line], labels: Sequence[str]) -> Table:
    table = _table(title, labels)
    for name, depth, cells in lines:
        table.add_row(
            Padding.indent(plain(name), depth), *(t for cell in cells for t in cell.texts)
        )
    return table


def _kernels(title: str, data: shown.Data, most: int) -> Table:
    table = _table(title, [""])
    for place, work, cell in shown.kernel_lines(data, most):
        table.add_row(Text("\n").join([plain(place), plain(f"  {work}", "dim")]), *cell.texts)
    return table


def _findings(title: str, data: shown.Data) -> Table:
    figures = (Column(name, justify="right", no_wrap=True) for name in ("share", "runs"))
    table = Table(*figures, Column(title, overflow="fold"), box=None, pad_edge=False)
    for finding in shown.findings(data):
        text = Text.assemble(plain(finding["subject"], "bold"), plain(f": {finding['text']}."))
        if finding["remedy"]:
            text = Text("\n").join([text, plain(f"Try: {finding['remedy']}.", "green")])
        table.add_row(f"{finding['share']:.0%}", f"{finding['runs']:,}", text)
    return table
