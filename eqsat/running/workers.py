"""Runtimes in other processes: oneDNN is on or off for a whole process, and kernels can crash."""

import atexit
import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from eqsat import tfapi
from eqsat.errors import EqsatError
from eqsat.isolation import START_SECONDS, Crashed, Lost, Process
from eqsat.tfapi import tf

IDLE_BYTES = 800_000_000
"""The most that an idle worker may hold. A fresh one holds about half of it."""

LIVES = 3
"""So many processes in a row may be killed, or fail to start, before the work is given up."""

_SCRIPT = Path(tfapi.__file__).with_name("runtime_worker.py")
_SETTINGS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_OVERRIDE_GLOBAL_THREADPOOL": "1",
    "CUDA_VISIBLE_DEVICES": "-1",
}
_FRUGAL = {
    # What one model has freed goes back to the system, and does not hide what the next takes.
    "MALLOC_ARENA_MAX": "1",
    "TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "1",
}
_keys = count()


class Remote:
    """Has the methods of a Runtime, and carries them out in a worker's process.

    Each may raise `Overdue`, `Crashed` or `Lost`, which ends all runtimes of that process.
    """

    def __init__(self, process: Process) -> None:
        self.seconds: float = START_SECONDS
        self.process, self._key = process, next(_keys)

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    @property
    def is_alive(self) -> bool:
        return self.process.is_alive()

    def _ask(self, method: str, *arguments: Any) -> Any:
        request = partial(pickle.dump, (self._key, method, arguments))
        if isinstance(answer := self.process.ask(request, self.seconds), Exception):
            raise answer
        return answer


class Worker:
    """Keeps a process under one setting of oneDNN, which starts whenever it is needed."""

    def __init__(self, onednn: bool, *, is_server: bool = False) -> None:
        """A server's runtimes are `Server`s, and it keeps the allocators' defaults."""
        self.onednn, self.is_dismissed, self._is_server = onednn, False, is_server
        self.wanted: Collection[str] = ()
        """The ops of the models that it is to run."""
        self.stock_ops: frozenset[str] = frozenset()
        """Those that TensorFlow has without any library, once it has been asked to serve."""
        self._own: Remote | None = None
        self._ops: set[str] = set()
        self._has_setting = False

    def start(self) -> Remote:
        """Without waiting for the process. The runtime is for what concerns no model."""
        if self.is_dismissed:
            raise CancelledError
        if not (self._own and self._own.is_alive):
            self.stop()
            settings = {"TF_ENABLE_ONEDNN_OPTS": str(int(self.onednn)), **_SETTINGS}
            settings |= {} if self._is_server else _FRUGAL
            arguments = [str(_SCRIPT), *["--server"] * self._is_server]
            self._own = Remote(Process(arguments, settings, tempfile.TemporaryFile()))  # noqa: SIM115
            self._ops = set()
        return self._own

    def can_serve(self) -> bool:
        """Once it has loaded the libraries from which this process has the wanted ops."""
        for lives in reversed(range(LIVES)):
            try:
                return self._learn(self.start(), {*self.wanted})
            except (Lost, Crashed) as error:
                if not lives and isinstance(error, Lost):
                    raise
        return False

    def runtime(self) -> Remote:
        """An empty one, beside any others."""
        self.can_serve()
        own = self.start()
        own.chdir(str(Path.cwd()))
        return Remote(own.process)

    def shrink(self) -> None:
        """Give back what a large model took: by stopping, if need be, though a start takes long."""
        with suppress(EqsatError, psutil.Error):
            if self._own and self._own.is_alive:
                self._own.trim()
                if psutil.Process(self._own.process.pid).memory_info().rss < IDLE_BYTES:
                    return
        self.stop()

    def dismiss(self) -> None:
        """For good, and from any thread."""
        self.is_dismissed = True
        if self._own:
            self._own.process.kill()

    def stop(self) -> None:
        if self._own:
            self._own.process.close()

    def _learn(self, own: Remote, ops: set[str]) -> bool:
        if not self._ops:
            self._ops, self._has_setting = own.ops(), own.uses_onednn() == self.onednn
            self.stock_ops = frozenset(self._ops)
        if missing := ops - self._ops:
            with suppress(psutil.Error):  # It has died, as the next call will tell.
                for path in _libraries_naming(missing, own.process.pid):
                    with suppress(tf.errors.OpError):
                        own.load_library(path)
            self._ops = own.ops()
        return self._has_setting and self._ops >= ops


_idle: dict[tuple[int, bool], list[Worker]] = {}
"""By the id of the process that started them, since a forked child must not use its parent's."""


@contextmanager
def hired(onednn: bool, ops: Collection[str]) -> Iterator[Worker]:
    """A worker for models of these ops, which nobody else uses meanwhile."""
    waiting = _idle.setdefault((os.getpid(), onednn), [])
    try:
        worker = waiting.pop()
    except IndexError:
        worker = Worker(onednn)
    worker.wanted = ops
    try:
        yield worker
    finally:
        worker.shrink()
        if not worker.is_dismissed:
            waiting.append(worker)


@atexit.register
def stop_idle(settings: Iterable[bool] = (True, False)) -> None:
    for onednn in settings:
        for worker in _idle.get((os.getpid(), onednn), ()):
            worker.stop()


def _libraries_naming(ops: Collection[str], worker: int) -> Iterator[str]:
    """TensorFlow keeps no list of the op libraries that it has loaded, but the system does."""
    if sys.platform == "darwin":  # There it does not tell.
        return
    ours, theirs = ({m.path for m in psutil.Process(pid).memory_maps()} for pid in (None, worker))
    for path in sorted(ours - theirs):
        with (
            suppress(OSError, ValueError),
            Path(path).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if content.find(b"OpDefBuilder") >= 0 and any(
                content.find(op.encode()) >= 0 for op in ops
            ):
                yield path
