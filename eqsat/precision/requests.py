"""Reading the requests of a calibration, and matching them to the ways to call a model."""

import hashlib
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eqsat.config import read_arrays
from eqsat.errors import InputError
from eqsat.graphs.names import CONTROL
from eqsat.options import MOST_REQUESTS
from eqsat.running import Shape
from eqsat.running.session import Session, Subject, type_text
from eqsat.running.subjects import key_of
from eqsat.tfapi import tf

LEAST_REQUESTS = 8

Requests = dict[str, Mapping[str, np.ndarray]]
"""The inputs of each, by what messages call it."""


@dataclass(frozen=True, eq=False)
class Invocation:
    """A request to one entry, in the keys and dtypes of that."""

    name: str
    entry: str
    feeds: Mapping[str, np.ndarray]


def read_requests(source: Path | Sequence[Mapping[str, np.ndarray]]) -> Requests:
    """Without repeats, which would not be held out."""
    if isinstance(source, Path):
        if not source.is_dir():
            raise InputError(f"the calibration {source} must be a folder of .npz files")
        files = sorted(source.glob("*.npz"))[:MOST_REQUESTS]
        requests: Requests = {str(file): read_arrays(file, "a request") for file in files}
    else:
        requests = {f"request {at}": values for at, values in enumerate(source, 1)}
    distinct = {_digest(values): name for name, values in requests.items()}
    if len(distinct) < LEAST_REQUESTS:
        where = f" {source}" if isinstance(source, Path) else ""
        raise InputError(
            f"the calibration{where} has too few requests: {len(distinct)} different ones, "
            f"where at least {LEAST_REQUESTS} are needed"
        )
    return {name: requests[name] for name in distinct.values()}


def _digest(values: Mapping[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for key, value in sorted(values.items()):
        digest.update(repr((key, value.shape)).encode())
        digest.update(repr(value.tolist()).encode() if value.dtype == object else value.tobytes())
    return digest.digest()


def calls_of(requests: Requests, subject: Subject, session: Session) -> list[Invocation]:
    """Each request to each entry that it fits. The session must have started."""
    entries = {
        name: {key: session.type_of(edge) for key, edge in entry.feeds.items()}
        for name, entry in subject.entries.items()
        if entry.feeds and any(edge.port != CONTROL for edge in entry.fetches.values())
    }
    if not entries:
        raise InputError("the model has no inputs to calibrate with")
    calls = []
    for request, given in requests.items():
        values = {key_of(name, subject) or name: v for name, v in given.items()}
        tried = {entry: _feeds(values, types) for entry, types in entries.items()}
        fitting = [Invocation(request, e, fed) for e, fed in tried.items() if isinstance(fed, dict)]
        if not fitting:
            nearest = min(entries, key=lambda entry: len(values.keys() ^ entries[entry].keys()))
            raise InputError(f"{request}: {tried[nearest]}")
        calls += fitting
    return calls


def _feeds(
    values: Mapping[str, np.ndarray], types: Mapping[str, tuple[tf.DType, Shape]]
) -> dict[str, np.ndarray] | str:
    """Or why the values do not fit."""
    feeds = {}
    for key, (dtype, shape) in types.items():
        if (value := values.get(key)) is None:
            return f"the input {key!r} is missing"
        numbers = "biu" + "f" * dtype.is_floating + "fc" * dtype.is_complex
        kinds = "OSU" if dtype == tf.string else numbers
        is_typed = value.dtype.kind in kinds or value.dtype == dtype.as_numpy_dtype
        if not is_typed or not tf.TensorShape(shape).is_compatible_with(value.shape):
            return f"{key!r} must be {type_text(dtype, shape)}, not {value.dtype}{[*value.shape]}"
        if dtype == tf.string:
            texts = [tf.compat.as_bytes(text) for text in value.flat]
            feeds[key] = np.array(texts, object).reshape(value.shape)
        else:
            feeds[key] = value.astype(dtype.as_numpy_dtype, copy=False)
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
