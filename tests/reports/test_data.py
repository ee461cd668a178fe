import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import eqsat
from eqsat.reports import layout
from eqsat.reports.data import MAX_CHANGES, MAX_PLACES, report_data
from eqsat.reports.pictures import MAX_BOXES
from tests.graph_making import build, optimized, v1
from tests.reports.models import blocks, scaled_layers

MANUAL = (Path(__file__).parents[2] / "docs/reports.md").read_text()


def data_of(graph, **settings):
    report = eqsat.optimize(graph, verify=False, **settings).report
    return json.loads(json.dumps(report_data(report), allow_nan=False))


def changed(picture):
    return [box["op"] for box in picture["boxes"] if box["role"] == "changed"]


def test_regions_that_changed_alike_are_drawn_once():
    data = data_of(blocks(30))
    (change,) = data["changes"]
    assert data["regions"] == change["count"] == 30
    assert change["places"] == [f"block{at}/twice" for at in range(MAX_PLACES)]
    assert (changed(change["before"]), changed(change["after"])) == (["Neg", "Neg"], [])
    assert [box["name"] for box in change["after"]["boxes"]] == ["x"]
    (rule,) = (rule for rule in data["rules"] if rule["used"])
    assert change["rules"] == [rule["name"]] and rule["used"] == rule["regions"] == 30


def test_a_shared_constant_joins_no_regions():
    result = optimized(scaled_layers(), ["y"], {"x:0": np.ones((2, 64), np.float32)})
    (change,) = report_data(result.report)["changes"]
    assert change["places"] == ["scaled0", "scaled1", "scaled2"]
    assert (changed(change["before"]), changed(change["after"])) == (["MatMul", "Mul"], ["MatMul"])
    source, product = change["after"]["boxes"]
    assert (source["role"], product["inputs"], product["shape"]) == ("context", [0], "[?, 64]")
    assert result.report.runs[0].made_by[product["name"]] == product["rule"] in change["rules"]


def test_regions_that_touch_are_cut_at_the_tensors_of_both_graphs():
    def graph():
        x = v1.placeholder(tf.float32, [None, 64], "x")
        for _ in range(4):
            x = tf.pow(x, 2.0)

    (change,) = data_of(build(graph))["changes"]
    assert (change["count"], changed(change["before"])) == (4, ["Pow"])


def test_an_unchanged_graph_has_no_regions():
    data = data_of(blocks(), level=0)
    assert (data["regions"], data["cost"]["before"]) == (0, pytest.approx(data["cost"]["after"]))


def test_a_wide_region_is_stacked_and_a_deep_one_is_cut():
    def graph():
        xs = [v1.placeholder(tf.float32, [None, 4], f"x{at}") for at in range(40)]
        tf.sin(tf.concat([tf.concat(xs[at : at + 2], 1) for at in range(0, 40, 2)], 1))
        x = xs[0]
        for other in xs[1:]:
            x = tf.concat([x, other], 0)
        tf.cos(x)

    deep, wide = (c["before"] for c in data_of(build(graph), only="concat_fusion")["changes"])
    assert [box["count"] for box in wide["boxes"]] == [40, 20, 1]
    assert len(deep["boxes"]) == MAX_BOXES
    assert deep["hidden"] + len(changed(deep)) == deep["nodes"] == 39


def test_the_smallest_changes_are_counted_and_not_drawn():
    def graph():
        x = v1.placeholder(tf.float32, [4], "x")
        for length in range(1, MAX_CHANGES + 6):
            for _ in range(length):
                x = tf.identity(x)
            x = tf.sin(x)

    data = data_of(build(graph))
    assert (data["regions"], len(data["changes"])) == (MAX_CHANGES + 5, MAX_CHANGES)
    assert data["changes"][-1]["before"]["nodes"] == 6


def branching(predicate):
    @tf.function(input_signature=[tf.TensorSpec([8, 4], name="x")])
    def model(x):
        x = tf.sin(tf.negative(tf.negative(tf.tanh(x))))
        return tf.cond(predicate(x), lambda: tf.cos(x), lambda: tf.exp(x))

    return model.get_concrete_function().graph.as_graph_def()


def test_a_graph_that_is_optimized_twice_is_counted_once():
    graph = branching(lambda x: tf.raw_ops.Rank(input=x) > 1)
    report = eqsat.optimize(graph, objective="nodes", verify=False).report
    first, again = report.runs
    assert len(report.parts) == 1
    assert report.cost.after == pytest.approx(len(["Tanh", "Sin", "Cos"]), abs=0.01)
    saved = first.cost_before - first.cost_after + again.cost_before - again.cost_after
    assert report.cost.before - report.cost.after == pytest.approx(saved) and saved > 2


def test_function_bodies_have_costs_of_their_own():
    data = data_of(branching(lambda x: x[0, 0] > 0))
    main, *bodies = data["parts"]
    assert [(body["kind"], body["name"]) for body in bodies] == [("function", "cond")] * 2
    assert data["cost"] == main["cost"]


def test_each_signature_is_a_part(tmp_path):
    spec = [tf.TensorSpec([8, 4], name="x")]
    signatures = {
        "a": tf.function(lambda x: tf.sin(x), input_signature=spec),
        "b": tf.function(lambda x: tf.exp(tf.cos(x)), input_signature=spec),
    }
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures)
    report = eqsat.optimize_file(tmp_path, None, verify=False).report
    assert sorted(part.origin.name for part in report.parts) == ["a", "b"]
    assert report.cost.after == sum(run.cost_after for run in report.runs)


@pytest.mark.parametrize("freeze", [True, False])
def test_variables_count_for_the_size_whether_frozen_or_not(tmp_path, freeze):
    module = tf.Module()
    module.w = tf.Variable(tf.random.stateless_normal([500, 500], [0, 0]))
    serve = tf.function(lambda x: x @ module.w, input_signature=[tf.TensorSpec([8, 500])])
    tf.saved_model.save(module, str(tmp_path), serve)
    report = eqsat.optimize_file(tmp_path, None, verify=False, freeze=freeze).report
    assert [report.before.bytes, report.after.bytes] == pytest.approx([1e6, 1e6], rel=0.02)


@given(st.lists(st.sets(st.integers(0, 19), max_size=3), max_size=20))
def test_boxes_lie_apart_and_below_their_inputs(picks):
    inputs = [[source for source in pick if source < at] for at, pick in enumerate(picks)]
    placed = layout.lay_out(inputs)
    assert len(placed.edges) == sum(map(len, inputs))
    for at, (x, y) in enumerate(placed.corners):
        assert 0 <= x <= placed.width - layout.WIDTH and 0 <= y <= placed.height - layout.HEIGHT
        assert all(placed.corners[source][1] + layout.HEIGHT < y for source in inputs[at])
        assert all(y != y2 or abs(x - x2) > layout.WIDTH for x2, y2 in placed.corners[:at])


def test_the_manual_names_every_key_and_its_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.pb").write_bytes(blocks().SerializeToString())
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], {})
    data = json.loads(Path("report.json").read_text())
    change, part = data["changes"][0], data["parts"][0]
    nested = [change, change["before"], change["before"]["boxes"][0], part, part["runs"][0]]
    keys = {key for table in (data, data["before"], data["rules"][0], *nested) for key in table}
    assert keys <= set(re.findall(r"`(\w+)`", MANUAL))
