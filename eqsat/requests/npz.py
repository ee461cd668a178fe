"""One request in an .npz file."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from eqsat.errors import InputError
from eqsat.requests.values import AS_JSON, Misfit, may_be_cut

MAGIC = b"PK"
LENGTHS = "__lengths__/"
"""Before the key of an array of bytes, it names the true lengths of its strings."""


def read_npz(stream: Any) -> dict[str, Any]:
    try:
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            return {key: _member(file, key) for key in file}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot be read as an .npz file: {error}") from None


def write_npz(inputs: Mapping[str, np.ndarray], stream: IO[bytes]) -> None:
    arrays: dict[str, Any] = dict(inputs)
    for key, value in inputs.items():
        if value.dtype == object:
            arrays[key] = padded = value.astype(bytes)
            if padded.tolist() != value.tolist() or may_be_cut(padded):
                arrays[LENGTHS + key] = np.reshape([*map(len, value.flat)], value.shape)
    # `savez` would take an input that is called `file` for its own argument.
    with zipfile.ZipFile(stream, "w") as file:
        for key, array in arrays.items():
            with file.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def with_whole_strings(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Undo what `write_npz` has done to strings."""
    whole = {key: value for key, value in arrays.items() if not key.startswith(LENGTHS)}
    for key in (key for key in whole if LENGTHS + key in arrays):
        padded, lengths = np.asarray(whole[key]), np.asarray(arrays[LENGTHS + key])
        if (padded.dtype.kind, lengths.dtype.kind, lengths.shape) != ("S", "i", padded.shape):
            raise InputError(f"{LENGTHS + key!r} does not hold the lengths of {key!r}")
        ends = lengths.clip(0, padded.itemsize).flat
        texts = [text.ljust(end, b"\0") for text, end in zip(padded.flat, ends, strict=True)]
        whole[key] = np.array(texts, object).reshape(padded.shape)
    return whole


def _member(file: Mapping[str, Any], key: str) -> Any:
    try:
        return file[key]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return Misfit(f"is an array of objects, and to load one could run any code; {AS_JSON}")
