"""The recommenders that are written in plain TensorFlow."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.recommenders.estimator import vocabulary_file
from benchmarks.recommenders.traffic import (
    Feature,
    Random,
    Request,
    Traffic,
    as_examples,
    as_tensors,
    features,
    quantiles,
)

Step = Callable[[tf.Tensor], tf.Tensor]


class Parts(tf.Module):
    """Makes the steps of a model, and holds their weights and tables."""

    def __init__(self, rng: Random) -> None:
        self._rng, self.held = rng, list[Any]()

    def hold(self, resource: Any) -> Any:
        self.held.append(resource)
        return resource

    def weights(self, *shape: int, spread: float = 0.2) -> tf.Variable:
        return self.hold(tf.Variable(self._rng.normal(0, spread, shape), dtype=tf.float32))

    def embedding(self, rows: int, width: int) -> Step:
        table = self.weights(rows, width)
        return lambda ids: tf.nn.embedding_lookup(table, ids)

    def hashed_embedding(self, f: Feature, width: int) -> Step:
        embed = self.embedding(f.size, width)
        return lambda x: embed(tf.strings.to_hash_bucket_fast(x, f.size))

    def layers(self, *widths: int) -> Step:
        """With a Relu between each two."""
        pairs = [(self.weights(m, n, spread=m**-0.5), self.weights(n)) for m, n in pairwise(widths)]

        def apply(x: tf.Tensor) -> tf.Tensor:
            for at, (kernel, bias) in enumerate(pairs):
                x = tf.matmul(tf.nn.relu(x) if at else x, kernel) + bias
            return x

        return apply

    def export(self, folder: Path, serve: Callable[..., Any], *specs: tf.TensorSpec) -> None:
        tf.saved_model.save(self, str(folder), tf.function(serve, specs, autograph=False))


def _filled(x: tf.SparseTensor) -> tf.Tensor:
    column = tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], 1])
    return tf.squeeze(tf.sparse.to_dense(column, tf.zeros([], x.dtype)), axis=1)


def _z_score(mean: float, variance: float) -> Step:
    """As `tft.scale_to_z_score` guards against a variance of 0."""

    def scale(x: tf.Tensor) -> tf.Tensor:
        centred, deviation = x - mean, tf.sqrt(variance)
        varies = tf.zeros_like(centred) + tf.cast(tf.not_equal(deviation, 0), tf.float32)
        return tf.where(tf.cast(varies, tf.bool), centred / deviation, centred)[:, None]

    return scale


def _one_hot_buckets(boundaries: list[float]) -> Step:
    """As `tft.apply_buckets` searches."""

    def encode(x: tf.Tensor) -> tf.Tensor:
        found = tf.searchsorted(boundaries, tf.reshape(x, [-1]), "right", tf.int64)
        return tf.one_hot(tf.reshape(found, tf.shape(x)), len(boundaries) + 1)

    return encode


def _from_asset(parts: Parts, f: Feature, file: str) -> Step:
    """As `tft.apply_vocabulary` reads its file. Few words are one-hot, and many embedded."""
    index = tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer(
        file, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    table = parts.hold(tf.lookup.StaticVocabularyTable(words, 10))
    if f.size < 100:
        return lambda x: tf.one_hot(table.lookup(x), f.size + 10)
    embed = parts.embedding(f.size + 10, 16)
    return lambda x: embed(table.lookup(x))


def transformed(folder: Path, rng: Random) -> Traffic:
    """What tf.Transform writes for 64 features: z-scores, quantiles, and vocabularies in assets."""
    parts, words = Parts(rng), features("word", 24, "string", 20, 400, 3000)
    fares, spans = features("fare", 20, "float32"), features("span", 20, "float32", 10, 20)
    steps = {f.name: _z_score(rng.uniform(1, 2), rng.uniform(2, 5)) for f in fares}
    steps |= {f.name: _one_hot_buckets(quantiles(rng, f.size)) for f in spans}
    given = [*fares, *spans, *words]
    width = len(fares) + sum(f.size for f in spans)
    head = parts.layers(width + sum(f.size + 10 if f.size < 100 else 16 for f in words), 96, 48, 1)

    def serve(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        parsed = tf.io.parse_example(
            examples, {f.name: tf.io.VarLenFeature(f.dtype) for f in given}
        )
        encoded = [step(_filled(parsed[name])) for name, step in sorted(steps.items())]
        return {"tip": tf.sigmoid(head(tf.concat(encoded, -1)))}

    with TemporaryDirectory() as scratch:
        steps |= {f.name: _from_asset(parts, f, vocabulary_file(scratch, f)) for f in words}
        parts.export(folder, serve, tf.TensorSpec([None], tf.string, "examples"))
    return lambda rng, rows: {"examples": as_examples(given, rng, rows)}


def broadcast_attention(folder: Path, rng: Random) -> Traffic:
    """One user's 20 traits and last 60 clicks are broadcast over the candidates, which attend."""
    parts, width = Parts(rng), 24
    traits, fields = features("trait", 20, "string", 500, 3000), features("field", 6, "string", 900)
    clicks, item = Feature("clicks", "string", 30_000, 60), Feature("item", "string", 30_000)
    embed = {f.name: parts.hashed_embedding(f, 12) for f in (*traits, *fields)}
    embed_item = parts.hashed_embedding(item, width)
    to_keys, to_values, to_query = (parts.layers(width, width) for _ in range(3))
    head = parts.layers(12 * len(embed) + 3 * width, 192, 64, 1)

    def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        x = dict(zip([spec.name for spec in specs], inputs, strict=True))
        count = tf.shape(x["item"])[0]
        user = tf.concat([embed[f.name](x[f.name][:, 0]) for f in traits], 1)
        past = tf.broadcast_to(embed_item(x["clicks"]), [count, clicks.most, width])
        candidate = embed_item(x["item"])
        logits = tf.einsum("bqd,bkd->bqk", to_query(candidate), to_keys(past)) / width**0.5
        shares = tf.nn.softmax(logits - 1e4 * tf.cast(x["clicks"] == "", tf.float32)[:, None])
        taste = tf.einsum("bqk,bkd->bqd", shares, to_values(past))[:, 0]
        own = [embed[f.name](x[f.name][:, 0]) for f in fields]
        joined = [tf.repeat(user, count, 0), taste, taste * candidate[:, 0], candidate[:, 0], *own]
        return {"click": tf.sigmoid(head(tf.concat(joined, 1)))}

    specs = [tf.TensorSpec([1, f.most], tf.string, f.name) for f in (*traits, clicks)]
    specs += [tf.TensorSpec([None, 1], tf.string, f.name) for f in (*fields, item)]
    parts.export(folder, serve, *specs)

    def traffic(rng: Random, rows: int) -> Request:
        user = as_tensors([*traits, clicks], rng, 1)
        user["clicks"][:, rng.integers(10, clicks.most) :] = b""
        return user | as_tensors([*fields, item], rng, rows)

    return traffic


def retrieval(folder: Path, rng: Random) -> Traffic:
    """A query tower over 8 features, and the best 50 of 60,000 candidates by brute force."""
    parts, given = Parts(rng), features("query", 8, "string", 1000, 10_000)
    embed = [parts.hashed_embedding(f, 16) for f in given]
    tower, candidates = parts.layers(16 * len(given), 64, 32), parts.weights(60_000, 32)
    ids = parts.hold(tf.Variable(rng.permutation(60_000).astype(np.int64)))

    def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        query = tower(tf.concat([step(x[:, 0]) for step, x in zip(embed, inputs, strict=True)], 1))
        scores, best = tf.math.top_k(tf.matmul(query, candidates, transpose_b=True), 50)
        return {"scores": scores, "ids": tf.gather(ids, best)}

    parts.export(folder, serve, *(tf.TensorSpec([None, 1], tf.string, f.name) for f in given))
    return lambda rng, rows: as_tensors(given, rng, rows)
