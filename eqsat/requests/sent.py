"""A request as it was sent, before any model is known."""

from collections.abc import Mapping
from typing import Any, NamedTuple

UNNAMED = ""
"""The key of a value that is for the only input."""


class Sent(NamedTuple):
    values: Mapping[str, Any]
    signature: str | None = None
    extras: tuple[str, ...] = ()
    """The keys that stood beside the inputs."""


def serialized(examples: list[bytes], context: bytes = b"") -> dict[str, list[bytes]]:
    """What Serving feeds to classify or regress. A parser merges messages that are joined."""
    return {UNNAMED: [context + example for example in examples]}
