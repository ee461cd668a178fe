"""Calling models in other processes, since a kernel may abort."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from eqsat.errors import EqsatError
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Outputs
from eqsat.precision.state import RESTORE
from eqsat.running.session import Failure, Outcome, Session, Subject
from eqsat.running.workers import Worker, hired, stop_idle
from eqsat.tfapi.runtime import Runtime, uses_onednn

LARGE_BYTES = 30_000_000
THREADS = 2
"""The same on every machine, since sums round by how they are split."""


class NotLowered(EqsatError):
    """The float32 result stays. The message says why."""


@contextmanager
def worker_for(*subjects: Subject, onednn: bool | None = None) -> Iterator[Worker]:
    """A large model leaves no room for the idle one of the other setting, which is seldom used."""
    onednn = uses_onednn() if onednn is None else onednn
    if onednn == uses_onednn() and max(subject.size for subject in subjects) > LARGE_BYTES:
        stop_idle([not onednn])
        Runtime().trim()
    with hired(onednn, {op for subject in subjects for op in subject.all_ops}) as worker:
        yield worker


@contextmanager
def session_of(
    subject: Subject, *, as_served: bool, onednn: bool | None = None
) -> Iterator[Session]:
    with (
        worker_for(subject, onednn=onednn) as worker,
        Session(subject, worker.runtime, served=as_served, threads=THREADS) as session,
    ):
        if failure := session.start():
            raise NotLowered(f"the model does not load: {failure.message}")
        yield session


def outcome_of(
    session: Session, call: Invocation, more: Mapping[str, np.ndarray] | None = None
) -> Outcome:
    """In the lab, from the state that this call met when it was observed."""
    if call.state and RESTORE in session.subject.entries:
        session.call(RESTORE, call.state)
    return session.call(call.entry, {**call.feeds, **(more or {})})


def answer(
    session: Session, call: Invocation, more: Mapping[str, np.ndarray] | None = None
) -> Outputs:
    if isinstance(outcome := outcome_of(session, call, more), Failure):
        raise NotLowered(f"the model fails on {call.name}: {outcome.message}")
    return outcome
