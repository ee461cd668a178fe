"""A recommender of `tf.feature_column`s, in a v1 graph as an Estimator exports it."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tensorflow as tf

from benchmarks.recommenders.traffic import (
    Feature,
    Random,
    Traffic,
    as_examples,
    features,
    quantiles,
)

v1 = tf.compat.v1
columns = v1.feature_column


def vocabulary_file(folder: str, f: Feature) -> str:
    file = Path(folder, f"{f.name}.txt")
    file.write_text("".join(f"{word}\n" for word in f.vocabulary))
    return str(file)


def _layer(x: tf.Tensor, width: int, rng: Random) -> tf.Tensor:
    kernel = rng.normal(0, x.shape[1] ** -0.5, (x.shape[1], width))
    weights = (v1.Variable(w, dtype=tf.float32) for w in (kernel, rng.normal(0, 0.1, width)))
    return v1.nn.xw_plus_b(x, *weights)


def weighted_columns(folder: Path, rng: Random) -> Traffic:
    """72 columns: weighted bags, shared embeddings, vocabulary files, buckets and indicators."""
    topics = features("topic", 12, "string", 2000, 6000, most=10)
    items = features("item", 12, "int64", 8000, most=5)
    places = features("place", 16, "string", 150, 700)
    flags, counts = features("flag", 8, "string", 6, 12), features("count", 24, "float32")
    weights = {f.name: f"{f.name}_weight" for f in topics}

    def hashed(f: Feature) -> Any:
        return columns.categorical_column_with_hash_bucket(f.name, f.size, tf.as_dtype(f.dtype))

    with TemporaryDirectory() as scratch, tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(0)
        deep = []
        for k, f in enumerate(topics):
            bag = columns.weighted_categorical_column(hashed(f), weights[f.name])
            deep.append(columns.embedding_column(bag, 16, ("sum", "mean")[k % 2]))
        for start in range(0, len(items), 4):
            deep += columns.shared_embedding_columns([*map(hashed, items[start : start + 4])], 16)
        for f in places:
            ids = columns.categorical_column_with_vocabulary_file(
                f.name, vocabulary_file(scratch, f), f.size, num_oov_buckets=3
            )
            deep.append(columns.embedding_column(ids, 8))
        for f in flags:
            ids = columns.categorical_column_with_vocabulary_list(f.name, f.vocabulary)
            deep.append(columns.indicator_column(ids))
        for k, f in enumerate(counts):
            squash = tf.math.log1p if k % 2 else None
            number = columns.numeric_column(f.name, default_value=0.0, normalizer_fn=squash)
            deep.append(
                number if squash else columns.bucketized_column(number, quantiles(rng, 8 + k))
            )
        examples = v1.placeholder(tf.string, [None], "examples")
        parsed = v1.parse_example(examples, columns.make_parse_example_spec(deep))
        x = columns.input_layer(parsed, deep)
        for width in (160, 40):
            x = tf.nn.relu(_layer(x, width, rng))
        outputs = {"probabilities": tf.nn.softmax(_layer(x, 2, rng))}
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def({"examples": examples}, outputs)
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
    given = [*topics, *items, *places, *flags, *counts]
    return lambda rng, rows: {"examples": as_examples(given, rng, rows, weights)}
