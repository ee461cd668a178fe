"""The classes and functions of a user's own, which a Keras file names and does not hold."""

import runpy
import sys
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from eqsat.errors import InputError
from eqsat.options import Module
from eqsat.paths import reads_layers
from eqsat.tfapi.keras import PACKAGES


def custom_objects(modules: Iterable[Module]) -> dict[str, Any]:
    return {
        name: value
        for module in modules
        for name, value in _contents(module).items()
        if callable(value) and not _is_borrowed(value)
    }


def _is_borrowed(value: Any) -> bool:
    """From Keras, which may be another than the file's, or from Python, as `os.system` is."""
    package = str(getattr(value, "__module__", "")).split(".")[0]
    is_pythons = package in sys.stdlib_module_names and not isinstance(value, partial)
    return package in PACKAGES or is_pythons


def _contents(module: Module) -> dict[str, Any]:
    if isinstance(module, ModuleType):
        return vars(module)
    # As `python FILE` and `python -m NAME` do, so that it finds its neighbours.
    folder = str((module.parent if isinstance(module, Path) else Path()).absolute())
    sys.path.insert(0, folder)
    try:
        if isinstance(module, Path):
            return runpy.run_path(str(module))
        imported = import_module(module)
    except (Exception, SystemExit) as error:  # A user's own code.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"the custom layers in {module} do not load: {cause}") from None
    finally:
        sys.path.remove(folder)
    reads_layers([imported])
    return vars(imported)
