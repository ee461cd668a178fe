"""The --report flag."""

from pathlib import Path
from typing import Annotated

import typer

from eqsat.paths import REPORT, will_write
from eqsat.reports.write import check_path

ReportFlag = Annotated[
    Path | None,
    typer.Option("--report", help="Write a page (.html) or its data (.json).", metavar="FILE"),
]


def will_report(path: Path | None) -> None:
    """Refuse a bad path before the work is done."""
    if path:
        check_path(path)
        will_write(path, REPORT, is_last=True)
