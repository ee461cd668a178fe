"""A JSON file that lists models, each with settings of its own."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from eqsat.batch.jobs import STATE_FOLDER
from eqsat.config import Config, config_in, read_json
from eqsat.errors import InputError, suggestion

VERSION = 1
KEYS = ("version", "settings", "models")
EXAMPLE = '{"version": 1, "models": ["a.pb", {"model": "b.pb", "level": 1}]}'


@dataclass(frozen=True)
class Listed:
    """A model or a folder of models, as a user has named it."""

    path: Path
    config: Config = field(default_factory=Config)
    name: str | None = None
    """Its place in the output folder, if the user has chosen one."""
    root: Path | None = None
    """The folder whose layout is mirrored, if the path lies in it."""


def read_manifest(path: Path) -> list[Listed]:
    """Paths in the file count from its own folder."""
    return read_json(path, _entries)


def _entries(manifest: Any, folder: Path) -> list[Listed]:
    if isinstance(manifest, dict) and manifest.get("version", VERSION) != VERSION:
        raise InputError(f"version {manifest['version']!r} is not known; this is version {VERSION}")
    if not isinstance(manifest, dict) or not isinstance(manifest.get("models"), list):
        raise InputError(f"a manifest has a list of models, as in {EXAMPLE}")
    for key in manifest.keys() - KEYS:
        near = suggestion(key, KEYS) or '; settings for all models go under "settings"'
        raise InputError(f"a manifest has no key {key!r}{near}")
    shared = _config(manifest.get("settings") or {}, folder)
    entries = []
    for number, given in enumerate(manifest["models"], 1):
        try:
            entries.append(_entry(given, shared, folder))
        except InputError as error:
            raise InputError(f"model {number}: {error}") from None
    return entries


def _entry(given: Any, shared: Config, folder: Path) -> Listed:
    settings = dict(given) if isinstance(given, dict) else {"model": given}
    model, name = settings.pop("model", None), settings.pop("name", None)
    if not _is_path(model):
        raise InputError('it must be a path, or have one under "model"')
    if name is not None and not (_is_path(name) and _stays_inside(name)):
        raise InputError(f"the name must be a path within the output folder: {name!r}")
    return Listed(folder / model, shared.merged(_config(settings, folder)), name, folder)


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _stays_inside(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return bool(parts) and not Path(name).anchor and not {"..", STATE_FOLDER} & set(parts)


def _config(given: Any, folder: Path) -> Config:
    config = config_in(given, folder)
    if config.source or config.target:
        raise InputError('a manifest says "model" and "name" for input_graph and output_graph')
    return config
