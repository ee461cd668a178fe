"""Requests and models as they come: with rare values, NaNs, state and idle layers."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.config import read_config
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.precision.lab import Lab
from eqsat.precision.observing import observe
from eqsat.precision.requests import Invocation
from eqsat.precision.rounding import int8_recipes
from eqsat.reports.precision import Precision, SitePrecision, lines, summary
from eqsat.running.subjects import MAIN, graph_subject
from tests.batch.test_task import outcome
from tests.graph_making import build, run_served, save_module, serving_loader, v1
from tests.precision.models import VNNI, dense, error, int8, requests, weights

SMALL = {"objective": "size"}


def graph_of(function, shape=(None, 16)):
    return build(lambda: tf.identity(function(v1.placeholder(tf.float32, shape, "x")), "y"))


def two_layers(x):
    return dense(tf.nn.relu(dense(x, 1, 64)), 2, 16)


def observed(function, calibrating, held_out, shape=(None, 16)):
    lab = Lab(graph_subject(Model(graph_of(function, shape)), None, ["y"]), Options())
    halves = [[Invocation("", MAIN, {"x": x}) for x in half] for half in (calibrating, held_out)]
    return lab, observe(lab, lambda _: halves)


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def test_a_sentinel_that_no_request_has_shown():
    result = int8(graph := graph_of(two_layers), [{"x": x} for x in uniform(32, 1, 16)], **SMALL)
    x = np.where(uniform(2000, 16, seed=1) < 0.002, -1, uniform(2000, 16, seed=2))
    assert 0 < error(run_served(graph, x=x), run_served(result.graph_def, x=x)) < 0.05


@pytest.mark.parametrize("half", [0, 1])
def test_a_value_that_one_half_has_shown_is_in_the_range(half):
    values = uniform(2, 4, 16, 16)
    values[half, 0, 0, 3] = 5
    _, seen = observed(lambda x: dense(x, 1, 8), *values)
    [high] = (found.high for found in seen.ranges.values())
    assert high[3] > 5 and np.delete(high, 3).max() < 1.1


def test_eight_rows_are_a_calibration():
    graph = graph_of(two_layers, (None, 64))
    result = int8(graph, requests(8, (1, 64)), **SMALL)
    [fresh] = requests(1, (500, 64), seed=9)
    assert len(result.report.precision.lowered) == 2
    assert error(run_served(graph, **fresh), run_served(result.graph_def, **fresh)) < 0.05


def experts(x):
    picks = tf.cast(x[:, 0] > 0.97, tf.int32) + tf.cast(x[:, 0] > 2, tf.int32)
    places = tf.dynamic_partition(tf.range(tf.shape(x)[0]), picks, 3)
    parts = tf.dynamic_partition(x, picks, 3)
    return tf.dynamic_stitch(places, [dense(part, n, 16) for n, part in enumerate(parts)])


def test_experts_that_few_rows_reach_stay_wide_and_stop_no_other():
    values = uniform(16, 8, 16)
    lab, seen = observed(experts, values[:8], values[8:])
    rows = (values[..., 0] > 0.97).sum()
    reasons = [None, f"the requests bring it only {rows} rows", "no request reaches it"]
    assert sorted(str(seen.unfit.get(s.key)) for s in lab.sites) == sorted(map(str, reasons))
    result = int8(graph := graph_of(experts), [{"x": x} for x in values], **SMALL)
    assert len(result.report.precision.lowered) == 1
    x = uniform(300, 16, seed=1) * np.float32([3, *[1] * 15])
    assert 0 < error(run_served(graph, x=x), run_served(result.graph_def, x=x)) < 0.05


@pytest.mark.parametrize(
    ("function", "odd", "rows"),
    [
        (two_layers, np.nan, [0, 50, 100, 150]),
        (two_layers, np.inf, [0, 50, 100, 150]),
        (lambda x: dense(tf.tanh(dense(x, 1, 64)), 2, 16), np.nan, [0, 50, 100, 150]),
        (lambda x: two_layers(tf.where(tf.math.is_nan(x), 0.0, x)), np.nan, []),
    ],
)
def test_a_few_nans_decline_nothing_and_become_no_numbers(function, odd, rows):
    calibration, [fresh] = requests(shape=(8, 16)), requests(1, (200, 16), seed=9)
    calibration[4]["x"][2, 5] = fresh["x"][::50, 7] = odd
    result = int8(graph := graph_of(function), calibration, **SMALL)
    want, got = run_served(graph, **fresh), run_served(result.graph_def, **fresh)
    assert np.flatnonzero(np.isnan(got).all(1)).tolist() == rows
    assert 0 < error(*(np.delete(y, slice(None, None, 50), 0) for y in (want, got))) < 0.05


def test_a_convolution_that_meets_a_nan_has_no_int8():
    values = uniform(2, 2, 1, 5, 5, 4)
    values[1, 0, 0, 0, 0, 0] = np.nan
    filters = weights(1, 3, 3, 4, 4)
    lab, seen = observed(lambda x: tf.nn.conv2d(x, filters, 1, "SAME"), *values, (1, 5, 5, 4))
    assert not any(int8_recipes(lab.view, lab.sites, seen.ranges).values())
    assert "NaN" in str(seen.unfit)


def saved(folder, function, **variables):
    signature = function, tf.TensorSpec([1, 16], name="x")
    return save_module(folder / "model", {"serving_default": signature}, **variables)


def lowered(model, calibration, **settings):
    settings = {"precision": "int8", "calibration": calibration, **VNNI, **SMALL, **settings}
    return eqsat.optimize_file(model, model.parent / "out", **settings).report.precision


def test_a_model_with_a_counter_and_a_memory(tmp_path):
    calls, memory = tf.Variable(0.0), tf.Variable(tf.zeros([1, 32]))

    def step(x):
        count = calls.assign_add(1.0) + 0
        state = memory.assign(tf.tanh(dense(x, 1, 32) + 0.7 * dense(memory, 2, 32)))
        return {"y": dense(state, 3, 16), "count": count, "late": dense(x * count, 4, 8)}

    model = saved(tmp_path, step, calls=calls, memory=memory)
    found = lowered(model, requests(64, (1, 16)))
    assert len(found.lowered) == 3 and found.error < 0.05
    served = [serving_loader(path)["serving_default"] for path in (model, tmp_path / "out")]
    want, got = ([call(**r) for r in requests(200, (1, 16), seed=9)] for call in served)
    for key, most in {"y": 0.0625, "count": 0, "late": 1e-5}.items():
        assert error(*(np.array([own[key] for own in side]) for side in (want, got))) <= most


def test_a_request_may_leave_out_an_input_with_a_default(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x, gain = v1.placeholder(tf.float32, [None, 16]), v1.placeholder_with_default(2.0, [])
        inputs, outputs = {"x": x, "gain": gain}, {"y": two_layers(x * gain)}
        v1.saved_model.simple_save(session, str(tmp_path / "model"), inputs, outputs)
    assert len(lowered(tmp_path / "model", requests(shape=(8, 16))).lowered) == 2


def test_a_metric_by_name_and_a_size_that_never_varied():
    graph = graph_of(two_layers, (None, None, 16))
    calibration = [{"x": x[: 20 + n]} for n, x in enumerate(uniform(12, 40, 3, 16))]
    found = int8(graph, calibration, metric="cosine", **SMALL).report.precision
    text = dict(summary(found))
    assert 0 < found.error < 0.001 and "by cosine" in text["Error"]
    assert found.unvaried == ["axis 1 of 'x' is always 3"] and "axis 1" in text["One size"]


def test_a_few_top_choices_are_no_evidence():
    result = int8(graph_of(two_layers), requests(shape=(1, 16)), metric="top1")
    assert "6 decisions for 'y" in result.report.precision.declined


def test_a_metric_that_turns_out_to_fit_no_output():
    with pytest.raises(InputError, match=r"more than 20 .* 'y' \(float32\[8, 16\]\)"):
        int8(graph_of(two_layers), requests(shape=(8, 16)), metric="recall@20")


@pytest.mark.parametrize("name", ["top5", "recall@0", "recall@K", "recall@1.5", "KL", ""])
def test_a_metric_of_no_known_name(name):
    with pytest.raises(InputError, match="one of top1, kl, cosine, recall@K"):
        int8(graph_of(two_layers), requests(8, (1, 16)), metric=name)


@pytest.mark.parametrize(
    ("given", "is_file"), [("recall@10", False), ("kl.py", True), ("own", True)]
)
def test_a_config_tells_a_name_from_a_file(tmp_path, given, is_file):
    (path := tmp_path / "config.json").write_text(json.dumps({"metric": given}))
    assert read_config(path).settings["metric"] == (tmp_path / given if is_file else given)


def test_a_batch_takes_a_metric_by_name_and_is_done_again_for_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pb").write_bytes(graph_of(two_layers).SerializeToString())
    settings = {"precision": "int8", "calibration": requests(8, (20, 16)), **VNNI, **SMALL}
    for name in ("kl", "cosine"):
        assert outcome("model.pb", metric=name, **settings).report["precision"]["metric"] == name


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr("eqsat.pipeline.rewrite", lambda *_, **__: pytest.fail("it began"))


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    ("function", "settings", "cause"),
    [
        (two_layers, {"calibration": [*requests(8, (1, 16)), {}]}, "9: the input 'x' is missing"),
        (lambda x: v1.Print(x, [x]), {}, "has to run the model, which touches the outside"),
        (lambda x: tf.argmax(x, 1), {"metric": "kl"}, r"logits or probabilities.*'y' \(int64\)"),
    ],
)
def test_a_graph_is_refused_before_any_work(function, settings, cause):
    with pytest.raises(InputError, match=cause):
        int8(graph_of(function), **{"calibration": requests(8, (1, 16)), **settings})


@pytest.mark.usefixtures("no_work")
def test_a_saved_model_is_refused_before_any_work(tmp_path):
    specs = {name: tf.TensorSpec([None, 16], name=name) for name in "xz"}
    signatures = {name: (lambda x: {"y": x[:, :1]}, spec) for name, spec in specs.items()}
    model, calibration = save_module(tmp_path / "model", signatures), requests(8, (1, 16))
    with pytest.raises(InputError, match="too few requests fit 'z': 3"):
        lowered(model, calibration + requests(3, (1, 16), key="z"))
    with pytest.raises(InputError, match=r"cosine needs .* 'y' \(float32\[None, 1\]\)"):
        lowered(model, calibration, metric="cosine")
    with tf.Graph().as_default(), v1.Session() as session:
        x, builder = v1.placeholder(tf.float32, [1, 16]), v1.saved_model.Builder(f"{tmp_path}/two")
        signature = {"": v1.saved_model.predict_signature_def({"x": x}, {"y": x + 1})}
        builder.add_meta_graph_and_variables(session, ["serve"], signature)
        builder.add_meta_graph(["other"], signature)
        builder.save()
    with pytest.raises(InputError, match="one MetaGraph"):
        lowered(tmp_path / "two", calibration)


def test_the_summary_groups_the_reasons_and_an_older_report_still_reads():
    wide = SitePrecision("a", "dense", "float32", reason="it leads to an integer")
    parts = [wide, replace(wide, name="b"), SitePrecision("c", "dense", "int8")]
    precision = Precision("int8", 0.05, True, parts, error=0.01)
    assert dict(summary(precision))["Why float32"] == "2 because it leads to an integer"
    result = int8(graph_of(two_layers), precision="float32", calibration=requests(1, (1, 16)))
    assert (
        "leads to an integer"
        in replace(result, report=replace(result.report, precision=precision))._repr_html_()
    )
    older = {k: v for k, v in precision.to_dict().items() if k not in ("metric", "unvaried")}
    assert "by the metric" in dict(lines(older))["Error"]
