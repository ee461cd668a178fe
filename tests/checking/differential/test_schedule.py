"""A large model is loaded fewer times, and is held to as much."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.checking.differential import trial
from eqsat.checking.differential.trial import SPARED
from eqsat.checking.inputs import effort
from eqsat.running import workers
from tests.checking.differential.test_served import ROWS, deep
from tests.checking.graphs import graph, run_both


def test_a_large_model_is_still_served_under_both_settings(monkeypatch):
    monkeypatch.setattr(effort, "LARGE_WEIGHTS", -1)
    monkeypatch.setattr(workers.Worker, "stop", lambda worker: None)  # A start takes seconds.
    monkeypatch.setattr(effort, "SMALL_NODES", 0)
    sound, misserved = graph(lambda x: deep(x, fused=False), x=ROWS), graph(deep, x=ROWS)
    assert run_both(sound, sound).reason.endswith(f"as served with oneDNN on and off{SPARED}")
    assert run_both(sound, misserved).reason.startswith("as served with oneDNN on, output 'y'")
    assert [finding.node for finding in run_both(misserved, sound).misserved] == ["act"]


@pytest.mark.parametrize(("layout", "settings"), [("NHWC", [True]), ("NCHW", [True, False])])
def test_a_loose_filter_is_run_by_eigen_if_that_has_the_kernels(monkeypatch, layout, settings):
    monkeypatch.setattr(effort, "CRAWLING_WEIGHTS", 0)
    monkeypatch.setattr(effort, "SMALL_NODES", 0)
    kernel, record, tried = np.float32([[[[1, 2], [3, 4]]]]), trial.record_first, []

    def convolving(scale):
        def convolve(x):
            return tf.nn.conv2d(x, tf.identity(kernel * scale), 1, "SAME", layout)

        return graph(convolve, x=[None, 2, 2, 2])

    def recording(servers, *others):
        tried.append(servers.schedule.in_eigen)
        return record(servers, *others)

    monkeypatch.setattr(trial, "record_first", recording)
    assert run_both(convolving(1), convolving(1)).status == "tested"
    assert tried == settings
    assert run_both(convolving(1), convolving(1.01)).status == "different"
