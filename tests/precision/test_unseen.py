"""Values that no calibration request shows: far out in a tail, or at another length."""

from functools import reduce

import numpy as np
import pytest
import tensorflow as tf

from eqsat.errors import ResourceError
from eqsat.precision.ranges import Range
from eqsat.precision.tails import with_tails
from eqsat.running.session import Session
from tests.graph_making import build, run_served, v1
from tests.precision.models import dense, error, int8, requests, weights
from tests.precision.test_calibration import SMALL, graph_of, observed, two_layers


def errors(graph, calibration, *fresh):
    result = int8(graph, calibration, **SMALL)
    found = [error(run_served(graph, x=x), run_served(result.graph_def, x=x)) for x in fresh]
    return result.report.precision.parts, found


def reach(values):
    calls = [Range(len(x), x.min(0), x.max(0), x.sum(0), np.square(x).sum(0)) for x in values]
    return with_tails(reduce(Range.__or__, calls), calls).sizes


def room(values):
    return reach(values).max() / np.abs(values).max()


NORMAL = np.random.default_rng(0).standard_normal((32, 8, 64))


@pytest.mark.parametrize(
    "values",
    [NORMAL, np.maximum(NORMAL, 0), NORMAL * np.geomspace(1, 1e3, 64), NORMAL + 50, NORMAL > 2],
)
def test_light_tails_take_no_room(values):
    assert room(values.astype(float)) < 1.2


@pytest.mark.parametrize("size", [3, 100])
def test_one_large_channel_feigns_no_tail(size):
    assert room(NORMAL.reshape(8, -1, 16) * np.where(np.arange(16), 1, size)) < 1.2


@pytest.mark.parametrize("sign", [1, -1])
def test_a_heavy_tail_takes_room(sign):
    assert room(sign * np.exp(1.5 * NORMAL)) > 3


def test_a_channel_that_is_mostly_zero_is_not_taken_for_a_small_one():
    rng = np.random.default_rng(0)
    sizes = reach((rng.random((32, 4, 200)) < 0.02) * rng.lognormal(0, 1, (32, 4, 200)))
    assert sizes.min() > np.median(sizes) / 2


@pytest.mark.parametrize(
    ("between", "grows"), [(tf.nn.relu, True), (tf.tanh, False), (tf.nn.l2_normalize, False)]
)
def test_a_tail_that_a_sum_hides_is_handed_on_up_to_a_norm(between, grows):
    values = NORMAL.astype(np.float32)
    values[..., :4] = np.exp(values[..., :4]) / 2
    _, seen = observed(
        lambda x: dense(between(dense(x, 1, 64)), 2, 8), values[:16], values[16:], (None, 64)
    )
    _, second = seen.ranges.values()
    assert (second.sizes.max() > 3 * second.held[0].sizes.max()) == grows


@pytest.mark.parametrize("rows", [1, 32])
def test_counts_keep_the_budget_in_the_layers_behind_the_first(rows):
    rng = np.random.default_rng(1)
    shapes = (32, rows, 24), (4000, 24)
    seen, fresh = (np.floor(rng.lognormal(2, 1.5, shape)).astype(np.float32) for shape in shapes)
    graph = graph_of(lambda x: dense(tf.nn.relu(two_layers(x / 100)), 3, 4), (None, 24))
    parts, [found] = errors(graph, [{"x": x} for x in seen], fresh)
    assert all(part.precision.startswith("int8") for part in parts)
    assert found < 0.05


@pytest.mark.parametrize("pool", [tf.reduce_mean, tf.reduce_sum])
def test_a_pooled_sequence_keeps_the_budget_at_other_lengths(pool):
    graph = graph_of(lambda x: two_layers(pool(x, 1)), (None, None, 16))
    fresh = (requests(1, (50, length, 16), seed=9)[0]["x"] for length in (1, 40, 900))
    parts, found = errors(graph, requests(shape=(32, 40, 16)), *fresh)
    assert [part.precision for part in parts] == ["int8, scaled by row"] * 2
    assert max(found) < 0.05


@pytest.mark.parametrize(
    ("pool", "shape", "axis"), [(tf.reduce_sum, (8, 300, 16), 1), (tf.reduce_mean, (40, 8, 16), 0)]
)
def test_a_long_or_leading_length_beside_an_input_that_cannot_change(pool, shape, axis):
    def nodes():
        x, z = (v1.placeholder(tf.float32, [None] * n, key) for key, n in (("x", 3), ("z", 2)))
        pooled = tf.ensure_shape(pool(x, axis), [None, 16])
        tf.add(dense(pooled, 1, 16), tf.matmul(z, weights(2, 24, 16)), "y")

    given = [
        x | z for x, z in zip(requests(shape=shape), requests(shape=(8, 24), key="z"), strict=True)
    ]
    parts = int8(build(nodes), given, **SMALL).report.precision.parts
    assert sorted(part.precision for part in parts) == ["int8", "int8, scaled by row"]


def test_a_large_channel_hides_no_mean():
    def pooled(x):
        return dense(tf.concat([tf.reduce_mean(x, 1), 20 * x[:, 0, :1]], 1), 1, 16)

    values = [request["x"] for request in requests(8, (32, 64, 16))]
    _, seen = observed(pooled, values[:4], values[4:], (None, None, 16))
    assert [found.is_steady for found in seen.ranges.values()] == [False]


def test_a_layer_that_no_length_changes_keeps_its_fixed_scale():
    graph = graph_of(lambda x: tf.reduce_mean(two_layers(x), 1), (None, None, 16))
    parts, _ = errors(graph, requests(shape=(8, 40, 16)))
    assert [part.precision for part in parts] == ["int8"] * 2


def test_a_convolution_behind_a_running_sum_says_why_it_stays():
    def convolved(x):
        totals = tf.reduce_sum(x, 1, keepdims=True) + x
        return tf.nn.conv1d(totals, weights(1, 3, 16, 16), 1, "SAME")

    [part], _ = errors(graph_of(convolved, (None, None, 16)), requests(shape=(8, 40, 16)))
    assert part.reason == "its input is far larger at a size that no request has"


def test_a_lack_of_memory_for_a_long_request_stops_nothing(monkeypatch):
    def call(session, name, feeds, real=Session.call):
        if "x" in feeds and feeds["x"].shape[1] > 40:
            raise ResourceError("out of memory")
        return real(session, name, feeds)

    monkeypatch.setattr(Session, "call", call)
    graph = graph_of(lambda x: two_layers(tf.reduce_mean(x, 1)), (None, None, 16))
    parts, _ = errors(graph, requests(shape=(32, 40, 16)))
    assert [part.precision for part in parts] == ["int8, scaled by row"] * 2


def test_a_model_may_fail_at_other_lengths():
    graph = graph_of(lambda x: dense(tf.reshape(x, [tf.shape(x)[0], 64]), 1, 16), (None, None, 16))
    parts, _ = errors(graph, requests(shape=(32, 4, 16)))
    assert [part.precision for part in parts] == ["int8"]
