"""Parsers read fewer features, or have another kernel, and answer and fail as before."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import eqsat
from tests.graph_making import ops_in, session_of, v1

io = tf.io
SPARSE = {
    "words": io.VarLenFeature(tf.string),
    "ids": io.RaggedFeature(tf.int64, row_splits_dtype=tf.int32),
    "weights": io.VarLenFeature(tf.float32),
}
REQUIRED = {"age": io.FixedLenFeature([], tf.float32), "pair": io.FixedLenFeature([2], tf.string)}
OPTIONAL = {
    "size": io.FixedLenFeature([1], tf.int64, [7]),
    "padded": io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
}
ALL = SPARSE | REQUIRED | OPTIONAL
FULL = {"words": [b"a", b""], "ids": [3, -1], "weights": [0.5], "age": [2.0], "pair": [b"x", b"y"]}
FULL |= {"size": [4], "padded": [1.0, 2.0]}
KINDS = {bytes: "bytes_list", int: "int64_list", float: "float_list"}


def feature(key, values):
    """Without values it has no list at all."""
    kind = KINDS[type((values or FULL[key])[0])]
    return {} if values is None else {kind: {"value": values}}


def example(**values):
    features = {key: feature(key, listed) for key, listed in values.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def without(key):
    return example(**{other: values for other, values in FULL.items() if other != key})


class Pair:
    """A graph that returns all that `parse` gives, and its result."""

    def __init__(self, parse, shape=(None,), **options):
        with tf.Graph().as_default() as graph:
            parts = tf.nest.flatten(parse(v1.placeholder(tf.string, shape, "x")), True)
            together = tf.identity_n(parts)
            self.fetches = [tf.identity(part).name for part in together]
        original = graph.as_graph_def()
        result = eqsat.optimize(original, outputs=self.fetches, verify=False, **options).graph_def
        self.sessions = [session_of(original), session_of(result)]
        self.parsers = {op: n for op, n in ops_in(result).items() if op.startswith("Parse")}
        texts = (n.attr["value"].tensor.string_val for n in result.node if n.op == "Const")
        self.keys = {text.decode() for listed in texts for text in listed} & ALL.keys()

    def agree(self, serialized):
        """Whether both ran. Otherwise both failed."""
        feeds = {"x:0": np.array(serialized, object)}
        try:
            wanted = self.sessions[0].run(self.fetches, feeds)
        except tf.errors.InvalidArgumentError:
            with pytest.raises(tf.errors.InvalidArgumentError):
                self.sessions[1].run(self.fetches, feeds)
            return False
        for want, got in zip(wanted, self.sessions[1].run(self.fetches, feeds), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
        return True


def picking(spec, *keys, parse=io.parse_example):
    return lambda x: [found[key] for found in [parse(x, spec)] for key in keys or spec]


@pytest.fixture(scope="module")
def as_context():
    pair = Pair(picking(SPARSE | REQUIRED), level=3)
    assert pair.parsers == {"ParseSequenceExampleV2": 1}
    return pair


def changes_of(key):
    values = FULL[key]
    odd = [None, [], values[:1], values * 2, [b"a"], [1], [float("nan")]]
    return st.tuples(st.just(key), st.sampled_from(["missing", *odd]))


@settings(max_examples=60, deadline=None)
@given(st.lists(st.lists(st.one_of(*map(changes_of, FULL)), max_size=2), max_size=3))
def test_a_context_is_parsed_like_an_example(as_context, rows):
    changed = (FULL | dict(changes) for changes in rows)
    as_context.agree([example(**{k: v for k, v in x.items() if v != "missing"}) for x in changed])


def test_a_context_takes_an_empty_batch_and_joined_examples_but_no_gap_or_junk(as_context):
    assert as_context.agree([])
    assert as_context.agree([example(**FULL) + example(age=[5.0], words=None, ids=[9])])
    assert not as_context.agree([without("age")])
    assert not as_context.agree([example(**FULL), without("pair")])
    assert not as_context.agree([b"no example"])


@pytest.mark.parametrize(
    ("spec", "shape", "options"),
    [
        (SPARSE | {"size": OPTIONAL["size"]}, [None], {}),
        (SPARSE | {"padded": OPTIONAL["padded"]}, [None], {}),
        (SPARSE, [1], {}),
        (SPARSE, [None], {"batch_size": 1}),
        (SPARSE, [None], {"threads": 8}),
        (SPARSE, [None], {"level": 2}),
        (SPARSE, [None], {"forbid_ops": ["ParseSequenceExampleV2"]}),
    ],
)
def test_an_example_keeps_its_parser(spec, shape, options):
    pair = Pair(picking(spec), shape, **{"level": 3, **options})
    assert pair.parsers == {"ParseExampleV2": 1}
    assert pair.agree([example(size=None, padded=None, words=[b"a"])])


def test_by_default_a_value_may_come_ahead_of_its_key():
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    value = tf.train.Feature(bytes_list={"value": [b"a"]}).SerializeToString()
    backwards = field(1, field(1, field(2, value) + field(1, b"words")))
    assert Pair(picking(SPARSE)).agree([backwards] * 4)


def old_parser(x):
    _, words, _, dense = tf.raw_ops.ParseExample(
        serialized=x,
        names=[],
        sparse_keys=["weights", "words"],
        dense_keys=["size", "age"],
        dense_defaults=[np.int64([7]), np.float32([])],
        sparse_types=[tf.float32, tf.string],
        dense_shapes=[[1], []],
    )
    return words[1], dense[0]


def single_parser(x):
    _, words, _, dense = tf.raw_ops.ParseSingleExample(
        serialized=x[0],
        num_sparse=2,
        sparse_keys=["weights", "words"],
        dense_keys=["size", "age"],
        dense_defaults=[np.int64([7]), np.float32([])],
        sparse_types=[tf.float32, tf.string],
        dense_shapes=[[1], []],
    )
    return words[1], dense[0]


NO_PAIR = {key: spec for key, spec in ALL.items() if key != "pair"}


@pytest.mark.parametrize("parse", [picking(NO_PAIR, "words", "size"), old_parser, single_parser])
def test_only_what_is_read_or_required_is_parsed(parse):
    pair = Pair(parse)
    assert pair.keys == {"words", "size", "age"}
    assert pair.agree([example(**FULL), without("size")])
    assert pair.agree([example(age=[1.0], size=None)])
    assert not pair.agree([without("age")])


def test_the_lists_of_a_sequence_example_are_pruned_too():
    def parse(x):
        lists = SPARSE | {
            "padded": OPTIONAL["padded"],
            "age": io.FixedLenSequenceFeature([], "float32"),
        }
        context, steps, _ = io.parse_sequence_example(x, SPARSE | {"size": ALL["size"]}, lists)
        return context["words"], steps["ids"]

    def sequence(*keys):
        lists = {key: {"feature": [feature(key, FULL[key])] * 2} for key in keys}
        made = tf.train.SequenceExample(feature_lists={"feature_list": lists})
        return example(**FULL) + made.SerializeToString()

    pair = Pair(parse)
    assert pair.keys == {"words", "ids", "age"}
    assert pair.agree([sequence("ids", "age", "words"), sequence("age")])
    assert not pair.agree([sequence("ids")])


def test_parsers_of_one_input_become_one_unless_they_differ_on_a_feature():
    def parse(x, other):
        parts = tf.nest.flatten([picking(SPARSE | OPTIONAL)(x), picking(REQUIRED | other)(x)], True)
        return tf.stack([io.serialize_tensor(part) for part in parts])

    for other, count in (({"words": SPARSE["words"]}, 1), ({"size": SPARSE["ids"]}, 2)):
        pair = Pair(partial(parse, other=other))
        assert sum(pair.parsers.values()) == count
        assert pair.agree([example(**FULL), without("words")])


def test_an_output_does_not_come_to_require_the_features_of_another():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.string, [None], "x")
        tf.identity(io.parse_example(x, OPTIONAL)["size"], "size")
        tf.identity(io.parse_example(x, REQUIRED)["age"], "age")
    result = eqsat.optimize(graph.as_graph_def(), outputs=["size", "age"], verify=False).graph_def
    assert session_of(result).run("size:0", {"x:0": [example()]}).tolist() == [[7]]
