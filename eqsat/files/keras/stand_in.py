"""The files of Keras 2 from which Keras 3 is known to compute the same.

It loads many others without complaint, but merges masks otherwise, has another hard_sigmoid, and
forgets a list of axes. The tests compare each layer and setting below with tf-keras.
"""

import re
from collections.abc import Iterator
from typing import Any

from eqsat.files.keras.stored import HDF5, Stored, settings_of
from rewrites.ops import names

LAYERS = {
    kind: names(settings)
    for kinds, settings in {
        "InputLayer Flatten Dropout GaussianNoise": "",
        "Add Subtract Multiply Average Maximum Minimum": "",
        "Dense": "units use_bias",
        "Embedding": "input_dim output_dim input_length",
        "Conv1D Conv2D": "filters kernel_size strides padding dilation_rate use_bias",
        "MaxPooling1D MaxPooling2D AveragePooling1D AveragePooling2D": "pool_size strides padding",
        "GlobalMaxPooling1D GlobalMaxPooling2D": "keepdims",
        "GlobalAveragePooling1D GlobalAveragePooling2D": "keepdims",
        "ZeroPadding1D ZeroPadding2D": "padding",
        "Cropping1D Cropping2D": "cropping",
        "UpSampling1D UpSampling2D": "size",
        "BatchNormalization LayerNormalization": "axis epsilon center scale",
        "Activation": "",
        "ReLU": "max_value",
        "LeakyReLU ELU": "alpha",
        "PReLU": "shared_axes",
        "Softmax Concatenate": "axis",
        "Dot": "axes",
        "Rescaling": "scale offset",
        "Reshape": "target_shape",
        "Permute": "dims",
        "RepeatVector": "n",
    }.items()
    for kind in kinds.split()
}
"""Each with the settings that may have any value."""
CHOICES: dict[str, list[Any]] = {
    "activation": sorted(
        names("linear relu elu selu gelu swish sigmoid tanh softmax softplus softsign exponential")
    ),
    "dtype": ["float32"],
    "trainable": [True, False],
    "data_format": ["channels_last"],
    "interpolation": ["nearest"],
    "groups": [1],
    "negative_slope": [0],
    "threshold": [0],
    **{flag: [False] for flag in names("mask_zero normalize sparse ragged")},
}
"""The other settings, of whichever layer has them."""
INTEGERS, INTEGER_READERS = ("uint8", "int32", "int64"), ("Embedding", "Rescaling")
_UNUSED = re.compile(
    r"name|batch_input_shape|optional|rate|noise_shape|stddev|seed|momentum"
    r"|\w+_(initializer|regularizer|constraint)"
)
"""They do not bear on what a trained layer computes."""


def unknown_to_agree(stored: Stored) -> str | None:
    """The first thing in a file of Keras 2 that the two are not known to compute alike."""
    if stored.suffix != HDF5:
        return "a .keras file"
    try:
        return next(_doubts(stored.config), None)
    except (LookupError, TypeError, ValueError, AttributeError):
        return "a model in this layout"


def _doubts(model: dict[str, Any]) -> Iterator[str]:
    if model["class_name"] not in ("Sequential", "Functional", "Model"):
        yield f"the model ({model['class_name']})"
    layers = model["config"]["layers"]
    integers = {x["config"]["name"] for x in layers if x["config"].get("dtype") in INTEGERS}
    for before, layer in zip([{}, *layers], layers, strict=False):
        kind, settings = layer["class_name"], layer["config"]
        what = f"the layer {settings['name']!r} ({kind})"
        if kind not in LAYERS:
            yield what
        for key, value in settings.items():
            if not _is_known(kind, key, value):
                yield f"{what} with {key}={value!r}"
        in_sequence = [[[settings_of(before).get("name"), 0, 0]]]
        for call in layer.get("inbound_nodes", in_sequence):
            for source, _, _, *keywords in call:
                if any(keywords):
                    yield f"{what} called with {', '.join(keywords[0])}"
                if source in integers and kind not in INTEGER_READERS:
                    yield f"{what} on integers"


def _is_known(kind: str, key: str, value: Any) -> bool:
    if key == "axis":
        return isinstance(value, int) or (isinstance(value, list) and len(value) == 1)
    if (kind, key) == ("InputLayer", "dtype") and value in INTEGERS:
        return True
    return key in LAYERS[kind] or value in CHOICES.get(key, ()) or bool(_UNUSED.fullmatch(key))
