"""A small recommender that takes raw features, written the way people write them: one by one."""

from itertools import cycle, islice

import numpy as np

from eqsat.tfapi import GraphDef, tf

FEATURES = 32
KINDS = "price", "age", "country", "item"
LAYERS = 128, 32
BATCH = 32


def recommender() -> tuple[GraphDef, dict[str, np.ndarray]]:
    """The frozen graph, and a request for it."""
    random, request = np.random.default_rng(0), {}

    def weights(*shape: int) -> tf.Tensor:
        return tf.constant(random.normal(0, shape[0] ** -0.5, shape), tf.float32)

    def fed(name: str, values: np.ndarray) -> tf.Tensor:
        request[name] = values
        return tf.compat.v1.placeholder(values.dtype, [None], name)

    def encoded(kind: str, name: str) -> tf.Tensor:
        if kind in ("price", "age"):
            number = fed(name, random.normal(size=BATCH).astype(np.float32))
            if kind == "price":
                return tf.expand_dims((number - random.normal()) / random.uniform(1, 2), 1)
            boundaries = np.sort(random.normal(size=19)).tolist()
            return tf.one_hot(tf.raw_ops.Bucketize(input=number, boundaries=boundaries), 20)
        word = fed(name, random.integers(10_000, size=BATCH).astype(bytes).astype(object))
        if kind == "country":
            return tf.one_hot(tf.strings.to_hash_bucket_fast(word, 200), 200)
        return tf.gather(weights(500, 8), tf.strings.to_hash_bucket_fast(word, 500))

    with tf.Graph().as_default() as graph:
        kinds = enumerate(islice(cycle(KINDS), FEATURES))
        x = tf.concat([encoded(kind, f"{kind}_{at // len(KINDS)}") for at, kind in kinds], 1)
        for units in LAYERS:
            x = tf.nn.relu(tf.nn.bias_add(x @ weights(x.shape[-1], units), weights(units)))
        tf.sigmoid(x @ weights(LAYERS[-1], 1), "score")
    return graph.as_graph_def(), request
