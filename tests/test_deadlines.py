"""Deadlines go by the time that a process has had, and no process outlives its parent."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from itertools import count
from types import SimpleNamespace

import psutil
import pytest

from eqsat import deadlines
from eqsat.deadlines import TICK, Overdue, runs_out
from eqsat.errors import ResourceError
from eqsat.isolation import Crashed, Interpreter, progressed
from tests.batch.models import eventually, has_ended


@pytest.mark.parametrize(
    ("share", "is_runnable", "ticks"),
    [(1, True, 41), (4, True, 41), (0.01, True, 4001), (0, False, 41)],
)
def test_waiting_for_a_core_does_not_count(monkeypatch, share, is_runnable, ticks):
    waited = []
    process = SimpleNamespace(cpu_times=lambda: (len(waited) * TICK * share, 0))
    monkeypatch.setattr(psutil, "Process", lambda pid: process)
    monkeypatch.setattr(deadlines, "_wants_a_core", lambda pid: is_runnable)
    assert runs_out(40 * TICK, waited.append)
    assert len(waited) == pytest.approx(ticks, abs=1)


def test_progress_starts_the_deadline_anew():
    ticks = count()
    assert not runs_out(2 * TICK, lambda _: next(ticks) > 50, progress=object)


def test_an_interpreter_tells_a_hang_a_crash_and_a_kill_apart():
    def hang():
        progressed()
        signal.pause()

    def abort():
        psutil.Process().rlimit(psutil.RLIMIT_CORE, (0, 0))
        os.abort()

    with closing(Interpreter(seconds=0.5)) as interpreter:
        first = interpreter.call(os.getpid)
        with pytest.raises(Overdue, match=r"deadline of 0\.5 s"):
            interpreter.call(hang)
        assert not psutil.pid_exists(first)
        with pytest.raises(Crashed, match="Aborted"):
            interpreter.call(abort)
        with pytest.raises(ResourceError, match="was killed"):
            interpreter.call(signal.raise_signal, signal.SIGKILL)
        with pytest.raises(ResourceError, match="stopped"):
            interpreter.call(signal.raise_signal, signal.SIGSTOP)
        assert interpreter.call(abs, -3) == 3


PARENT = """
import os, threading
from eqsat.isolation import Interpreter

def stuck():
    import ctypes
    print(os.getpid(), flush=True)
    ctypes.PyDLL(None).sleep(1000)  # With Python's lock held.

interpreter = Interpreter()
starter = threading.Thread(target=interpreter.call, args=[os.getpid])
starter.start(), starter.join()
interpreter.call(stuck)
"""


def test_a_stuck_worker_ends_with_its_parent():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PARENT]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as parent:
        try:
            worker = psutil.Process(int(parent.stderr.readline()))
        finally:
            parent.kill()
    with suppress(psutil.NoSuchProcess):
        assert eventually(lambda: has_ended(worker))
