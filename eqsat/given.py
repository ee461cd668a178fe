"""Requests as a setting holds them until a model is known, and how many of them are read."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from eqsat.errors import InputError

MOST_BYTES = 256 * 10**6
LIMITS: dict[str, tuple[int, float]] = {
    "example_inputs": (1000, MOST_BYTES),
    "calibration": (256, math.inf),
}
"""No more requests and bytes are read, so that a log may be huge and a stream need not end."""
MORE = ...
"""Stands for the rest of a stream."""


def requests_given(given: Any, setting: Any) -> tuple[Any, ...]:
    """A list is taken whole, and a stream up to the limits. Files are not opened yet."""
    name = setting.field_name
    if isinstance(given, Mapping):
        return (_plain(given),) if given else ()
    if isinstance(given, str | PathLike | bytes | Message) or hasattr(given, "__array__"):
        given = [given]
    if isinstance(given, list | tuple):
        return tuple(map(_item, given))
    if not isinstance(given, Iterable):
        kinds = "a path, a dict of inputs, or an iterable of such"
        raise InputError(f"{name} must be {kinds}, not {reprlib.repr(given)}")
    if not (items := (*_head(given, *LIMITS[name], setting.data.get("batch_size") or 1),)):
        raise InputError(f"{name} is an iterable that gives no request; it may have been used up")
    return items


def size_of(value: Any) -> int:
    """Roughly in bytes."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, Mapping | list | tuple):
        return sum(map(size_of, value.values() if isinstance(value, Mapping) else value))
    if getattr(value, "dtype", None) == "O":
        return value.nbytes + sum(map(size_of, value.flat))
    return getattr(value, "nbytes", 8)


def _head(stream: Iterable[Any], most: int, most_bytes: float, batch_size: int) -> Iterator[Any]:
    rows = size = 0
    for item in map(_item, stream):
        if rows >= most * batch_size or size >= most_bytes:
            yield MORE
            return
        rows += 1 if isinstance(item, bytes) else batch_size
        size += size_of(item)
        yield deepcopy(item)  # A generator may fill the same arrays again.


def _item(item: Any) -> Any:
    return Path(item) if isinstance(item, str | PathLike) else _plain(item)


def _plain(value: Any) -> Any:
    """Without TensorFlow's objects, which another process might not unpickle."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, Message):
        return value.SerializeToString()
    return value.numpy() if hasattr(value, "numpy") else value
