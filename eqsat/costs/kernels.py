"""A node as a cost model sees it."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from rewrites.language import DType

Work = dict[str, float]
"""Amounts of work, by kind."""

TYPICAL_ROUNDS = 32
"""Of a loop whose length is not known."""

LANES = 8
"""The 32-bit elements in a vector register, which Eigen calls a packet."""

EMULATED = 6.0
"""The half types are converted to float32 and back for each operation.

A layer that is lowered for a CPU with instructions for them costs what `CostModel.layer` says.
"""


class Operand(NamedTuple):
    """A tensor on the example inputs."""

    dtype: DType | None
    shape: tuple[int, ...]
    is_const: bool
    ints: tuple[Any, ...] | None
    """The elements of a short vector of indices, such as a permutation, as far as known."""
    is_shared: bool = False
    """Many layers read these weights, as the steps of an unrolled loop do."""

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * (self.dtype.size if self.dtype else 4)

    @property
    def width(self) -> float:
        """How many times longer arithmetic takes on an element than on a float32."""
        if self.dtype in ("float16", "bfloat16"):
            return EMULATED
        return max(self.dtype.size / 4, 1.0) if self.dtype else 1.0

    @property
    def effort(self) -> float:
        return self.size * self.width


class Kernel(NamedTuple):
    """What a `cost_function` is given."""

    op: str
    attrs: Mapping[str, Any]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    device: str

    @property
    def is_on_gpu(self) -> bool:
        return "GPU" in self.device.upper()


def split_share(run: float) -> float:
    """The share of the vector registers that straddle the end of a run of this length."""
    return 0.0 if run % LANES == 0 else min(1.0, LANES / run)


def signature(kernels: Sequence[Kernel]) -> str:
    """All that the time of these kernels depends on, as one line of text."""
    return " > ".join(map(_described, kernels))


def _described(kernel: Kernel) -> str:
    # Only short vectors, such as axes and permutations, steer a kernel; longer ones are data.
    operands = [
        f"{x.dtype}{list(x.shape)}" + (f"={list(x.ints)}" if x.ints and x.size <= LANES else "")
        for x in kernel.inputs
    ]
    attrs = [
        f"{name}={value}"
        for name, value in sorted(kernel.attrs.items())
        if value and not name.startswith(("_", "T", "use_cudnn"))
    ]
    results = dict.fromkeys(str(list(out.shape)) for out in kernel.outputs)
    return f"{kernel.op}({', '.join(operands + attrs)}) {' '.join(results)}"
