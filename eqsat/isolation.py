"""Work in a new interpreter, which may crash or hang, and which inherits no threads.

`multiprocessing` does not serve: the workers of a pool are daemons, and may not start its children.
"""

import ctypes
import math
import os
import pickle
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import IO, Any, BinaryIO, TypeVar

import cloudpickle
import psutil

from eqsat.deadlines import TICK, Overdue, within
from eqsat.errors import EqsatError, InputError, ResourceError
from eqsat.resources import is_near_the_cap, lack_of_memory, shortage

Answer = TypeVar("Answer")

START_SECONDS = 120
_FATAL = re.compile(r"(?m)(?:^F\d|: F ).*?\] (.*)")
"""How TensorFlow announces an abort. A stack trace may follow."""

_FAULTS = {"SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGTRAP"}
"""Any other signal has come from outside."""
_PR_SET_PDEATHSIG = 1
_INTERPRETER = ("-c", f"from {__name__} import interpret; interpret()")
_outgoing: BinaryIO | None = None


class Crashed(EqsatError):
    """The process has ended of a fault in the middle of a call."""


class Lost(ResourceError):
    """The process has ended, or has never started, and that says nothing of what it was asked."""


class _Progress(tuple):
    """A process sends this once it has started, and whenever it gets on with a long call."""


class Process:
    """An interpreter that runs `serve`. It ends when this one does, whatever it is doing."""

    def __init__(
        self,
        arguments: Sequence[str] = _INTERPRETER,
        settings: Mapping[str, str] | None = None,
        printed: IO[bytes] | None = None,
        hear: Callable[..., object] = lambda *news: None,
    ) -> None:
        """`printed` is a file for its standard error, from which its last words are read.

        `hear` is given what the process passes to `progressed`, if it passes anything.
        """
        self._printed, self._hear, self._has_started, self._steps = printed, hear, False, 0
        path = os.pathsep.join(map(str, sys.path))
        environment = {**os.environ, **(settings or {}), "PYTHONPATH": path}
        started: Future[Any] = Future()

        def keep() -> None:
            """Linux ends the process with the thread that has started it, so that must stay."""
            command, pipe = [sys.executable, "-P", *arguments], subprocess.PIPE
            try:
                started.set_result(
                    subprocess.Popen(command, -1, None, pipe, pipe, printed, env=environment)
                )
            except Exception as error:
                started.set_exception(Lost(f"a worker process cannot start: {error}"))
            else:
                started.result().wait()

        Thread(target=keep, daemon=True).start()
        self._popen = started.result()
        self.pid: int = self._popen.pid

    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def call(self, work: Callable[[], Answer], seconds: float = math.inf) -> Answer:
        """What `work` returns or raises there, unless the process was given another program."""
        try:
            request = cloudpickle.dumps(work)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"the arguments cannot be sent to a new process: {error}") from None
        answer, failure = self.ask(lambda stream: stream.write(request), seconds)
        if failure:
            raise failure
        return answer

    def ask(self, send: Callable[[BinaryIO], object], seconds: float) -> Any:
        """The answer to what `send` writes. The process does not survive an error of this call."""

        def exchange() -> Any:
            if self._printed and self.is_alive():  # Earlier calls have no say in its last words.
                self._printed.seek(0)
                self._printed.truncate()
            send(self._popen.stdin)
            self._popen.stdin.flush()
            while isinstance(message := pickle.load(self._popen.stdout), _Progress):
                self._steps += 1
                if message:
                    self._hear(*message)
            return message

        try:
            if not self._has_started:
                within(START_SECONDS, lambda: pickle.load(self._popen.stdout), self.pid)
                self._has_started = True
            return within(seconds, exchange, self.pid, lambda: self._steps)
        except BaseException as error:
            is_dead = isinstance(error, OSError | EOFError | pickle.UnpicklingError)
            is_stopped = isinstance(error, Overdue) and self._is_stopped()
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(is_dead * 10)  # It closes its pipes before it has a status.
            self.kill()
            if is_stopped or (isinstance(error, Overdue) and not self._has_started):
                raise Lost("a worker process has been stopped, or does not start") from None
            if is_dead:
                raise self._cause_of_death() from None
            raise

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()

    def close(self) -> None:
        self.kill()
        for stream in filter(None, (self._popen.stdin, self._popen.stdout, self._printed)):
            with suppress(OSError):
                stream.close()

    def _is_stopped(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        return False

    def _cause_of_death(self) -> EqsatError:
        status, printed = self._popen.returncode, ""
        if self._printed:
            self._printed.seek(0)
            printed = self._printed.read().decode(errors="replace")
        lines = printed.strip().splitlines()
        words = [line.strip()[:300] for line in (_FATAL.findall(printed) or lines)[-1:]]
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause = ": ".join([f"({how})", *words])
        if short := shortage(" ".join([*words, *lines[-3:]])):
            return short
        if status < 0 and -status not in (getattr(signal, name, None) for name in _FAULTS):
            return Lost(
                f"a worker process was killed by signal {-status}, maybe for lack of memory"
            )
        if is_near_the_cap():
            return ResourceError(f"a worker process has ended {cause}; probably {lack_of_memory()}")
        if not self._has_started:
            return Lost(f"a worker process cannot start {cause}")
        return Crashed(f"the process crashed {cause}")


class Interpreter:
    """Calls functions. It starts with the first call, and again with the first after an error."""

    def __init__(self, seconds: float = math.inf) -> None:
        """A call may take so many seconds from one `progressed` to the next."""
        self._seconds = seconds
        self._process: Process | None = None

    def call(self, function: Callable[..., Answer], /, *arguments: Any, **keywords: Any) -> Answer:
        if not (self._process and self._process.is_alive()):
            self.close()
            self._process = Process()
        return self._process.call(partial(function, *arguments, **keywords), self._seconds)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()


def interpret() -> None:
    def reply(incoming: BinaryIO, outgoing: BinaryIO) -> None:
        try:
            answer = cloudpickle.dumps((pickle.load(incoming)(), None))
        except Exception as error:  # The caller raises it.
            answer = cloudpickle.dumps((None, error))
        sys.stdout.flush()
        outgoing.write(answer)

    serve(*private_pipes(), reply)


def serve(
    incoming: BinaryIO, outgoing: BinaryIO, reply: Callable[[BinaryIO, BinaryIO], None]
) -> None:
    """The other side of a Process: `reply` reads one request, and writes its answer."""
    global _outgoing
    _outgoing = outgoing
    with suppress(EOFError, BrokenPipeError):
        progressed()
        while incoming.peek(1):  # type: ignore[attr-defined]
            reply(incoming, outgoing)
            outgoing.flush()
    os._exit(0)


def progressed(*news: object) -> None:
    """In a Process, start the deadline of the current call anew."""
    if _outgoing:
        _outgoing.write(pickle.dumps(_Progress(news)))  # In one piece, from any thread.
        _outgoing.flush()


def private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Take standard input and output for messages. A rule may still print, to standard error."""
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def end_with_parent() -> None:
    """One that has ended already shows by its closed pipes."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(TICK)
        os._exit(1)

    if sys.platform == "linux":  # This works even if native code hangs with Python's lock held.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        Thread(target=watch, args=[os.getppid()], daemon=True).start()
