"""Constant tensors, compared by content and expanded or computed only on demand."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property, lru_cache, partial
from math import inf, isfinite, prod
from typing import Any

import numpy as np

from eqsat.ops.attrs import dtype_enum, dtype_named, sizes_of
from eqsat.tfapi import TensorProto, tf
from rewrites.language import DType

TINY = 6
"""Up to so many numbers, as in an axis or a shape, a constant recurs and is decoded only once."""

SMALL = 1024
"""Up to so many elements a constant is kept expanded, and is computed at once."""

LARGE = 2**16
"""A constant of more elements is a weight, of which no needless copy is made."""

MAX_REPEATED = 64
"""A weight is kept after all if making it anew would take more kernels than this."""

REFERENCE = 0x65717361
"""The version of a TensorProto that only refers to its content. `store.py` makes those."""
REFERENTS: ContextVar[Mapping[bytes, Constant] | None] = ContextVar("referents", default=None)

READABLE = frozenset(
    {"float32", "float64", "float16", "bfloat16", "complex64", "complex128", "bool", "string"}
    | {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
    | {"qint8", "quint8", "qint16", "quint16", "qint32"}
)


def referent(proto: TensorProto) -> Constant | None:
    is_reference = proto.version_number == REFERENCE
    return (REFERENTS.get() or {}).get(proto.tensor_content) if is_reference else None


def _decoded(proto: TensorProto, dtype: DType, content: bytes = b"") -> np.ndarray:
    """Read-only, and without the second copy that make_ndarray makes."""
    if dtype.is_real and (content := content or proto.tensor_content):
        return np.frombuffer(content, dtype.numpy).reshape(sizes_of(proto) or ())
    return tf.make_ndarray(proto)


@lru_cache(4096)
def _parsed(serialized: bytes, dtype: DType) -> Constant:
    proto = TensorProto.FromString(serialized)
    return Constant.of_array(tf.make_ndarray(proto), dtype, proto)


def _is_uniform(flat: np.ndarray) -> bool:
    """Bit for bit. A look at the two ends settles it for nearly all weights."""
    if flat.size < 2 or flat[:1].tobytes() != flat[-1:].tobytes():
        return flat.size == 1
    bits, width = flat.view(np.uint8), flat.itemsize
    return np.array_equal(bits[width:], bits[:-width])


class Constant:
    """A tensor's content. Equal keys mean equal dtype, shape and bits."""

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        compute: Callable[[], np.ndarray],
        *,
        key: Hashable,
        fill: Any = None,
        stored: TensorProto | None = None,
        bound: Callable[[], float] | None = None,
        made_of: Sequence[Constant] = (),
    ) -> None:
        self.dtype, self.shape, self.key = dtype, shape, (dtype, shape, key)
        self.fill = fill
        """The one value of all its elements, if that is known."""
        self.depth: int = 1 + max([x.depth for x in made_of]) if made_of else 0
        """How many deferred computations lie between it and stored content."""
        self.size = prod(shape)
        self._compute, self._stored, self._bound = compute, stored, bound
        self._array: np.ndarray | None = None
        self.is_written = stored is not None
        self.reference: TensorProto | None = None
        """What stands for it in a graph, if a store has it."""
        kernels = 1 + sum([x._kernels for x in made_of]) if made_of else 0
        self._is_kept = self.size <= (SMALL if self.is_written else LARGE) or kernels > MAX_REPEATED
        self._kernels: int = 0 if self._is_kept else kernels

    @classmethod
    def of_array(
        cls, array: np.ndarray, dtype: DType, stored: TensorProto | None = None
    ) -> Constant:
        flat = array.ravel()
        if dtype != "string" and _is_uniform(flat):
            return cls.filled(flat.view(dtype.numpy)[0], dtype, array.shape, stored)
        bits = repr(flat.tolist()).encode() if dtype == "string" else flat.view(np.uint8).data
        key = hashlib.sha256(bits).digest()
        if stored is None or flat.size <= SMALL:
            return cls(dtype, array.shape, lambda: array, key=key, stored=stored)
        return cls(dtype, array.shape, partial(_decoded, stored, dtype), key=key, stored=stored)

    @classmethod
    def filled(
        cls, fill: Any, dtype: DType, shape: tuple[int, ...], stored: TensorProto | None = None
    ) -> Constant:
        one = np.array(fill, dtype.numpy)
        spread = partial(np.broadcast_to, one, shape) if shape else one.view
        return cls(dtype, shape, spread, key=one.tobytes(), fill=one[()], stored=stored)

    @classmethod
    def of_proto(cls, proto: TensorProto) -> Constant | None:
        """None for content that numpy cannot hold, such as a variant."""
        if found := referent(proto):
            return found
        dtype, shape = dtype_named(proto.dtype), sizes_of(proto)
        if dtype is None or dtype not in READABLE or shape is None:
            return None
        size = prod(shape)
        if size <= TINY and dtype != "string":
            return _parsed(proto.SerializeToString(), dtype)
        content = proto.tensor_content  # Each reading makes a copy.
        if size > SMALL and not content and size > (stored := proto.ByteSize()):
            # A short list of values stands for many: expand no more than is written.
            head = TensorProto()
            head.CopyFrom(proto)
            head.tensor_shape.CopyFrom(tf.TensorShape([stored]).as_proto())
            start = cls.of_array(tf.make_ndarray(head), dtype)
            if start.fill is not None:
                return cls.filled(start.fill, dtype, shape, proto)
            key = ("short", start.key)
            return cls(dtype, shape, lambda: tf.make_ndarray(proto), key=key, stored=proto)
        if dtype == "string" and content:
            return None
        return cls.of_array(_decoded(proto, dtype, content), dtype, proto)

    @property
    def array(self) -> np.ndarray:
        """Read-only. A large one may be made anew each time, so that no copy lingers."""
        if self._array is not None:
            return self._array
        array = np.asarray(self._compute())
        array.flags.writeable = False
        self._bound = None
        if self._is_kept:
            self._array = array
        return array

    @cached_property
    def stored_bytes(self) -> int:
        """About how much it adds to a file."""
        if self.fill is not None:
            return self.dtype.size
        if self.dtype == "string":
            return sum(len(text) + 2 for text in self.array.flat)
        is_short = isinstance(self.key[2], tuple)
        return self._stored.ByteSize() if is_short and self._stored else self.size * self.dtype.size

    @cached_property
    def magnitude(self) -> float:
        """An upper bound on its absolute values; infinite if one is not finite."""
        if self._bound is not None:
            bound = self._bound()
            if bound < float(np.finfo(np.float32).max) and self.dtype.is_full_precision:
                return bound
        if not (self.dtype.is_numeric and self.size):
            return 0.0
        values = self.array if self.fill is None else np.asarray(self.fill)
        values = np.abs(values) if self.dtype.is_complex else values
        low, high = float(values.min()), float(values.max())
        return max(-low, high) if isfinite(low) and isfinite(high) else inf

    def proto(self) -> TensorProto:
        """With its content, never a reference."""
        if self._stored is not None:
            return self._stored
        # make_tensor_proto would write a uniform tensor out in full.
        values = self.array if self.fill is None or not self.size else np.asarray(self.fill)
        if self.dtype == "string" and values.size > SMALL:
            proto = TensorProto(dtype=dtype_enum(self.dtype), string_val=values.ravel().tolist())
        elif self.dtype == "string" or (values.size == 1 and self.dtype[0] != "q"):
            proto = tf.make_tensor_proto(values.reshape(-1), str(self.dtype))
        else:
            content = (values if self.fill is None else self.array).tobytes()
            proto = TensorProto(dtype=dtype_enum(self.dtype), tensor_content=content)
        proto.tensor_shape.Clear()
        for size in self.shape:
            proto.tensor_shape.dim.add(size=size)
        return proto
