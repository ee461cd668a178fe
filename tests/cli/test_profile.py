import json
import pickle
import re
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import eqsat
from eqsat.breakdown import reporting
from eqsat.breakdown.causes import Causes
from eqsat.breakdown.data import profile_of
from eqsat.options import Options
from eqsat.progress import tracked
from eqsat.reports.page import page_html
from eqsat.tuning import bench
from tests.breakdown.models import layers, subject
from tests.checking.differential.test_served import crashing
from tests.graph_making import graph_of, save_module, x_of

MANUAL = (Path(__file__).parents[2] / "docs/profiling.md").read_text(encoding="utf-8")


def written(path, graph):
    path.write_bytes(graph.SerializeToString())
    return path


def keys_in(data):
    if isinstance(data, dict):
        return {*data}.union(*(keys_in(value) for key, value in data.items() if key != "inputs"))
    return set().union(*map(keys_in, data)) if isinstance(data, list) else set()


def assert_adds_up(profile):
    for at, model in enumerate(profile["models"]):
        assert sum(op["seconds"][at] for op in profile["ops"]) == pytest.approx(model["latency"])
        assert sum(op["runs"][at] for op in profile["ops"]) == model["runs"]


def test_one_model_as_json(eqsat_command, tmp_path):
    model = written(tmp_path / "model.pb", layers())
    status, output, _ = eqsat_command("profile", model, "--json", "--seconds", 0, "--batch-size", 5)
    profile = json.loads(output)
    assert (status, profile["inputs"], len(profile["models"])) == (0, {"x": [5, 32]}, 1)
    assert {op["name"] for op in profile["ops"]} == {"MatMul", "Pad", "Sin", "(the call)"}
    assert_adds_up(profile)
    assert not [key for key in keys_in(profile) if f"`{key}`" not in MANUAL]


def test_two_models_side_by_side(eqsat_command, tmp_path):
    a = written(tmp_path / "a.pb", graph_of(lambda: tf.sin(tf.cumsum(x_of(4)))))
    b = written(tmp_path / "[b].pb", graph_of(lambda: tf.sin(x_of(4))))
    status, output, _ = eqsat_command("profile", a, b, "--seconds", 0)
    assert status == 0 and "[b].pb" in output
    shares = {op: re.search(rf"(?m)^{op} .*", output)[0].count("%") for op in ("Sin", "Cumsum")}
    assert shares == {"Sin": 2, "Cumsum": 1}


def test_a_report_has_a_profile_that_adds_up_to_its_latency(eqsat_command, tmp_path):
    model, report = written(tmp_path / "model.pb", layers()), tmp_path / "report.json"
    assert eqsat_command("optimize", model, "-o", tmp_path / "out.pb", "--report", report)[0] == 0
    data = json.loads(report.read_text())
    latencies = [model["latency"] for model in data["profile"]["models"]]
    assert latencies == pytest.approx([data["latency"]["before"], data["latency"]["after"]])
    assert_adds_up(data["profile"])
    data["profile"]["ops"][0]["name"] = "<b>op"
    assert "Where the time goes" in (page := page_html(data)) and "&lt;b&gt;op" in page


def test_nothing_is_profiled_without_a_report_or_with_no_verify(monkeypatch, tmp_path):
    monkeypatch.setattr(reporting, "profile_of", lambda *_, **__: pytest.fail("it was profiled"))
    assert "Verified" in eqsat.optimize(layers())._repr_html_()
    result = eqsat.optimize(layers(), verify=False, can_fold=lambda _: True)
    pickle.loads(pickle.dumps(result)).write_report(tmp_path / "page.html")
    assert "not profiled: --no-verify" in (tmp_path / "page.html").read_text(encoding="utf-8")


def reported(result, folder):
    result.write_report(folder / "report.json")
    return json.loads((folder / "report.json").read_text())


def test_a_graph_that_was_changed_since_is_not_profiled(tmp_path):
    result = eqsat.optimize(graph := layers())
    result.graph_def.node.add(name="more", op="NoOp")
    assert reported(result, tmp_path)["not_profiled"].startswith("the result has been changed")
    graph.Clear()
    assert reported(result, tmp_path)["not_profiled"].startswith("the original has been changed")


def test_a_report_outlives_its_process_and_its_source(tmp_path):
    w = tf.Variable(tf.ones([4, 4]))
    functions = {"serving_default": (lambda x: x @ w, tf.TensorSpec([None, 4], name="x"))}
    model = save_module(tmp_path / "model", functions, w=w)
    result = pickle.loads(pickle.dumps(eqsat.optimize_file(model, None)))
    assert reported(result, tmp_path)["profile"]["inputs"] == {"x": [1, 4]}
    shutil.rmtree(model)
    data = reported(result, tmp_path)
    assert data["not_profiled"] == "the files of the original can no longer be read"
    assert data["verified"]


def test_the_progress_has_its_steps_until_the_end(monkeypatch):
    seen = []
    with tracked("Profiling") as task:
        monkeypatch.setattr(Causes, "findings", lambda *_: seen.append(str(task)) or [])
        profile_of([subject(layers())], Options(), 0)
    assert seen[0].endswith("reading the traces, step 3 of 3")


def test_a_model_that_fails_hangs_or_crashes_gets_one_line(eqsat_command, monkeypatch, tmp_path):
    sound, fatal = crashing(monkeypatch, served=True)
    endless = graph_of(lambda: tf.while_loop(lambda x: x < 2, tf.sin, [tf.sin(x_of())])[0])
    failing = graph_of(lambda: tf.reshape(x_of(None), [-1, 1009]))
    monkeypatch.setattr(bench, "SECONDS", 1)
    for graphs, cause in (
        ([failing], "failed on every input"),
        ([sound, fatal], "1.pb does not run as served: the process crashed"),
        ([endless], "does not run"),
    ):
        paths = [written(tmp_path / f"{at}.pb", graph) for at, graph in enumerate(graphs)]
        status, output, errors = eqsat_command("profile", *paths)
        assert (status, output, errors.count("\n")) == (2, "", 1) and cause in errors
