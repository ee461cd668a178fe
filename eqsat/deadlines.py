"""Giving up on native code that does not end, by a clock that a busy machine does not hurry."""

import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Thread, get_native_id
from typing import TypeVar

import psutil

from eqsat.errors import EqsatError

Answer = TypeVar("Answer")

MISSED = "does not end within the deadline"
TICK = 0.25
IDLE_SHARE = 0.05
"""Of a core. A process that uses less, and asks for no more, is waiting for something else."""

_idle: list[SimpleQueue] = []
"""For each thread that waits for work, where to put that. Starting one takes longer than a call."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class Overdue(EqsatError):
    """Something has missed its deadline."""


def within(
    seconds: float,
    work: Callable[[], Answer],
    pid: int | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Answer:
    """What `work` returns. It has a thread of its own, which the caller must stop if this raises.

    Meanwhile the caller's thread can also answer signals, which it could not in native code.
    """
    outcome: Future[Answer] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        Thread(target=_work_off, args=[inbox := SimpleQueue()], name="eqsat", daemon=True).start()
    inbox.put((work, outcome))
    if runs_out(seconds, lambda tick: bool(wait([outcome], tick).done), pid, progress):
        raise Overdue(f"it {MISSED} of {seconds:g} s")
    return outcome.result()


def _work_off(inbox: SimpleQueue) -> None:
    def run(work: Callable[[], object], outcome: Future) -> None:
        try:
            report = partial(outcome.set_result, work())
        except BaseException as error:  # The caller raises it.
            report = partial(outcome.set_exception, error)
        _idle.append(inbox)
        report()

    while True:
        run(*inbox.get())


def runs_out(
    seconds: float,
    has_ended: Callable[[float], bool],
    pid: int | None = None,
    progress: Callable[[], object] = lambda: None,
) -> bool:
    """Wait, with `has_ended`, until that is true or the process has had so many seconds.

    The time that it waits for a core does not count. They start anew when `progress` changes.
    """
    spent, before, reached = 0.0, None, progress()
    while not has_ended(TICK):
        with suppress(psutil.NoSuchProcess):
            now = sum(psutil.Process(pid).cpu_times()[:2])
            used, before = 0 if before is None else now - before, now
            is_working = used > IDLE_SHARE * TICK or _wants_a_core(pid or os.getpid())
            spent += min(used, TICK) if is_working else TICK
        if (latest := progress()) != reached:
            spent, reached = 0, latest
        if spent > seconds:
            return True
    return False


def _wants_a_core(pid: int) -> bool:
    """In any thread but the one that asks. Only Linux tells."""
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(psutil.Error):  # A thread may end at any moment.
            is_running = psutil.Process(int(thread.name)).status() == psutil.STATUS_RUNNING
            if is_running and int(thread.name) != get_native_id():
                return True
    return False
