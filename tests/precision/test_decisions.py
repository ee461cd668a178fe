"""The error of outputs that are no floats."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.files import Model
from eqsat.options import Options
from eqsat.precision.decisions import labels, members, tokens
from eqsat.precision.lab import Lab
from eqsat.precision.observing import observe
from eqsat.precision.requests import Invocation
from eqsat.running.subjects import MAIN, graph_subject
from tests.graph_making import build, run_served, v1
from tests.precision.models import dense, int8, requests, weights

NAMES = [f"item {n}" for n in range(64)]


def graph_of(finish):
    return build(lambda: tf.identity(finish(v1.placeholder(tf.float32, [None, 64], "x")), "y"))


def best(x, k=5):
    return tf.math.top_k(dense(x, 1, 64), k).indices


def following(scores):
    token = tf.argmax(scores, 1)
    return token, tf.gather(weights(2, 64, 64), token)


def decoded(x):
    def step(text, scores):
        token, scores = following(scores)
        return tf.concat([text, token[:, None]], 1), scores

    start = (tf.zeros([tf.shape(x)[0], 0], tf.int64), dense(x, 1, 64))
    shapes = (tf.TensorShape([None, None]), tf.TensorShape([None, 64]))
    return tf.while_loop(lambda text, _: tf.shape(text)[1] < 4, step, start, shapes)[0]


def unrolled(x):
    first, scores = following(dense(x, 1, 64))
    return tf.stack([first, following(scores)[0]], 1)


def reranked(x):
    first = tf.math.top_k(dense(x, 1, 64), 20).indices
    second = tf.math.top_k(tf.gather(x, first, batch_dims=1), 5).indices
    return tf.gather(first, second, batch_dims=1)


@pytest.mark.parametrize(
    ("finish", "count"),
    [
        (lambda x: tf.argmax(dense(x, 1, 64), 1), labels),
        (lambda x: dense(x, 1, 64) > 0, labels),
        (lambda x: tf.argsort(dense(x, 1, 64)), labels),
        (lambda x: tf.transpose(best(x)), labels),
        (best, members),
        (lambda x: best(x)[0], members),
        (lambda x: tf.gather(NAMES, best(x, tf.minimum(5, tf.size(x)))), members),
        (reranked, members),
        (decoded, tokens),
        (unrolled, tokens),
    ],
)
def test_the_graph_tells_how_to_count(finish, count):
    lab = Lab(graph_subject(Model(graph_of(finish)), None, ["y"]), Options())
    seen = observe(lab, lambda _: ([Invocation("", MAIN, *requests(1, (3, 64)))], []))
    assert seen.counts[MAIN, "y"] is count


@pytest.mark.parametrize(
    ("count", "want", "got", "scrambled", "expected"),
    [
        (labels, [1, 2, 3], [1, 3, 2], None, (2, 3)),
        (labels, [1, 2, 0, 0], [1, 3, 0, 0], [5, 6, 0, 0], (1, 2)),
        (labels, [[0, 1], [0, 5], [2, 2]], [[0, 1], [2, 2]], None, (2, 6)),
        (labels, [0, 1, 1], [1, 1, 0, 1], None, (4, 4)),
        (members, [[1, 2, 3], [4, 4, 5]], [[3, 1, 2], [4, 5, 5]], None, (1, 6)),
        (tokens, [[1, 2, 3, 4], [1, 2, 3, 4]], [[1, 9, 8, 7], [1, 2, 3, 4]], None, (1, 6)),
        (tokens, [[1, 2, 0, 0, 0]], [[1, 2, 0]], None, (0, 3)),
        (tokens, [[1, 2, 3]], [[1, 2]], None, (1, 3)),
        (tokens, [[7, 8, 1, 2]], [[7, 8, 1, 3]], [[7, 8, 5]], (1, 2)),
    ],
)
def test_counting(count, want, got, scrambled, expected):
    assert (
        count(np.array(want), np.array(got), np.array(scrambled or np.negative(want) - 1))
        == expected
    )


@pytest.mark.parametrize("decide", [lambda x: tf.argmax(dense(x, 1, 64), 1)[:, None], unrolled])
def test_a_prompt_or_padding_hides_no_change(decide):
    def error_of(finish):
        calibration = requests(shape=(400, 64))
        return int8(graph_of(finish), calibration, objective="size").report.precision.error

    def prompted(x):
        return tf.gather(NAMES, tf.concat([tf.cast(x > 0, tf.int64), decide(x)], 1))

    assert 0 < error_of(decide) == pytest.approx(error_of(prompted), rel=0.1)


def test_padding_that_comes_before_the_decision_hides_no_change():
    def error_of(finish):
        calibration = requests(shape=(400, 64))
        return int8(graph_of(finish), calibration, objective="size").report.precision.error

    padded = error_of(lambda x: tf.pad(dense(x, 1, 64), [[0, 0], [0, 900]]) > 0)
    assert 0 < padded == error_of(lambda x: dense(x, 1, 64) > 0)


@pytest.mark.parametrize(
    "finish", [lambda y: tf.where(tf.sigmoid(y[:, 0]) > 0.999, 1, 0), lambda y: tf.where(y > 50)]
)
def test_a_threshold_that_few_requests_never_cross_is_no_evidence(finish):
    graph = graph_of(lambda x: finish(dense(x, 1, 64)))
    assert "too few" in int8(graph, requests(shape=(1, 64))).report.precision.declined


def test_decisions_that_cannot_be_counted_need_a_metric():
    def checked(x):
        return tf.argmax(tf.debugging.check_numerics(tf.math.log(dense(x, 1, 64) + 20), ""), 1)

    assert (
        "give a metric"
        in int8(graph_of(checked), requests(shape=(9, 64))).report.precision.declined
    )


def test_an_entry_whose_requests_are_all_held_out_is_scored():
    lab = Lab(graph_subject(Model(graph_of(best)), None, ["y"]), Options())
    seen = observe(lab, lambda _: ([], [Invocation("", MAIN, *requests(1, (3, 64)))]))
    assert seen.counts == {(MAIN, "y"): labels}


def test_outputs_that_differ_by_themselves_do_not_count():
    def nodes():
        y = dense(v1.placeholder(tf.float32, [None, 256], "x"), 1, 256)
        time = tf.cast(1e6 * tf.timestamp(), tf.int64)
        tf.identity_n([y, tf.random.categorical(y[:, :4], 1), time], "y")

    found = int8(build(nodes), outputs=["y:0", "y:1", "y:2"]).report.precision
    assert not found.declined and 0 < found.error < 0.05


@pytest.mark.parametrize(
    "finish",
    [
        lambda x: tf.argmax(dense(x, 1, 64), 1),
        lambda x: tf.math.approx_max_k(dense(x, 1, 64), 1)[1],
        lambda x: tf.cast(tf.round(tf.sigmoid(dense(x, 1, 64))), tf.int32),
    ],
)
def test_the_reported_share_is_that_of_fresh_requests(finish):
    result = int8(graph := graph_of(finish), requests(shape=(900, 64)), objective="size")
    [request] = requests(1, (5000, 64), seed=9)
    share = np.mean(run_served(graph, **request) != run_served(result.graph_def, **request))
    assert 0 < share == pytest.approx(result.report.precision.error, rel=0.3)


def test_labels_count_beside_floats():
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        tf.identity(x + 0.01 * (scores := dense(x, 1, 256)), "y")
        tf.argmax(scores, 1, name="label")

    assert int8(build(nodes), outputs=["y"], max_error=0.002).report.precision.error < 0.002
    assert int8(build(nodes), outputs=["y", "label"], max_error=0.002).report.precision.declined


@pytest.mark.parametrize("beside", [[], ["scores"], ["signs"]])
def test_a_few_labels_are_no_evidence(beside):
    def nodes():
        x = v1.placeholder(tf.float32, [None, 64], "x")
        tf.argmax(tf.identity(dense(x, 1, 64), "scores"), 1, name="label")
        tf.greater(x, 0, "signs")

    result = int8(build(nodes), requests(shape=(1, 64)), outputs=["label", *beside])
    assert "6 decisions for 'label" in result.report.precision.declined
