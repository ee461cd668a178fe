"""What a reader needs in order to decide whether a result is worth deploying."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.batch.outcomes import BatchReport, Outcome
from eqsat.cli.batch_summary import print_batch
from eqsat.cli.summary import print_summary
from eqsat.errors import InputError
from eqsat.options import Options
from eqsat.pipeline import run
from eqsat.reports.data import report_data
from eqsat.reports.page import page_html
from eqsat.rules import EXACT, Rewrite, Tensor, op, rule
from tests.graph_making import build, v1
from tests.reports.models import blocks


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path, x = tmp_path_factory.mktemp("keras") / "model", keras.Input((3,), name="features")
    layers = keras.Sequential([keras.layers.Dense(4, "tanh") for _ in range(3)])
    keras.Model(x, layers(x)).export(path, verbose=False)
    return path


def test_the_summary_and_the_page_lead_with_one_request(eqsat_command, export, tmp_path):
    report = tmp_path / "r.json"
    status, out, _ = eqsat_command("optimize", export, "-o", tmp_path / "out", "--report", report)
    data = json.loads(report.read_text())
    assert status == 0 and out.startswith("Latency") and "measured as served" in out
    request, page = data["request"], page_html(data)
    assert request["signature"] == "serving_default"
    assert request["before"]["ops"]["MatMul"] == request["after"]["ops"]["MatMul"] == 3
    assert "RestoreV2" in data["before"]["ops"] and "RestoreV2" not in out + page
    assert data["speed"]["measured"] and data["speed"]["ratio"] == data["latency"]["ratio"]
    assert data["speed"]["outcome"] in page
    assert "attributes not kept" in out and data["notes"][0] in page


def test_a_function_counts_once_for_each_call_and_not_without_one():
    twice = tf.function(tf.sin, autograph=False)

    def graph():
        x = v1.placeholder("float32", [2], "x")
        tf.function(tf.cos, autograph=False)(x)
        tf.negative(twice(twice(x)), "y")

    request = eqsat.optimize(build(graph), outputs="y", verify=False).report.request
    assert request.before["Sin"] == request.after["Sin"] == 2 and "Cos" not in request.before


def test_what_is_not_run_is_estimated_and_marked(capsys):
    report = run(blocks(), None, Options(verify=False), is_timed=True).report
    print_summary(report)
    assert "ESTIMATED: --no-verify" in capsys.readouterr().out
    assert report.latency is None and report.speed.before == report.cost.before / 1e6
    assert "Estimated latency" in page_html(report_data(report))


def test_a_pinned_model_is_timed_but_only_when_asked():
    graph = build(lambda: v1.placeholder("float32", [2], "x") * v1.placeholder("float32", [], "k"))
    assert eqsat.optimize(graph, pin={"k": 2}).report.latency is None
    assert run(graph, None, Options(pin={"k": 2}), is_timed=True).report.speed.measured


def test_a_batch_ranks_new_reports_and_early_ones(capsys):
    data = report_data(eqsat.optimize(blocks(), verify=False).report)
    early = json.loads((Path(__file__).parents[1] / "released" / "report.json").read_text())
    reports = {"early": early, "guessed": data} | {
        name: data | {"speed": data["speed"] | {"measured": True, "ratio": ratio}}
        for name, ratio in (("slower", 0.9), ("faster", 3))
    }
    models = [Outcome(name, Path(name), "skipped", report=data) for name, data in reports.items()]
    batch = BatchReport(Path("out"), (Outcome("bad", Path("bad"), "failed", "no"), *models), 1)
    assert [model.name for model in batch.ranked] == ["faster", "early", "slower", "guessed", "bad"]
    print_batch(batch)
    assert "By speed-up: faster 3.00x, early" in capsys.readouterr().out
    page = page_html(batch.to_dict())
    assert page.index(">faster<") < page.index(">early<") < page.index(">guessed<")


@pytest.mark.parametrize("setting", ["example_inputs", "pin", "input_shapes"])
def test_a_wrong_key_lists_the_right_ones_before_any_work(export, monkeypatch, setting):
    monkeypatch.delattr("eqsat.pipeline.rewrite")
    with pytest.raises(InputError, match=r"'image' is no input.*its inputs are 'features'$"):
        eqsat.optimize_file(export, None, **{setting: {"image": np.ones(1, int)}})
    with pytest.raises(InputError, match=r"its inputs are 'x'$"):
        eqsat.optimize(blocks(), **{setting: {"image": np.ones(1, int)}})


def test_an_op_that_a_converter_lacks_is_named_with_its_target(capsys):
    @rule(EXACT)
    def inverted(x: Tensor) -> Rewrite:
        return (-x - 1).to(op.Invert(x))

    graph = build(lambda: -v1.placeholder("int32", [64], "x") - 1)
    report = eqsat.optimize(graph, rules=[inverted], only="inverted", verify=False).report
    assert report.lacking_ops == {"tflite": ["Invert"], "onnx": ["Invert"]}
    print_summary(report)
    assert "--target tflite" in " ".join(capsys.readouterr().out.split())
    assert "--target tflite" in page_html(report_data(report))
