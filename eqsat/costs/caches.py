"""What a kernel takes in a model beyond its time alone, because others have emptied the caches.

The figures come from traces of whole models, held against the same kernels run by themselves.
"""

from collections.abc import Mapping, Sequence

from eqsat.costs.kernels import Kernel
from rewrites.ops import MATRIX_PRODUCTS

COLD_CALL = 0.6
"""The share by which a kernel's fixed cost grows."""

COLD_BYTE = 4e-5
"""Microseconds to fetch a byte of weights from the last cache."""

WARM_BYTES = 2**19
"""No more stay near the core even when the kernel runs alone, so the rest is already priced."""

WEIGHTED = MATRIX_PRODUCTS | {"Einsum", "Conv2D"}


def cold_code(times: Mapping[str, float]) -> float:
    return COLD_CALL * sum(time for kind, time in times.items() if kind.endswith("call"))


def cold_weights(kernels: Sequence[Kernel], onednn: bool) -> float:
    layer = kernels[0]
    # Each of oneDNN's fused kernels keeps a reordered copy of its own.
    is_copied = onednn and len(kernels) > 1
    weights = [x for x in layer.inputs if x.is_const and (is_copied or not x.is_shared)]
    return COLD_BYTE * min(sum(x.bytes for x in weights), WARM_BYTES) * (layer.op in WEIGHTED)
