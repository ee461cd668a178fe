"""Small layers for the rules' examples."""

from functools import partial

from rewrites.language import f32, op

STILL = [1, 1, 1, 1]
HALVING = [1, 2, 2, 1]

IMAGE = f32[None, 6, 6, 3]
POSITIVE = f32.between(0.5, 2)

CONV_OP = partial(op.Conv2D, strides=STILL, padding="SAME")
DEPTHWISE_OP = partial(op.DepthwiseConv2dNative, strides=STILL, padding="SAME")

CONV = CONV_OP(IMAGE, f32[3, 3, 3, 4].const)
PROJECTED = f32[None, 3] @ f32[3, 4].const
STATISTICS = [f32[4].between(0.5, 2).const for _ in range(4)]
"""Of a batch norm after `CONV`."""
