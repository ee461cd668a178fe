"""From a Keras file or object to its export, or to one line on why there is none."""

import re
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from eqsat.errors import InputError
from eqsat.files.keras.custom import custom_objects
from eqsat.files.keras.guard import check_config, missing
from eqsat.files.keras.stand_in import unknown_to_agree
from eqsat.files.keras.stored import HDF5, Stored, read_stored, zip_folder
from eqsat.options import Module
from eqsat.scratch import Scratch
from eqsat.tfapi import keras
from eqsat.tfapi.api import import_whole

_UNKNOWN = re.compile(
    r"(?:Unknown [\w ]+:|Could not locate \w+|Could not interpret [\w ]+ identifier:) '?([\w>.]+)"
)


def export_file(path: Path, suffix: str, layers: Iterable[Module], folder: Path) -> None:
    with _named_for_keras(path, suffix) as file:
        stored = read_stored(file, suffix)
        has_keras_2 = stored.is_keras_2 and find_spec(keras.KERAS_2) is not None
        package, advice = keras.KERAS_2 if has_keras_2 else keras.KERAS_3, ""
        if stored.is_keras_2 and not has_keras_2:
            advice = "; Keras 2 saved the file, so it needs `pip install tf-keras`"
            if what := unknown_to_agree(stored):
                raise InputError(f"Keras 3 may compute {what} otherwise{advice}")
        elif suffix == HDF5 and not stored.is_keras_2:
            advice = "; Keras 3 keeps some models whole only in a .keras file"
        import_whole()  # The guard looks names up among what is imported.
        objects = custom_objects(layers)
        check_config(stored, package, objects | keras.registered_objects(package))
        try:
            model = _loaded(package, file, stored, objects)
        except InputError as error:
            cause = str(error).replace(str(file), str(path))
            raise InputError(cause.rstrip(".") + advice) from None
        export_model(model, folder)


def export_model(model: Any, folder: Path) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            keras.export(model, folder)
    except InputError:
        raise
    except Exception as error:  # The model's own code runs.
        raise InputError(f"Keras cannot export it: {_cause(error)}") from error


def _loaded(package: str, file: Path, stored: Stored, objects: dict[str, Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            model = keras.load(package, file, objects)
    except Exception as error:  # Keras passes on anything that a layer raises.
        if unknown := _UNKNOWN.findall(str(error)):
            users = (layer for layer, part in stored.parts() if unknown[-1] in part.values())
            raise missing(unknown[-1], next(users, None)) from None
        raise InputError(f"Keras cannot load it: {_cause(error)}") from None
    if stored.suffix == HDF5 and (empty := keras.empty_lookups(model)):
        raise InputError(f"the file lacks the vocabulary of the layer {empty[0]!r}")
    return model


@contextmanager
def _named_for_keras(path: Path, suffix: str) -> Iterator[Path]:
    if path.suffix == suffix and path.is_file():
        yield path.absolute()
        return
    with Scratch() as folder:
        file = Path(folder, f"model{suffix}")
        (zip_folder if path.is_dir() else shutil.copyfile)(path, file)
        yield file


def _cause(error: Exception) -> str:
    """Keras wraps it in the whole configuration, in the call's arguments and in colours."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Exception encountered: ")[2]
    text = re.split(r"Full object config|(?:Call a|A)rguments received", text)[0]
    return " ".join(text.split())[:400] or type(error).__name__
