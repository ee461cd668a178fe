"""Temporary folders that go however the process ends, since they hold copies of weights."""

import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_JANITOR = """
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
import shutil, sys
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""
"""It waits for its pipe to close. A signal handler would miss SIGKILL and an abort, and would be
a library's say in how its user's program ends."""


class Scratch:
    """A folder that lasts as long as this object, or as its `with` block."""

    def __init__(self, prefix: str = "eqsat-", suffix: str = "", parent: Path | None = None):
        self.folder = Path(tempfile.mkdtemp(suffix, prefix, parent)).absolute()
        janitors: list[subprocess.Popen[bytes]] = []
        self.remove = weakref.finalize(self, _remove, self.folder, janitors, os.getpid())
        command = [sys.executable, "-I", "-S", "-c", _JANITOR, str(self.folder)]
        janitors.append(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))

    def __enter__(self) -> Path:
        return self.folder

    def __exit__(self, *_: object) -> None:
        self.remove()


def _remove(folder: Path, janitors: list[subprocess.Popen[bytes]], owner: int) -> None:
    if os.getpid() == owner:  # Not in the child of a fork.
        for inner, _, _ in os.walk(folder):  # An output that was replaced may be read-only.
            with suppress(OSError):
                Path(inner).chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
        for janitor in janitors:
            with janitor:
                janitor.kill()
