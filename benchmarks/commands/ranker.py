"""A small ranking model, written the way people write them: feature by feature, tower by tower."""

import numpy as np

from eqsat.tfapi import GraphDef, tf

GROUPS, FEATURES, VOCABULARY, WIDTH = ("user", "item", "context"), 4, 100, 8
TOWERS, LAYERS = 16, (32, 16, 8)
BATCH = 8


def ranking_model() -> tuple[GraphDef, dict[str, np.ndarray]]:
    """The frozen graph, and a request for it."""
    random = np.random.default_rng(0)

    def weights(*shape: int) -> tf.Tensor:
        return tf.constant(random.normal(0, shape[0] ** -0.5, shape), tf.float32)

    def tower(x: tf.Tensor) -> tf.Tensor:
        for units in LAYERS:
            x = tf.nn.relu(tf.nn.bias_add(x @ weights(x.shape[-1], units), weights(units)))
        return x

    def embedded(name: str) -> tf.Tensor:
        ids = tf.compat.v1.placeholder(tf.int32, [None, FEATURES], name)
        tables = [weights(VOCABULARY, WIDTH) for _ in range(FEATURES)]
        return tf.concat([tf.gather(table, ids[:, at]) for at, table in enumerate(tables)], 1)

    with tf.Graph().as_default() as graph:
        features = tf.concat([embedded(name) for name in GROUPS], 1)
        experts = tf.stack([tower(features) for _ in range(TOWERS)], 1)
        gates = tf.nn.softmax(features @ weights(features.shape[-1], TOWERS))
        mixed = tf.reduce_sum(experts * gates[:, :, None], 1)
        tf.sigmoid(mixed @ weights(LAYERS[-1], 1), "score")
    request = {n: random.integers(VOCABULARY, size=(BATCH, FEATURES), dtype="i4") for n in GROUPS}
    return graph.as_graph_def(), request
