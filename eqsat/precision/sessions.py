"""Calling models in other processes, since a kernel may abort."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from eqsat.errors import EqsatError
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Outputs
from eqsat.precision.state import RESTORE
from eqsat.running.session import Failure, Outcome, Session, Subject
from eqsat.running.workers import hired
from eqsat.tfapi.runtime import uses_onednn

THREADS = 2
"""The same on every machine, since sums round by how they are split."""


class NotLowered(EqsatError):
    """The float32 result stays. The message says why."""


@contextmanager
def session_of(
    subject: Subject, *, as_served: bool, onednn: bool | None = None
) -> Iterator[Session]:
    with (
        hired(uses_onednn() if onednn is None else onednn, subject.all_ops) as worker,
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
