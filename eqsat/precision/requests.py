"""Choosing the requests of a calibration, and matching them to the ways to call a model."""

import hashlib
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eqsat.errors import InputError, number_of
from eqsat.given import LIMITS
from eqsat.graphs.names import CONTROL
from eqsat.requests.request import Request
from eqsat.requests.values import Shape, fitted, type_text
from eqsat.running.session import Session, Subject
from eqsat.tfapi import tf

LEAST_REQUESTS = 8


@dataclass(frozen=True, eq=False)
class Invocation:
    """A request to one entry, in the keys and dtypes of that."""

    name: str
    entry: str
    feeds: Mapping[str, np.ndarray]


def distinct(requests: Sequence[Request]) -> list[Request]:
    """Without repeats, which would not be held out."""
    most, _ = LIMITS["calibration"]
    found = [*{_digest(request.inputs): request for request in requests}.values()][:most]
    if len(found) < LEAST_REQUESTS:
        raise InputError(
            f"the calibration has too few requests: {number_of(len(found), 'different one')}, "
            f"where at least {LEAST_REQUESTS} are needed; "
            "give more with --example-inputs or --calibration"
        )
    return found


def _digest(values: Mapping[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for key, value in sorted(values.items()):
        digest.update(repr((key, value.shape)).encode())
        digest.update(repr(value.tolist()).encode() if value.dtype == object else value.tobytes())
    return digest.digest()


def calls_of(requests: Sequence[Request], subject: Subject, session: Session) -> list[Invocation]:
    """Each request to each entry that it fits, unless that has requests of its own.

    The session must have started.
    """
    entries = {
        name: {key: session.type_of(edge) for key, edge in entry.feeds.items()}
        for name, entry in subject.entries.items()
        if entry.feeds and any(edge.port != CONTROL for edge in entry.fetches.values())
    }
    if not entries:
        raise InputError("the model has no inputs to calibrate with")
    calls, called = [], {key for request in requests for key in request.signatures}
    for request in requests:
        values, others = request.inputs, called - {*request.signatures}
        tried = {entry: _feeds(values, types) for entry, types in entries.items()}
        if not (fitting := {e: fed for e, fed in tried.items() if isinstance(fed, dict)}):
            nearest = min(entries, key=lambda entry: len(values.keys() ^ entries[entry].keys()))
            raise InputError(f"{request.name}: {tried[nearest]}")
        calls += [
            Invocation(request.name, entry, fed)
            for entry, fed in fitting.items()
            if subject.entries[entry].signature not in others
        ]
    return calls


def _feeds(
    values: Mapping[str, np.ndarray], types: Mapping[str, tuple[tf.DType, Shape]]
) -> dict[str, np.ndarray] | str:
    """Or why the values do not fit."""
    feeds = {}
    for key, (dtype, shape) in types.items():
        if (value := values.get(key)) is None:
            return f"the input {key!r} is missing"
        if (fed := fitted(value, dtype, shape)) is None:
            return f"{key!r} must be {type_text(dtype, shape)}, not {value.dtype}{[*value.shape]}"
        feeds[key] = fed
    return feeds


def split(calls: Sequence[Invocation]) -> tuple[list[Invocation], list[Invocation]]:
    """Those to calibrate on, and those that are held out: half of each entry's, by lot."""
    names = list(dict.fromkeys(call.name for call in calls))
    random.Random(0).shuffle(names)
    held: set[str] = set()
    placed: set[str] = set()
    for entry in dict.fromkeys(call.entry for call in calls):
        own = {call.name for call in calls if call.entry == entry}
        if len(own) < LEAST_REQUESTS:
            raise InputError(
                f"too few requests fit {entry!r}: {len(own)}, "
                f"where at least {LEAST_REQUESTS} are needed"
            )
        free = [name for name in names if name in own - placed]
        held.update(free[: max(len(own) // 2 - len(own & held), 0)])
        placed |= own
    ordered = sorted(calls, key=lambda call: names.index(call.name))
    return [c for c in ordered if c.name not in held], [c for c in ordered if c.name in held]
