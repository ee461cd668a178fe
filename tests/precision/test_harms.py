"""Ranking the forms by their harm."""

from math import sqrt

import numpy as np
import pytest
import tensorflow as tf

from eqsat.precision import weighing
from eqsat.precision.forms.recipes import Form, Recipe
from eqsat.precision.harms import harms_of
from tests.graph_making import build, v1
from tests.precision.models import dense, int8, requests, weights

FIXED, BY_ROW = Recipe(Form.INT8), Recipe(Form.INT8_BY_ROW)


def ranked(fixed, load, is_erratic=False):
    """Each layer has two errors with fixed scales, and half of them with scales by row."""

    def errors(plan):
        own = [np.divide(fixed[key], 1 if form is FIXED else 2) for key, form in plan.items()]
        return tuple(map(sqrt, np.square(own).sum(0)))

    menu = dict.fromkeys(fixed, (FIXED, BY_ROW))
    return harms_of(menu, errors, 0.05, load, is_erratic=is_erratic)


@pytest.mark.parametrize(("load", "contested"), [(1.6, "c"), (5, "bc"), (np.inf, "abc")])
def test_finer_forms_are_tried_where_the_harm_is(load, contested):
    harms = ranked({"a": (0.001, 0.001), "b": (0.02, 0.02), "c": (0.08, 0.08)}, load)
    assert "".join(sorted(key for key, form in harms if form is BY_ROW)) == contested
    assert harms["c", FIXED] == pytest.approx(4 * harms["c", BY_ROW])


def test_an_erratic_error_counts_only_where_the_steady_one_is_blind():
    harms = ranked({"a": (0.02, 0.0), "b": (0.01, 0.1), "head": (0.0, 0.2)}, 9, is_erratic=True)
    shares = np.array([harms[key, FIXED] for key in ("a", "b", "head")])
    assert shares / shares[1] == pytest.approx([4, 1, 20])


def test_the_steady_error_ranks_alone_if_no_layer_changes_a_decision():
    harms = ranked({"a": (0.02, 0.0), "b": (0.01, 0.0)}, 9, is_erratic=True)
    assert harms["a", FIXED] == pytest.approx(4 * harms["b", FIXED]) and harms["b", FIXED]


def largest_difference(expected, actual):
    (want,), (got,) = expected.values(), actual.values()
    return abs(got - want).max() / abs(want).max()


@pytest.mark.parametrize("metric", [None, largest_difference])
def test_a_classifier_ranks_its_layers_by_its_last_large_tensor(metric, monkeypatch):
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        touchy = tf.tanh(400 * tf.matmul(x, weights(1, 256, 256), name="touchy"))
        hidden = tf.tanh(dense(tf.tanh(dense(touchy, 2, 256)), 3, 256))
        tf.identity(tf.reduce_mean(dense(hidden, 4, 2)[:2] + 0.1, 0, True), "y")

    errors, measured = [], weighing.witnessed_error
    monkeypatch.setattr(
        weighing, "witnessed_error", lambda pairs: errors.append(measured(pairs)) or errors[-1]
    )
    parts = int8(build(nodes), requests(32), metric=metric).report.precision.parts
    assert [part.precision == "int8" for part in parts[:2]] == [False, True]
    assert errors[0] > 5 * errors[1] > 0
