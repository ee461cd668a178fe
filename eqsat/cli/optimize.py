"""`eqsat optimize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from eqsat.cli.flags import with_settings
from eqsat.cli.summary import print_summary
from eqsat.cli.terminal import say, working
from eqsat.errors import InputError
from eqsat.reports.write import will_report
from eqsat.startup import load_tensorflow

ReportFlag = Annotated[
    Path | None,
    typer.Option("--report", help="Write a page (.html) or its data (.json).", metavar="FILE"),
]


@with_settings()
def optimize(
    model: Annotated[
        Path | None, typer.Argument(help="A graph file, a SavedModel or a Keras file.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .pb or .pbtxt file, or a folder.")
    ] = None,
    report: ReportFlag = None,
    *,
    settings: dict[str, Any],
) -> None:
    """Optimize a model, check the result against it, and write the result."""
    if model is None or output is None:
        missing = "a MODEL" if model is None else "-o OUTPUT"
        raise InputError(f"{missing} is needed: eqsat optimize MODEL -o OUTPUT")
    will_report(report)
    load_tensorflow()
    from eqsat.options import Options
    from eqsat.pipeline import run

    with working("Optimizing"):
        result = run(model, output, Options.of(**settings), is_timed=True)
    print_summary(result.report)
    say(f"Wrote {output} in {result.report.seconds:.1f} s.")
    if report:
        with working("Profiling"):
            result.write_report(report)
        say(f"Wrote {report}.")
