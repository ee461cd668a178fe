"""file → graph → lift → saturate → extract → emit → verify → file."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from eqsat.attempts import optimized_model, rarely_collecting
from eqsat.errors import InputError, VerificationError
from eqsat.files import (
    Model,
    check_target,
    naming,
    read_keras_object,
    read_model,
    using_layers,
    write_model,
)
from eqsat.files.keras.stored import is_meant_for_keras
from eqsat.forks import fork_safe
from eqsat.graphs.validate import validate
from eqsat.logs import logging_to
from eqsat.models import load_op_libraries
from eqsat.options import Options
from eqsat.paths import REPORT, RESULT, Ledger, guarded, uses_settings, will_write
from eqsat.reports.data import report_data
from eqsat.reports.page import notebook_html
from eqsat.reports.report import Report
from eqsat.reports.write import write_report
from eqsat.resources import naming_shortages
from eqsat.tfapi import GraphDef
from eqsat.tfapi.keras import package_of


@dataclass(frozen=True, repr=False)
class Result:
    graph_def: GraphDef
    report: Report
    notes: tuple[str, ...] = ()
    """What a SavedModel has lost or had to change: methods, attributes, warm-up requests."""
    _files: Ledger | None = field(default=None, compare=False)
    """What the optimization has read, which its report must not replace."""
    _model: Model | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return repr(self.report).replace("Report", "Result", 1)

    def _repr_html_(self) -> str:
        return notebook_html(report_data(self.report))

    @naming_shortages()
    def save(self, target: str | PathLike[str], *, force: bool = False) -> None:
        """Write the optimized model, as `optimize_file` does."""
        with guarded(self._files):
            will_write(Path(target), RESULT)
            write_model(self._model or Model(self.graph_def), Path(target), force=force)

    @naming_shortages()
    def write_report(self, path: str | PathLike[str]) -> None:
        """Write a page or its data, as the name ends in .html or .json."""
        with guarded(self._files):
            will_write(Path(path), REPORT, is_last=True)
            write_report(report_data(self.report), Path(path))


@fork_safe
def optimize(graph_def: Any, **settings: Any) -> Result:
    """Optimize a GraphDef or a Keras model, which is left as it is.

    The settings are the fields of `Options`.
    """
    options = Options.of(**settings)
    is_keras_file = isinstance(graph_def, str | PathLike) and is_meant_for_keras(Path(graph_def))
    if not (isinstance(graph_def, GraphDef) or package_of(graph_def) or is_keras_file):
        raise InputError(
            f"a GraphDef is needed, or a Keras model, not a {type(graph_def).__name__}"
        )
    return _optimize(graph_def, None, options)


@fork_safe
def optimize_file(source: Any, target: str | PathLike[str] | None, /, **settings: Any) -> Result:
    """Optimize a model on disk or a Keras model, and write the result, if there is a target."""
    if not (isinstance(source, str | PathLike) or package_of(source)):
        raise InputError(f"a path is needed, or a Keras model, not a {type(source).__name__}")
    return _optimize(source, None if target is None else Path(target), Options.of(**settings))


def _optimize(source: Any, target: Path | None, options: Options) -> Result:
    with guarded() as files:
        model = _read(source, options)
        if target:
            will_write(target, RESULT)
        uses_settings(vars(options))
        if target:
            check_target(model, target, force=options.force)
        name = str(source) if isinstance(source, str | PathLike) else model.name
        try:
            with logging_to(options.log_file), naming(model):
                optimized, report = optimized_model(model, options)
        except (InputError, VerificationError) as error:
            if name is None or str(error).startswith((name, model.name or name)):
                raise
            raise type(error)(f"{name}: {error}") from None
        if target:
            write_model(optimized, target, force=options.force)
    report = replace(report, source=model.name)
    return Result(optimized.graph, report, optimized.notes, files, optimized)


def _read(source: Any, options: Options) -> Model:
    load_op_libraries(options.op_libraries)
    with rarely_collecting(), using_layers(options.custom_layers):
        if isinstance(source, str | PathLike):
            return read_model(Path(source), options.checkpoint)
        if isinstance(source, GraphDef):
            validate(source)
            return Model(source)
        return read_keras_object(source)
