"""What no budget may lower: the makings of integers, positions, and long sums in bfloat16."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.files import Model
from eqsat.precision.sessions import session_of
from eqsat.running.subjects import MAIN, graph_subject
from tests.graph_making import build, v1
from tests.precision.models import dense, error, int8, requests, weights

NUMBERS = np.arange(2000, dtype=np.float32)
RATES = np.geomspace(1, 1e-4, 32, dtype=np.float32)[None]


def lowered(function, declared, calibration, x, **settings):
    """The forms of the parts, and the outputs before and after as served without oneDNN."""

    def nodes():
        outputs = function(v1.placeholder(tf.as_dtype(x.dtype), declared, "x"))
        for name, value in zip("yz", outputs, strict=False):
            tf.identity(value, name)

    graph = build(nodes)
    outputs = [node.name for node in graph.node if node.name in ("y", "z")]
    result = int8(graph, calibration, outputs=outputs, objective="size", **settings)
    answers = []
    for own in (graph, result.graph_def):
        subject = graph_subject(Model(own), None, outputs)
        with session_of(subject, as_served=True, onednn=False) as session:
            answers.append(session.call(MAIN, {"x": x}))
    return sorted(part.precision for part in result.report.precision.parts), *answers


def in_a_branch(value):
    return tf.cond(
        tf.size(value) > 1, lambda: tf.cast(value, "int32"), lambda: tf.zeros([1], "int32")
    )


@pytest.mark.parametrize(
    ("table", "finish"),
    [
        (NUMBERS + 0.5, lambda value: tf.cast(value, tf.int64)),
        (NUMBERS + 0.5, in_a_branch),
        (NUMBERS + 0.5, tf.as_string),
        (NUMBERS + 0.5, lambda value: tf.gather(NUMBERS % 7, tf.cast(value, tf.int32))),
        (NUMBERS + 0.5, lambda value: tf.searchsorted(NUMBERS, value)),
        (np.stack([NUMBERS, weights(1, 2000)], 1), tf.identity),
    ],
)
def test_ids_in_a_table_of_floats(table, finish):
    def model(x):
        return tf.gather(weights(2, 2000, 8), x[::-1]), finish(tf.gather(table, x))

    ids = np.random.default_rng(0).permutation(2000).astype(np.int32)
    calibration = [{"x": part} for part in ids.reshape(20, -1)]
    forms, want, got = lowered(model, [None], calibration, ids, max_error=1)
    assert forms[-1] == "int8" and 0 < error(want["y"], got["y"]) < 0.05
    np.testing.assert_array_equal(got["z"], want["z"])


def test_layers_that_lead_to_an_integer_stay_exact():
    def model(x):
        return dense(x, 1, 64), tf.cast(100 * dense(tf.tanh(dense(x[::-1], 2, 32)), 3, 1), tf.int32)

    [request] = requests(1, (50, 64), seed=9)
    forms, want, got = lowered(model, [None, 64], requests(shape=(9, 64)), **request, max_error=1)
    assert forms == ["float32", "float32", "int8"]
    np.testing.assert_array_equal(got["z"], want["z"])


def test_a_model_with_nothing_else_says_why_it_stays_wide():
    def nodes():
        tf.cast(dense(v1.placeholder(tf.float32, [None, 256], "x"), 1, 256), tf.int32, "y")

    assert "leads to an integer" in int8(build(nodes)).report.precision.declined


def steps(x):
    return tf.cast(tf.range(tf.shape(x)[0]), tf.float32)[:, None]


@pytest.mark.parametrize(
    "position",
    [
        lambda x: tf.sin(steps(x) @ RATES),
        lambda x: tf.cos(tf.cumsum(tf.ones_like(x[:, :1]), 0) @ RATES + 1),
        lambda x: tf.tanh(tf.concat([x[:, :7], steps(x) / 50], 1) @ weights(3, 8, 32)),
    ],
)
@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_positions_beyond_those_of_the_calibration(position, precision):
    def model(x):
        return [dense(dense(x, 1, 32) * position(x), 2, 16)]

    [request] = requests(1, (600, 64), seed=9)
    settings = {"precision": precision, "cpu_features": ["avx512_vnni", "avx512_bf16"]}
    forms, want, got = lowered(model, [None, 64], requests(64, (16, 64)), **request, **settings)
    assert precision in forms and 0 < error(want["y"], got["y"]) < 0.05


@pytest.mark.parametrize(
    "position",
    [
        lambda x: tf.nn.relu(steps(x) @ weights(3, 1, 32)),
        lambda x: tf.where(x[:, :1] > -1, tf.sqrt(steps(x)), 0),
        lambda x: tf.cast(tf.shape(x)[0], tf.float32) / 16,
        lambda x: tf.constant(np.arange(8192, dtype="f")[:, None] / 16)[: tf.shape(x)[0]],
        lambda x: tf.cond(x[0, 0] > -9, lambda y=steps(x): y / 16, lambda: x[:, :1]),
        lambda x: tf.reduce_sum(steps(x) / 8, 0) / tf.cast(tf.shape(x)[0], tf.float32),
    ],
)
def test_what_grows_with_the_request_stays_wide_until_it_is_normalized(position):
    def model(x):
        y = dense(tf.nn.relu(dense(dense(x, 1, 32) + position(x), 2, 32)), 4, 32)
        return [dense(y * tf.math.rsqrt(tf.reduce_mean(y * y, 1, keepdims=True)), 5, 16)]

    [request] = requests(1, (600, 64), seed=9)
    forms, want, got = lowered(model, [None, 64], requests(64, (16, 64)), **request)
    assert forms.count("int8") == 2 and 0 < error(want["y"], got["y"]) < 0.05


@pytest.mark.parametrize(
    "summed",
    [
        lambda x: tf.nn.avg_pool2d(x, 32, 32, "SAME"),
        lambda x: tf.nn.depthwise_conv2d(x, np.ones((31, 31, 8, 1), "f"), [1] * 4, "SAME"),
    ],
)
def test_a_window_that_the_calibration_does_not_fill(summed):
    def model(x):
        x = tf.nn.relu(tf.nn.conv2d(x, weights(1, 3, 3, 8, 8), 1, "SAME"))
        return [tf.nn.conv2d(tf.nn.relu6(summed(x) / 500), weights(2, 1, 1, 8, 8), 1, "SAME")]

    [request] = requests(1, (1, 32, 32, 8), seed=9)
    settings = {"precision": "bfloat16", "cpu_features": ["avx512_bf16"]}
    calibration = requests(shape=(2, 4, 4, 8))
    forms, want, got = lowered(model, [None, None, None, 8], calibration, **request, **settings)
    assert forms.count("bfloat16") == 2 and 0 < error(want["y"], got["y"]) < 0.01
