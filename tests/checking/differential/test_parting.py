"""A failed check says where two exported Keras models part, and on what."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from eqsat import check_equivalence
from eqsat.checking.tolerance import Tolerance, compare
from tests.checking.graphs import graph, v1


def exported(path, x, *layers):
    y = x
    for layer in layers:
        y = layer(y)
    keras.Model(x, y).export(path, verbose=False)
    return path


def test_a_changed_weight_is_found_though_keras_has_renumbered_the_layers(tmp_path):
    def layers(bias):
        keras.utils.set_random_seed(0)
        middle = keras.layers.Dense(4, bias_initializer=keras.initializers.Constant(bias))
        return keras.layers.Dense(4, "tanh"), middle, keras.layers.Dense(2)

    ours = layers(0.5)
    a = exported(tmp_path / "a", keras.Input((3,), name="x"), *ours)
    b = exported(tmp_path / "b", keras.Input((3,), name="x"), *layers(0.75))
    verdict = check_equivalence(a, b)
    assert verdict.first_parting.split("/")[-2].startswith(ours[1].name)
    assert "Call" not in verdict.first_parting and "the tolerance is" in verdict.reason


def test_a_changed_vocabulary_shows_the_word(tmp_path):
    def model(name, last):
        lookup = keras.layers.StringLookup(vocabulary=["cat", "dog", *last], name="animals")
        x = keras.Input((12,), dtype="string", name="x")
        return exported(tmp_path / name, x, lookup, keras.layers.Embedding(5, 2))

    verdict = check_equivalence(model("a", ["zebra"]), model("b", []))
    assert "/animals" in verdict.first_parting
    assert verdict.notes[-1] == "it maps b'zebra' to 3 in the first model, and to 0 in the second"


@pytest.mark.parametrize("compiled", [False, True])
def test_no_copy_or_call_is_blamed(compiled):
    def model(body):
        inner = tf.function(body, jit_compile=compiled, autograph=False)
        return tf.function(lambda x: inner(x), [tf.TensorSpec([3])], autograph=False)

    a, b = model(lambda x: tf.sin(x, "wave")), model(lambda x: tf.add(x, x))
    assert check_equivalence(a, b).first_parting == "wave"


def test_long_strings_are_shown_where_they_differ():
    one, other = (np.array([b"a" * 500 + end], object) for end in (b"left", b"right"))
    problem = compare(one, other, Tolerance()).problem
    assert "left" in problem and "right" in problem and "must be equal" in problem


@pytest.mark.parametrize("fused", [False, True])
def test_a_small_change_is_found_in_its_own_layer_though_the_next_magnifies_it(fused):
    def model(epsilon):
        def body(x):
            with tf.name_scope("norm"):
                if fused:  # As Keras 2 does it, with the epsilon in an attr.
                    rows, ones = tf.reshape(x, [1, 1, 8, 1]), tf.ones(1)
                    x, *_ = v1.nn.fused_batch_norm(rows, ones, 0 * ones, epsilon=20 * epsilon)
                else:
                    x = tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), None, None, epsilon)
            with tf.name_scope("next"):
                return tf.sin(x * 300)

        return graph(lambda x: body(x * (30 if fused else 6)), x=[8])

    verdict = check_equivalence(model(1e-5), model(2e-5))
    assert verdict.first_parting.startswith("norm/")
    assert fused or "'norm/batchnorm/add/y'" in verdict.notes[0]


@pytest.mark.parametrize("suffix", ["", "_7", "x"])
@pytest.mark.parametrize("fused", [False, True])
def test_a_layer_that_is_built_otherwise_is_named_itself(fused, suffix):
    """Keras 2 fuses a layer norm from some epsilon on. The other model's layers may be renamed."""

    def norm(x, is_fused):
        if not is_fused:
            return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), 0.5, 2.0, 1e-6)
        rows, ones = tf.reshape(x, [1, 1, 8, 1]), tf.ones(1)
        rows, *_ = v1.nn.fused_batch_norm(rows, ones, 0 * ones, epsilon=0.1)
        return tf.reshape(rows, [8]) * 2 + 0.5

    def model(is_fused, suffix):
        def body(x):
            for block in "ab":
                with tf.name_scope(f"wave_{block}{suffix}"):
                    x = tf.sin(x)
                with tf.name_scope(f"norm_{block}{suffix}"):
                    x = norm(x, is_fused)
            return tf.tanh(x, f"end{suffix}/tanh")

        return graph(body, x=[8])

    verdict = check_equivalence(model(fused, ""), model(not fused, suffix))
    assert verdict.first_parting.startswith("norm_a/")
