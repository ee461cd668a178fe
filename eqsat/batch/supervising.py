"""Seeing one job through, in a thread of the batch's process or of a Dask worker."""

import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Lock, Timer

from filelock import FileLock, Timeout

from eqsat.batch.jobs import Job, SettingsError
from eqsat.batch.outcomes import Outcome
from eqsat.batch.worker import POLL_SECONDS, OutOfMemory, Worker
from eqsat.errors import EqsatError

IDLE_SECONDS = 30.0
"""After so long without a job a worker is stopped, since its batch may have been killed."""

_idle: dict[Worker, Timer] = {}
_idle_lock = Lock()


def supervise(job: Job, is_cancelled: Callable[[], bool]) -> Outcome | SettingsError:
    if not job.state.parent.is_dir():
        return job.failed(f"the worker does not see {job.output}; is the file system shared?")
    try:
        with _claimed(job, is_cancelled):
            return _attempt(job, is_cancelled, _reused(job) or Worker(job))
    except OSError as error:
        return job.failed(f"cannot write {job.target}: {error.strerror}")


def dismiss(batch: str) -> None:
    """Stop the workers that wait for more of this batch."""
    _stop(lambda worker: worker.job.batch == batch)


@contextmanager
def _claimed(job: Job, is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Another run may be at the same model. Once it is not, whatever is unfinished is litter."""
    job.state.mkdir(exist_ok=True)
    lock = FileLock(job.state / "lock")
    while not lock.is_locked:
        if is_cancelled():
            raise CancelledError
        with suppress(Timeout):
            lock.acquire(timeout=POLL_SECONDS)
    try:
        shutil.rmtree(job.workshop, ignore_errors=True)
        yield
    finally:
        shutil.rmtree(job.workshop, ignore_errors=True)
        lock.release()


def _attempt(job: Job, is_cancelled: Callable[[], bool], worker: Worker) -> Outcome | SettingsError:
    try:
        answer = worker.run(job, is_cancelled)
    except EqsatError as error:
        worker.stop()
        if isinstance(error, OutOfMemory) and not worker.is_fresh:
            # What earlier models have left in memory is not this one's fault.
            return _attempt(job, is_cancelled, Worker(job))
        answer = job.failed(str(error))
    except BaseException:
        worker.stop()
        raise
    else:
        _release(worker)
    if isinstance(answer, SettingsError):
        return answer
    return replace(answer, seconds=time.monotonic() - worker.began)


def _release(worker: Worker) -> None:
    timer = Timer(IDLE_SECONDS, _stop, [lambda other: other is worker])
    timer.daemon = True
    with _idle_lock:
        _idle[worker] = timer
        timer.start()


def _reused(job: Job) -> Worker | None:
    """An extension cannot be unloaded, and must not reach a model that has not asked for it."""
    worker = _take(lambda worker: worker.job.batch == job.batch)
    if worker and not (worker.process.is_alive() and worker.job.extensions == job.extensions):
        worker.stop()
        return None
    return worker


def _stop(is_wanted: Callable[[Worker], bool]) -> None:
    while worker := _take(is_wanted):
        worker.stop()


def _take(is_wanted: Callable[[Worker], bool]) -> Worker | None:
    with _idle_lock:
        worker = next(filter(is_wanted, _idle), None)
        if worker:
            _idle.pop(worker).cancel()
        return worker
