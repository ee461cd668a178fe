"""The list of commands, and the options that come before any of them."""

from importlib.metadata import version
from typing import Annotated

import typer

from eqsat.cli import batch, bench, check, demo, explain, inspect, optimize, profile, rules
from eqsat.cli.terminal import start_logging

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"eqsat {version('eqsat')}")
        raise typer.Exit


@app.callback()
def eqsat(
    verbose: Annotated[
        int, typer.Option("--verbose", "-v", count=True, help="Log progress; twice for details.")
    ] = 0,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Make TensorFlow models faster, offline, without changing what they compute."""
    start_logging(verbose)


app.command()(batch.batch)
app.command()(bench.bench)
app.command()(check.check)
app.command()(demo.demo)
app.command()(explain.explain)
app.command()(inspect.inspect)
app.command()(optimize.optimize)
app.command()(profile.profile)
app.add_typer(rules.commands, name="rules")
