"""A worker process, seen from outside: started, watched, and killed when it passes a limit.

The pools that build on `multiprocessing` do not serve. They cannot start inside a Dask worker,
which is a daemon, and they neither limit memory nor keep a dying process's last words.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import psutil
from rich.filesize import decimal

from eqsat.batch.jobs import Job, SettingsError
from eqsat.batch.outcomes import Outcome
from eqsat.isolation import FATAL
from eqsat.resources import lack_of_memory, memory_cap, shortage
from eqsat.scratch import Scratch

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
START_SECONDS = 600.0
DEFAULT_MEMORY_SHARE = 0.8
ENVIRONMENT = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_OVERRIDE_GLOBAL_THREADPOOL": "1"}


class WorkerLost(Exception):
    """The worker is of no further use. The message says why."""


class OutOfMemory(WorkerLost):
    pass


class Worker:
    def __init__(self, job: Job) -> None:
        self.batch, self.extensions = job.batch, job.extensions
        self.is_fresh = True
        self.began = time.monotonic()
        # A killed process cannot clear up, and the export of a Keras model may be large.
        self._scratch = Scratch()
        forced = {"KERAS_BACKEND": "tensorflow", "TMPDIR": str(self._scratch.folder)}
        # A new interpreter: a fork would inherit the threads of TensorFlow or egglog in mid-step.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "eqsat.batch.serving"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**ENVIRONMENT, **os.environ, **forced, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._children: list[psutil.Process] = []
        """As last seen: once the worker has died, nothing leads to them."""
        self._messages: SimpleQueue[Any] = SimpleQueue()
        self._printed: deque[bytes] = deque(maxlen=50)
        self._readers = [Thread(target=read, daemon=True) for read in (self._read, self._listen)]
        for reader in self._readers:
            reader.start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job, is_cancelled: Callable[[], bool]) -> Outcome | SettingsError:
        if self.is_fresh:
            self._await(
                replace(job, limits=replace(job.limits, seconds=START_SECONDS)), is_cancelled
            )
        self._printed.clear()
        self.began = time.monotonic()
        assert self._process.stdin is not None
        # Waiting will tell what it died of. On Windows a dead pipe is an "invalid argument".
        with suppress(OSError):
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
        answer = self._await(job, is_cancelled)
        self.is_fresh = False
        return answer

    def stop(self) -> None:
        if self.is_alive:
            with suppress(psutil.Error):
                psutil.Process(self._process.pid).suspend()  # So that it starts no more.
                self._find_children()
        self._process.kill()
        for child in self._children:
            with suppress(psutil.Error):
                child.kill()
        self._process.wait()
        self._scratch.remove()
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def _await(self, job: Job, is_cancelled: Callable[[], bool]) -> Any:
        deadline = time.monotonic() + job.limits.seconds
        memory = job.limits.memory or int(DEFAULT_MEMORY_SHARE * psutil.virtual_memory().total)
        while not is_cancelled():
            with suppress(Empty):
                message = self._messages.get(timeout=POLL_SECONDS)
                if not isinstance(message, tuple):
                    return message
                log.log(message[0], "%s: %s", job.name, message[1])
            if not self.is_alive:
                raise WorkerLost(self._cause_of_death())
            if time.monotonic() > deadline:
                raise WorkerLost(f"timed out after {job.limits.seconds:g} s")
            # TensorFlow reserves far more than it uses, so a cap on address space would not do.
            if self._resident_bytes() > memory:
                raise OutOfMemory(f"passed the memory limit of {decimal(memory)}")
        raise CancelledError

    def _find_children(self) -> None:
        found = psutil.Process(self._process.pid).children(recursive=True)
        self._children = list({*found, *filter(psutil.Process.is_running, self._children)})

    def _resident_bytes(self) -> int:
        """With its children, of which the libraries that they share with it do not count."""
        total = 0
        with suppress(psutil.Error):
            self._find_children()
            total += psutil.Process(self._process.pid).memory_info().rss
        for child in self._children:
            with suppress(psutil.Error):
                used = child.memory_info()
                total += used.rss - getattr(used, "shared", 0)
        return total

    def _cause_of_death(self) -> str:
        for reader in self._readers:
            reader.join(timeout=1)
        status = self._process.returncode
        if status >= 0:
            cause = f"the worker exited with status {status}"
        elif -status == signal.SIGKILL:
            return "the worker was killed (SIGKILL), as the system does when memory runs out"
        else:
            cause = f"the worker crashed ({signal.strsignal(-status)})"
        lines = [line.decode(errors="replace").strip() for line in list(self._printed)]
        fatal = [found[1] for found in map(FATAL.search, lines) if found]
        words = fatal or list(filter(None, lines))
        if short := shortage(" ".join([*fatal, *lines[-3:]])):
            return f"{cause}: {short}"
        cause += f": {words[-1][:300]}" if words else ""
        return f"{cause}; maybe {lack_of_memory()}" if memory_cap() else cause

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream, suppress(OSError, EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(stream))

    def _listen(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as stream, suppress(OSError):
            for line in stream:
                self._printed.append(line)
