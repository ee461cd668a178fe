"""Choosing the requests of a calibration, and matching them to the ways to call a model."""

import hashlib
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from eqsat.errors import InputError, number_of
from eqsat.given import LIMITS
from eqsat.graphs.names import CONTROL, Edge
from eqsat.requests.request import Request
from eqsat.requests.values import Shape, fitted, type_text
from eqsat.running.session import Entry, Failure, Session, Subject
from eqsat.tfapi import tf

LEAST_REQUESTS = 8
NO_INPUTS = "the model has no inputs to calibrate with"

Size = tuple[int, tuple[tuple[int, ...], ...]]
"""Requests of one size are judged together: the power of two of their count of values, and
their shapes if many have those."""


@dataclass(frozen=True, eq=False)
class Invocation:
    """A request to one entry, in the keys and dtypes of that."""

    name: str
    entry: str
    feeds: Mapping[str, np.ndarray]
    number: int = 0
    """Its place among the requests. A model with state gets them in their order."""
    state: dict[str, np.ndarray] = field(default_factory=dict)
    """What the variables that calls change held before this one, once it has been observed."""

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(x).all() for x in self.feeds.values() if x.dtype.kind in "fc")


def distinct(requests: Sequence[Request]) -> list[Request]:
    """Without repeats, which would not be held out."""
    most, _ = LIMITS["calibration"]
    found = [*{(_digest(r.inputs), r.signatures): r for r in requests}.values()][:most]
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


def check_enough(entry: str, count: int) -> None:
    if count < LEAST_REQUESTS:
        raise InputError(
            f"too few requests fit {entry!r}: {count}, where at least {LEAST_REQUESTS} are needed"
        )


def takes_requests(entry: Entry) -> bool:
    return bool(entry.feeds) and any(edge.port != CONTROL for edge in entry.fetches.values())


def default_entries(subject: Subject) -> dict[str, Entry]:
    """One for each input with a default, which fetches that."""
    optional = {node.name for node in subject.graph.node if node.op == "PlaceholderWithDefault"}
    edges = (edge for entry in subject.entries.values() for edge in entry.feeds.values())
    return {_default(edge): Entry({}, {"": edge}) for edge in edges if edge.node in optional}


def _default(edge: Edge) -> str:
    return f"\0\0default of {edge}"


def _defaults(entry: Entry, session: Session) -> dict[str, np.ndarray]:
    """Those that depend on no other input."""
    names = {key: _default(edge) for key, edge in entry.feeds.items() if not entry.optional}
    known = {
        k: session.call(name, {}) for k, name in names.items() if name in session.subject.entries
    }
    return {key: found[""] for key, found in known.items() if not isinstance(found, Failure)}


def calls_of(requests: Sequence[Request], subject: Subject, session: Session) -> list[Invocation]:
    """Each request to each entry that it fits, unless that has requests of its own.

    The session must have started, and have the `default_entries`.
    """
    entries = {
        name: {key: session.type_of(edge) for key, edge in entry.feeds.items()}
        for name, entry in subject.entries.items()
        if takes_requests(entry)
    }
    if not entries:
        raise InputError(NO_INPUTS)
    defaults = {name: _defaults(subject.entries[name], session) for name in entries}
    calls, called = [], {key for request in requests for key in request.signatures}
    for number, request in enumerate(requests):
        values, others = request.inputs, called - {*request.signatures}
        tried = {e: _feeds({**defaults[e], **values}, types) for e, types in entries.items()}
        if not (fitting := {e: fed for e, fed in tried.items() if isinstance(fed, dict)}):
            nearest = min(entries, key=lambda entry: len(values.keys() ^ entries[entry].keys()))
            raise InputError(f"{request.name}: {tried[nearest]}")
        calls += [
            Invocation(request.name, entry, fed, number)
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


def sizes_of(calls: Sequence[Invocation]) -> dict[Invocation, Size]:
    """Going by the inputs whose shapes vary."""
    found = {}
    for entry in dict.fromkeys(call.entry for call in calls):
        own = [call for call in calls if call.entry == entry]
        keys = [key for key in own[0].feeds if len({call.feeds[key].shape for call in own}) > 1]
        shapes = {call: tuple(call.feeds[key].shape for key in keys) for call in own}
        counts = Counter(shapes.values())
        for call, shape in shapes.items():
            is_common = counts[shape] >= max(4, len(own) / 16)
            found[call] = sum(map(prod, shape)).bit_length(), shape if is_common else ()
    return found


def split(calls: Sequence[Invocation]) -> tuple[list[Invocation], list[Invocation]]:
    """Those to calibrate on, and those that are held out: half of each entry's, by lot.

    Each size is halved by itself, as are the requests with a NaN. A lone one is held out.
    """
    numbers = list(dict.fromkeys(call.number for call in calls))
    random.Random(0).shuffle(numbers)
    ordered, sizes = sorted(calls, key=lambda call: numbers.index(call.number)), sizes_of(calls)
    held: set[int] = set()
    placed: set[int] = set()
    for entry in dict.fromkeys(call.entry for call in calls):
        own = {c.number: (sizes[c], c.is_finite) for c in ordered if c.entry == entry}
        check_enough(entry, len(own))
        kinds = [*own.values()]
        turns = {n: kinds[:at].count(own[n]) / kinds.count(own[n]) for at, n in enumerate(own)}
        free = sorted((number for number in own if number not in placed), key=turns.__getitem__)
        held.update(free[: max(len(own) // 2 - len(held & own.keys()), 0)])
        placed.update(own)
    return [c for c in ordered if c.number not in held], [c for c in ordered if c.number in held]


def unvaried(
    calls: Sequence[Invocation], subject: Subject, session: Session
) -> list[tuple[str, int, int]]:
    """The key, the axis and the size of each open dimension that all calls of an entry share."""
    found = {}
    for name in dict.fromkeys(call.entry for call in calls):
        for key, edge in subject.entries[name].feeds.items():
            shapes = {call.feeds[key].shape for call in calls if call.entry == name}
            declared = session.type_of(edge)[1]
            for axis, sizes in enumerate(zip(*shapes, strict=False)):
                if len({*sizes}) == 1 and (declared is None or declared[axis] is None):
                    found[key, axis, sizes[0]] = True
    return [*found]
