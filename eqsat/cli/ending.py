"""How a command ends when it is told to, or when memory runs out where Python cannot see it."""

import mmap
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread, current_thread, main_thread

from eqsat.errors import ResourceError
from eqsat.isolation import end_with_parent
from eqsat.resources import lack_of_memory, memory_cap

ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def ended_by_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the command as Ctrl-C does, with the status that a shell gives."""
    statuses: list[int] = []
    over = Event()

    def insist(number: int) -> None:
        """Some of TensorFlow's imports swallow any exception."""
        while not over.wait(1):
            os.kill(os.getpid(), number)

    def unwind(number: int, _: object) -> None:
        if not statuses:
            statuses.append(128 + number)
            Thread(target=insist, args=[number], daemon=True).start()
        if not (over.is_set() or isinstance(sys.exception(), SystemExit)):
            sys.exit(statuses[0])

    free = [number for number in ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    taken = free if current_thread() is main_thread() else []
    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        over.set()
        if statuses:
            sys.exit(statuses[0])
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def supervised_under_a_cap() -> Iterator[None]:
    """Under `ulimit -v` the block runs in a child, and the parent tells why that has died.

    Native code that gets no memory aborts, or even exits with status 1.
    """
    if memory_cap() is None or "tensorflow" in sys.modules:  # Its threads forbid a fork.
        yield
        return
    has_unwound = mmap.mmap(-1, 1)
    if not (child := os.fork()):
        end_with_parent()
        try:
            yield
        finally:
            has_unwound[0] = 1
        return
    for number in (*ENDINGS, signal.SIGINT):
        signal.signal(number, lambda number, _: os.kill(child, number))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not has_unwound[0] and -status not in ENDINGS:
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise ResourceError(f"the process has ended ({how}); probably {lack_of_memory()}")
    sys.exit(status if status >= 0 else 128 - status)
