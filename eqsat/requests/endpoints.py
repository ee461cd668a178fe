"""Matching what was sent to the ways to call a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import InputError, listed, suggestion
from eqsat.graphs.names import Edge
from eqsat.requests.request import Request
from eqsat.requests.sent import UNNAMED, Sent
from eqsat.requests.values import Misfit, Shape, as_input
from eqsat.tfapi import tf

LISTED = 100


class Input(NamedTuple):
    key: str
    edge: Edge
    dtype: tf.DType | None
    """None for the output of an op that is not registered."""
    shape: Shape


@dataclass(frozen=True, eq=False)
class Endpoint:
    """A signature, a method, a graph or a function."""

    key: str | None
    inputs: Sequence[Input]
    required: Sequence[str]
    """The keys of the inputs that are needed, have no default, and are not pinned."""
    is_kept: bool = True

    @property
    def only_input(self) -> Input | None:
        needed = [x for x in self.inputs if x.key in self.required] or self.inputs
        return needed[0] if len(needed) == 1 else None


def spellings(key: str, edge: Edge) -> set[str]:
    """The names by which a user may mean an input."""
    return {key, f"{key}:0", str(edge), edge.tensor}


def no_input(name: str, keys: Sequence[str]) -> str:
    if not (keys := list(dict.fromkeys(keys))):
        return f"{name!r} is no input of the model, which has none"
    known = listed(map(repr, keys), LISTED)
    return f"{name!r} is no input of the model; its inputs are {known}{suggestion(name, keys)}"


class Router:
    """The endpoints of one model, the kept ones first."""

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self.all = sorted(endpoints, key=lambda endpoint: not endpoint.is_kept)
        self._named: dict[Endpoint, dict[str, Input]] = {
            endpoint: {name: x for x in endpoint.inputs for name in spellings(x.key, x.edge)}
            | {x.key: x for x in endpoint.inputs}
            for endpoint in self.all
        }

    def named(self, signature: str | None) -> list[Endpoint]:
        """A graph has no signatures, and takes what was sent to any."""
        found = [e for e in self.all if signature is None or e.key in (signature, None)]
        if not found and signature:
            known = listed((repr(endpoint.key) for endpoint in self.all), LISTED)
            raise InputError(f"the model has no signature {signature!r}; there is {known}")
        return found

    def names(self, signature: str | None) -> set[str]:
        return {name for endpoint in self.named(signature) for name in self._named[endpoint]}

    def taking_records(self) -> list[Input]:
        """The input of each endpoint that has but one, of strings."""
        only = (endpoint.only_input for endpoint in self.all if endpoint.is_kept)
        if found := [x for x in only if x and x.dtype == tf.string]:
            return found
        raise InputError(
            "serialized records are for a signature with one string input, and there is none; "
            "give the inputs by name, as JSON"
        )

    def request(self, name: str, sent: Sent) -> tuple[Request | None, list[str]]:
        """None if it is for a signature that is not kept; and the keys that were ignored."""
        endpoints, values = self.named(sent.signature), dict(sent.values)
        if sent.signature and not any(endpoint.is_kept for endpoint in endpoints):
            return None, []
        if UNNAMED in values:
            values[_only_key(endpoints)] = values.pop(UNNAMED)
        inputs: dict[str, np.ndarray] = {}
        ignored, takers = [], {endpoint: set[str]() for endpoint in endpoints}
        for given, value in values.items():
            meant = {e: x for e in endpoints if (x := self._named[e].get(given))}
            if not meant:
                ignored.append(given)
                continue
            fitting = _fitting(given, value, meant)
            for key, array in {meant[e].key: fitting[e] for e in reversed(fitting)}.items():
                if inputs.setdefault(key, array) is not array:
                    raise InputError(f"{key!r} is given twice, under two of its names; keep one")
            for endpoint in fitting:
                takers[endpoint].add(meant[endpoint].key)
        missing = {e: [key for key in e.required if key not in takers[e]] for e in endpoints}
        fed = [e for e in endpoints if takers[e]] or endpoints
        chosen = [e for e in fed if not missing[e]] or fed
        # A key that is spelt wrong must not pass for a label.
        if ignored and not (chosen and not missing[chosen[0]] and (inputs or sent.signature)):
            lacking = [key for endpoint in chosen for key in missing[endpoint]]
            wrong = next((key for key in ignored if suggestion(key, lacking)), ignored[0])
            keys = [x.key for endpoint in chosen[:1] + endpoints for x in endpoint.inputs]
            also = f"it lacks {listed(map(repr, lacking), 3)}, and " * bool(inputs)
            raise InputError(also + no_input(wrong, keys))
        if not (kept := [endpoint for endpoint in chosen if endpoint.is_kept]):
            return None, []
        signatures = tuple(dict.fromkeys(endpoint.key for endpoint in kept))
        return Request(name, inputs, signatures, (*missing[kept[0]],)), [*ignored, *sent.extras]


def _only_key(endpoints: Sequence[Endpoint]) -> str:
    if only := next(filter(None, (endpoint.only_input for endpoint in endpoints)), None):
        return only.key
    keys = listed((repr(x.key) for endpoint in endpoints[:1] for x in endpoint.inputs), LISTED)
    raise InputError(f"its values have no name; give them by the model's inputs: {keys or 'none'}")


def _fitting(name: str, value: Any, meant: Mapping[Endpoint, Input]) -> dict[Endpoint, np.ndarray]:
    """Two signatures may have one key for unlike inputs, so a value need only fit one of them."""
    typed: dict[tuple[tf.DType | None, Shape], Any] = {}
    for dtype, shape in dict.fromkeys((x.dtype, x.shape) for x in meant.values()):
        try:
            typed[dtype, shape] = as_input(value, dtype or _dtype_of(value), shape)
        except Misfit as misfit:
            typed[dtype, shape] = misfit
    found = {endpoint: typed[x.dtype, x.shape] for endpoint, x in meant.items()}
    if fitting := {e: array for e, array in found.items() if not isinstance(array, Misfit)}:
        return fitting
    raise InputError(f"{name!r} {next(iter(found.values()))}")


def _dtype_of(value: Any) -> tf.DType:
    return tf.as_dtype(value.dtype) if isinstance(value, np.ndarray) else tf.float32
