"""The layers, products and lookups of a flat graph that have a form of lower precision."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.ops.constants import Constant
from rewrites.ops import names

DEPTHWISE = "DepthwiseConv2dNative"
PRODUCTS = names("MatMul BatchMatMul BatchMatMulV2")
SPARSE_PRODUCT = "SparseTensorDenseMatMul"

Use = tuple[str, int, type]
"""Tells a weight's layers in a loop from those before it, and from lookups."""

Shapes = list[tuple[int, ...]]
"""Of a site's inputs, and of the result of its first node."""


@dataclass(frozen=True, eq=False)
class Site:
    """As it is, a product of two computed tensors."""

    key: str
    """The same in every graph of a model, and for all like uses of one weight."""
    body: tuple[str, ...]
    """The nodes that its lowered form stands for, each reading the one before."""
    inputs: tuple[Edge, ...]
    """The computed ones."""
    depth: int = field(default=0, kw_only=True)
    """Among loops and branches."""

    @property
    def use(self) -> Use:
        return self.key, self.depth, self.__class__

    @property
    def name(self) -> str:
        return self.body[0]


@dataclass(frozen=True, eq=False)
class Lookup(Site):
    table: Constant
    axis: int
    """A row is what lies behind this axis."""
    layer: "LayerSite | None" = None
    """That whose weights the table is, and whose key it then has."""

    @property
    def rows(self) -> np.ndarray:
        return self.table.array.reshape(prod(self.table.shape[: self.axis + 1]), -1)


@dataclass(frozen=True)
class Window:
    strides: tuple[int, ...] = (1, 1, 1, 1)
    dilations: tuple[int, ...] = (1, 1, 1, 1)
    padding: str = "VALID"
    explicit_paddings: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class LayerSite(Site):
    """Its body is a product with constant weights, and the shifts, scales and reshapes after it."""

    weights: Constant
    window: Window | None
    """None for a dense layer."""
    is_depthwise: bool
    is_transposed: bool
    width: int
    """The channels that it gives. Its weights may have spare ones beyond them."""
    scale: np.ndarray | None = None
    bias: np.ndarray | None = None
    is_centred: bool = False
    """Its readers ignore what all channels have in common, so its forms leave that out."""
    tail: tuple[str, ...] = ()
    """The residual sum and the activation that follow, as far as a kernel can take them in."""
    summand: Edge | None = None
    activation: str | None = None
    """As oneDNN's kernels call it."""
    spare: int = 0
    """Channels that its input has beyond those of its weights, once it is in bytes."""

    @property
    def filter_shape(self) -> tuple[int, ...]:
        """As a convolution has it."""
        shape = self.weights.shape
        if self.is_depthwise:
            return shape
        *taps, depth = shape[:3] if self.window else (1, 1, shape[self.is_transposed - 2])
        return (*taps, depth + self.spare, self.width)

    @property
    def matrix(self) -> np.ndarray:
        """By tap, input channel and output channel. A depthwise one has a single output."""
        array = self.weights.array
        array = array.swapaxes(-1, -2) if self.is_transposed else array
        array = array.reshape(-1, *array.shape[-2:])[..., : self.filter_shape[3]]
        if self.scale is not None:
            array = array * (self.scale[:, None] if self.is_depthwise else self.scale)
        return array - array.mean(-1, keepdims=True) if self.is_centred else array

    @property
    def is_padded(self) -> bool:
        if not self.window or self.window.padding == "VALID":
            return False
        return self.window.padding == "EXPLICIT" or self.filter_shape[:2] != (1, 1)

    @property
    def is_pointwise(self) -> bool:
        is_plain = not (self.is_padded or self.is_depthwise) and self.filter_shape[:2] == (1, 1)
        return is_plain and (not self.window or max(self.window.strides) == 1)

    @property
    def last(self) -> Edge:
        return Edge((self.body + self.tail)[-1], 0)
