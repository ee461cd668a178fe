"""What a model costs its server."""

from dataclasses import dataclass
from typing import NamedTuple


class Usage(NamedTuple):
    """Of a process that has loaded a model and answered once, beyond TensorFlow's own."""

    seconds: float
    """Of the CPU."""
    bytes: int


@dataclass(frozen=True)
class Footprint:
    """Of two models, as `Usage` has it."""

    load_before: float
    load_after: float
    memory_before: int
    memory_after: int

    @classmethod
    def of(cls, before: Usage, after: Usage) -> "Footprint":
        return cls(before.seconds, after.seconds, before.bytes, after.bytes)
