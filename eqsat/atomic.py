"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eqsat.errors import InputError
from eqsat.paths import check_unread, real_path
from eqsat.scratch import Scratch


@contextmanager
def atomic_path(target: Path, workshop: Path | None = None) -> Iterator[Path]:
    """A path at which to make a file or a folder, which replaces `target` if the block ends well.

    Until then it lies in a hidden folder `.eqsat-*.partial` beside the target, or in the
    `workshop`, a folder on the same file system. What is replaced hands on its mode.
    """
    check_unread(target)
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise InputError(f"cannot write {target}: it is not a regular file")
        real = real_path(target)
        workshop = workshop or real.parent
        workshop.mkdir(parents=True, exist_ok=True)
        with Scratch(".eqsat-", ".partial", workshop) as scratch:
            staged = Path(scratch, f"new{target.suffix}")
            yield staged
            real.parent.mkdir(parents=True, exist_ok=True)
            made = [staged, *staged.rglob("*")]
            for file in filter(Path.is_file, made):
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
            for new in reversed(made):
                old = real / new.relative_to(staged)
                if old.exists() and old.is_dir() == new.is_dir():
                    shutil.copymode(old, new)
            if staged.is_dir() and real.exists():
                _swap(staged, real, aside=scratch.with_suffix(".old"))
            else:
                staged.replace(real)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from None


def _swap(staged: Path, target: Path, aside: Path) -> None:
    """A rename cannot put a folder in the place of anything but an empty one.

    The old one waits outside the scratch folder, so that no kill loses both.
    """
    try:
        target.rename(aside)
        staged.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
    with suppress(OSError):  # The result is in place, whoever owns the old one.
        aside.chmod(0o700)  # A folder must be writable to move.
        aside.rename(staged)
