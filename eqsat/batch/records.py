"""Knowing whether an output is what optimizing again would give. Times and dates play no part."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import cache
from importlib.metadata import entry_points, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import numpy as np
from pydantic import BaseModel

import extract
import rewrites
from eqsat.atomic import atomic_path
from eqsat.batch.jobs import Job
from eqsat.costs import Machine
from eqsat.files.checkpoints import find_checkpoint
from eqsat.files.keras.stored import format_of
from eqsat.given import LIMITS
from eqsat.options import Options
from eqsat.paths import files_in, matching
from eqsat.rulebook.loading import ENTRY_POINTS
from eqsat.tfapi import tf
from eqsat.tfapi.keras import PACKAGES

OWN_CODE = (Path(__file__).parents[1], *(Path(p.__path__[0]) for p in (extract, rewrites)))
INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")))
GENERATED = "__autograph_generated_file"
"""The temporary modules that TensorFlow writes as it traces a Keras model."""


class Record(BaseModel, frozen=True):
    """What a model was made from, and what came out."""

    version: Literal[1] = 1
    recipe: str
    modules: dict[str, str]
    """The digests of the user's own modules, which the rules may have imported, by path."""
    output: str
    report: dict[str, Any]

    @classmethod
    def read(cls, job: Job) -> Record | None:
        """None if there is none that can be used, so that the model is optimized again."""
        try:
            return cls.model_validate(json.loads(record_path(job).read_bytes()))
        except (OSError, ValueError):
            return None

    def write(self, job: Job) -> None:
        with atomic_path(record_path(job), job.workshop) as staged:
            staged.write_text(json.dumps(self.model_dump()), encoding="utf-8")

    def holds(self, recipe: str, target: Path) -> bool:
        files = {**self.modules, str(target): self.output}
        return recipe == self.recipe and all(content(Path(f)) == files[f] for f in files)


def record_path(job: Job) -> Path:
    return job.state / "record.json"


def recipe_of(source: Path, options: Options) -> str:
    """A digest of the model, the settings with the files that they name, and the optimizer."""
    settings = {option.name: getattr(options, option.name) for option in fields(options)}
    del settings["force"], settings["log_file"]
    settings["debug"] = str(options.debug)
    if options.tune:  # Which extends the profile with every model.
        settings["profile"] = str(options.profile)
    if options.checkpoint:
        prefix = find_checkpoint(options.checkpoint)
        files = sorted(prefix.parent.iterdir())
        settings["checkpoint"] = [f for f in files if prefix.name in (f.name, f.stem)]
    for name in LIMITS:  # Each file may be a link to anywhere.
        settings[name] = [
            [file for path in matching(given) for file in files_in(path)]
            if isinstance(given, Path)
            else given
            for given in settings[name]
        ]
    if options.lowers_precision and not options.cpu_features:
        settings["cpu"] = sorted(Machine.of(options).features)
    if format_of(source):
        settings["keras"] = {name: version(name) for name in PACKAGES if find_spec(name)}
    parts = [content(source), _optimizer(), Machine.of(options).runtime, settings]
    return _digest(json.dumps(_described(parts), sort_keys=True).encode())


def loaded_modules() -> dict[str, str]:
    """Those that are neither eqsat's nor installed, with their digests when first seen here."""
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
    known = (*INSTALLED, *map(str, OWN_CODE))
    own = (f for f in files if isinstance(f, str) and not f.startswith(known))
    return {f: _first_content(f) for f in own if not Path(f).name.startswith(GENERATED)}


def content(path: Path) -> str:
    """A digest of a file, or of the names and contents of the files in a folder."""
    if path.is_dir():
        listing = {str(file.relative_to(path)): content(file) for file in _files(path)}
        return _digest(json.dumps(listing, sort_keys=True).encode())
    if not path.is_file():
        return "missing"
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _files(top: Path) -> Iterator[Path]:
    """Links are followed only within the folder, or the one into which all of it is linked."""
    homes = {top.resolve(), *(file.resolve().parent for file in top.glob("saved_model.pb*"))}
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or not any(map(real.is_relative_to, homes)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(set(folders) - {"__pycache__"})
        files = (Path(folder, name) for name in names)
        yield from (f for f in files if f.is_file() and any(map(f.resolve().is_relative_to, homes)))


@cache
def _first_content(file: str) -> str:
    return content(Path(file))


@cache
def _optimizer() -> list[str]:
    """The built-in rules have no version but their code."""
    plugins = [f"{e.value} {e.dist and e.dist.version}" for e in entry_points(group=ENTRY_POINTS)]
    return [*map(content, OWN_CODE), tf.__version__, version("egglog"), *sorted(plugins)]


def _described(value: Any) -> Any:
    """As JSON data, with digests for files, arrays and code."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Path):
        return content(value)
    if isinstance(value, Mapping):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, _digest(value.tobytes())]
    return _digest(cloudpickle.dumps(value))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
