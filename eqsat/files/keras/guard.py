"""What a Keras file may name: layers, and functions that compute on tensors.

Keras imports, calls and opens whatever a configuration names, and what its safe mode holds back
differs by version. So each name is resolved here first, as Keras would but with no import.
"""

import re
from collections.abc import Mapping
from typing import Any

from eqsat.errors import InputError
from eqsat.files.keras.stored import Stored, settings_of
from eqsat.ops.purity import is_pure
from eqsat.tfapi import keras, tf
from rewrites.ops import DRAWS


def _one_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


_CLASS_MODULES = _one_of(r"""
    (tf_)?keras\.src\.(layers|models|engine|ops|activations|applications|feature_column)\b
    (tf_)?keras\.src\.(premade_models|distillation|legacy\.layers|utils\.feature_space)\b
    (tf_)?keras\.src\.(initializers|regularizers|constraints|random|quantizers)\b
    (tf_)?keras\.src\.(dtype_policies|mixed_precision|losses|metrics|optimizers|trainers)\b
    tensorflow\.python\.ops\.init_ops
""")
"""Not those whose layers wrap another model or framework, such as TFSMLayer."""
_FUNCTIONS = _one_of(r"""
    (__operators__|audio|bitwise|debugging|dtypes|image|linalg|losses|math|nn|quantization)\..+
    (ragged|random|sets|signal|sparse|strings)\..+ io\.(decode|encode|parse|(de)?serialize)_.+
    keras\.(activations|layers|losses|metrics|ops|random|(_legacy\.)?backend)\..+
    keras\.(Input|applications\..+\.preprocess_input|utils\.(normalize|to_categorical))
    approx_top_k arg_m(ax|in) argsort batch_gather batch_to_space(_nd)? bitcast boolean_mask
    broadcast_\w+ cast clip_by_\w+ concat conv convert_to_tensor decode_raw div edit_distance
    dynamic_(partition|stitch) einsum ensure_shape expand_dims extract_volume_patches eye
    i?r?fftnd fill fingerprint floor_div gather(_nd)? histogram_\w+ identity(_n)? linspace meshgrid
    norm one_hot (ones|zeros)(_like)? pad parallel_stack quantize_v2 range rank realdiv repeat
    reshape reverse(_sequence)? roll scatter_nd searchsorted sequence_mask setdiff1d shape(_n)?
    size slice sort space_to_batch(_nd)? sparse_to_dense split squeeze stack stop_gradient
    strided_slice string_split substr tensor_scatter_nd_\w+ tensordot tile transpose tuple
    to_(b?float\d*|double|int\d+|complex\d+) truncate(div|mod) unique(_with_counts)?
    unravel_index unstack where
""")
_NOT_FUNCTIONS = _one_of(r"""
    .+_proto .+fixed_unigram.+ keras.*\.(get|(de)?serialize)
    keras.*backend\.((batch_)?[gs]et_.+|eval|clear_session|reset_uids)
""")
"""Within those namespaces, what takes a path, builds objects or changes settings."""
_ATTRIBUTES = _one_of(r"""
    (flat_)?values (nested_)?(row_(splits|lengths)|value_rowids) row_(starts|limits) nrows indices
    (bounding|dense)_shape with_(values|flat_values|row_splits_dtype) merge_dims to_(tensor|sparse)
""")
"""Of ragged and sparse tensors."""
_PATHS = ("vocabulary", "initial_vocabulary", "vocabulary_file", "ckpt_to_load_from")
_ARRAYS = ("__numpy__", "__tensor__", "__tuple__")
_TRUSTING = "if you trust the file, load it in Keras and give its model.export(folder)"


def check_config(stored: Stored, package: str, custom: Mapping[str, Any]) -> None:
    """Raise unless this Keras, with these objects of the user's, would only build layers."""
    for layer, part in stored.parts():
        if fault := _bytecode(part) or _fault(part, layer, package, custom) or _eager_call(part):
            raise InputError(f"{_subject(layer)} {fault}; {_TRUSTING}")


def missing(name: str, layer: str | None) -> InputError:
    return InputError(
        f"{_subject(layer)} needs {name!r}, which is not Keras's own; "
        "name the module that defines it with --custom-layers (custom_layers= in Python)"
    )


def _subject(layer: str | None) -> str:
    return f"the layer {layer!r}" if layer else "the model"


def _bytecode(part: dict[str, Any]) -> str | None:
    kinds = [value for key, value in part.items() if key.endswith("_type")]
    kind, function = part.get("class_name"), settings_of(part).get("function")
    if "lambda" in kinds or kind == "__lambda__" or (kind == "Lambda" and type(function) is list):
        return "holds a Python lambda as bytecode, which safe mode never runs"
    return None


def _fault(part: dict[str, Any], layer: str, package: str, custom: Mapping[str, Any]) -> str | None:
    if "class_name" not in part or not part.keys() & {"config", "module"}:
        return None
    kind, module = part["class_name"], part.get("module")
    name = part.get("config") if kind == "function" else kind
    name = part.get("spec_name") if kind == "__typespec__" else name
    key = name if kind == "function" else part.get("registered_name", name) or ""
    if not (isinstance(name, str) and isinstance(key, str) and isinstance(module or "", str)):
        return "has a malformed name"
    if kind == "function" and module == "builtins" and package == keras.KERAS_3:
        key = next((known for known in custom if known.endswith(f">{name}")), key)
    # Some readers go by the module and the registered name, and others by the bare name.
    bare = custom.get(name) or keras.layer_named(package, name)
    placed = (custom.get(key) or keras.imported(package, module, name)) if module else None
    if module and placed is None:
        raise missing(key if ">" in key else name, layer)
    own = [custom[known] for known in (name, key) if known in custom]
    if package == keras.KERAS_2 and any(map(keras.is_layer_of_keras_3, own)):
        raise InputError(f"Keras 2 saved the file, so {name!r} must be built on tf_keras")
    built_in = [found for found in (bare, placed) if found is not None and found not in own]
    settings = settings_of(part)
    for found in built_in:
        if not _is_harmless(found):
            return f"names {name!r}, which may do more than compute"
        if called := _forbidden_call(found.__name__, settings):
            return f"calls {called!r}, which may do more than compute"
    # A user's layer may mean anything by such a setting, unless it is a lookup.
    if built_in or not own or any(hasattr(found, "set_vocabulary") for found in own):
        for value in map(settings.get, _PATHS):
            is_array = isinstance(value, dict) and value.get("class_name") in _ARRAYS
            if isinstance(value, str | dict) and not is_array:
                return f"reads {value!r}, which lies outside the model"
    return None


def _is_harmless(found: Any) -> bool:
    if isinstance(found, type):
        return issubclass(found, tf.TypeSpec) or bool(_CLASS_MODULES.match(found.__module__))
    name = keras.function_name(found).removeprefix("compat.v1.")
    return bool(_FUNCTIONS.fullmatch(name)) and not _NOT_FUNCTIONS.fullmatch(name)


def _forbidden_call(kind: str, settings: dict[str, Any]) -> str | None:
    """Keras 2 records TensorFlow's functions, ops and methods as layers that call them by name."""
    match kind:
        case "TFOpLambda" | "SlicingOpLambda":
            name = str(settings.get("function"))
            found, op = keras.tensorflow_symbol(name), name.partition("raw_ops.")[2]
            is_function = found is not None and not isinstance(found, type)
            is_allowed = _computes(op) if op else is_function and _is_harmless(found)
        case "TensorFlowOpLayer":
            node = settings.get("node_def")
            name = str(node.get("op")) if isinstance(node, dict) else "an encoded node"
            is_allowed = _computes(name)
        case "ClassMethod":
            name = f"{settings.get('cls_symbol')}.{settings.get('method_name')}"
            is_allowed = bool(re.fullmatch(r"RaggedTensor\.from_\w+", name))
        case "InstanceMethod" | "InstanceProperty":
            name = str(settings.get("attr_name"))
            is_allowed = bool(_ATTRIBUTES.fullmatch(name))
        case _:
            return None
    return None if is_allowed else name or "nothing"


def _computes(op: str) -> bool:
    return is_pure(op) or op in DRAWS or op == "Multinomial"


def _eager_call(part: dict[str, Any]) -> str | None:
    calls = part.get("inbound_nodes")
    if isinstance(calls, list) and not all(map(_reads_a_layer, filter(None, calls))):
        return "is called on constants alone, and would run as the file is read"
    return None


def _reads_a_layer(call: Any) -> bool:
    found = [call]
    for value in found:
        match value:
            case {"class_name": "__keras_tensor__"}:
                return True
            case [str(layer), int(), int(), *_] if layer != "_CONSTANT_VALUE":
                return True
            case dict():
                found += value.values()
            case list():
                found += value
    return False
