"""Keras 3, and Keras 2 as the package tf-keras. Neither is imported until a model needs it."""

import io
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib import import_module
from inspect import isfunction
from pathlib import Path
from typing import Any

from tensorflow.python.util import dispatch, tf_export

from eqsat.errors import InputError
from eqsat.tfapi import tf

KERAS_3, KERAS_2 = PACKAGES = ("keras", "tf_keras")
_API = "keras.src.api_export"
_NEVER_CALLED = "the model's inputs are not known; give it a keras.Input, or call it once"

tensorflow_symbol = tf_export.get_symbol_from_name
"""By its public name. Those of tf-keras are among them, once it is imported."""


def package_of(value: object) -> str | None:
    """The Keras of which this is a model."""
    imported = (name for name in PACKAGES if name in sys.modules)
    return next((name for name in imported if isinstance(value, sys.modules[name].Model)), None)


def registered_objects(package: str) -> dict[str, Any]:
    return dict(import_module(package).saving.get_custom_objects())


def layer_named(package: str, name: str) -> Any:
    """What Keras takes for a layer whose module it is not told, or None."""
    layers = import_module(f"{package}.src.layers")
    if package == KERAS_3:
        return vars(layers).get(name)
    return layers.serialization.get_builtin_layer(name)


def imported(package: str, module: str, name: str) -> Any:
    """What Keras would find in its own modules or TensorFlow's with no import, or None."""
    public = tensorflow_symbol if package == KERAS_2 else import_module(_API).get_symbol_from_name
    if module == "builtins":  # Where Keras files its own functions.
        areas = import_module(f"{package}.src.saving.serialization_lib").BUILTIN_MODULES
        return next(filter(None, (public(f"keras.{area}.{name}") for area in areas)), None)
    top = module.split(".")[0]
    if top == KERAS_3 and (found := public(f"{module}.{name}")):
        return found
    if top not in (*PACKAGES, "tensorflow"):
        return None
    module = package + module.removeprefix(top) if top == KERAS_3 else module
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if isinstance(found, type) or isfunction(found) else None


def function_name(function: Any) -> str:
    """The public one, if any. TensorFlow's and Keras 2's count only if they take tensors."""
    if hasattr(function, dispatch.FALLBACK_DISPATCH_ATTR):
        name_in = partial(tf_export.get_canonical_name_for_symbol, add_prefix_to_v1_names=True)
        return name_in(function) or name_in(function, "keras") or ""
    return (isfunction(function) and import_module(_API).get_name_from_symbol(function)) or ""


def is_layer_of_keras_3(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, import_module(KERAS_3).Layer)


def load(package: str, file: Path, custom_objects: Mapping[str, Any]) -> Any:
    keras = import_module(package)
    # For .h5 files, tf-keras and the earlier releases of Keras 3 ignore the argument.
    safe_mode = import_module(f"{package}.src.saving.serialization_lib").SafeModeScope(True)
    with safe_mode, keras.saving.custom_object_scope(dict(custom_objects)):
        return keras.saving.load_model(str(file), compile=False, safe_mode=True)


def export(model: Any, folder: Path) -> None:
    """As `model.export`, which however refuses a subclass that was built and never called."""
    if not model.built:
        raise InputError(_NEVER_CALLED)
    with redirect_stdout(io.StringIO()):
        (_export_3 if package_of(model) == KERAS_3 else _export_2)(model, str(folder))


def empty_lookups(model: Any) -> list[str]:
    """The names of the layers that would read a table which nothing fills."""
    lookups = {
        id(lookup): (layer, lookup)
        # A TextVectorization comes before the lookup within it, and so wins.
        for layer in reversed(list(model._flatten_layers()))
        if hasattr(lookup := getattr(layer, "_lookup_layer", layer), "lookup_table")
    }
    return [
        layer.name
        for layer, lookup in lookups.values()
        if type(getattr(lookup.lookup_table, "_initializer", None)).__name__ == "NullInitializer"
        and getattr(layer, "_output_mode", "int") is not None
    ]


def _export_3(model: Any, folder: str) -> None:
    if getattr(model, "inputs", None) or model._called:
        model.export(folder)
        return
    specs = import_module("keras.src.export.export_utils")._infer_input_signature_from_model(model)
    if not specs:
        raise InputError(_NEVER_CALLED)
    with _left_uncalled(model, "_called"):
        model.export(folder, input_signature=specs)


def _export_2(model: Any, folder: str) -> None:
    if model.inputs or model._get_save_spec():
        model.export(folder)
        return
    if model._build_input_shape is None:
        raise InputError(_NEVER_CALLED)
    archive = import_module(KERAS_2).export.ExportArchive()
    archive.track(model)
    with _left_uncalled(model, "_saved_model_inputs_spec"):
        archive.add_endpoint("serve", model.__call__, [_specs(model._build_input_shape, "input_1")])
        archive.write_out(folder)


def _specs(shapes: Any, name: str) -> Any:
    """Floats, on which Keras 2 builds a model, under the names that a call would give them."""
    if isinstance(shapes, Mapping):
        return {key: _specs(shape, key) for key, shape in shapes.items()}
    if all(isinstance(size, int | None) for size in shapes):
        return tf.TensorSpec([None, *shapes[1:]], import_module(KERAS_2).backend.floatx(), name)
    stem = name.removesuffix("_1")
    return [_specs(shape, f"{stem}_{number}") for number, shape in enumerate(shapes, 1)]


@contextmanager
def _left_uncalled(model: Any, mark: str) -> Iterator[None]:
    """Keras remembers a model's first call and builds layers in it, so it should be its user's."""
    before, unbuilt = getattr(model, mark), [x for x in model._flatten_layers() if not x.built]

    def refuse(*_: Any, **__: Any) -> None:
        raise InputError("some layers have no weights yet; call the model once, or load them")

    for layer in unbuilt:  # To trace one would give it weights, and random ones.
        vars(layer)["add_weight"] = refuse
    try:
        yield
    finally:
        vars(model)[mark] = before
        for layer in unbuilt:
            del vars(layer)["add_weight"]
