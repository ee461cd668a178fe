"""How many columns lie in one tensor, and how each gets numbers of its own."""

from collections.abc import Callable

import numpy as np

from rewrites.language import Expr

Each = Callable[[np.ndarray], Expr | np.ndarray]
"""From one number for each column, to what broadcasts against the values of all columns."""


def along(axis: int, rank: int) -> Each:
    """For a Pack of this rank."""
    return lambda numbers: np.reshape(numbers, [-1, *[1] * (rank - 1 - axis)])
