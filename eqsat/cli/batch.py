"""`eqsat batch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from eqsat.cli.batch_summary import print_batch, showing_progress
from eqsat.cli.flags import with_settings
from eqsat.cli.reporting import ReportFlag, will_report
from eqsat.cli.terminal import errors, say
from eqsat.paths import REPORT, will_write
from eqsat.reports.write import write_report

REPORT_NAME = "eqsat-report.json"
INTERRUPTED = 130


def _option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


@with_settings(without=("force",))
def batch(
    models: Annotated[
        list[Path], typer.Argument(help="Models, folders to search, or a manifest (.json).")
    ],
    output: Annotated[
        Path, _option("--output", "-o", help="The folder for the results.", metavar="FOLDER")
    ],
    jobs: Annotated[
        int | None,
        _option("--jobs", "-j", help="Models at a time (one for each core).", metavar="N"),
    ] = None,
    timeout: Annotated[
        float | None, _option(help="Fail a model that takes longer (3600).", metavar="SECONDS")
    ] = None,
    memory_limit: Annotated[
        str | None, _option(help="Fail a model that takes more, such as 4GB.", metavar="SIZE")
    ] = None,
    scheduler: Annotated[
        str | None, _option(help="Run on the Dask cluster of this scheduler.", metavar="ADDRESS")
    ] = None,
    force: Annotated[
        bool, _option("--force", help="Skip nothing, and replace SavedModels that no batch made.")
    ] = False,
    report: ReportFlag = None,
    *,
    settings: dict[str, Any],
) -> None:
    """Optimize many models, each in a worker process, and skip those that are done."""
    from eqsat.batch.running import optimize_batch

    will_write(output / REPORT_NAME, REPORT, is_last=True)
    will_report(report)
    given = {"timeout": timeout, "force": force or None}
    settings |= {name: value for name, value in given.items() if value is not None}
    try:
        with showing_progress() as progress:
            done = optimize_batch(
                models,
                output,
                jobs=jobs,
                memory_limit=memory_limit,
                scheduler=scheduler,
                progress=progress,
                **settings,
            )
    except KeyboardInterrupt:
        errors.print("Interrupted. Run it again to resume.")
        raise typer.Exit(INTERRUPTED) from None
    print_batch(done)
    for path in filter(None, (output / REPORT_NAME, report)):
        write_report(done.to_dict(), path)
        say(f"Wrote {path}.")
    if done.failed:
        raise typer.Exit(1)
