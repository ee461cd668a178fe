import pytest
import tensorflow as tf

from tests.graph_making import save_module

FEATURES = {"age": tf.io.FixedLenFeature([], tf.float32), "n": tf.io.FixedLenFeature([], tf.int64)}


@pytest.fixture(scope="package")
def ranker(tmp_path_factory):
    """It takes features by name, or as serialized Examples; and only ids below 10."""

    def by_name(age, ids, word):
        rows = tf.reduce_sum(tf.gather(tf.range(10.0), ids), 1)
        return {"y": tf.identity(age * rows), "length": tf.strings.length(word)}

    def parsed(examples):
        features = tf.io.parse_example(examples, FEATURES)
        return {"y": features["age"] * tf.cast(features["n"], tf.float32)}

    age, ids = tf.TensorSpec([None], name="age"), tf.TensorSpec([None, 2], tf.int32, "ids")
    word, examples = (tf.TensorSpec([None], tf.string, name) for name in ("word", "examples"))
    functions = {"serving_default": (by_name, age, ids, word), "parsed": (parsed, examples)}
    return save_module(tmp_path_factory.mktemp("requests") / "ranker", functions)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
