"""`eqsat bench`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal
from rich.table import Column, Table

from eqsat.cli.flags import FLAGS, with_settings
from eqsat.cli.terminal import console, plain, say, working
from eqsat.errors import InputError, number_of, onednn_text
from eqsat.reports.latency import Latency, duration
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from eqsat.running.footprint import Footprint
    from eqsat.tuning.throughput import Throughput

JSON_VERSION = 1
MOST_CLIENTS = 1000
"""Each is a thread."""
_CLIENTS = (
    "Measure requests a second and percentiles while so many clients call at once. "
    "--threads then defaults to all cores, as in TensorFlow Serving."
)
_SHARED = {"inputs", "outputs", "example_inputs", "batch_size", "input_shapes", "threads"}
_SHARED |= {"signatures", "tags", "allow_outside", "op_libraries", "custom_layers"}
UNUSED_FLAGS = tuple(flag.option for flag in FLAGS if flag.option not in _SHARED)


def check_seconds(seconds: float) -> None:
    if not math.isfinite(seconds):
        raise InputError(f"--seconds must be a finite number, not {seconds}")


@with_settings(without=UNUSED_FLAGS)
def bench(
    a: Annotated[Path, typer.Argument(help="The original: a graph, a SavedModel or a Keras file.")],
    b: Annotated[Path, typer.Argument(help="The model that is to stand in for it.")],
    *,
    clients: Annotated[
        int | None, typer.Option(min=1, max=MOST_CLIENTS, metavar="N", help=_CLIENTS)
    ] = None,
    sessions: Annotated[int, typer.Option(min=2, help="How often each is loaded afresh.")] = 5,
    seconds: Annotated[float, typer.Option(min=0, help="How long each session is timed.")] = 1.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    settings: dict[str, Any],
) -> None:
    """Time two models under TensorFlow's default runtime, on the CPU, and weigh their loading."""
    check_seconds(seconds)
    load_tensorflow()
    from eqsat.files import read_model
    from eqsat.options import Options
    from eqsat.resources import cores
    from eqsat.running.race import Race
    from eqsat.running.requests import with_requests
    from eqsat.tuning.bench import time_models
    from eqsat.tuning.throughput import Load, time_under_load

    options = Options.of(**{"threads": len(cores()) if clients else 1} | settings)
    with working("Timing"):
        first, second = read_model(a, options), read_model(b, options)
        options, remarks = with_requests(first, options)
        if clients:
            (found,) = time_under_load(first, [second], options, Load(clients, sessions, seconds))
            figures, show = asdict(found), partial(_show_load, a, b, found, sessions)
        else:
            race = Race(seconds, sessions)
            (latency,), (footprint,) = time_models(first, [second], options, race, weighed=True)
            figures = {**asdict(latency), "footprint": footprint and asdict(footprint)}
            show = partial(_show, a, b, latency, footprint, sessions)
    if as_json:
        print(json.dumps({"version": JSON_VERSION, **figures}, indent=2))
    else:
        show()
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
    _table(a, b, columns)
    _verdict(f"B is {latency.ratio:.2f} times as fast as A", latency, sessions)


def _show_load(a: Path, b: Path, found: Throughput, sessions: int) -> None:
    from eqsat.tuning.throughput import FOR_A_TAIL, MOST_EXACT

    services = found.before, found.after
    columns = {
        "requests/s": [_rate(service.requests_per_second) for service in services],
        "p50": [duration(service.p50) for service in services],
        "p99": [duration(service.p99) if service.p99 else "n/a" for service in services],
    }
    _table(a, b, columns)
    _verdict(f"B answers {found.ratio:.2f} times as many requests a second as A", found, sessions)
    source = number_of(found.examples, "example") if found.examples else "one generated request"
    say(
        f"{number_of(found.clients, 'client')}, {onednn_text(found.onednn)}. "
        f"Each model was timed on {found.requests:,} requests, drawn from {source}."
    )
    if found.before.p99 is None:
        pace = sum(1 / service.requests_per_second for service in services)
        enough = math.ceil(FOR_A_TAIL * pace / sessions)
        say(f"A 99th percentile takes {FOR_A_TAIL:,} requests: use --seconds {enough}.", "yellow")
    if found.busy_machine:
        say("Other programs were using the cores, so a server would do better.", "yellow")
    if max(service.requests_per_second for service in services) > MOST_EXACT:
        say(f"Above {MOST_EXACT:,} requests/s, the clients' own work lowers the rates.", "yellow")


def _table(a: Path, b: Path, columns: Mapping[str, Iterable[str]]) -> None:
    figures = (Column(name, justify="right") for name in columns)
    table = Table("", Column(overflow="fold"), *figures, box=None, pad_edge=False)
    for row in zip("AB", (plain(a), plain(b)), *columns.values(), strict=True):
        table.add_row(*row)
    console.print(table)


def _verdict(claim: str, found: Latency | Throughput, sessions: int) -> None:
    threads = number_of(found.threads, "thread")
    spread = f"{found.low:.2f} to {found.high:.2f} over {sessions} sessions, {threads}"
    is_clear = found.is_gain or found.is_loss
    verdict = "." if is_clear else ", which is within the noise."
    say(f"{claim} ({spread}){verdict}", "green" if found.is_gain else "red" if is_clear else "")


def _rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 1000 else f"{rate:#.4g}".rstrip(".")
