"""All that is inferred of a tensor must hold when TensorFlow computes it, whatever the batch."""

from math import prod

import numpy as np
import pytest
import tensorflow as tf

from eqsat.graphs.names import Edge
from eqsat.ops.constants import Constant
from eqsat.ops.facts import Facts
from eqsat.ops.inference import Inference, checks_indices, described
from eqsat.ops.operations import Operations
from rewrites.language import DType
from rewrites.language.dims import Unknown

v1, raw = tf.compat.v1, tf.raw_ops
MAX_BYTES = 2**16


class Example:
    """A graph that reads x, a batch of 4 by 6, with the facts of all its tensors."""

    def __init__(self, function):
        with tf.Graph().as_default() as self.graph:
            self.x = v1.placeholder(tf.float32, [None, 4, 6])
            self.y = function(self.x)
        self.facts = {
            Edge.parse(self.x.name): described(DType("float32"), [None, 4, 6], (), (0, 0))
        }
        operations, inference = Operations(), Inference()
        for origin, node in enumerate(self.graph.as_graph_def().node[1:], 1):
            inputs = [self.facts[Edge.parse(text)] for text in node.input]
            if node.op == "Const":
                operation = operations.of_constant(Constant.of_proto(node.attr["value"].tensor), "")
            else:
                operation = operations.of_node(node)
            outputs = inference.outputs(operation, inputs, origin, MAX_BYTES)
            self.facts |= {Edge(node.name, port): facts for port, facts in enumerate(outputs)}
        self.last, self.result = (operation, inputs), self.facts[Edge.parse(self.y.name)]

    def run(self, fetches, batch):
        x = np.random.default_rng(batch).standard_normal((batch, 4, 6), np.float32)
        with v1.Session(graph=self.graph) as session:
            return session.run(fetches, {self.x: x})

    def checked(self):
        """The facts of the result, once those of every tensor have been seen to hold."""
        live = {edge.tensor: facts for edge, facts in self.facts.items() if not facts.dead}
        for batch in (0, 1, 5):
            values, sizes = self.run({name: name for name in live}, batch), {}
            for name, facts in live.items():
                assert_holds(facts, np.asarray(values[name]), sizes)
        return self.result


def assert_holds(facts, value, sizes):
    """`sizes` has the size of each symbol, from the first tensor that showed it."""

    def size_of(dim):
        return dim.factor * prod(map(sizes.get, dim.symbols)) if isinstance(dim, Unknown) else dim

    assert value.dtype == facts.dtype.numpy
    if facts.shape is not None:
        for dim, size in zip(facts.shape, value.shape, strict=True):
            if isinstance(dim, Unknown):
                sizes.setdefault(dim.symbols[-1], size)
            assert size_of(dim) == size
    if facts.items is not None:
        for item, element in zip(facts.items, value.ravel(), strict=True):
            assert item is None or size_of(item) == element
    if facts.fill is not None:
        assert value.tobytes() == np.full(value.shape, facts.fill, value.dtype).tobytes()
    if facts.constant:
        assert value.tobytes() == facts.constant.array.tobytes()


def spelled(dims):
    """With "n" for the batch, "24n" for a multiple, and "?" for any other size."""

    def word(dim):
        if isinstance(dim, int):
            return dim
        is_batch = dim is not None and [s.origin for s in dim.symbols] == [(0, 0, 0)]
        return f"{dim.factor if dim.factor > 1 else ''}n" if is_batch else "?"

    return None if dims is None else list(map(word, dims))


def batch_of(x):
    return tf.shape(x)[0]


def ones(*shape):
    return np.ones(shape, np.float32)


SHAPES = {
    "broadcast": (lambda x: x[:, :1] * ones(3, 1, 4, 1), [3, "n", 4, 6]),
    "sum of many": (lambda x: tf.add_n([x, -x, x]), ["n", 4, 6]),
    "pack": (lambda x: tf.stack([x, x], -2), ["n", 4, 2, 6]),
    "concat of batches": (lambda x: tf.concat([x, x], 0), ["2n", 4, 6]),
    "concat with rows": (lambda x: tf.concat([x, ones(2, 4, 6)], -3), ["?", 4, 6]),
    "old concat": (lambda x: raw.Concat(concat_dim=2, values=[x, x]), ["n", 4, 12]),
    "flatten": (lambda x: tf.reshape(x, [-1, 3]), ["8n", 3]),
    "reshape by shape": (lambda x: tf.reshape(x, [batch_of(x), 2, 12]), ["n", 2, 12]),
    "tile": (lambda x: tf.tile(x, [3, 1, 2]), ["3n", 4, 12]),
    "transpose": (lambda x: tf.transpose(x, [2, 0, 1]), [6, "n", 4]),
    "strided slice": (lambda x: x[:, None, ::-3, -1], ["n", 1, 2]),
    "slice of the batch": (lambda x: x[1:, ..., 1:9], ["?", 4, 5]),
    "slice": (lambda x: tf.slice(x, [0, 1, 2], [-1, -1, 3]), ["n", 3, 3]),
    "batched product": (lambda x: tf.matmul(x, x, adjoint_a=True), ["n", 6, 6]),
    "einsum": (lambda x: tf.einsum("bij,jk->kb", x, ones(6, 2)), [2, "n"]),
    "broadcast to": (lambda x: tf.broadcast_to(x[:, :1], tf.shape(x)), ["n", 4, 6]),
    "probed reduction": (lambda x: tf.reduce_sum(x, 1, keepdims=True), ["n", 1, 6]),
    "probed padding": (lambda x: tf.pad(x, [[1, 0], [0, 0], [2, 1]]), ["?", 4, 9]),
    "probed pooling": (lambda x: tf.nn.max_pool(x[..., None], 3, 2, "VALID"), ["n", 1, 2, 1]),
    "probed split": (lambda x: tf.split(x, [1, -1], 2)[1], ["n", 4, 5]),
    "sized by values": (lambda x: tf.where(x > 0), ["?", 3]),
    "sized by floats": (lambda x: tf.range(0.0, 2.0, 0.5) + tf.reduce_sum(x), [4]),
}


@pytest.mark.parametrize(("function", "shape"), SHAPES.values(), ids=SHAPES)
def test_shapes(function, shape):
    assert spelled(Example(function).checked().shape) == shape


ITEMS = {
    "shape": (lambda x: tf.shape(x, tf.int64), ["n", 4, 6]),
    "size": (lambda x: raw.Size(input=x), ["24n"]),
    "rank": (lambda x: raw.Rank(input=x), [3]),
    "reversed": (lambda x: tf.shape(x)[::-1], [6, 4, "n"]),
    "slice": (lambda x: tf.slice(tf.shape(x), [1], [-1]), [4, 6]),
    "gather": (lambda x: tf.gather(tf.shape(x), [2, 0]), [6, "n"]),
    "unpack": (lambda x: tf.unstack(tf.shape(x))[1], [4]),
    "product": (lambda x: tf.reduce_prod(tf.shape(x)[:2], 0), ["4n"]),
    "multiple": (lambda x: tf.shape(x) * 3, ["3n", 12, 18]),
    "quotient": (lambda x: tf.shape(x) * 2 // [2, 4, 3], ["n", 2, 4]),
    "inexact quotient": (lambda x: tf.shape(x) // 2, ["?", 2, 3]),
    "negative multiple": (lambda x: tf.shape(x) * -1, ["?", -4, -6]),
    "beside a value": (
        lambda x: tf.concat([tf.shape(x)[:2], [tf.size(tf.where(x > 0)) + 1]], 0),
        ["n", 4, "?"],
    ),
}


@pytest.mark.parametrize(("function", "items"), ITEMS.values(), ids=ITEMS)
def test_elements_of_shapes(function, items):
    assert spelled(Example(function).checked().items) == items


FILLS = {
    "fill": (lambda x: tf.fill(tf.shape(x), 2.5), 2.5),
    "moved": (lambda x: tf.transpose(raw.OnesLike(x=x)), 1),
    "arithmetic": (lambda x: raw.OnesLike(x=x) * 3 - 1, 2),
    "negative zero": (lambda x: -raw.ZerosLike(x=x), 0),
    "comparison": (lambda x: raw.ZerosLike(x=x) < 1, True),
    "all of true": (lambda x: tf.reduce_all(raw.ZerosLike(x=x) < 1), True),
    "any of true, which an empty batch denies": (
        lambda x: tf.reduce_any(raw.ZerosLike(x=x) < 1),
        None,
    ),
    "sum, which counts": (lambda x: tf.reduce_sum(raw.OnesLike(x=x)), None),
    "padding": (lambda x: tf.pad(raw.OnesLike(x=x), [[0, 0], [0, 1], [0, 0]]), None),
}


@pytest.mark.parametrize(("function", "fill"), FILLS.values(), ids=FILLS)
def test_tensors_of_one_number(function, fill):
    assert Example(function).checked().fill == fill


@pytest.mark.parametrize("side", [False, True])
def test_a_constant_predicate_decides_a_merge(side):
    def cond(x):
        false, true = raw.Switch(data=x, pred=side)
        return raw.Merge(inputs=[false[:, 0], true[:, 0, :2]]).output

    assert spelled(Example(cond).checked().shape) == ["n", 2 if side else 6]


CHECKS = {
    "an index of a fixed axis": (lambda x: x[:, -4], False),
    "an index of the batch": (lambda x: x[0], True),
    "a range of the batch": (lambda x: x[2:9], False),
    "a slice within": (lambda x: tf.slice(x, [0, 1, 0], [-1, 3, 6]), False),
    "a slice of the batch": (lambda x: tf.slice(x, [0, 0, 0], [1, -1, -1]), True),
    "ids within": (lambda x: tf.gather(x, [0, 3], axis=1), False),
    "ids of the batch": (lambda x: tf.gather(x, [0]), True),
    "a shape that is known": (lambda x: tf.ensure_shape(x, [None, 4, None]), False),
    "a fixed batch": (lambda x: tf.ensure_shape(x, [1, 4, 6]), True),
}


@pytest.mark.parametrize(("function", "can_fail"), CHECKS.values(), ids=CHECKS)
def test_index_checks_are_those_that_an_empty_batch_fails(function, can_fail):
    example = Example(function)
    assert checks_indices(*example.last) == can_fail
    if can_fail:
        with pytest.raises(tf.errors.InvalidArgumentError):
            example.run(example.y, 0)
    else:
        example.checked()


def test_two_descriptions_of_a_tensor_add_up():
    one = described(DType("int32"), [None, 4], (), (1, 0))
    other = described(DType("int32"), [3, None], (), (2, 0))
    assert one.joined(other).shape == other.joined(one).shape == (3, 4)
    assert one.joined(Facts(DType("int32"))) is one
    assert one.contradiction(other) is None
    assert "shape [5]" in one.contradiction(Facts(DType("int32"), (5,)))
    assert "dtype int64" in one.contradiction(Facts(DType("int64")))
