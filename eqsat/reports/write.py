"""Writing the data of a model's report, or of a batch's, to a file."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from eqsat.atomic import atomic_path
from eqsat.errors import InputError
from eqsat.paths import REPORT, will_write
from eqsat.reports.page import page_html

FORMATS: dict[str, Callable[[dict[str, Any]], str]] = {
    ".html": page_html,
    ".json": lambda data: json.dumps(data, indent=1) + "\n",
}


def _check_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the name of a report ends in {' or '.join(FORMATS)}")
    if os.path.isdir(path):  # noqa: PTH112, as pathlib raises where it may not look.
        raise InputError(f"cannot write {path}: it is a folder")
    parent = next(filter(os.path.exists, path.absolute().parents))
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"cannot write {path}: {parent} is not a folder that may be written to")


def will_report(path: Path | None) -> None:
    """Refuse a bad path before the work is done."""
    if path:
        _check_path(path)
        will_write(path, REPORT, is_last=True)


def write_report(data: dict[str, Any], path: Path) -> None:
    _check_path(path)
    text = FORMATS[path.suffix.lower()](data)
    with atomic_path(path) as staged:
        staged.write_text(text, encoding="utf-8", errors="backslashreplace")
