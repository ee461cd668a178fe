"""One model, inside a worker: skip it, or optimize it and put it in its place."""

import logging
import pickle
import sys
from dataclasses import replace
from pathlib import Path

from eqsat.atomic import atomic_path
from eqsat.batch.jobs import Job, SettingsError
from eqsat.batch.outcomes import Outcome
from eqsat.batch.records import Record, content, loaded_modules, recipe_of, record_path
from eqsat.errors import EqsatError, InputError
from eqsat.files.keras.stored import is_meant_for_keras
from eqsat.isolation import progressed
from eqsat.options import Options
from eqsat.pipeline import run
from eqsat.reports.data import report_data
from eqsat.rulebook import select_rules
from eqsat.rulebook.loading import load_rules


class _Forwarding(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        progressed(record.levelno, record.getMessage())


def forward_log() -> None:
    """To the batch, which puts the model's name before each line."""
    log = logging.getLogger("eqsat")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Forwarding()], False


def perform(job: Job) -> Outcome | SettingsError:
    try:
        return _perform(job)
    except SettingsError as error:
        return error
    except EqsatError as error:
        return job.failed(str(error).removeprefix(f"{job.source}: "))
    except Exception as error:  # A model is isolated here, with the user's rules.
        return job.failed(f"{type(error).__name__}: {error}")


def _perform(job: Job) -> Outcome:
    sys.path += [folder for folder in job.import_path if folder not in sys.path]
    options = Options.of(**pickle.loads(job.settings))
    recipe, record = recipe_of(job.source, options), Record.read(job)
    if record and not options.force and record.holds(recipe, job.target):
        return Outcome(job.name, job.source, "skipped", report=record.report)
    _check_target(job, options.force)
    options = _with_rules_loaded(options)
    if options.debug:
        options = replace(options, debug=options.debug / job.name)
    with atomic_path(job.target, job.workshop) as staged:
        try:
            result = run(job.source, staged, options, is_timed=True)
        except InputError as error:
            raise InputError(str(error).replace(str(staged), str(job.target))) from None
        report = report_data(result.report)
        # Before the model, so that no kill leaves one in place that is not known to be ours.
        made = Record(
            recipe=recipe, modules=loaded_modules(), output=content(staged), report=report
        )
        made.write(job)
    return Outcome(job.name, job.source, "optimized", report=report)


def _with_rules_loaded(options: Options) -> Options:
    try:
        options = replace(options, rules=tuple(load_rules(options.rules)))
        select_rules(options)
    except InputError as error:
        raise SettingsError(str(error)) from None
    loaded_modules()  # Now, since they may be edited while the model is optimized.
    return options


def _check_target(job: Job, force: bool) -> None:
    """As `optimize` would, except that a folder which a batch has written may be replaced."""
    target = job.target
    is_folder = job.source.is_dir() or is_meant_for_keras(job.source)
    if target.is_dir() and job.source.is_file() and not is_folder:
        raise InputError(f"cannot write {target}: it is a folder, and a graph is one file")
    if Path.cwd().is_relative_to(target.resolve()):
        raise InputError(f"cannot write {target}: that would replace the working directory")
    is_in_the_way = target.is_file() or (target.is_dir() and any(target.iterdir()))
    if is_folder and is_in_the_way and not force and not record_path(job).exists():
        raise InputError(f"cannot write {target}: no batch made it; pass --force to replace it")
