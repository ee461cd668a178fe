"""The ways in which models spell many sparse columns, and tf.Examples for them."""

from functools import partial

import numpy as np
import tensorflow as tf

from tests.graph_making import build, run, v1, x_of

fc = v1.feature_column
IDS = 7
"""Each id feature lies below this."""


def weights(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def _of_columns(layer, make):
    def model(examples, count):
        columns = [make(k) for k in range(count)]
        parsed = tf.io.parse_example(examples, fc.make_parse_example_spec(columns))
        return layer(parsed, columns)

    return model


def _hashed(k):
    return fc.categorical_column_with_hash_bucket(f"words{k}", 10 + k % 3)


def _known(k, buckets=0):
    words = [f"w{at}" for at in range(k % 3, 5 + k % 4)]
    return fc.categorical_column_with_vocabulary_list(f"words{k}", words, num_oov_buckets=buckets)


def _identity(k, default=None):
    return fc.categorical_column_with_identity(f"ids{k}", IDS + k % 2, default)


def _buckets(k):
    return fc.bucketized_column(fc.numeric_column(f"number{k}"), [-1.0, 0.1 * k, 2.0 + k][k % 2 :])


def _weighted(k):
    return fc.weighted_categorical_column(_hashed(k), f"weights{k}")


def _embedded(column, combiner="mean", **more):
    return _of_columns(
        fc.input_layer, lambda k: fc.embedding_column(column(k), 4, combiner, **more)
    )


def _indicators(column):
    def layer(parsed, columns):
        x = fc.input_layer(parsed, columns)
        return x @ weights(x.shape[1], 8)

    return _of_columns(layer, lambda k: fc.indicator_column(column(k)))


def _by_hand(spec, make, name="words"):
    def model(examples, count):
        parsed = tf.io.parse_example(examples, {f"{name}{k}": spec for k in range(count)})
        return tf.concat([make(parsed[f"{name}{k}"], k) for k in range(count)], 1)

    return model


def _ids(x):
    return x.with_values(tf.strings.to_hash_bucket_fast(x.values, 11))


def _safely(x, k, **more):
    return tf.nn.safe_embedding_lookup_sparse(tf.constant(weights(11, 4, seed=k)), _ids(x), **more)


def _pooled(reduce, x, k):
    return reduce(tf.gather(weights(11, 4, seed=k), _ids(x)), 1)


def _filled(x, k):
    x = tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], 1])
    return tf.sparse.to_dense(x, float(k % 2)) * (k + 2.0)


def _padded(x, k):
    ids = _ids(x).to_tensor(0, shape=[None, 3])
    return tf.reduce_sum(tf.gather(weights(11, 4, seed=k), ids), 1)


def _widest(x, k):
    ids = tf.sparse.to_dense(_ids(x), -1)
    mask = tf.cast(ids >= 0, tf.float32)[:, :, None]
    return tf.reduce_sum(tf.gather(weights(11, 4, seed=k), tf.maximum(ids, 0)) * mask, 1)


def _from_dense(x, k):
    at = tf.where(tf.not_equal(x, ""))
    return _safely(tf.SparseTensor(at, tf.gather_nd(x, at), tf.shape(x, tf.int64)), k)


_SPARSE, _RAGGED = tf.io.VarLenFeature(tf.string), tf.io.RaggedFeature(tf.string)
_WIDE_SPLITS = tf.io.RaggedFeature(tf.string, row_splits_dtype=tf.int64)

SPELLINGS = {
    "hashes": _embedded(_hashed),
    "vocabularies": _embedded(lambda k: _known(k, k % 3), "sqrtn"),
    "ids with a default": _embedded(partial(_identity, default=0), "sum"),
    "ids": _embedded(_identity),
    "buckets": _embedded(_buckets),
    "clipped vectors": _embedded(_hashed, max_norm=1.0),
    "longer clipped vectors": _embedded(_hashed, max_norm=1.5),
    "weights": _embedded(_weighted),
    "weights by sqrtn": _embedded(_weighted, "sqrtn"),
    "indicators": _indicators(_hashed),
    "indicators of vocabularies": _indicators(_known),
    "indicators of buckets": _indicators(_buckets),
    "weighted indicators": _indicators(_weighted),
    "linear": _of_columns(fc.linear_model, _hashed),
    "linear with weights": _of_columns(fc.linear_model, _weighted),
    "linear in buckets": _of_columns(fc.linear_model, _buckets),
    "crosses": _of_columns(
        fc.linear_model, lambda k: fc.crossed_column([_known(k), _buckets(k)], 9)
    ),
    "crosses of words": _embedded(
        lambda k: fc.crossed_column([f"words{k}", f"words{k + 1}"], 9 + k)
    ),
    "safe lookups": _by_hand(_SPARSE, _safely),
    "a default id": _by_hand(_SPARSE, partial(_safely, default_id=2)),
    "dense words": _by_hand(tf.io.FixedLenFeature([1], tf.string, [""]), _from_dense, "word"),
    "ragged sums": _by_hand(_RAGGED, partial(_pooled, tf.reduce_sum)),
    "ragged means": _by_hand(_RAGGED, partial(_pooled, tf.reduce_mean)),
    "ragged maxima": _by_hand(_RAGGED, partial(_pooled, tf.reduce_max)),
    "ragged lookups": _by_hand(_WIDE_SPLITS, _safely),
    "ragged made sparse": _by_hand(_RAGGED, lambda x, k: _safely(x.to_sparse(), k)),
    "ragged and padded": _by_hand(_RAGGED, _padded),
    "sparse and padded": _by_hand(_SPARSE, _widest),
    "defaults": _by_hand(tf.io.VarLenFeature(tf.float32), _filled, "maybe"),
}


def graph_of(spelling, count):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        tf.identity(SPELLINGS[spelling](x_of(None, dtype=tf.string), count), name="y")
        v1.tables_initializer("init")
        for k, variable in enumerate(v1.global_variables()):
            variable.load(weights(*variable.shape, seed=k))
        freeze = v1.graph_util.convert_variables_to_constants
        return freeze(session, graph.as_graph_def(), ["y", "init"])


def fed(graph):
    """The graph with a placeholder for each output of its parser, and what makes feeds for them."""
    parser = next(node for node in graph.node if node.op == "ParseExampleV2")

    def cut():
        (old,) = tf.import_graph_def(graph, return_elements=[parser.name], name="old")
        inputs = {
            f"{parser.name}:{k}": x_of(*x.shape, dtype=x.dtype, name=f"x{k}")
            for k, x in enumerate(old.outputs)
        }
        tf.import_graph_def(graph, inputs, name="")

    result = v1.graph_util.extract_sub_graph(build(cut), ["y", "init"])
    ports = [node.name[1:] for node in result.node if node.op == "Placeholder"]

    def feeds(serialized):
        values = run(graph, [f"{parser.name}:{k}" for k in ports], {"x:0": serialized})
        return {f"x{k}:0": value for k, value in zip(ports, values, strict=True)}

    return result, feeds


def examples(batch, count, seed=0, **changed):
    """Lists are missing, empty or short, and hold empty words, -1 and weights of any sign."""
    rng = np.random.default_rng([seed, batch])

    def example(row):
        made = tf.train.Example()
        for k in range(count + 1):
            length = rng.choice([0, 1, 1, 2, 4])
            words = [b"w%d" % at if at else b"" for at in rng.integers(9, size=length)]
            values = {
                "words": words,
                "word": words[:1] or None,
                "weights": rng.choice([-1, 0, 0.5, 1.5, 2], length).tolist(),
                "ids": rng.integers(-1, IDS, length).tolist(),
                "number": [rng.choice([rng.normal(), -1.0, np.nan], p=[0.8, 0.1, 0.1])],
                "maybe": rng.normal(size=length % 2).tolist(),
            }
            values |= changed if row == k == 1 else {}
            for name, items in values.items():
                kind = {"w": "bytes_list", "i": "int64_list"}.get(name[0], "float_list")
                if items is not None and (items or row % 2):
                    feature = made.features.feature[f"{name}{k}"]
                    getattr(feature, "float_list" if name == "weights" else kind).value.extend(
                        items
                    )
        return made.SerializeToString()

    return np.array([example(row) for row in range(batch)], object)
