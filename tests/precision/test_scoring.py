"""The measure of error, on arrays."""

from math import inf

import numpy as np
import pytest

from eqsat.precision.floats import Gauge
from eqsat.precision.metrics import named
from eqsat.precision.requests import Invocation, split
from eqsat.precision.scoring import Measure
from tests.precision.models import error

RNG = np.random.default_rng(0)
X, NOISE = RNG.standard_normal((2, 16, 8, 64), np.float32)
BLURRED = X + 0.1 * NOISE
KEPT = RNG.uniform(size=X.shape) < 0.3


def score(wanted, got, metric=None):
    pairs = [(np.asarray(a), np.asarray(b)) for a, b in zip(wanted, got, strict=True)]
    answers = [(Invocation("", "", {"x": a}), {"y": a}, {"y": b}) for a, b in pairs]
    expected = {call: want for call, want, _ in answers}
    return Measure({("", "y"): None}, expected, metric=metric).score(answers)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def beside(large, x, axis=-1):
    return np.concatenate([large.astype(np.float32), x], axis)


@pytest.mark.parametrize(
    "hide",
    [
        lambda x: np.where(KEPT, x, -1e9),
        lambda x: np.where(KEPT, x, np.finfo(np.float32).min),
        lambda x: np.where(KEPT, x, -inf),
        lambda x: np.where(KEPT, x, np.nan),
        lambda x: np.where(KEPT, x, -100),
        lambda x: x - 1e4 * ~KEPT,
        lambda x: x - 65,
        lambda x: x - 65 + 30 * X[..., :1],
        lambda x: np.where(KEPT, x - 65, -1e9),
        lambda x: (x + 1000).reshape(16, -1, 1),
        lambda x: (x + 30 * X[:, :1, :1]).reshape(16, -1),
        lambda x: (x + 30 * X[:, :1, :1]).reshape(16, -1, 1),
        lambda x: x.reshape(16, -1, 2) + 30 * X[:, :1, :2],
        lambda x: np.where(KEPT, x + 30 * X[:, :1, :1], -1e9).reshape(16, -1),
        lambda x: beside(300 + 100 * X[..., :4], x),
        lambda x: beside(300 + 100 * X[:, :4], x, 1),
        lambda x: beside(200 * X, x.reshape(16, 8, 64)),
        lambda x: beside(30 * X[:, :1], x, 1),
        lambda x: x * 1e-30,
        lambda x: x * 1e30,
        lambda x: x.astype(np.float16),
        lambda x: x * (1 + 1j),
    ],
)
def test_nothing_hides_an_error_of_a_tenth(hide):
    assert score(hide(X), hide(BLURRED)).error == pytest.approx(0.1, rel=0.08)


def test_one_score_beside_boxes():
    scores, boxes = 1 / (1 + np.exp(-X[..., :1])), 300 + 100 * X[..., 1:5]
    assert score(beside(boxes, scores), beside(boxes, 1.2 * scores)).error == pytest.approx(0.2)


def test_rare_tasks_beside_many_common_ones():
    shares, is_rare = 1 / (1 + np.exp(-X[..., :12])), np.arange(12) < 3
    wanted = shares * np.where(is_rare, 1e-3, 1)
    assert score(wanted, wanted * np.where(is_rare, 1.2, 1)).error == pytest.approx(0.2)


def test_a_few_loud_requests_hide_nothing():
    found = score([100 * X[0], *X[1:]], [100 * X[0], *BLURRED[1:]])
    assert found.error == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    "usual",
    [
        X,
        X[..., :2],
        X[:, :1, :1],
        np.maximum(X - 2, 0),
        X * np.where(np.arange(64) < 2, 12, 1),
        X * np.where(np.arange(64) < 2, 0.05, 1),
        0.1 * X + X[0, 0],
        X.reshape(16, 1, -1) * np.where(np.arange(512) < 1, 1e-4, 1),
        softmax(5 * X + 8 * X[0, 0]),
        softmax(X[..., :3] + [9, 0, -4]),
        1 / (1 + np.exp(8 - 3 * X[..., :1])),
        np.ones_like(X),
    ],
)
def test_a_usual_output_has_its_plain_error(usual):
    wanted = usual.astype(np.float32)
    got = wanted + 0.01 * np.resize(NOISE, wanted.shape)
    assert Gauge(wanted).parts == []
    assert score(wanted, got).error == pytest.approx(error(wanted, got), rel=1e-4)


def test_the_error_is_never_below_the_plain_one():
    assert score(X - 65, X - 60).error == pytest.approx(error(X - 65, X - 60), rel=1e-4)


def test_a_value_that_comes_under_the_mask_is_only_lost():
    wanted = np.where(KEPT, X, -1e9)
    got = wanted.copy()
    got[0, 0] = -1e9
    assert 0.03 < score(wanted, got).error < 0.15


@pytest.mark.parametrize("metric", [None, "top1", "kl", "cosine", "recall@3"])
def test_what_is_not_finite_must_stay(metric):
    odd, metric = X.copy(), metric and named(metric)
    odd[3, 2] = np.nan
    assert score(odd, odd, metric).error < 1e-6
    assert score(odd, X, metric).error == score(X, odd, metric).error == inf
    assert score(X, X[..., 1:], metric).error == inf


def test_a_request_for_which_a_function_has_no_number_is_left_out():
    def distance(expected, actual):
        return np.abs(expected["y"] - actual["y"]).mean()

    odd = X.copy()
    odd[3, 2] = np.nan
    assert score(odd, odd + 0.5, distance).error == pytest.approx(0.5)
    assert score(odd, X, distance).error == inf


def test_a_short_request_counts_beside_long_ones():
    wanted, got = [*X[:12], *X[12:, :1]], [*X[:12], *BLURRED[12:, :1]]
    assert score(wanted, got).error == pytest.approx(0.1, rel=0.1)


def test_sizes_that_all_differ_cost_little():
    wanted, got = ([x.ravel()[: 20 + 13 * n] for n, x in enumerate(own)] for own in (X, BLURRED))
    assert score(wanted, got).load(0.1) < 1.15


def test_each_size_and_a_lone_nan_are_held_out():
    values = [*X[:12], X[0, :1], X[1, :1], np.tile(X[0], (9, 1)), X[0] * np.nan]
    halves = split([Invocation("", "", {"x": x}, n) for n, x in enumerate(values)])
    sizes = [sorted(len(call.feeds["x"]) for call in half) for half in halves]
    assert sizes == [[1, *[8] * 7], [1, *[8] * 6, 72]]
    assert not all(call.is_finite for call in halves[1])


@pytest.mark.parametrize(
    ("name", "want", "got", "expected"),
    [
        ("top1", [[1, 2], [4, 3], [5, 5], [0, 1]], [[1, 9], [3, 4], [4, 5], [0, 1]], 0.25),
        ("recall@2", [[1, 2, 3, 4]], [[3, 1, 2, 4]], 0.5),
        ("recall@2", [[1], [2], [3], [4]], [[1], [2], [4], [3]], 0),
        ("cosine", [[1, 0], [3, 4], [0, 0]], [[0, 2], [6, 8], [0, 0]], 0.5),
        ("kl", [[0.5, 0.5]], [[0.25, 0.75]], 0.5 * np.log(4 / 3)),
        ("kl", [[0.5]], [[0.25]], 0.5 * np.log(4 / 3)),
        ("kl", [[-65, -65, -inf]], [[2, 2 + np.log(3), -inf]], 0.5 * np.log(4 / 3)),
        ("kl", [[-2]], [[-2]], 0),
    ],
)
def test_a_metric_with_a_name(name, want, got, expected):
    found = score(np.float32([want]), np.float32([got]), named(name))
    assert found.error == pytest.approx(expected, abs=1e-6)
