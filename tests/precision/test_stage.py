"""The budget, from `optimize` to the result as it is served."""

import json
import re
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.errors import InputError
from eqsat.precision import attempts
from eqsat.precision.listing import NESTED
from eqsat.precision.menu import NO_FASTER
from eqsat.precision.scoring import Score
from tests.graph_making import build, graph_of, ops, run_served, serving_loader, v1, x_of
from tests.precision.models import (
    CONV,
    PRODUCT,
    VNNI,
    dense,
    error,
    int8,
    perceptron,
    requests,
    weights,
)
from tests.rewrites.test_decoding import stored_bytes


def fresh_error(graph, result, shape=(500, 256)):
    [request] = requests(1, shape, seed=9)
    return error(run_served(graph, **request), run_served(result.graph_def, **request))


def test_the_reported_error_is_that_of_fresh_requests():
    result = int8(graph := perceptron(), verify=True)
    found = result.report.precision
    assert [part.precision for part in found.parts] == ["int8"] * 3
    assert (found.held_out, found.speedup, ops(result.graph_def)[CONV]) == (6, None, 3)
    assert fresh_error(graph, result) == pytest.approx(found.error, rel=0.15)
    assert 0.005 < found.error < 0.05
    assert result.report.verified and "before it was lowered" in result.report.verdict.reason


def test_the_layer_that_hurts_most_stays_float32():
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        touchy = tf.tanh(400 * tf.matmul(x, weights(1, 256, 256), name="touchy"))
        tf.identity(dense(tf.tanh(dense(touchy, 2, 256)), 3, 256), "y")

    result = int8(graph := build(nodes))
    forms = [part.precision for part in result.report.precision.parts]
    assert forms == ["float32", "int8", "int8"]
    assert fresh_error(graph, result) < 0.05


def test_the_worst_output_counts():
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        y = tf.identity(dense(x, 1, 256), "y")
        tf.identity(1e-6 * tf.tanh(400 * y), "faint")

    assert not int8(build(nodes), outputs=["y"]).report.precision.declined
    assert "budget" in int8(build(nodes), outputs=["y", "faint"]).report.precision.declined


def test_without_a_form_in_the_budget_the_result_is_the_float32_one():
    result = int8(perceptron(), max_error=1e-4)
    assert result.graph_def == eqsat.optimize(perceptron(), verify=False).graph_def
    assert "float32, NOT int8" in result._repr_html_()


@pytest.mark.parametrize(("ratio", "layers"), [(0.9, 0), (1.5, 3)])
def test_a_result_that_loses_the_race_is_not_used(ratio, layers, monkeypatch):
    """The race is run, and then its outcome is fixed."""
    raced = attempts.speedup
    monkeypatch.setattr(attempts, "speedup", lambda *given: raced(*given) > 0 and ratio)
    monkeypatch.setattr("eqsat.precision.serving.SECONDS", 0)
    result = int8(perceptron(), cpu_features=None)
    assert ops(result.graph_def)[CONV] + ops(result.graph_def)[PRODUCT] == layers
    assert result.report.precision.speedup == (ratio if layers else None)


def test_a_layer_that_is_too_small_to_gain_is_listed_with_that_reason():
    graph = build(lambda: tf.identity(dense(v1.placeholder(tf.float32, [1, 4], "x"), 1, 4), "y"))
    found = int8(graph, requests(shape=(1, 4)), max_error=0.5).report.precision
    assert [part.reason for part in found.parts] == [NO_FASTER]
    assert found.declined == f"for 1 layer, {NO_FASTER}"


def test_every_layer_is_listed_and_each_that_stays_has_its_reason():
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        touchy = tf.tanh(400 * tf.matmul(x, weights(1, 256, 256), name="touchy"))
        cube = tf.nn.conv3d(x[:, None, None, None], weights(2, 1, 1, 2, 256, 8), [1] * 5, "SAME")
        count = tf.cast(9 * tf.matmul(x, weights(3, 256, 1), name="counts"), tf.int32)
        called = tf.function(lambda y: y @ weights(4, 256, 256) / 9, jit_compile=True)(x)
        parts = [dense(touchy, 5, 256), cube[:, 0, 0, 0], tf.cast(count, tf.float32) / 9, called]
        tf.concat(parts, 1, name="y")

    parts = int8(build(nodes), outputs="y").report.precision.parts
    reasons = {part.reason for part in parts}
    assert len(parts) == len(reasons) == 5
    assert {None, attempts.HARMFUL, NESTED, "this Conv3D has no lower form"} < reasons


def test_towers_that_a_rule_has_stacked_are_lowered():
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        towers = [dense(tf.nn.relu(dense(x, n, 64)), 19 + n, 32) for n in range(16)]
        tf.concat(towers, 1, name="y")

    graph, given = build(nodes), requests(32, (2, 256))
    assert ops(eqsat.optimize(graph, example_inputs=given, **VNNI).graph_def)["BatchMatMulV2"]
    result = int8(graph, given, example_inputs=given, objective="size")
    assert {part.precision for part in result.report.precision.parts} == {"int8"}
    assert not {"BatchMatMulV2", "MatMul"} & {*ops(result.graph_def)}
    assert fresh_error(graph, result) < 0.05


def test_no_rule_runs_again_and_a_pinned_input_stays_pinned():
    def nodes():
        x, y = (v1.placeholder(tf.float32, [None, 256], name) for name in "xz")
        tf.identity(dense(x * y, 1, 256), "y")

    settings = {"inputs": ["x", "z"], "pin": {"z": np.full((1, 256), 2, np.float32)}}
    asked = [[], []]
    for calls, more in zip(
        asked, ({}, {"precision": "int8", "calibration": requests()}), strict=True
    ):
        cost = lambda kernel, calls=calls: calls.append(kernel.op)  # noqa: E731
        result = eqsat.optimize(build(nodes), cost_function=cost, **settings, **VNNI, **more)
    assert asked[0] == asked[1] and ops(result.graph_def)[CONV] == 1
    [request] = requests(1, seed=9)
    want = run_served(build(nodes), **request, z=settings["pin"]["z"])
    assert error(want, run_served(result.graph_def, **request)) < 0.05


def test_a_server_without_avx512_gets_no_kernel_that_needs_it(monkeypatch):
    for host, server in ((["avx512f"], "avx2"), (["avx2"], "avx512_vnni")):
        monkeypatch.setattr("eqsat.precision.menu.this_cpu", lambda host=host: ("", host))
        result = int8(perceptron(), cpu_features=server)
        assert ops(result.graph_def)[CONV] == 3 and "AVX2" in result.report.precision.needs[0]


def test_bfloat16_is_only_for_a_cpu_that_has_it():
    lacking = int8(perceptron(), precision="bfloat16").report.precision
    assert "no bfloat16" in lacking.declined
    result = int8(perceptron(), precision="bfloat16", cpu_features="amx_bf16")
    assert (ops(result.graph_def)["Cast"], len(result.report.precision.needs)) == (2, 1)
    assert 1e-3 < fresh_error(perceptron(), result, (64, 256)) < 0.02


def test_auto_mixes_forms_to_meet_the_budget():
    features = ["avx512_vnni", "avx512_bf16"]
    result = int8(perceptron(), precision="auto", cpu_features=features, max_error=0.008)
    forms = {part.precision for part in result.report.precision.parts}
    assert "bfloat16" in forms and len(forms - {"float32"}) > 1
    assert fresh_error(perceptron(), result, (64, 256)) < 1.25 * 0.008


def test_a_metric_of_ones_own_judges_labels():
    def nodes():
        tf.argmax(dense(v1.placeholder(tf.float32, [None, 256], "x"), 1, 256), 1, name="label")

    def disagreement(expected, actual):
        return np.mean(expected["label"] != actual["label"])

    graph = build(nodes)
    assert 0 < int8(graph, metric=disagreement, max_error=0.1).report.precision.error < 0.1
    assert int8(graph, metric=disagreement, max_error=0).report.precision.declined
    with pytest.raises(InputError, match=r"no number for request \d+: KeyError"):
        int8(graph, metric=lambda expected, _: expected["absent"])


def test_an_endless_stream_may_reuse_its_array():
    def stream(x=np.zeros((64, 256), np.float32)):
        for seed in count():
            x[:] = requests(1, seed=seed % 10)[0]["x"]
            yield {"x:0": x}

    assert int8(perceptron(), stream()).report.precision.held_out == 5


def test_an_unrolled_loop_shares_one_copy_of_its_weights():
    def nodes():
        x, layer = v1.placeholder(tf.float32, [64, 256], "x"), tf.constant(weights(1, 256, 256))
        _, y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y @ layer)), (0, x))
        tf.identity(y, "y")

    result = int8(graph := build(nodes), outputs="y")
    assert ops(result.graph_def)[CONV] == 3
    assert result.report.after.bytes < 0.4 * result.report.before.bytes
    assert fresh_error(graph, result, (64, 256)) < 0.05


class Ranker(tf.Module):
    def __init__(self):
        words = tf.lookup.KeyValueTensorInitializer([*"abcdefgh"], np.arange(8) * 500)
        self.words = tf.lookup.StaticHashTable(words, 1)
        self.table = tf.Variable(weights(1, 8000, 256))
        self.layer = tf.Variable(weights(2, 256, 512))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, word):
        return {"score": tf.tanh(tf.gather(self.table, self.words.lookup(word)) @ self.layer)}

    @tf.function(input_signature=[tf.TensorSpec([None, 256])])
    def project(self, x):
        return {"y": x @ self.layer}


@pytest.mark.parametrize("home", ["auto", "variables"])
def test_a_saved_ranker_shrinks_and_an_entry_without_requests_stays_exact(tmp_path, home):
    model, source, target = Ranker(), tmp_path / "model", tmp_path / "out"
    tf.saved_model.save(model, source, {"rank": model.__call__, "project": model.project})
    rng = np.random.default_rng(0)
    words = [{"word": rng.choice([*"abcdefghi"], 64)} for _ in range(8)]
    settings = {"precision": "int8", "calibration": words, "weights": home, **VNNI}
    report = eqsat.optimize_file(source, target, **settings).report
    assert {part.kind for part in report.precision.lowered} == {"table", "dense"}
    assert report.precision.unmeasured == ["project"]
    assert report.after.bytes < report.before.bytes / 3
    loaded, served = tf.saved_model.load(target), serving_loader(target)
    word, [request] = tf.constant([*"ahz"]), requests(1)
    want = model(word)["score"].numpy()
    assert 0 < error(want, loaded(word)["score"].numpy()) < 0.05
    assert 0 < error(want, served["rank"](word=word.numpy())["score"]) < 0.05
    assert error(model.project(**request)["y"].numpy(), served["project"](**request)["y"]) < 1e-5


def test_a_variable_is_no_weight_because_of_its_name(tmp_path):
    model = tf.Module()
    model.weight_0 = tf.Variable(weights(1, 256, 256), name="weight_0")
    fixed = weights(2, 256, 256)
    model.serve = tf.function(lambda x: x @ model.weight_0 @ fixed, [tf.TensorSpec([None, 256])])
    tf.saved_model.save(model, tmp_path / "model", model.serve)
    settings = {"freeze": False, "weights": "variables", "max_error": 1e-6, **VNNI}
    result = eqsat.optimize_file(
        tmp_path / "model", None, precision="int8", calibration=requests(8), **settings
    )
    reasons = [part.reason for part in result.report.precision.parts]
    assert sorted(reasons) == [attempts.HARMFUL, "its weights are a variable that is not frozen"]


def test_a_keras_model(tmp_path):
    layers = [tf.keras.layers.Dense(256, "relu"), tf.keras.layers.Dense(256)]
    model = tf.keras.Sequential([tf.keras.Input([256], name="x"), *layers])
    int8(model).save(tmp_path / "out")
    [request] = requests(1, seed=9)
    [got] = serving_loader(tmp_path / "out")["serving_default"](**request).values()
    assert 1e-3 < error(model(request["x"]).numpy(), got) < 0.05


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"calibration": requests(7)}, "too few requests: 7"),
        ({"calibration": requests(2) * 10}, "too few requests: 2"),
        ({"calibration": requests(key="xs")}, "request 1: 'xs' is no input.*'x'"),
        ({"calibration": [*requests(), {}]}, "request 13: the input 'x' is missing"),
        ({"calibration": requests(shape=(4, 5))}, r"request 1: 'x' must be float32\[None, 256\]"),
        ({"calibration": [*requests(), {"x": [["a"] * 256]}]}, "request 13: 'x' must be float32"),
        ({"calibration": requests()[0]}, "too few requests: 1"),
        ({"calibration": "absent"}, "absent: there is no such file"),
        ({"calibration": None}, "needs requests"),
        ({"precision": None}, "calibration has no use without a precision"),
        ({"precision": "int4"}, "must be one of"),
        ({"cpu_features": "vnni"}, "must be one of"),
        ({"max_error": -1}, "at least 0"),
        ({"metric": "absent.py"}, "does not load"),
        ({"level": 1}, "keeps every bit"),
        ({"target": "onnx"}, "not for the target onnx"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(InputError, match=cause):
        eqsat.optimize(
            perceptron(), **{"precision": "int8", "calibration": requests(), **VNNI, **settings}
        )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.pb").write_bytes(perceptron().SerializeToString())
    Path("requests").mkdir()
    for number, request in enumerate(requests(8)):
        np.savez(f"requests/{number}.npz", **request)


@pytest.mark.usefixtures("folder")
def test_the_command_with_a_config(eqsat_command):
    Path("own").mkdir()
    Path("own/worst.py").write_text("def metric(a, b): return abs(a['y'] - b['y']).max()")
    settings = {"precision": "int8", "calibration": "../requests", "metric": "worst.py", **VNNI}
    Path("own/config.json").write_text(json.dumps(settings))
    command = ("optimize", "model.pb", "--config", "own/config.json", "--max-error", "0.5", "-o")
    status, out, _ = eqsat_command(*command, "out.pb", "--report", "out.json")
    assert status == 0
    assert all(text in out for text in ("3 layers in int8", "NOT MEASURED", "AVX2", "metric"))
    data = json.loads(Path("out.json").read_text())["precision"]
    assert 0 < data["error"] < 0.5 and len(data["parts"]) == 3
    for target in ("requests/0.npz", "requests/new.pb", "own/worst.py"):
        status, _, printed = eqsat_command(*command, target)
        assert status == 2 and "cannot write" in printed


@pytest.mark.usefixtures("folder")
def test_the_examples_of_the_page_run(eqsat_command, monkeypatch):
    monkeypatch.setattr(attempts, "speedup", lambda *_: 2.0)
    layer = tf.Module()
    layer.serve = tf.function(lambda x: dense(x, 1, 256), [tf.TensorSpec([None, 256])])
    tf.saved_model.save(layer, "model", layer.serve)
    page = (Path(__file__).parents[2] / "docs/precision.md").read_text(encoding="utf-8")
    for code in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(code, {})
    [line] = re.findall(r"(?m)^eqsat (.*)", page)
    status, out, _ = eqsat_command(*line.split())
    assert status == 0 and "Precision" in out and Path("quantized").exists()


@pytest.mark.usefixtures("folder")
def test_a_batch_is_done_again_when_a_request_changes():
    from tests.batch.test_task import outcome

    settings = {"precision": "int8", "calibration": "requests", **VNNI}
    first = outcome("model.pb", **settings)
    assert first.report["precision"]["error"] > 0
    assert outcome("model.pb", **settings).status == "skipped"
    np.savez("requests/0.npz", **requests(1, seed=5)[0])
    assert outcome("model.pb", **settings).status == "optimized"


def test_spare_channels_mind_forbidden_ops():
    graph = graph_of(lambda: tf.nn.l2_normalize(x_of(None, 256) @ weights(1, 256, 1024), 1))
    given = requests()
    for request in given:
        request["x"][0, :3] = 90
    assert ops(int8(graph, given, max_error=0.025).graph_def)["GatherV2"] == 1
    result = int8(graph, given, max_error=0.025, forbid_ops=["GatherV2"])
    assert not ops(result.graph_def)["GatherV2"]


def test_a_signature_without_the_lookup_shares_the_copy_of_a_tied_table(tmp_path):
    model = tf.Module()
    model.table = tf.Variable(weights(1, 1024, 256))

    @tf.function(input_signature=[tf.TensorSpec([None, 256], name="x")])
    def head(x):
        return tf.matmul(x, model.table, transpose_b=True)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "ids")])
    def whole(ids):
        return head(tf.tanh(9 * tf.gather(model.table, ids)))

    tf.saved_model.save(model, source := tmp_path / "source", {"head": head, "whole": whole})
    ids = np.random.default_rng(0).integers(0, 1024, (12, 64), np.int32)
    given = [{"x": x["x"] / 4, "ids": own} for x, own in zip(requests(), ids, strict=True)]
    settings = {"precision": "int8", "calibration": given, "max_error": 0.2, "objective": "size"}
    eqsat.optimize_file(source, tmp_path / "out", cpu_features=["avx512_vnni"], **settings)
    assert stored_bytes(tmp_path / "out") < 0.4 * stored_bytes(source)


def test_a_table_that_breaks_the_budget_leaves_it_to_the_layers():
    table = weights(1, 5000, 16) * 20
    table[:, 0] = np.exp(7.5 * table[:, 0])

    def nodes():
        rows = tf.gather(table, v1.placeholder(tf.int32, [None], "x"))
        rows = tf.concat([tf.math.log(rows[:, :1] + 1e-6), rows[:, 1:]], 1)
        tf.identity(dense(tf.nn.relu(dense(rows, 2, 64)), 3, 4), "y")

    ids = np.random.default_rng(0).integers(0, 5000, (12, 64), np.int32)
    settings = {"objective": "size", "max_error": 0.03}
    found = int8(build(nodes), [{"x": x} for x in ids], **settings).report.precision
    assert [part.kind for part in found.lowered] == ["dense", "dense"]


def test_a_plan_that_fails_as_served_is_not_built_again(monkeypatch):
    plans, finisher, scores = [], attempts.Finisher, [Score(0.055, 0.055), Score(0.01, 0.01)]
    monkeypatch.setattr(attempts, "Finisher", lambda *x: plans.append(x[0]) or finisher(*x))
    monkeypatch.setattr(attempts, "served_score", lambda *_: scores.pop(0))
    found = int8(perceptron()).report.precision
    assert len(plans) == 2 and plans[0] != plans[1]
    assert len(found.lowered) == 3


@pytest.mark.parametrize("objective", ["latency", "size"])
def test_an_einsum_with_weights_is_a_layer_at_any_length(objective):
    def nodes():
        x = v1.placeholder(tf.float32, [None, None, 256], "x")
        heads = tf.tanh(tf.einsum("btd,dhk->bthk", x, weights(1, 256, 4, 64) * 2))
        tf.identity(tf.einsum("bthk,hkd->btd", heads, weights(2, 4, 64, 256)), "y")

    result = int8(graph := build(nodes), requests(shape=(2, 32, 256)), objective=objective)
    [fresh] = requests(1, (3, 7, 256), seed=9)
    assert len(result.report.precision.lowered) == 2
    assert error(run_served(graph, **fresh), run_served(result.graph_def, **fresh)) < 0.05


def test_an_einsum_that_writes_a_diagonal_stays():
    def nodes():
        x = v1.placeholder(tf.float32, [None, 256], "x")
        tf.raw_ops.Einsum(inputs=[x, weights(1, 256, 8)], equation="bd,dk->bbk", name="y")

    [part] = int8(build(nodes), objective="size").report.precision.parts
    assert part.reason == "this Einsum has no lower form"


def test_the_cost_of_an_einsum_is_that_of_float32():
    def nodes():
        x = v1.placeholder(tf.float32, [None, None, 4, 64], "x")
        tf.identity(tf.einsum("bthd,hdk->bthk", x, weights(1, 4, 64, 64)), "y")

    result = int8(graph := build(nodes), requests(shape=(2, 8, 4, 64)), max_error=1e-6)
    plain = eqsat.optimize(graph, **VNNI)
    assert (result.graph_def, result.report.cost) == (plain.graph_def, plain.report.cost)


def test_the_form_of_a_sparse_product_minds_forbidden_ops():
    def nodes():
        places = v1.placeholder(tf.int64, [None, 2], "x")
        ids = tf.SparseTensor(places, tf.ones(tf.shape(places)[:1]), [200, 200])
        tf.identity(tf.sparse.sparse_dense_matmul(ids, weights(1, 200, 16)), "y")

    given = [{"x": x} for x in np.random.default_rng(0).integers(0, 200, (12, 64, 2))]
    result = int8(build(nodes), given, objective="size", forbid_ops=["Transpose"])
    assert "forbidden" in result.report.precision.declined and not result.report.forbidden_left


def test_a_transposed_convolution_and_a_table_of_pairs_are_listed():
    def nodes():
        x = v1.placeholder(tf.float32, [1, 8, 8, 16], "x")
        tf.nn.conv2d_transpose(x, weights(1, 3, 3, 16, 16), [1, 16, 16, 16], 2, name="y")
        tf.gather_nd(weights(2, 40, 40, 8), tf.cast(x[0, 0, :, :2] ** 2, tf.int32), name="z")

    parts = int8(build(nodes), requests(shape=(1, 8, 8, 16))).report.precision.parts
    assert {(part.kind, part.reason) for part in parts} == {
        ("convolution", "this Conv2DBackpropInput has no lower form"),
        ("table", "this GatherNd has no lower form"),
    }
