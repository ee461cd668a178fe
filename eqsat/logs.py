"""Keeping the log of a run in a file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eqsat.errors import InputError


@contextmanager
def logging_to(path: Path | None, logger: str = "eqsat") -> Iterator[None]:
    """Append progress and warnings to the file, whatever else the logger does."""
    if path is None:
        yield
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = logging.FileHandler(path, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        handler.close()
