"""The files of Keras 2 from which Keras 3 is known to compute the same.

It loads many others without complaint, but merges masks otherwise, has another hard_sigmoid,
embeds negative ids and forgets a list of axes. The tests compare each layer and setting below with
tf-keras.
"""

import re
from collections.abc import Iterator
from typing import Any

from eqsat.files.keras.stored import HDF5, Stored
from rewrites.ops import names

LAYERS = {
    kind: names(settings)
    for kinds, settings in {
        "InputLayer Flatten Dropout GaussianNoise": "",
        "Add Subtract Multiply Average Maximum Minimum": "",
        "Dense": "units use_bias",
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
    **{flag: [False] for flag in names("normalize sparse ragged")},
}
"""The other settings, of whichever layer has them."""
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
    for layer in model["config"]["layers"]:
        kind, settings = layer["class_name"], layer["config"]
        what = f"the layer {settings['name']!r} ({kind})"
        if kind not in LAYERS:
            yield what
        for key, value in settings.items():
            if not _is_known(kind, key, value):
                yield f"{what} with {key}={value!r}"
        for call in layer.get("inbound_nodes", ()):
            for _, _, _, *keywords in call:
                if any(keywords):
                    yield f"{what} called with {', '.join(keywords[0])}"


def _is_known(kind: str, key: str, value: Any) -> bool:
    if key == "axis":
        return isinstance(value, int) or (isinstance(value, list) and len(value) == 1)
    return key in LAYERS[kind] or value in CHOICES.get(key, ()) or bool(_UNUSED.fullmatch(key))
