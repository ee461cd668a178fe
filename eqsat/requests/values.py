"""A value of a request as an input of a model. Nothing is cut off or wrapped round on the way."""

import re
import reprlib
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from eqsat.errors import InputError
from eqsat.tfapi import tf

Shape = tuple[int | None, ...] | None

AS_JSON = 'give the request as JSON, with binary strings as {"b64": "..."}'

_CONTROLS = re.compile("[\0-\b\x0e-\x1f\udc80-\udcff]")
_IMAGES = (b"\xff\xd8", b"\x89PNG", b"GIF8")
"""How the files begin that never end in a zero."""


class Misfit(InputError):
    """Its text goes on from the name of the input. A reader may put one in the place of a value
    that it cannot read, which is no fault until an input needs it."""


def type_text(dtype: tf.DType, shape: Shape) -> str:
    return f"{dtype.name} of any shape" if shape is None else f"{dtype.name}{list(shape)}"


def as_input(value: Any, dtype: tf.DType, shape: Shape) -> np.ndarray:
    """Strings are bytes in an array of objects, the only kind that keeps them whole."""
    if isinstance(value, Misfit):
        raise value
    wanted = f"must be {type_text(dtype, shape)}"
    array = _strings(value, wanted) if dtype == tf.string else _numbers(value, dtype, wanted)
    if shape and not array.size and array.ndim < len(shape):  # `[]` has no further sizes.
        array = array.reshape(*array.shape, *(size or 0 for size in shape[array.ndim :]))
    if not _has_shape(array.shape, shape):
        kind = "string" if dtype == tf.string else np.asarray(value).dtype
        is_row = shape and _has_shape(array.shape, shape[1:])
        way_out = "; it lacks the batch dimension" if is_row else ""
        raise Misfit(f"{wanted}, not {kind}{[*array.shape]}{way_out}")
    return array


def fitted(array: np.ndarray, dtype: tf.DType, shape: Shape) -> np.ndarray | None:
    """A value that has been read, as another input if it can be one."""
    if dtype.is_numpy_compatible and array.dtype == dtype.as_numpy_dtype:
        return array if _has_shape(array.shape, shape) else None
    try:
        return as_input(array, dtype, shape)
    except Misfit:
        return None


def may_be_cut(strings: np.ndarray) -> bool:
    """Whether an array of bytes, which pads each string with zeros, hides where one ends."""
    shorter = (text for text in strings.flat if len(text) < strings.itemsize)
    return not all(map(_is_whole, shorter))


def _has_shape(sizes: tuple[int, ...], shape: Shape) -> bool:
    if shape is None or len(sizes) != len(shape):
        return shape is None
    return all(wanted in (None, size) for size, wanted in zip(sizes, shape, strict=True))


def _is_whole(data: bytes) -> bool:
    """Text and images do not end in zeros; a WAV file and a message tell their own lengths."""
    if data.startswith(_IMAGES) or not _CONTROLS.search(data.decode(errors="surrogateescape")):
        return True
    if data.startswith(b"RIFF"):
        return int.from_bytes(data[4:8], "little") == len(data) - 8
    try:
        Empty.FromString(data)
    except DecodeError:
        return False
    return True


def _strings(value: Any, wanted: str) -> np.ndarray:
    if isinstance(value, np.ndarray) and value.dtype.kind == "S" and may_be_cut(value):
        raise Misfit(f"is a numpy array of bytes, which loses trailing zeros; {AS_JSON}")
    try:
        array = np.array(value, object)
    except ValueError:
        raise _uneven(wanted) from None
    if {*map(type, array.flat)} <= {bytes}:
        return array
    if odd := [item for item in array.flat if not isinstance(item, str | bytes)]:
        raise _stray(odd[0], wanted)
    try:
        texts = [bytes(item) if isinstance(item, bytes) else item.encode() for item in array.flat]
    except UnicodeEncodeError:
        raise Misfit(f"has a string that is no Unicode text; {AS_JSON}") from None
    return np.array(texts, object).reshape(array.shape)


def _numbers(value: Any, dtype: tf.DType, wanted: str) -> np.ndarray:
    if not dtype.is_numpy_compatible:
        raise Misfit(f"{wanted}, which no request can hold")
    own = np.dtype(dtype.as_numpy_dtype)
    try:
        given = np.asarray(value)
        given = np.array(given.tolist()) if given.dtype == object else given
    except ValueError:
        raise _uneven(wanted) from None
    if given.dtype == own:
        return given
    if given.dtype == f"V{own.itemsize}" and own.isbuiltin != 1:  # As numpy saves bfloat16.
        return given.view(own)
    if given.dtype.kind in "OSUMm" + "c" * (not dtype.is_complex):
        items = np.array(value, object).ravel().tolist()
        odd = (item for item in items if not isinstance(item, int | float) or abs(item) >= 2**63)
        raise _stray(next(odd, value), wanted)
    try:
        with np.errstate(all="ignore"):
            array = given.astype(own)
    except (TypeError, ValueError):
        raise Misfit(f"{wanted}, not {given.dtype}") from None
    if dtype.is_floating or dtype.is_complex:
        changed = np.isfinite(given) & ~np.isfinite(array)
    else:
        changed = (array[own.names[0]] if own.names else array) != given  # qint8 is a record.
    if changed.any():
        raise Misfit(
            f"holds {given[changed].flat[0]}, which is no {dtype.name}; "
            "correct it, or export the model with another dtype for this input"
        )
    return array


def _stray(item: Any, wanted: str) -> Misfit:
    if isinstance(item, list | tuple | np.ndarray):
        return _uneven(wanted)
    return Misfit(f"{wanted}, but holds {'null' if item is None else reprlib.repr(item)}")


def _uneven(wanted: str) -> Misfit:
    return Misfit(f"{wanted}, but its rows differ in length; pad them to one")
