"""Whether two parts that are equal over the reals keep the same digits, tried on samples.

No algebra sees that `(x + 1e8) - 1e8` is 0, and a model with a custom op cannot be run to show it.
"""

from collections.abc import Hashable, Mapping
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from eqsat.checking.solving.sides import Side
from eqsat.checking.solving.tensors import Machine, Shape
from eqsat.checking.tolerance import RTOL, Regime, Tolerance, compare, peak
from eqsat.egraph.terms.enodes import Term
from eqsat.graphs.order import reached
from rewrites.language import DType
from rewrites.meanings.scalars import FLOATS, Scalar

SIZES = {Regime.ORDINARY: 3.0, Regime.TINY: 1e-12}
DRAWS = 8


class Leaf(NamedTuple):
    """What a part reads. Equal ones hold the same values."""

    name: Hashable
    dtype: str
    shape: Shape
    ends: tuple[float, float] | None

    def drawn(self, size: float, rng: np.random.Generator) -> np.ndarray:
        if self.dtype == "string":
            return np.full(self.shape, b"1", object)
        least, most = (-size, size) if self.dtype in RTOL else (0, 3)
        values = rng.uniform(least, most, self.shape)
        if self.ends:
            low, high = self.ends
            values = np.clip(values + np.clip(0, low, high), low, high)
        return np.asarray(values).astype(DType(self.dtype).numpy)

    def within(self, elements: np.ndarray) -> list[Scalar]:
        """That each of its formulas lies between its ends."""
        if self.ends is None or not (self.dtype in FLOATS or "int" in self.dtype):
            return []
        low, high = self.ends
        if "int" in self.dtype:
            limits = np.iinfo(self.dtype)
            low, high = (min(max(end, limits.min), limits.max) for end in self.ends)
            low, high = ceil(low), floor(high)
        return [(x >= low) & (x <= high) for x in elements.flat]


def keep_digits(a: Term, b: Term, leaves: Mapping[Term, Leaf]) -> bool:
    steps = reached([a], lambda x: () if x in leaves else x.call.inputs)
    tolerance = Tolerance(precision=max(RTOL.get(str(x.eclass.facts.dtype), 0) for x in steps))
    rng, machine, typical = np.random.default_rng(0), Machine(is_exact=True), 0.0
    for regime, size in SIZES.items():
        pairs = []
        for _ in range(DRAWS):
            drawn = {x: machine.known(x.drawn(size, rng), x.dtype) for x in leaves.values()}
            given = {term: drawn[leaf] for term, leaf in leaves.items()}
            want, got = (Side(machine, side, given).value.value for side in (a, b))
            pairs += [] if want is None or got is None else [(want, got)]
        wanted, found = (np.array([pair[at] for pair in pairs]) for at in (0, 1))
        if compare(wanted, found, tolerance, regime, typical=typical).problem:
            return False
        typical = peak(wanted)
    return True
