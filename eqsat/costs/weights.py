"""What a weight must gain as a Const, and what room there is. docs/saved-models.md has why."""

from enum import StrEnum, auto


class Role(StrEnum):
    """What reads a weight."""

    TABLE = auto()
    FOLDED = auto()
    """An op on constants alone, which the runtime computes once."""
    FILTER = auto()
    """A Conv2D. For a variable, oneDNN may have only a kernel that takes 300 times as long."""
    PACKED = auto()
    """Another layer, for which oneDNN reorders a variable on every call and a Const once."""
    PRODUCT = auto()
    OTHER = auto()


LEAST_GAIN = 0.02
"""Of a request, if all weights gained as much for each byte."""

LEAST_BYTES = 2**14
"""A smaller weight takes less as a Const than a variable's nodes would."""

FREE_BYTES, SHARE_OF_VARIABLES, BYTES_A_NODE = 3 * 2**20, 1 / 64, 2**10
"""The Const that loads as slowly as any model, as a byte of a variable, and as a node."""

IN_FUNCTION = 3
"""So many times as much memory does a Const take in a function as in the main graph."""

HEAVY_FILTERS = 2
"""Filters that take so many times the room for Consts are worth some latency to be rid of."""


def least_rate(size: int, request: float) -> float:
    """The gain for a byte that a Const must pass, among so many bytes, in microseconds."""
    return LEAST_GAIN * request / size if size * IN_FUNCTION > FREE_BYTES else 0.0


def room(variable_bytes: int, constant_bytes: int, nodes: int) -> float:
    """The bytes of Const with which a result takes twice the memory or the time of its original."""
    return FREE_BYTES + constant_bytes + SHARE_OF_VARIABLES * variable_bytes + BYTES_A_NODE * nodes
