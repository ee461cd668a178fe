"""`eqsat batch`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from eqsat.cli.batch_summary import print_batch, showing_progress
from eqsat.cli.flags import with_settings
from eqsat.cli.optimize import ReportFlag
from eqsat.cli.terminal import errors, say
from eqsat.paths import REPORT, will_write
from eqsat.reports.write import will_report, write_report

REPORT_NAME = "eqsat-report.json"
INTERRUPTED = 130


@with_settings(without=("force",))
def batch(
    models: Annotated[
        list[Path], Argument(help="Models, folders to search, or a manifest (.json).")
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for the results.", metavar="FOLDER")
    ],
    jobs: Annotated[
        int | None,
        Option("--jobs", "-j", help="Models at a time (one for each core).", metavar="N"),
    ] = None,
    timeout: Annotated[
        float | None, Option(help="Fail a model that takes longer (3600).", metavar="SECONDS")
    ] = None,
    memory_limit: Annotated[
        str | None, Option(help="Fail a model that takes more, such as 4GB.", metavar="SIZE")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="Run on the Dask cluster of this scheduler.", metavar="ADDRESS")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Skip nothing, and replace SavedModels that no batch made.")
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
        raise Exit(INTERRUPTED) from None
    print_batch(done)
    for path in filter(None, (output / REPORT_NAME, report)):
        write_report(done.to_dict(), path)
        say(f"Wrote {path}.")
    if done.failed:
        raise Exit(1)
