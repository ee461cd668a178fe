"""Without tf-keras, Keras 3 reads those files of Keras 2 from which it computes the same."""

import json

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as k
from tf_keras import layers

from eqsat.errors import InputError
from eqsat.files import read_model
from eqsat.files.keras import loading
from eqsat.files.keras.stand_in import CHOICES, LAYERS

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _without_tf_keras(monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "find_spec", lambda _: None)
    monkeypatch.chdir(tmp_path)


def spatial(rank):
    def each(kind, *variants):
        return [getattr(layers, f"{kind}{rank}D")(**settings) for settings in variants]

    windows = ({"pool_size": 2}, {"pool_size": 3, "strides": 2, "padding": "same"})
    uneven = (1, 2) if rank == 1 else ((1, 2), (0, 1))
    return [
        *each(
            "Conv",
            {"filters": 2, "kernel_size": 3, "activation": "relu"},
            {"filters": 3, "kernel_size": 2, "strides": 2, "padding": "same", "use_bias": False},
            {"filters": 2, "kernel_size": 2, "dilation_rate": 2, "padding": "same"},
            *[{"filters": 2, "kernel_size": 3, "dilation_rate": 2, "padding": "causal"}][
                rank - 1 :
            ],
        ),
        *each("MaxPooling", *windows, {"strides": 1}),
        *each("AveragePooling", *windows, {"strides": 1}),
        *each("GlobalMaxPooling", {}, {"keepdims": True}),
        *each("GlobalAveragePooling", {}, {"keepdims": True}),
        *each("ZeroPadding", {}, {"padding": uneven}),
        *each("Cropping", {}, {"cropping": uneven}),
        *each("UpSampling", {}, {"size": 3}),
    ]


def every_layer():
    flat, row, other, image = map(k.Input, [(4,), (7, 4), (7, 4), (7, 6, 4)])
    plain = {"axis": 1, "epsilon": 0.3, "center": False, "scale": False}
    on_rows = [
        *spatial(1),
        *map(layers.Activation, CHOICES["activation"]),
        *(layers.Dense(3, "softmax"), layers.Dense(2, use_bias=False, trainable=False)),
        *(layers.BatchNormalization(), layers.BatchNormalization(**plain)),
        layers.BatchNormalization(trainable=False),
        *(layers.LayerNormalization(), layers.LayerNormalization(**plain)),
        *(layers.ReLU(), layers.ReLU(6), layers.ReLU(0.5)),
        *(layers.LeakyReLU(), layers.LeakyReLU(1.5), layers.ELU(), layers.ELU(0.4)),
        *(layers.PReLU(), layers.PReLU(shared_axes=[1]), layers.Softmax(), layers.Softmax(1)),
        *(layers.Reshape((-1, 2)), layers.Reshape((28,)), layers.Permute((2, 1))),
        *(layers.Dropout(0.5), layers.GaussianNoise(1.0), layers.Rescaling(0.1)),
    ]
    on_rows.append(layers.Rescaling(2.5, -1))
    on_images = [*spatial(2), layers.Flatten(), layers.Permute((3, 1, 2))]
    on_images.append(layers.BatchNormalization())
    merges = [getattr(layers, kind) for kind in ("Add", "Subtract", "Multiply", "Average")]
    merges += [layers.Maximum, layers.Minimum]
    joins = [layers.Concatenate(), layers.Concatenate(1), layers.Dot(1), layers.Dot((2, 2))]
    shared = layers.Dense(4)
    outputs = [
        *(layer(row) for layer in on_rows),
        *(layer(image) for layer in on_images),
        *(merge()([row, second]) for merge in merges for second in (other, flat)),
        *(join([row, other]) for join in joins),
        *(layers.RepeatVector(n)(flat) for n in (1, 3)),
        # Weights are stored in the order of the layers, so equal shapes would hide a swap.
        shared(layers.Dense(4)(shared(flat))),
        layers.Dense(4)(layers.Dense(4)(flat)),
    ]
    return k.Model([flat, row, other, image], outputs)


def assert_computes_the_same(model):
    model.set_weights([RANDOM.uniform(0.1, 1, weight.shape) for weight in model.get_weights()])
    model.save("m.h5")
    given = [np.float32(RANDOM.normal(0, 4, (2, *x.shape[1:]))) for x in model.inputs]
    given = given if len(given) > 1 else given[0]
    exported = read_model("m.h5")
    loaded = tf.saved_model.load(str(exported.path))
    served, expected = loaded.serve(given), model(given)
    tf.nest.assert_same_structure(served, expected)
    for name, ours, theirs in zip(
        model.output_names, tf.nest.flatten(served), tf.nest.flatten(expected), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, err_msg=name, strict=True)


def test_every_listed_layer_and_setting_is_compared_with_tf_keras():
    assert_computes_the_same(every_layer())
    with h5py.File("m.h5") as file:
        compared = json.loads(file.attrs["model_config"])["config"]["layers"]
    assert {layer["class_name"] for layer in compared} == LAYERS.keys()
    for kind, keys in LAYERS.items():
        for key in keys:
            values = {str(x["config"][key]) for x in compared if x["class_name"] == kind}
            assert len(values) > 1, (kind, key)
    for key, choices in CHOICES.items():
        values = [layer["config"][key] for layer in compared if key in layer["config"]]
        assert all(choice in values for choice in choices), key


def test_a_sequence_agrees_too():
    stack = [layers.Dense(4, input_shape=(3,)), layers.BatchNormalization(), layers.Dense(4)]
    assert_computes_the_same(k.Sequential(stack))


def merged_masks(x):
    both = [layers.Embedding(5, 2, mask_zero=masks)(x) for masks in (True, False)]
    return layers.GlobalAveragePooling1D()(layers.Add()(both))


@pytest.mark.parametrize(
    ("build", "dtype", "cause"),
    [
        (merged_masks, "float32", r"\(Embedding\)"),
        (layers.Masking(), "float32", r"\(Masking\)"),
        (layers.Dense(2, "hard_sigmoid"), "float32", "activation='hard_sigmoid'"),
        (layers.LayerNormalization([1, 2]), "float32", r"axis=\[1, 2\]"),
        (layers.Dense(2, dtype="float16"), "float32", "dtype='float16'"),
        (layers.Dense(2), "int32", "dtype='int32'"),
        (lambda x: layers.Dropout(0.5)(x, training=True), "float32", "called with training"),
        (k.Sequential([layers.Dense(2)]), "float32", r"\(Sequential\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_asks_for_tf_keras(build, dtype, cause):
    x = k.Input((3,) if build is merged_masks else (3, 2), dtype=dtype)
    k.Model(x, build(x)).save("m.h5")
    with pytest.raises(InputError, match=rf"^m\.h5: .*{cause}.*pip install tf-keras"):
        read_model("m.h5")
