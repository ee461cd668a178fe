"""A worker process, seen from outside: watched, and killed when it passes a limit."""

import logging
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any

import psutil
from rich.filesize import decimal

from eqsat.batch.jobs import Job, SettingsError
from eqsat.batch.outcomes import Outcome
from eqsat.deadlines import Overdue
from eqsat.errors import ResourceError
from eqsat.isolation import Crashed, Process
from eqsat.resources import lack_of_memory, memory_cap
from eqsat.scratch import Scratch
from eqsat.startup import load_tensorflow

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
POLLS_PER_SEARCH = 5
"""To find a process's children, psutil reads the state of every process on the machine."""
START_SECONDS = 600.0
DEFAULT_MEMORY_SHARE = 0.8


class OutOfMemory(ResourceError):
    """The worker has passed its limit."""


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        """The latest."""
        self.is_fresh = True
        self.began = time.monotonic()
        # A killed process cannot clear up, and the export of a Keras model may be large.
        self._scratch = Scratch()
        self.process = Process(
            settings={"TMPDIR": str(self._scratch.folder)},
            printed=tempfile.TemporaryFile(),  # noqa: SIM115
            hear=lambda level, text: log.log(level, "%s: %s", self.job.name, text),
        )
        self._caller = ThreadPoolExecutor(1)
        self._children: list[psutil.Process] = []
        """As last seen: once the worker has died, nothing leads to them."""

    def run(self, job: Job, is_cancelled: Callable[[], bool]) -> Outcome | SettingsError:
        """After an EqsatError, whose message says why, the worker is of no further use."""
        self.job = job
        if self.is_fresh:
            self._watched(_start, START_SECONDS, is_cancelled)
        self.began = time.monotonic()
        answer = self._watched(partial(_perform, job), job.limits.seconds, is_cancelled)
        self.is_fresh = False
        return answer

    def stop(self) -> None:
        if self.process.is_alive():
            with suppress(psutil.Error):
                psutil.Process(self.process.pid).suspend()  # So that it starts no more.
                self._find_children()
        self._kill_children()
        self.process.close()
        self._caller.shutdown()
        self._scratch.remove()

    def _watched(self, work: Callable[[], Any], seconds: float, is_cancelled: Callable) -> Any:
        deadline = time.monotonic() + seconds
        memory = self.job.limits.memory or int(DEFAULT_MEMORY_SHARE * psutil.virtual_memory().total)
        answer, polls = self._caller.submit(self.process.call, work), count()
        while not wait([answer], POLL_SECONDS).done:
            if is_cancelled():
                raise CancelledError
            if time.monotonic() > deadline:
                raise Overdue(f"timed out after {seconds:g} s")
            if not self.process.is_alive():
                self._kill_children()  # One that it has forked would keep its pipe open.
            elif next(polls) % POLLS_PER_SEARCH == 0:
                self._find_children()
            # TensorFlow reserves far more than it uses, so a cap on address space would not do.
            if self._resident_bytes() > memory:
                raise OutOfMemory(f"passed the memory limit of {decimal(memory)}")
        if isinstance(crash := answer.exception(), Crashed) and memory_cap():
            raise Crashed(f"{crash}; maybe {lack_of_memory()}")
        return answer.result()

    def _find_children(self) -> None:
        with suppress(psutil.Error):
            found = psutil.Process(self.process.pid).children(recursive=True)
            self._children = list({*found, *filter(psutil.Process.is_running, self._children)})

    def _kill_children(self) -> None:
        for child in self._children:
            with suppress(psutil.Error):
                child.kill()

    def _resident_bytes(self) -> int:
        """With its children, of which the libraries that they share with it do not count."""
        total = 0
        with suppress(psutil.Error):
            total += psutil.Process(self.process.pid).memory_info().rss
        for child in self._children:
            with suppress(psutil.Error):
                used = child.memory_info()
                total += used.rss - getattr(used, "shared", 0)
        return total


def _start() -> None:
    """Runs in the worker, as does `_perform`: the batch's own process never imports `task`."""
    load_tensorflow()
    import_module("eqsat.batch.task").forward_log()


def _perform(job: Job) -> Outcome | SettingsError:
    return import_module("eqsat.batch.task").perform(job)
