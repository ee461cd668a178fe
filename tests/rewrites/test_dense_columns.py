"""Dense feature columns run together, with the same results and the same failures."""

import numpy as np
import pytest
import tensorflow as tf

from tests.graph_making import assert_same, graph_of, ops, optimized, run, v1

RNG = np.random.default_rng(0)
NUMBERS = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 0.5])
WORDS = np.array([b"", b"a", b"b", b"a", b"\xff", b"long" * 9, b"0"], object)
IDS = np.int64([0, 4, 1, 1, 2, 3, 0])


def weights(*shape):
    return RNG.normal(size=shape).astype(np.float32)


class Model:
    """Columns side by side, into a dense layer. It is optimized for requests of one row."""

    def __init__(self, count, *columns):
        self.feeds = {}

        def build():
            x = tf.concat([column(self._fed, k) for k in range(count) for column in columns], 1)
            return x @ weights(x.shape[1], 8)

        self.graph = graph_of(build)
        example = {name: x[:1] for name, x in self.feeds.items()}
        self.result = optimized(self.graph, ["y:0"], self.feeds, example_inputs=example).graph_def
        self.kernels = ops(self.result)
        del self.kernels["Const"], self.kernels["Placeholder"]
        self.agrees({name: x[:0] for name, x in self.feeds.items()})

    def _fed(self, values, width=1):
        x = v1.placeholder(values.dtype, [None, width], f"x{len(self.feeds)}")
        self.feeds[x.name] = RNG.choice(values, (20, width))
        return x

    def holding(self, at, value):
        changed = self.feeds[f"x{at}:0"].copy()
        changed[3, -1] = value
        return self.feeds | {f"x{at}:0": changed}

    def agrees(self, feeds):
        want, got = (run(graph, ["y:0"], feeds) for graph in (self.graph, self.result))
        assert_same(want, got, exact=False)

    def both_fail(self, feeds):
        for graph in (self.graph, self.result):
            with pytest.raises(tf.errors.InvalidArgumentError):
                run(graph, ["y:0"], feeds)


def scaled(fed, k):
    return (fed(weights(9)) - 0.1 * k) / (2.0 + k)


def bucket(fed, k):
    x = fed(NUMBERS) * (k + 2.0)
    return tf.raw_ops.Bucketize(input=x, boundaries=[0.0, 1.0, 2.0, np.inf][: 2 + k % 3])


def hashed(fed, k):
    return tf.strings.to_hash_bucket_fast(fed(WORDS), 300 + k % 3)


def raw(fed, k):
    return fed(IDS)


def crossed(fed, k):
    return tf.sparse.to_dense(tf.sparse.cross_hashed([fed(WORDS), fed(IDS)], 300 + k % 3))


def one_hot(ids, depth):
    return lambda fed, k: tf.one_hot(tf.reshape(ids(fed, k), [-1]), depth)


def counted(ids, depth, is_set=False):
    def column(fed, k):
        x = tf.cast(tf.cast(ids(fed, k), tf.float32), tf.int32)
        x = tf.math.bincount(x, None, depth, depth, tf.float32, None, -1, is_set)
        return tf.reshape(x, [tf.shape(x)[0], depth])

    return column


def embedded(ids, rows):
    """As Keras 3 does it, where a negative id counts from the end."""

    def column(fed, k):
        x = ids(fed, k)
        found = tf.gather(weights(rows + k, 4), tf.where(x < 0, x + (rows + k), x))
        return tf.reshape(found, [tf.shape(x)[0], 4])

    return column


@pytest.mark.parametrize(
    "columns",
    [
        (scaled, one_hot(bucket, 5), counted(hashed, 302), one_hot(raw, 500)),
        (embedded(bucket, 5), scaled, embedded(hashed, 302)),
        (counted(crossed, 302), embedded(crossed, 302)),
    ],
    ids=["one-hot", "embedded", "crossed"],
)
def test_twice_the_columns_take_no_more_kernels(columns):
    few, many = (Model(count, *columns).kernels.total() for count in (7, 14))
    assert many <= few < 75


def test_an_id_out_of_range_counts_nowhere_and_fails_only_where_it_did():
    def bag(fed, k):
        return fed(IDS, 3)

    model = Model(4, one_hot(raw, 2000), counted(bag, 2000), counted(bag, 2000, is_set=True))
    assert not model.kernels["OneHot"] and not model.kernels["DenseBincount"]
    for at in range(3):
        for beyond in (2000, 2**20):
            model.agrees(model.holding(at, beyond))
    model.agrees(model.holding(0, -1))
    model.agrees(model.holding(0, 2**32 + 1))
    model.both_fail(model.holding(1, -1))
    model.both_fail(model.holding(2, -1))


def test_one_hot_matrices_that_are_flattened_after_their_concat_become_a_lookup():
    def model():
        hot = [tf.one_hot(v1.placeholder(tf.int64, [None, 1], f"x{k}"), 500 + k) for k in range(6)]
        return tf.reshape(tf.concat(hot, -1), [-1, 3015]) @ weights(3015, 8)

    feeds = {f"x{k}:0": IDS[:, None] - k for k in range(6)}
    kernels = ops(optimized(graph_of(model), ["y:0"], feeds, example_inputs=feeds).graph_def)
    assert not kernels["OneHot"] and not kernels["MatMul"]


def test_only_ids_that_may_be_out_of_range_are_checked():
    safe = Model(8, embedded(hashed, 302))
    assert safe.kernels["GatherV2"] == 1 and not safe.kernels["Less"]
    unsafe = Model(8, embedded(raw, 5))
    assert unsafe.kernels["GatherV2"] == 1
    unsafe.agrees(unsafe.holding(0, -5))
    unsafe.both_fail(unsafe.holding(0, 5))


def test_an_assert_on_ids_stays_unless_it_cannot_fail():
    def asserted(ids, depth):
        """As the CategoryEncoding of Keras 2."""

        def checked(fed, k):
            x = ids(fed, k)
            holds = tf.greater(np.int64(depth), tf.reduce_max(x)) & (tf.reduce_min(x) >= 0)
            with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=["range"])]):
                return tf.identity(x)

        return counted(checked, depth)

    model = Model(3, asserted(raw, 5), asserted(hashed, 302))
    assert model.kernels["Assert"] == 3
    model.both_fail(model.holding(0, 5))


def test_crossed_inputs_of_unequal_batches_still_fail():
    model = Model(12, counted(crossed, 302))
    assert not model.kernels["SparseCross"]
    model.both_fail({name: x[:1] if x.dtype == object else x for name, x in model.feeds.items()})
