"""Attrs as Python values, and back."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from eqsat.ops.definitions import REF
from eqsat.tfapi import AttrValue, TensorProto, TensorShapeProto, tf
from eqsat.tfapi.eager import dtype_enum as dtype_enum
from rewrites.language import DType


@cache
def dtype_named(enum: int) -> DType | None:
    """The dtype of a DataType, be it a reference or not."""
    try:
        return DType(tf.as_dtype(enum % REF).name)
    except TypeError:
        return None


def dims_of(shape: TensorShapeProto) -> tuple[int, ...] | None:
    return None if shape.unknown_rank else tuple(dim.size for dim in shape.dim)


def sizes_of(tensor: TensorProto) -> tuple[int, ...] | None:
    """Reading the fields of a shape takes longer than looking up its bytes."""
    return _parsed_dims(tensor.tensor_shape.SerializeToString())


@lru_cache(1024)
def _parsed_dims(shape: bytes) -> tuple[int, ...] | None:
    return dims_of(TensorShapeProto.FromString(shape))


def decode(value: AttrValue) -> Any:
    """A number, a string, a `DType`, a shape or a tuple of those. Anything else stays as it is."""
    match value.WhichOneof("value"):
        case "i" | "f" | "b" as kind:
            return getattr(value, kind)
        case "s":
            return _text(value.s)
        case "type":
            return dtype_named(value.type)
        case "shape":
            return dims_of(value.shape)
        case "list" if not (value.list.func or value.list.tensor):
            listed = value.list
            named = (*map(_text, listed.s), *map(dtype_named, listed.type))
            return (*listed.i, *listed.f, *listed.b, *named, *map(dims_of, listed.shape))
    return value


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(value: Any, kind: str | None = None) -> AttrValue:
    """An AttrValue of the kind that an OpDef names, such as `list(int)`, or that suits it."""
    if isinstance(value, AttrValue):
        return value
    kind = kind or _kind_of(value)
    if kind.startswith("list("):
        fields = [_field(item, kind[5:-1]) for item in value]
        listed = {fields[0][0]: [item for _, item in fields]} if fields else {}
        return AttrValue(list=AttrValue.ListValue(**listed))
    return AttrValue(**dict([_field(value, kind)]))


def _field(value: Any, kind: str) -> tuple[str, Any]:
    match kind:
        case "int":
            return "i", int(value)
        case "float":
            return "f", float(value)
        case "bool":
            return "b", bool(value)
        case "string":
            is_text = isinstance(value, str)
            return "s", value.encode(errors="surrogateescape") if is_text else value
        case "type":
            return "type", dtype_enum(value)
        case "shape":
            dims = None if value is None else [None if d == -1 else d for d in value]
            return "shape", tf.TensorShape(dims).as_proto()
        case "tensor":
            return "tensor", tf.make_tensor_proto(value)
    raise TypeError(f"an attr of kind {kind} cannot be made from {value!r}")


def _kind_of(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"list({_kind_of(value[0]) if value else 'int'})"
    kinds: dict[str, Any] = {
        "type": (DType, tf.DType, np.dtype),
        "bool": (bool, np.bool_),
        "int": (int, np.integer),
        "float": (float, np.floating),
        "string": (str, bytes),
        "shape": tf.TensorShape,
    }
    return next((kind for kind, types in kinds.items() if isinstance(value, types)), "tensor")
