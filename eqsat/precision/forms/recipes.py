"""What a site is lowered to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from rewrites.language import DType

UNSIGNED, SIGNED, HALF = DType("quint8"), DType("qint8"), DType("bfloat16")


class Form(StrEnum):
    FLOAT32 = "float32"
    INT8 = "int8"
    INT8_BY_ROW = "int8, scaled by row"
    BFLOAT16 = "bfloat16"


class Excess(NamedTuple):
    """Spare channels. The byte of each is `x / step - start`, for the value `x` of its channel."""

    channels: np.ndarray
    steps: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True, eq=False)
class Code:
    """The byte `q` of a channel stands for `(q - zero) * step`."""

    steps: np.ndarray
    zero: int = 0
    dtype: DType = UNSIGNED
    excess: Excess | None = None
    """Its bytes follow the others, and carry what those lose by saturating."""

    @property
    def spare(self) -> int:
        return len(self.excess.channels) if self.excess else 0

    def in_steps(self, values: np.ndarray) -> np.ndarray:
        """What the bytes of these rows are to stand for."""
        own = values / self.steps.astype(values.dtype)
        if not self.excess:
            return own
        channels, steps, starts = self.excess
        beyond = (values[..., channels] / steps - starts).clip(0, 255).astype(values.dtype)
        return np.concatenate([own.clip(-self.zero, 255 - self.zero), beyond], -1)

    def for_steps(self, matrix: np.ndarray) -> np.ndarray:
        """The weights by which those give the same product."""
        own = matrix * self.steps.astype(np.float32)[:, None]
        if not self.excess:
            return own
        channels, steps, _ = self.excess
        return np.concatenate([own, matrix[:, channels] * steps.astype(np.float32)[:, None]], 1)

    @property
    def is_even(self) -> bool:
        return not np.ptp(self.steps)

    @property
    def bounds(self) -> tuple[float, float]:
        """The range in which a kernel takes each byte for itself."""
        return (0.0, 255.0) if self.dtype == UNSIGNED else (-127.0, 127.0)


@dataclass(frozen=True, eq=False)
class Recipe:
    """As it is, one that needs no calibration."""

    form: Form
    is_native: bool = field(default=False, kw_only=True)
    """It may use those kernels of oneDNN's that need AVX-512."""

    @property
    def growth(self) -> float:
        """Times as many weights as the site has."""
        return 1.0


@dataclass(frozen=True, eq=False)
class Rounded(Recipe):
    """Of a layer in int8."""

    code: Code
    """Of its input."""
    weights: np.ndarray
    """They have the steps of the input in them."""
    scales: np.ndarray
    offset: np.ndarray
    """What the zero of the input adds to each output."""
    drift: np.ndarray
    """What rounding the weights takes from each output, on average."""
    summand: Code | None = None
    centre: np.ndarray | None = None
    """Is taken from the input before a row is scaled. The drift makes up for that too."""
    is_table: bool = False
    """Lookups read the weights too. A product's are then stored transposed, in whole rows."""

    @property
    def growth(self) -> float:
        return 1 + self.code.spare / len(self.code.steps)


WIDE = Recipe(Form.FLOAT32)

Step = tuple[str, Recipe]
"""The key of a site, and one of its forms."""

Menu = Mapping[str, Sequence[Recipe]]
"""The lower forms that each key may take."""

Plan = Mapping[str, Recipe]
"""By the key of a site. The others stay float32."""
