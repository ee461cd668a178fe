"""The files of one command: nothing that it reads is written, and no two outputs collide.

Whoever reads or will write a path says so here. Within `guarded`, a clash is then an error at
once, whichever of the two came first.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from eqsat.errors import InputError

SOURCE, RESULT, REPORT = "the source", "the result", "the report"
REFERENCE = "the reference"
DEBUG_GRAPHS = "graph*-priority*.pb"
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
KERAS_PARTS = ("config.json", "metadata.json", "model.weights.h5")
CHECKPOINT_SUFFIX = r"\.(index|meta|data-\d+-of-\d+)$"


@dataclass
class _Claims:
    """Files and folders, each with words for it."""

    places: dict[object, str] = field(default_factory=dict)
    """By real path, and by inode, which is all that hard links have in common."""
    holders: dict[Path, str] = field(default_factory=dict)
    """The folders that hold a place, or a link on the way to one."""

    def add(self, path: Path, what: str) -> None:
        real = real_path(path)
        for key in _identities(real):
            self.places.setdefault(key, what)
        links = [step for step in (path, *path.parents) if os.path.islink(step)]  # noqa: PTH114
        for step in (real, *(real_path(link.parent) / link.name for link in links)):
            for folder in step.parents:
                self.holders.setdefault(folder, what)

    def check(self, target: Path, *, may_lie_within: bool = False) -> None:
        """Raise if writing the target would change one of them."""
        real = real_path(target)
        same = (self.places[key] for key in _identities(real) if key in self.places)
        if what := next(same, None) or self.holders.get(real):
            raise InputError(f"cannot write {target}: that would replace {what}")
        for folder in () if may_lie_within else real.parents:
            if folder in self.places:
                raise InputError(f"cannot write {target}: it lies inside {self.places[folder]}")


@dataclass
class Ledger:
    read: _Claims = field(default_factory=_Claims)
    written: _Claims = field(default_factory=_Claims)
    inputs: set[Path] = field(default_factory=set)
    outputs: dict[tuple[Path, str], Path] = field(default_factory=dict)
    """As the user spelled them, by real path and role."""


_current: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def guarded(ledger: Ledger | None = None) -> Iterator[Ledger]:
    """The span of a command. One that runs within another shares its ledger."""
    ledger = ledger or _ledger()
    token = _current.set(ledger)
    try:
        yield ledger
    finally:
        _current.reset(token)


def reads(path: Path, what: str) -> None:
    ledger = _current.get()
    if ledger and path not in ledger.inputs:
        ledger.inputs.add(path)
        ledger.read.add(path, f"{what} ({path})")
        if os.path.isdir(path):  # noqa: PTH112, as pathlib raises where it may not look.
            for file in path.rglob("*"):  # It may be a link, as in a download cache.
                ledger.read.add(file, f"a file of {what} ({path})")
        for target in ledger.outputs.values():
            ledger.read.check(target)


def will_write(path: Path, what: str, *, is_last: bool = False) -> None:
    """An output that `is_last` may go into an earlier one's folder, which is in place by then."""
    ledger = _ledger()
    if (real_path(path), what) in ledger.outputs:
        return
    ledger.read.check(path)
    ledger.written.check(path, may_lie_within=is_last)
    ledger.outputs[real_path(path), what] = path
    if is_last:
        ledger.written.places[real_path(path)] = f"{what} ({path})"
    else:
        ledger.written.add(path, f"{what} ({path})")


def check_unread(path: Path) -> None:
    _ledger().read.check(path)


def reads_checkpoint(path: Path) -> None:
    """From its prefix, one of its files, or a folder, which may hold other things too."""
    prefix = Path(re.sub(CHECKPOINT_SUFFIX, "", str(path)))
    folder, stem = (path, ".*") if path.is_dir() else (prefix.parent, re.escape(prefix.name))
    own = re.compile(stem + CHECKPOINT_SUFFIX)
    files = [file for file in folder.glob("*") if own.match(file.name)]
    for file in (path / "checkpoint" if path.is_dir() else prefix, *sorted(files)):
        reads(file, "the checkpoint")


def reads_layers(modules: Iterable[Any]) -> None:
    for module in modules:
        if file := module if isinstance(module, Path) else getattr(module, "__file__", None):
            reads(Path(file), "a file of custom layers")


def reads_requests(settings: dict[str, Any]) -> None:
    for name in ("example_inputs", "calibration"):
        patterns = (given for given in settings.get(name, ()) if isinstance(given, Path))
        for path in (path for pattern in patterns for path in matching(pattern)):
            reads(path, f"the {name.replace('_', ' ')}")


def matching(pattern: Path) -> list[Path]:
    """The path if there is such a one, or else what its wildcards match."""
    if os.path.lexists(pattern):
        return [pattern]
    if found := sorted(glob.glob(str(pattern), recursive=True)):  # noqa: PTH207
        return [*map(Path, found)]
    raise InputError(f"{pattern}: there is no such file or folder")


def files_in(path: Path) -> list[Path]:
    """A file itself, or those of a folder that are not hidden, as macOS's `._*` are."""
    return sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path]


def uses_settings(settings: dict[str, Any]) -> None:
    """Enter the files that the keywords of an optimization name."""
    for rule in _flat(settings.get("rules", ())):
        file = getattr(rule, "__file__", None) if isinstance(rule, ModuleType) else rule
        if isinstance(file, str | os.PathLike):
            reads(Path(file), "a file of rules")
    for library in settings.get("op_libraries", ()):
        reads(library, "an op library")
    reads_layers(settings.get("custom_layers", ()))
    reads_requests(settings)
    if isinstance(metric := settings.get("metric"), Path):
        reads(metric, "the metric")
    if checkpoint := settings.get("checkpoint"):
        reads_checkpoint(checkpoint)
    if profile := settings.get("profile"):
        (will_write if settings.get("tune") else reads)(profile, "the profile")
    if log := settings.get("log_file"):
        will_write(log, "the log")
    if debug := settings.get("debug"):
        named = [real for real, _ in _ledger().outputs if real.parent == real_path(debug)]
        graphs = [real for real in named if real.match(DEBUG_GRAPHS)]
        for graph in (debug / DEBUG_GRAPHS, *graphs, *debug.glob(DEBUG_GRAPHS)):
            will_write(graph, "a graph for debugging")


def _ledger() -> Ledger:
    return _current.get() or Ledger()


def _flat(values: Any) -> list[Any]:
    is_many = isinstance(values, list | tuple)
    return [item for value in values for item in _flat(value)] if is_many else [values]


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _identities(real: Path) -> Iterator[object]:
    yield real
    with suppress(OSError):
        status = real.stat()
        # Some network file systems number nothing, and a deleted file's number is used again.
        if status.st_ino:
            yield status.st_dev, status.st_ino, 0 if real.is_dir() else status.st_mtime_ns
