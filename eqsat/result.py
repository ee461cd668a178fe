"""What `optimize` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from eqsat.files import Model, write_model
from eqsat.paths import RESULT, Ledger, guarded, will_write
from eqsat.reports.data import report_data
from eqsat.reports.page import notebook_html
from eqsat.reports.report import Report
from eqsat.reports.write import will_report, write_report
from eqsat.resources import naming_shortages
from eqsat.tfapi import GraphDef


@dataclass(frozen=True, repr=False)
class Result:
    graph_def: GraphDef
    report: Report
    notes: tuple[str, ...]
    """What a SavedModel has lost or had to change: methods, attributes, warm-up requests."""
    _files: Ledger = field(compare=False)
    """What the optimization has read, which its report must not replace."""
    _model: Model = field(compare=False)
    _profiled: Callable[[], dict[str, Any]] = field(compare=False)
    """Measures what a written report adds."""

    def __repr__(self) -> str:
        return repr(self.report).replace("Report", "Result", 1)

    def _repr_html_(self) -> str:
        return notebook_html(report_data(self.report))

    @naming_shortages()
    def save(self, target: str | PathLike[str], *, force: bool = False) -> None:
        """Write the optimized model, as `optimize_file` does."""
        with guarded(self._files):
            will_write(Path(target), RESULT)
            write_model(self._model, Path(target), force=force)

    @naming_shortages()
    def write_report(self, path: str | PathLike[str]) -> None:
        """Write a page or its data, as the name ends in .html or .json.

        Both models are profiled for it, which takes some seconds.
        """
        with guarded(self._files):
            will_report(Path(path))
            write_report(report_data(self.report) | self._profiled(), Path(path))
