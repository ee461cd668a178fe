"""Where jobs are supervised: in threads of this process, or in those of a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Event

from eqsat.batch.jobs import Job, SettingsError
from eqsat.batch.outcomes import Outcome
from eqsat.batch.supervising import dismiss, supervise
from eqsat.errors import InputError

log = logging.getLogger(__name__)

DROPPED = "the cluster has dropped the batch; run it again to resume"

Submit = Callable[[Job], Future[Outcome | SettingsError]]


@contextmanager
def on_this_machine(batch: str, threads: int) -> Iterator[Submit]:
    over = Event()
    with ExitStack() as ending:
        ending.callback(dismiss, batch)
        executor = ending.enter_context(ThreadPoolExecutor(threads))
        ending.callback(over.set)
        yield lambda job: executor.submit(supervise, job, over.is_set)


@contextmanager
def on_cluster(batch: str, address: str) -> Iterator[Submit]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'eqsat[dask]'") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    dask_log = logging.getLogger("distributed.client")
    with ExitStack() as ending, client:
        # A client that has lost its scheduler logs a traceback as it closes. DROPPED says as much.
        dask_log.addFilter(is_shown := lambda record: not record.exc_info)
        ending.callback(dask_log.removeFilter, is_shown)
        if not client.nthreads():
            log.warning("the scheduler at %s has no workers yet; waiting for one", address)
        executor = client.get_executor(pure=False)

        def submit(job: Job) -> Future[Outcome | SettingsError]:
            if client.status != "running":
                raise InputError(DROPPED)
            return executor.submit(_supervise_on_cluster, job)

        try:
            yield submit
        finally:
            # Where the cluster is out of reach, its workers are stopped by their idle timers.
            if client.status == "running":
                with suppress(OSError):
                    executor.shutdown(wait=False)
                    client.run(dismiss, batch, on_error="ignore")


def _supervise_on_cluster(job: Job) -> Outcome | SettingsError:
    """Dask lets a task run on when its client has gone, but marks it."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return supervise(job, lambda: task.state == "cancelled")
