"""The ops whose last bits depend on whether oneDNN's layout pass gives them a kernel of its own."""

from rewrites.ops import BATCH_NORMS, CONVOLUTIONS, LAYERS, MATRIX_PRODUCTS, names

HEEDS_CONST = dict.fromkeys(CONVOLUTIONS, 1) | dict.fromkeys(("Dequantize", "QuantizeV2"), 0)
"""The input for which the pass asks whether it is a Const node.

It repacks such a filter, and may then add in another order. It passes over such a quantizer.
"""

_OTHERS = names("AvgPool AvgPool3D Conv3DBackpropInputV2 Einsum Softmax")

ONEDNN_KERNELS = frozenset({*BATCH_NORMS, *LAYERS, *MATRIX_PRODUCTS, *HEEDS_CONST, *_OTHERS})
"""The pass sees the main graph and a PartitionedCall, but no function that another kernel runs."""
