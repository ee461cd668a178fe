"""`eqsat bench`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal
from rich.table import Column, Table

from eqsat.cli.flags import FLAGS, with_settings
from eqsat.cli.terminal import console, plain, say, working
from eqsat.reports.latency import Latency, duration
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from eqsat.running.footprint import Footprint

JSON_VERSION = 1
_SHARED = {"inputs", "outputs", "example_inputs", "batch_size", "input_shapes", "threads"}
_SHARED |= {"signatures", "tags", "allow_outside", "op_libraries", "custom_layers"}


@with_settings(without=tuple(flag.option for flag in FLAGS if flag.option not in _SHARED))
def bench(
    a: Annotated[Path, typer.Argument(help="The original: a graph, a SavedModel or a Keras file.")],
    b: Annotated[Path, typer.Argument(help="The model that is to stand in for it.")],
    *,
    sessions: Annotated[int, typer.Option(min=2, help="How often each is loaded afresh.")] = 5,
    seconds: Annotated[float, typer.Option(min=0, help="How long each session is timed.")] = 1.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    settings: dict[str, Any],
) -> None:
    """Time two models under TensorFlow's default runtime, on the CPU, and weigh their loading."""
    load_tensorflow()
    from eqsat.files import read_model
    from eqsat.options import Options
    from eqsat.running.race import Race
    from eqsat.running.requests import with_requests
    from eqsat.tuning.bench import time_models

    options = Options.of(**settings)
    with working("Timing"):
        first, second = read_model(a, options), read_model(b, options)
        options, remarks = with_requests(first, options)
        race = Race(seconds, sessions)
        (latency,), (footprint,) = time_models(first, [second], options, race, weighed=True)
    if as_json:
        figures = {**asdict(latency), "footprint": footprint and asdict(footprint)}
        print(json.dumps({"version": JSON_VERSION, **figures}, indent=2))
    else:
        _show(a, b, latency, footprint, sessions)
        for remark in remarks:
            say(f"Examples: {remark}")


def _show(a: Path, b: Path, latency: Latency, footprint: Footprint | None, sessions: int) -> None:
    columns = {
        "latency": map(duration, (latency.before, latency.after)),
        "first call": map(duration, (latency.first_call_before, latency.first_call_after)),
    }
    if footprint:
        columns["load time"] = map(duration, (footprint.load_before, footprint.load_after))
        columns["memory"] = map(decimal, (footprint.memory_before, footprint.memory_after))
    figures = (Column(name, justify="right") for name in columns)
    table = Table("", Column(overflow="fold"), *figures, box=None, pad_edge=False)
    for row in zip("AB", (plain(a), plain(b)), *columns.values(), strict=True):
        table.add_row(*row)
    console.print(table)
    threads = f"{latency.threads} thread{'s' * (latency.threads > 1)}"
    spread = f"{latency.low:.2f} to {latency.high:.2f} over {sessions} sessions, {threads}"
    is_clear = latency.is_gain or latency.is_loss
    verdict = "." if is_clear else ", which is within the noise."
    style = "green" if latency.is_gain else "red" if is_clear else ""
    say(f"B is {latency.ratio:.2f} times as fast as A ({spread}){verdict}", style)
