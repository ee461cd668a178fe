"""From paths and settings to jobs."""

import pickle
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from eqsat.batch.jobs import STATE_FOLDER, Job, Limits
from eqsat.batch.layout import Placed, absolute, lay_out
from eqsat.config import Config, is_path
from eqsat.errors import InputError
from eqsat.given import LIMITS
from eqsat.paths import RESULT, SOURCE, guarded, reads, uses_settings, will_write


@guarded()
def plan(paths: Sequence[Path], output: Path, config: Config, limits: Limits) -> list[Job]:
    """The settings of `config` win over those in a manifest."""
    output, batch = absolute(output), uuid.uuid4().hex
    import_path = tuple(str(absolute(folder)) for folder in sys.path)
    shared: dict[bytes, bytes] = {}  # Example inputs may be large, and the same for all.
    jobs = []
    models = lay_out(paths, output)
    merged = (model.config.merged(config).settings for model in models)
    chosen = [{name: _anchored(name, value) for name, value in each.items()} for each in merged]
    _enter_files(models, chosen, output)
    for model, settings in zip(models, chosen, strict=True):
        try:
            pickled = cloudpickle.dumps(settings)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"the settings cannot be sent to a worker: {error}") from None
        layers = map(str, settings.get("custom_layers", ()))
        job = Job(
            batch=batch,
            source=model.source,
            output=output,
            name=model.name.as_posix(),
            settings=shared.setdefault(pickled, pickled),
            import_path=import_path,
            extensions=(*settings.get("op_libraries", ()), *layers),
            is_tuned=settings.get("tune", False),
            limits=limits,
        )
        jobs.append(job)
    return jobs


def _enter_files(models: Sequence[Placed], chosen: Sequence[dict[str, Any]], output: Path) -> None:
    """Here, since a worker sees only its own model, and writes that under another name."""
    for model in models:
        reads(model.source, SOURCE)
    for model, settings in zip(models, chosen, strict=True):
        debug = settings.get("debug")
        uses_settings(settings | {"debug": debug and debug / model.name})
    for model in models:
        will_write(output / model.name, RESULT)
    will_write(output / STATE_FOLDER, "the records of the batch")


def _anchored(name: str, value: Any) -> Any:
    """A worker on a cluster has another working directory."""
    if name in LIMITS:  # A request in memory holds no paths.
        return tuple(absolute(item) if isinstance(item, Path) else item for item in value)
    if isinstance(value, tuple | list):
        return tuple(_anchored(name, item) for item in value)
    return absolute(value) if is_path(name, value) else value
