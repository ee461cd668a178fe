"""Settings from a JSON file, under the names of `optimize` or those of `OptimizationPipeline`."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from eqsat.errors import InputError, suggestion
from eqsat.options import File, Many, Options, is_file_name, is_metric_name
from eqsat.paths import reads

Parsed = TypeVar("Parsed")

VERSION = 1

SYNONYMS = {
    "output_nodes": "outputs",
    "protected_nodes": "protected",
    "passes": "only",
    "add_passes": "enable",
    "remove_passes": "disable",
    "cleanup_passes": "cleanup",
}
"""The keywords of `OptimizationPipeline` for those of `optimize`."""

CLEANS_UP = "run_cleanup_between_passes"
NO_RULES = ("common_subexpression_elimination",)
DEFAULT_CLEANUP = ("constant_folding", "identity_removal")
DEFAULT_DEBUG = "eqsat-debug"

OWN_KEYS = ("version", "input_graph", "output_graph", CLEANS_UP)
PATHS = {"input_graph", "output_graph", "rules", "example_inputs", "calibration", "metric"}
PATHS |= {option.name for option in fields(Options) if option.type in (File | None, Many[File])}


@dataclass(frozen=True)
class Config:
    source: Path | None = None
    target: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """Keywords for `optimize`."""
    cleans_up: bool | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Config:
        if not isinstance(given, Mapping):
            raise InputError('the settings must be a mapping, such as {"level": 2}')
        if given.get("version", VERSION) != VERSION:
            raise InputError(
                f"version {given['version']!r} is not known; only the number {VERSION} is"
            )
        settings = _respelled(given)
        _, source, target, cleans_up = (settings.pop(key, None) for key in OWN_KEYS)
        options = Options.of(**settings)
        checked = {name: getattr(options, name) for name in settings}
        return cls(_path("input_graph", source), _path("output_graph", target), checked, cleans_up)

    def merged(self, winner: Config) -> Config:
        """A list of the winner replaces this one's; mappings are joined."""
        settings = self.settings | winner.settings
        for name, value in winner.settings.items():
            if isinstance(value, Mapping):
                settings[name] = {**self.settings.get(name, {}), **value}
        cleans_up = self.cleans_up if winner.cleans_up is None else winner.cleans_up
        if cleans_up is not None:
            by_default = DEFAULT_CLEANUP if settings.get("level") != 0 else ()
            settings["cleanup"] = settings.get("cleanup", by_default) if cleans_up else ()
        return Config(winner.source or self.source, winner.target or self.target, settings)


def _respelled(given: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is None. CLEANS_UP stays, since the level may be given elsewhere."""
    known = [*OWN_KEYS, *SYNONYMS, *(option.name for option in fields(Options))]
    for key in (key for key in given if key not in known):
        raise InputError(f"there is no setting {key!r}{suggestion(str(key), known)}")
    settings: dict[str, Any] = {}
    for key, value in ((key, value) for key, value in given.items() if value is not None):
        if (name := SYNONYMS.get(key, key)) in settings:
            raise InputError(f"{name} is given twice, under two of its names")
        settings[name] = NO_RULES if key == "passes" and value in ([], ()) else value
    if not isinstance(settings.get(CLEANS_UP), bool | None):
        raise InputError(f"{CLEANS_UP} must be true or false: {settings[CLEANS_UP]!r}")
    if isinstance(settings.get("debug"), bool):
        settings["debug"] = DEFAULT_DEBUG if settings["debug"] else None
    return settings


def _path(key: str, value: Any) -> Path | None:
    if not isinstance(value, str | PathLike | None):
        raise InputError(f"{key} must be a path, not {value!r}")
    return None if value is None else Path(value)


def is_path(key: str, value: Any) -> bool:
    """Whether this value of a setting names a file."""
    if key == "custom_layers":
        return is_file_name(value)
    if key == "metric" and is_metric_name(value):
        return False
    return key in PATHS and isinstance(value, str | PathLike)


def read_config(path: Path) -> Config:
    return read_json(path, config_in)


def config_in(given: Any, folder: Path) -> Config:
    """Settings from a file in this folder, from which their paths count."""

    def located(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [located(key, item) for item in value]
        return folder / value if isinstance(value, str) and is_path(key, value) else value

    if isinstance(given, Mapping):
        given = {key: located(key, value) for key, value in given.items()}
    return Config.of(given)


def read_json(path: Path, interpret: Callable[[Any, Path], Parsed]) -> Parsed:
    """What `interpret` makes of the file's content and its folder. Each error names the file."""
    reads(path, "a file of settings")
    try:
        return interpret(json.loads(path.read_bytes()), path.parent)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not JSON: {error}") from None
