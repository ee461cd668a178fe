"""The recommenders that are made of Keras's layers."""

from functools import partial
from pathlib import Path

import keras
import tensorflow as tf
import tf_keras

from benchmarks.recommenders.traffic import (
    Feature,
    Random,
    Traffic,
    as_examples,
    as_tensors,
    features,
    quantiles,
)


def keras_crosses(folder: Path, rng: Random) -> Traffic:
    """Keras 3's FeatureSpace on 54 tensors, with 8 crosses, all one-hot into dense layers."""
    space = keras.utils.FeatureSpace
    amounts, ages = features("amount", 14, "float32"), features("age", 10, "float32", 6, 16)
    labels, codes = features("label", 12, "string", 5, 20, 60), features("code", 8, "int64", 4, 24)
    sites, zones = features("site", 6, "string", 48, 128), features("zone", 4, "int64", 64)
    kinds = {f.name: space.float_normalized() for f in amounts}
    kinds |= {f.name: space.float_discretized(f.size) for f in ages}
    kinds |= {f.name: space.string_categorical(f.size) for f in labels}
    kinds |= {f.name: space.integer_categorical(f.size) for f in codes}
    kinds |= {f.name: space.string_hashed(f.size) for f in sites}
    kinds |= {f.name: space.integer_hashed(f.size) for f in zones}
    pairs = [*zip(ages[:5], labels, strict=False), *zip(codes[:3], sites, strict=False)]
    crosses = [space.cross((a.name, b.name), 32 * (1 + k % 2)) for k, (a, b) in enumerate(pairs)]
    encoder = space(kinds, crosses=crosses)
    traffic = partial(as_tensors, [*amounts, *ages, *labels, *codes, *sites, *zones])
    encoder.adapt(tf.data.Dataset.from_tensors(traffic(rng, 2000)))
    x = encoder.get_encoded_features()
    for width in (96, 48):
        x = keras.layers.Dense(width, "relu", bias_initializer="random_normal")(x)
    model = keras.Model(encoder.get_inputs(), {"click": keras.layers.Dense(1, "sigmoid")(x)})
    model.export(str(folder), verbose=False)
    return traffic


class _Bags(tf_keras.Model):
    def __init__(self, given: list[Feature], rng: Random) -> None:
        super().__init__()
        layers = tf_keras.layers
        self.encoders = {f.name: self._encoder(f, rng) for f in given}
        hidden = [layers.Dense(n, "relu", bias_initializer="random_normal") for n in (128, 32)]
        self.head = tf_keras.Sequential([*hidden, layers.Dense(1, "sigmoid")])

    @staticmethod
    def _encoder(f: Feature, rng: Random) -> tf_keras.Sequential:
        layers = tf_keras.layers
        if not f.size:
            scale = layers.Normalization(None, rng.uniform(1, 2), rng.uniform(2, 5))
            return tf_keras.Sequential([scale, layers.Reshape([1])])
        if f.dtype == "float32":
            ids = layers.Discretization(quantiles(rng, f.size))
        elif f.size > 1000:
            ids = layers.Hashing(f.size)
        else:
            lookup = layers.StringLookup if f.dtype == "string" else layers.IntegerLookup
            ids = lookup(vocabulary=f.vocabulary)
        pooling = [layers.GlobalAveragePooling1D()] if f.most > 1 else []
        return tf_keras.Sequential([ids, layers.Embedding(f.size + 1, 12), *pooling])

    def call(self, parsed: dict[str, tf.Tensor]) -> tf.Tensor:
        parts = [encode(parsed[name]) for name, encode in self.encoders.items()]
        x = tf.concat(parts, 1)
        return self.head(tf.where(tf.math.is_nan(x), 0.0, x))  # The mean of an empty bag.


def ragged_bags(folder: Path, rng: Random) -> Traffic:
    """Keras 2's lookups and embeddings on tf.Examples: 24 ragged bags and 36 single values."""
    given = [
        *features("tags", 16, "string", 300, 4000, 20_000, most=8),
        *features("seen", 8, "int64", 500, 900, most=20),
        *features("kind", 12, "string", 40, 600, 8000),
        *features("shop", 6, "int64", 200, 5000),
        *features("price", 10, "float32", 10, 25),
        *features("rate", 8, "float32"),
    ]
    spec = {
        f.name: tf.io.RaggedFeature(f.dtype)
        if f.most > 1
        else tf.io.FixedLenFeature([], f.dtype, tf.zeros([], f.dtype))
        for f in given
    }
    model = _Bags(given, rng)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"watch": model(tf.io.parse_example(examples, spec))}

    model(tf.io.parse_example(as_examples(given, rng, 2), spec))
    holder = tf.Module()
    holder.resources = [
        *model.variables,
        *(getattr(m, "lookup_table", []) for m in model.submodules),
    ]
    tf.saved_model.save(holder, str(folder), serve)
    return lambda rng, rows: {"examples": as_examples(given, rng, rows)}
