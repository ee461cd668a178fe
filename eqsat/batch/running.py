"""A batch from start to end."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from pathlib import Path
from typing import Any

import psutil

from eqsat.batch.executors import DROPPED, Submit, on_cluster, on_this_machine
from eqsat.batch.jobs import DEFAULT_TIMEOUT, STATE_FOLDER, Job, Limits, SettingsError
from eqsat.batch.outcomes import BatchReport, Outcome
from eqsat.batch.plan import plan
from eqsat.config import Config
from eqsat.errors import InputError
from eqsat.logs import logging_to
from eqsat.progress import counting, tracked
from eqsat.resources import cores, naming_shortages

PathLike = str | os.PathLike[str]

USUAL_MEMORY = 4_000_000_000
"""What is set aside for each worker in choosing their number, unless there is a limit."""


@naming_shortages()
def optimize_batch(
    models: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    memory_limit: int | str | None = None,
    scheduler: str | None = None,
    progress: Callable[[Outcome | None, int, int], None] | None = None,
    **settings: Any,
) -> BatchReport:
    """Optimize the models in files, folders and manifests into the folder `output`.

    A model that fails raises nothing: it is in the result's `failed`. `progress` is called at the
    start and after each model, with its outcome, the number of models done, and that of all.
    """
    began = time.monotonic()
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}")
    paths = (
        list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [models]
    )
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"a batch takes paths, not a {type(path).__name__}; save it first")
    limits = Limits.of(timeout, memory_limit)
    config = Config.of(settings)
    planned = plan(list(map(Path, paths)), Path(output), config, limits)
    batch, output = planned[0].batch, planned[0].output
    if scheduler is None:
        at_a_time = jobs or _fitting(planned, limits)
        executor = on_this_machine(batch, at_a_time)
    else:
        at_a_time = jobs or len(planned)
        executor = on_cluster(batch, scheduler)
    outcomes: dict[str, Outcome] = {}
    # The rest of the log is written by the workers.
    logged = logging_to(config.settings.get("log_file"), "eqsat.progress")
    with logged, tracked("Running the batch"), executor as submit:
        try:
            (output / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to the folder {output}: {error.strerror}") from None
        if progress:
            progress(None, 0, len(planned))
        for outcome in _outcomes(planned, submit, at_a_time):
            outcomes[outcome.name] = outcome
            if progress:
                progress(outcome, len(outcomes), len(planned))
    in_order = tuple(outcomes[job.name] for job in planned)
    return BatchReport(output, in_order, time.monotonic() - began)


def _fitting(jobs: Sequence[Job], limits: Limits) -> int:
    """As many as the machine has room for; but tuning takes timings, which others would disturb."""
    if any(job.is_tuned for job in jobs):
        return 1
    room = psutil.virtual_memory().total // (limits.memory or USUAL_MEMORY)
    return max(1, min(len(cores()), room))


def _outcomes(jobs: Sequence[Job], submit: Submit, at_a_time: int) -> Iterator[Outcome]:
    """In the order in which they are finished."""
    are_alike = len({job.settings for job in jobs}) == 1
    waiting = iter(jobs)
    running = {submit(job): job for job in islice(waiting, at_a_time)}
    with counting("model", len(jobs), at_a_time) as count:
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                count.advance()
                yield _outcome(future, running.pop(future), are_alike)
                running |= {submit(job): job for job in islice(waiting, 1)}


def _outcome(future: Future[Outcome | SettingsError], job: Job, are_alike: bool) -> Outcome:
    if future.cancelled():
        raise InputError(DROPPED)
    if error := future.exception():  # The cluster's own, as when its workers die of this job.
        return job.failed(f"{type(error).__name__}: {error}")
    answer = future.result()
    if isinstance(answer, SettingsError) and are_alike:
        raise answer
    return job.failed(str(answer)) if isinstance(answer, SettingsError) else answer
