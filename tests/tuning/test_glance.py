"""Whatever runs here is timed for the summary."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from eqsat.options import Options
from eqsat.pipeline import run
from eqsat.reports.latency import duration
from eqsat.running.race import Times
from eqsat.tfapi.runtime import Turn, uses_onednn
from eqsat.tuning import glance
from eqsat.tuning.bench import latencies_of
from tests.graph_making import build, v1
from tests.reports.models import blocks


@pytest.fixture(autouse=True)
def _one_short_heat(monkeypatch):
    monkeypatch.setattr(glance, "RACE", replace(glance.RACE, seconds=0, heats=1))


def timed(graph, **settings):
    return run(graph, None, Options.of(**settings), is_timed=True).report


def of_x(function):
    return build(lambda: tf.identity(function(v1.placeholder("float32", [None, 4], "x")), "y"))


def test_a_slow_model_gets_one_pair_of_calls(monkeypatch):
    monkeypatch.setattr(glance, "RACE", replace(glance.RACE, limit=0))
    speed = timed(blocks()).speed
    assert speed.measured and "(one pair of calls)" in speed.outcome


def test_a_large_model_is_timed_before_its_result(monkeypatch):
    monkeypatch.setattr(glance, "MOST_BYTES", 0)
    speed = timed(blocks()).speed
    assert speed.measured and "one model after the other" in speed.outcome


def test_the_other_setting_and_another_cpu_are_timed():
    speed = timed(blocks(), onednn=not uses_onednn(), cpu_features=("avx2",)).speed
    assert speed.measured and f"oneDNN {'off' if uses_onednn() else 'on'}, on this" in speed.remark


def test_an_unverified_result_is_timed():
    report = timed(of_x(lambda x: tf.sqrt(-1 - tf.abs(x))))
    assert not report.verified and report.speed.measured


def test_a_lower_precision_is_timed_against_the_original_on_its_calibration(tmp_path):
    rng = np.random.default_rng(0)
    graph = of_x(lambda x: tf.tile(x, [1, 128]) @ rng.normal(size=(512, 512)).astype("float32"))
    requests = [{"x": rng.normal(size=(24, 4)).astype("float32")} for _ in range(16)]
    settings = {"precision": "int8", "cpu_features": ("avx512_vnni",), "max_error": 1}
    result = run(graph, None, Options(calibration=requests, **settings), is_timed=True)
    report = result.report
    assert report.precision.lowered and report.footprint
    assert report.speed.measured and "calibration inputs of batch 24" in report.speed.remark
    assert [need.kind for need in report.needs if need.is_new] == ["tensorflow", "cpu"]
    result.write_report(path := tmp_path / "report.json")
    assert json.loads(path.read_text())["profile"]["inputs"] == {"x": [24, 4]}


def test_the_remark_counts_the_candidates_of_a_ranker():
    def ranker():
        user, items = (v1.placeholder("float32", [None, 4], name) for name in ("a_user", "items"))
        return tf.identity(tf.sin(user * items), "y")

    request = {"a_user": np.ones((1, 4), "float32"), "items": np.ones((9, 4), "float32")}
    remark = timed(build(ranker), example_inputs=request).speed.remark
    assert "on example inputs of up to 9 rows" in remark


def test_a_file_is_not_written_over_and_over(tmp_path):
    def writing(x):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "file"), "text")]):
            return tf.sin(x)

    speed = timed(of_x(writing), allow_outside=True).speed
    assert not speed.measured and "WriteFile" in speed.remark


@pytest.mark.parametrize("unit", [1e-5, 1e-3, 1, 11])
def test_the_ratio_is_that_of_the_times_as_shown(unit):
    """The median of these ratios is far from the ratio of the medians."""
    rounds = [1.004, 2.006, 9], [0.7, 1.9, 6]
    heat = [Times(0, [Turn(t * unit, 0, 0) for t in times]) for times in rounds]
    (latency,) = latencies_of([heat], 1)
    shown = (duration(seconds).split() for seconds in (latency.before, latency.after))
    before, after = (float(number) * {"ms": 1, "s": 1000}[name] for number, name in shown)
    assert f"{before / after:.2f} times" in latency.outcome
    assert latency.ratio == pytest.approx(1.004 / 0.7, rel=0.01)
