"""What a Keras file says of itself, read without building any of it."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]

from eqsat.errors import InputError
from eqsat.files.links import own_files
from eqsat.paths import KERAS_PARTS, KERAS_SUFFIXES

HDF5, ARCHIVE = ".h5", ".keras"
DAMAGED = "the Keras file is cut off or damaged; copy or download it again"
_MAX_INFLATION, _SMALL_BYTES = 100, 2**30


@dataclass(frozen=True)
class Stored:
    suffix: str
    """The one that Keras needs, whatever the file is called."""
    is_keras_2: bool
    config: Any

    def parts(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each mapping in the configuration, with the name of the layer that it lies in."""
        found = [("", self.config)]
        for layer, value in found:
            if isinstance(value, dict):
                layer = str(settings_of(value).get("name") or layer)
                yield layer, value
                found += [(layer, item) for item in value.values()]
            elif isinstance(value, list):
                found += [(layer, item) for item in value if isinstance(item, dict | list)]


def settings_of(part: dict[str, Any]) -> dict[str, Any]:
    return own if isinstance(own := part.get("config"), dict) else {}


def format_of(path: Path) -> str | None:
    """By content: Keras once wrote HDF5 under any name, and can leave an archive unzipped."""
    if path.is_dir():
        return ARCHIVE if all((path / part).is_file() for part in KERAS_PARTS) else None
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        head = stream.read(64)
    if head.startswith(b"\x89HDF"):
        return HDF5
    if re.match(rb"(?s)PK\x03\x04.{26}(metadata|config)\.json", head):
        return ARCHIVE
    if head.startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return ARCHIVE if set(KERAS_PARTS) <= set(archive.namelist()) else None
    return None


def is_meant_for_keras(path: Path) -> bool:
    """Also if it is missing or cannot be read, which whoever reads it will say."""
    with suppress(OSError):
        if format_of(path):
            return True
    return path.suffix.lower() in KERAS_SUFFIXES


def read_stored(file: Path, suffix: str) -> Stored:
    try:
        config, version = _from_hdf5(file) if suffix == HDF5 else _from_archive(file)
        return Stored(suffix, not version.startswith("3"), config)
    except (InputError, MemoryError):
        raise
    except Exception:  # zipfile, zlib, h5py and json each have errors of their own.
        raise InputError(DAMAGED) from None


def zip_folder(folder: Path, target: Path) -> None:
    files = own_files(folder / KERAS_PARTS[0], (*KERAS_PARTS, "assets"))
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(folder))


def _from_hdf5(path: Path) -> tuple[Any, str]:
    with h5py.File(path, "r") as file:
        if "model_config" in file.attrs:
            _check_contained(file)
            version = file.attrs.get("keras_version", "2")
            version = version.decode() if isinstance(version, bytes) else version
            return json.loads(file.attrs["model_config"]), version
        if "layer_names" in file.attrs or {"layers", "vars", "model_weights"} & set(file):
            raise InputError(
                "this holds only a Keras model's weights; build the model, load them, "
                'and call model.save("model.keras")'
            )
    raise InputError("this HDF5 file holds no Keras model")


def _from_archive(path: Path) -> tuple[Any, str]:
    config, metadata, weights = KERAS_PARTS
    with zipfile.ZipFile(path) as archive:
        if weights not in archive.namelist():
            raise InputError(f"the archive lacks {weights}, and is no whole Keras model")
        size = sum(member.file_size for member in archive.infolist())
        if size > max(_SMALL_BYTES, _MAX_INFLATION * path.stat().st_size):
            raise InputError(f"the archive would unpack to {size:,} bytes, far more than it holds")
        # In memory, since each step back in a member of an archive reads it from its start.
        with h5py.File(io.BytesIO(archive.read(weights)), "r") as file:
            _check_contained(file)
        # Keras skips how the model was compiled, but not how the models within it were.
        model = json.loads(archive.read(config)) | {"compile_config": None}
        return model, json.loads(archive.read(metadata))["keras_version"]


def _check_contained(file: h5py.File) -> None:
    """HDF5 has three ways to keep an array in another file."""

    def outside(name: str, link: Any) -> str | None:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        is_stored_outside = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
        return name if is_stored_outside or isinstance(link, h5py.ExternalLink) else None

    if name := file.visititems_links(outside):
        raise InputError(f"the weights {name!r} are kept in another file, outside the model")
