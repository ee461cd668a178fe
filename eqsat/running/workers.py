"""Runtimes in other processes: oneDNN is on or off for a whole process, and kernels can crash."""

import atexit
import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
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


class Worker:
    """Has the methods of a Runtime, and carries them out in its process.

    Each may raise `Overdue`, `Crashed` or `Lost`, after which only `revive` is of use.
    """

    def __init__(self, onednn: bool) -> None:
        self.onednn = onednn
        self._seconds: float = START_SECONDS
        self._wanted: Collection[str] = ()
        self._is_dismissed = False
        self._start()

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    @property
    def is_ready(self) -> bool:
        return self._process.is_alive()

    def allow(self, seconds: float) -> None:
        """For each call from now on."""
        self._seconds = seconds

    def learn(self, ops: Collection[str]) -> bool:
        """Load the libraries from which this process has these ops. Whether it can serve them."""
        self._wanted = ops
        for lives in reversed(range(LIVES)):
            try:
                return self._learn(set(ops))
            except (Lost, Crashed) as error:
                if not lives and isinstance(error, Lost):
                    raise
                self._restart()
        return False

    def revive(self) -> None:
        """Go on in a new process, which has the same ops and no model."""
        self._restart()
        self.learn(self._wanted)

    def shrink(self) -> None:
        """Give back what a large model took: by stopping, if need be, though a start takes long."""
        with suppress(EqsatError, psutil.Error):
            if self.is_ready:
                self.trim()
                if psutil.Process(self._process.pid).memory_info().rss < IDLE_BYTES:
                    return
        self.stop()

    def kill(self) -> None:
        """For good, and from any thread."""
        self._is_dismissed = True
        self._process.kill()

    def stop(self) -> None:
        self._process.close()

    def _start(self) -> None:
        settings = {"TF_ENABLE_ONEDNN_OPTS": str(int(self.onednn)), "TF_CPP_MIN_LOG_LEVEL": "3"}
        settings |= {"TF_OVERRIDE_GLOBAL_THREADPOOL": "1", "CUDA_VISIBLE_DEVICES": "-1"}
        # What one model has freed goes back to the system, and does not hide what the next takes.
        settings |= {"MALLOC_ARENA_MAX": "1", "TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "1"}
        self._process = Process([str(_SCRIPT)], settings, tempfile.TemporaryFile())  # noqa: SIM115
        self._ops: set[str] = set()
        self._has_setting = False

    def _restart(self) -> None:
        if self._is_dismissed:
            raise CancelledError
        self.stop()
        self._start()

    def _learn(self, ops: set[str]) -> bool:
        if not self._ops:
            self._ops, self._has_setting = self.ops(), self.uses_onednn() == self.onednn
        if missing := ops - self._ops:
            with suppress(psutil.Error):  # It has died, as the next call will tell.
                for path in _libraries_naming(missing, self._process.pid):
                    with suppress(tf.errors.OpError):
                        self.load_library(path)
            self._ops = self.ops()
        return self._has_setting and self._ops >= ops

    def _ask(self, method: str, *arguments: Any) -> Any:
        answer = self._process.ask(partial(pickle.dump, (method, arguments)), self._seconds)
        if isinstance(answer, Exception):
            raise answer
        return answer


_idle: dict[tuple[int, bool], list[Worker]] = {}
"""By the id of the process that started them, since a forked child must not use its parent's."""


def hire(onednn: bool) -> Worker:
    """A worker that nobody else uses until it is released."""
    with suppress(IndexError):
        while not (worker := _waiting(onednn).pop()).is_ready:
            worker.stop()
        return worker
    return Worker(onednn)


def release(worker: Worker) -> None:
    if worker.is_ready:
        worker.allow(START_SECONDS)
        _waiting(worker.onednn).append(worker)
    else:
        worker.stop()


@contextmanager
def hired(onednn: bool) -> Iterator[Worker]:
    """For one model, whose memory it gives back afterwards."""
    worker = hire(onednn)
    try:
        yield worker
    finally:
        worker.shrink()
        release(worker)


def _waiting(onednn: bool) -> list[Worker]:
    return _idle.setdefault((os.getpid(), onednn), [])


def dismiss(onednn: bool) -> None:
    """Stop the idle workers of this setting."""
    with suppress(IndexError):
        while True:
            _waiting(onednn).pop().stop()


@atexit.register
def _stop_all() -> None:
    for onednn in (True, False):
        dismiss(onednn)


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
