"""Inputs come from a model's own tables and boundaries."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from eqsat.checking.equivalence import check_equivalence, save_reference
from tests.checking.graphs import graph, run_both, v1

WORDS = [f"word{number}" for number in range(1500)]
IDS = [100_000 + 37 * number for number in range(1500)]
TEXT = (tf.string, [None])


def swapped(items):
    return [*items[:700], items[701], items[700], *items[702:]]


def function(layer, dtype):
    spec = tf.TensorSpec([None, 1], dtype, "x")
    return tf.function(lambda x: layer(x), input_signature=[spec], autograph=False)


def exported(layer, dtype, path):
    archive = keras.export.ExportArchive()
    archive.track(layer)
    archive.add_endpoint("serve", function(layer, dtype))
    archive.write_out(str(path), verbose=False)
    return path


def listed(path, words):
    path.parent.mkdir()
    path.write_text("\n".join(words))
    return str(path)


def vectorizer(standardize):
    return keras.layers.TextVectorization(
        vocabulary=WORDS[:30], standardize=standardize, output_sequence_length=4
    )


LAYERS = {
    "words": (tf.string, lambda change, _: keras.layers.StringLookup(vocabulary=change(WORDS))),
    "ids": (tf.int64, lambda change, _: keras.layers.IntegerLookup(vocabulary=change(IDS))),
    "asset": (
        tf.string,
        lambda change, at: keras.layers.StringLookup(vocabulary=listed(at, change(WORDS))),
    ),
    "punctuation": (
        tf.string,
        lambda change, _: vectorizer("lower_and_strip_punctuation" if change is list else "lower"),
    ),
    "case": (tf.string, lambda change, _: vectorizer("lower" if change is list else None)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_changed_keras_layer_is_different(name, tmp_path):
    dtype, make = LAYERS[name]
    a, b = (make(change, tmp_path / change.__name__ / "words.txt") for change in (list, swapped))
    assert check_equivalence(function(a, dtype), function(b, dtype)).status == "different"
    first, second = exported(a, dtype, tmp_path / "a"), exported(b, dtype, tmp_path / "b")
    assert check_equivalence(first, second).status == "different"
    save_reference(first, tmp_path / "a.npz")
    assert check_equivalence(tmp_path / "a.npz", second).status == "different"
    verdict = check_equivalence(first, function(a, dtype))
    assert (verdict.status, verdict.notes) == ("tested", ())


def table(words):
    pairs = tf.lookup.KeyValueTensorInitializer(words, np.arange(len(words)))
    return tf.lookup.StaticHashTable(pairs, -1)


def test_a_graph_without_its_lowering_is_different():
    a = graph(lambda x: table(WORDS).lookup(tf.strings.lower(x)), x=TEXT)
    b = graph(lambda x: table(WORDS).lookup(x), x=TEXT)
    assert run_both(a, b).status == "different"


def test_a_graphs_vocabulary_file_is_read(tmp_path):
    def looked_up(change):
        path = listed(tmp_path / change.__name__ / "words.txt", change(WORDS))

        def body(x):
            rows = tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1)
            return v1.lookup.StaticHashTable(rows, -1).lookup(x)

        return graph(body, x=TEXT)

    a, b = looked_up(list), looked_up(swapped)
    assert check_equivalence(a, b, outputs="y").status == "different"


def test_a_key_that_only_the_second_model_has_is_tried():
    a, b = (graph(lambda x, w=w: table(w).lookup(x), x=(tf.string, [])) for w in (WORDS[1:], WORDS))
    c = graph(lambda x: table([*WORDS, "new"]).lookup(x), x=(tf.string, []))
    assert run_both(a, b).status == "different"
    assert run_both(b, c).counterexample.inputs["x"] == b"new"


def test_the_words_of_an_example_come_from_its_tables():
    def parsed(x, words):
        feature = tf.io.parse_example(x, {"w": tf.io.FixedLenFeature([], tf.string)})["w"]
        return table(words).lookup(feature)

    a, b = (graph(lambda x, w=w: parsed(x, w), x=TEXT) for w in (WORDS, swapped(WORDS)))
    assert run_both(a, b).status == "different"


@pytest.mark.parametrize("level", [2, 3])
def test_a_moved_boundary_is_different(level):
    a, b = (
        graph(lambda x, e=edge: tf.raw_ops.Bucketize(input=x, boundaries=[2e4, e, 9e4]), x=[None])
        for edge in (5e4, 5.1e4)
    )
    assert run_both(a, b, level=level).status == "different"


def test_a_table_that_was_never_hit_is_named():
    a = graph(lambda x: table(WORDS).lookup(x + "?", name="find"), x=TEXT)
    (note,) = run_both(a, a).notes
    assert note.startswith("no input was found in the table of 'find")


def gated(x):
    def rare():
        return tf.cond(tf.reduce_sum(tf.sin(x)) > 50, lambda: x, lambda: -x, name="inner")

    with tf.control_dependencies([tf.debugging.assert_less(tf.size(x), 99)]):
        return tf.cond(x[0] > 7777, rare, lambda: x * 2, name="outer")


def test_a_branch_that_was_never_taken_is_named():
    a = graph(gated, x=[2])
    assert run_both(a, a).notes == ("no input took the true branch of 'inner'",)


@pytest.mark.usefixtures("v1_control_flow")
def test_so_is_a_v1_branch():
    a = graph(gated, x=[2])
    (note,) = run_both(a, a).notes
    assert note.startswith("no input took the true branch of 'outer/inner/")
