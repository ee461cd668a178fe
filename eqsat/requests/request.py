"""A request that has been read, and which of many stands for the others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_high

import numpy as np

from eqsat.files.signatures import DEFAULT_SIGNATURE
from eqsat.given import size_of
from eqsat.options import Options


@dataclass(frozen=True, eq=False)
class Request:
    name: str
    """What messages call it, such as `day.jsonl, line 3`."""
    inputs: Mapping[str, np.ndarray] = field(repr=False)
    signatures: tuple[str | None, ...] = (None,)
    """The one that it names, or else all that it fits. A graph's or a function's is None."""
    missing: tuple[str, ...] = ()
    """The inputs that it leaves out."""
    is_asked_for: bool = True
    """False for the model's own warm-up requests, whose faults therefore stop nothing."""

    @cached_property
    def size(self) -> tuple[int, int]:
        return sum(value.size for value in self.inputs.values()), size_of(self.inputs)


def requests_for(
    requests: Sequence[Request], signature: str | None, keys: Collection[str]
) -> list[Request]:
    """Its own, or else those of others that have its keys. One of the median size comes first."""
    own = [request for request in requests if signature in request.signatures]
    found = own or [request for request in requests if request.inputs.keys() & keys]
    if found:
        # By the count of values first, so that equal requests keep their order.
        count = median_high(request.size[0] for request in found)
        size = median_high(request.size for request in found if request.size[0] == count)
        found.insert(0, found.pop([request.size for request in found].index(size)))
    return found


def decides_size(request: Request, batch_size: int | None) -> bool:
    """A batch size that the user has given wins over the model's warm-up requests."""
    return request.is_asked_for or not batch_size


def typical_inputs(
    options: Options, signature: str | None = None, keys: Collection[str] = ()
) -> Mapping[str, np.ndarray]:
    """Those at whose shapes costs are estimated."""
    typical = requests_for(options.example_inputs, signature, keys)[:1]
    return typical[0].inputs if typical and decides_size(typical[0], options.batch_size) else {}


def main_signature(requests: Sequence[Request], keys: Collection[str]) -> str | None:
    """The one that is timed: the default or the first among those that have requests, or of all."""
    called = {key for request in requests for key in request.signatures}
    return min(keys, key=lambda key: (key not in called, key != DEFAULT_SIGNATURE), default=None)
