"""Which inputs a client fills with runs of equal rows, as it does with a user's features."""

from collections.abc import Mapping, Sequence

import numpy as np

from eqsat.requests.request import Request

MIN_RUN = 4
"""Runs must be so long on average. A request with fewer rows says nothing."""

MAX_REQUESTS = 32


def repeating_inputs(requests: Sequence[Request]) -> list[str]:
    """The keys of those that, taken together, come in long runs in most requests."""
    step = -(-len(requests) // MAX_REQUESTS) or 1
    changes: dict[str, dict[int, np.ndarray]] = {}
    for at, request in enumerate(requests[::step]):
        found = {key: _changes(x) for key, x in request.inputs.items() if _has_rows(x)}
        if any(rows.any() for rows in found.values()):  # One row many times is a made-up request.
            for key, rows in found.items():
                changes.setdefault(key, {})[at] = rows
    keys: list[str] = []
    joint: dict[tuple[int, int], np.ndarray] = {}
    for key in sorted(changes, key=lambda key: sum(map(np.mean, changes[key].values()))):
        own = {(at, len(c)): c | joint.get((at, len(c)), False) for at, c in changes[key].items()}
        if _has_long_runs(own):
            keys.append(key)
            joint |= own
    return keys


def _has_rows(value: np.ndarray) -> bool:
    return bool(value.ndim and len(value) >= MIN_RUN and value.size)


def _changes(value: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(value).reshape(len(value), -1)
    rows = rows if rows.dtype == object else rows.view(np.uint8)
    return np.any(rows[1:] != rows[:-1], axis=1)


def _has_long_runs(changes: Mapping[tuple[int, int], np.ndarray]) -> bool:
    are_long = [MIN_RUN * (rows.sum() + 1) <= len(rows) + 1 for rows in changes.values()]
    return 2 * sum(are_long) > len(are_long)
