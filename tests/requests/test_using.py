import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.checking.differential import record
from eqsat.checking.differential.references import read_reference
from eqsat.errors import InputError
from eqsat.files.warmup import WARMUP
from eqsat.options import Options
from eqsat.pipeline import run
from eqsat.testing import save_reference
from tests.graph_making import graph_of, save_module, v1, x_of
from tests.requests.making import BINARY, INPUTS, example, lines, of_rows, predict, records

BEYOND = of_rows(1, ids=[[1, 10]])


def warmed(model, *logs):
    shutil.copytree(model, "warm")
    records(Path("warm", WARMUP), logs)
    return "warm"


def test_verification_runs_every_request_and_the_typical_one_is_timed(ranker, eqsat_command):
    def optimized(*counts):
        day = lines("day.jsonl", *map(of_rows, counts))
        flags = ["--example-inputs", day, "--force", "--report", "report.json"]
        status, said, _ = eqsat_command("optimize", ranker, "-o", "out", *flags)
        assert status == 0
        return " ".join(said.split()), json.loads(Path("report.json").read_text())["verdict"][
            "runs"
        ]

    (_, few), (said, more) = optimized(7), optimized(1, 50, 7, 2, 9)
    assert more == few + 4
    assert "of batch 7" in said and "5 requests from day.jsonl" in said


def test_costs_take_the_typical_request():
    graph = graph_of(lambda: tf.exp(x_of(None, 1000)))

    def cost(*counts):
        requests = [{"x": np.ones((count, 1000))} for count in counts]
        return eqsat.optimize(graph, example_inputs=requests, verify=False).report.cost.before

    assert cost(1, 900, 30) == cost(30) > cost(1)


def test_the_models_own_warm_up_is_used_unless_there_are_examples(ranker):
    model = warmed(ranker, predict("", **INPUTS), predict("gone", x=[1]))
    report = eqsat.optimize_file(model, None).report
    assert report.request_notes[0] == "1 request from the model's own warm-up file"
    assert "no signature 'gone'" in report.request_notes[1]
    assert report.verdict.runs > eqsat.optimize_file(ranker, None).report.verdict.runs
    given = eqsat.optimize_file(model, None, example_inputs=INPUTS, verify=False)
    assert given.report.request_notes == ()


def test_a_bad_warm_up_file_stops_nothing(ranker):
    model = warmed(ranker, predict("", **INPUTS | {"ids": [[1, 2], [3, 10]]}))
    verdict = eqsat.optimize_file(model, None).report.verdict
    assert verdict and any("the original fails on warm/assets" in note for note in verdict.notes)
    report = eqsat.optimize_file(model, None, verify=False, input_shapes={"age": [7]}).report
    assert report.request_notes[0].startswith("the model's own warm-up file is not used: 1 passed")
    Path(model, WARMUP).write_bytes(b"damaged")
    (note,) = eqsat.optimize_file(model, None, verify=False).report.request_notes
    assert note.startswith("the model's own warm-up file is not used")


@pytest.mark.parametrize(
    ("ids", "settings", "timed"),
    [
        (4, {}, "warm-up inputs of batch 2"),
        (4, {"batch_size": 5}, "generated inputs of batch 5"),
        (10, {}, "generated inputs of batch 1"),
        (10, {"threads": 2}, "generated inputs of batch 1"),
    ],
)
def test_the_summary_names_the_inputs_that_were_timed(ranker, ids, settings, timed):
    model = warmed(ranker, predict("", **INPUTS | {"ids": [[1, 2], [3, ids]]}))
    report = run(model, None, Options(**settings), is_timed=True).report
    assert timed in report.speed.remark
    assert ("not timed" in report.request_notes[0]) == ("batch_size" in settings)


def test_a_profile_tells_if_it_is_not_of_the_warm_up(ranker, eqsat_command):
    model = warmed(ranker, predict("", **INPUTS | {"ids": [[1, 2], [3, 10]]}))
    status, _, errors = eqsat_command("profile", model, "--seconds", 0)
    assert status == 0 and "a generated request is timed" in errors


def test_a_warm_up_of_zeros_does_not_narrow_what_is_made_up():
    def tried(model):
        save_reference(model, "reference.npz")
        calls = read_reference(Path("reference.npz")).recording.calls
        return [call.probe.feeds["n"].tolist() for call in calls]

    spec = tf.TensorSpec([None], tf.int32, "n")
    model = save_module("double", {"serving_default": (lambda n: n * 2, spec)})
    assert tried(warmed(model, predict("", n=[0, 0]))) == [[0, 0], *tried(model)]


@pytest.mark.parametrize("command", ["optimize", "check", "bench"])
def test_a_request_that_the_original_fails_on_is_an_error(ranker, eqsat_command, command):
    day = lines("day.jsonl", of_rows(1), BEYOND, BEYOND)
    if command == "bench":  # It runs only the typical one.
        day = lines("day.jsonl", of_rows(3), of_rows(2, ids=[[1, 10]] * 2), of_rows(1))
    rest = ["-o", "out"] if command == "optimize" else [ranker]
    status, _, errors = eqsat_command(command, ranker, *rest, "--example-inputs", day)
    assert status == 2 and not Path("out").exists()
    assert "the original fails on day.jsonl, line 2" in " ".join(errors.split())


def test_no_reference_is_saved_of_a_request_that_fails(ranker):
    with pytest.raises(InputError, match="the original fails on request 1"):
        save_reference(ranker, "reference.npz", example_inputs=BEYOND)
    assert not Path("reference.npz").exists()


def test_an_example_that_does_not_parse_leads_to_json(ranker):
    with pytest.raises(InputError, match=r"fails on request 1: .*parse.* as JSON"):
        eqsat.optimize_file(ranker, None, example_inputs={"examples": [example(1)[:-1]]})


def test_a_model_without_its_weights_does_not_blame_the_request():
    graph = graph_of(lambda: x_of(2) * v1.get_variable("w", [2], use_resource=True))
    found = eqsat.optimize(graph, outputs="y", example_inputs={"x": [1, 2]}, freeze=False)
    assert found.report.verdict.reason.endswith("supply a checkpoint")


def test_requests_are_run_only_while_their_answers_have_room(monkeypatch):
    monkeypatch.setattr(record, "MOST_BYTES", 8000)
    graph, requests = graph_of(lambda: -x_of(1000)), [{"x": np.full(1000, n)} for n in range(5)]
    verdict = eqsat.optimize(graph, example_inputs=requests).report.verdict
    assert verdict and verdict.notes[0].startswith("only 2 of 5 requests were run")


@pytest.mark.parametrize("name", ["found.npz", "found.json"])
def test_a_counterexample_with_trailing_zeros_replays(eqsat_command, name):
    def length(surplus):
        digest = tf.strings.to_hash_bucket_fast(word := x_of(None, dtype=tf.string), 2**40)
        is_hit = tf.equal(digest, int(HASH))
        return tf.strings.length(word) + surplus * tf.cast(is_hit, tf.int32)

    HASH = tf.strings.to_hash_bucket_fast(BINARY, 2**40)
    for file, surplus in (("a.pb", 0), ("b.pb", 1)):
        Path(file).write_bytes(graph_of(lambda: length(surplus)).SerializeToString())  # noqa: B023
    eqsat.check_equivalence("a.pb", "b.pb", example_inputs={"x": [BINARY]}).counterexample.save(
        name
    )
    status, said, _ = eqsat_command("check", "a.pb", "b.pb", "--example-inputs", name)
    assert status == 1 and "\\x00\\x00" in said


def test_the_calls_before_a_counterexample_replay_in_their_order():
    def counter(name, limit):
        total = tf.Variable(0.0)
        add = lambda x: total.assign_add(tf.reduce_sum(x)) * 0  # noqa: E731
        get = lambda at: tf.cast(tf.equal(total * at, limit), tf.float32)  # noqa: E731
        specs = tf.TensorSpec([None], name="x"), tf.TensorSpec([], name="at")
        return save_module(name, {"write": (add, specs[0]), "get": (get, specs[1])}, total=total)

    a, b = counter("a", 1234.5), counter("b", 1e9)
    calls = [{"x": [1000.0]}, {"x": [200.0, 30.0, 4.5]}, {"at": 1.0}]
    eqsat.check_equivalence(a, b, example_inputs=calls).counterexample.save("found.jsonl")
    found = eqsat.check_equivalence(a, b, example_inputs="found.jsonl").counterexample
    assert [call.signature for call in (*found.earlier, found)] == ["write", "write", "get"]


def test_calibration_defaults_to_the_example_inputs():
    weights = np.random.default_rng(0).normal(size=(256, 256)).astype("float32")
    graph = graph_of(lambda: x_of(None, 256) @ weights)
    batches = np.random.default_rng(1).normal(size=(10, 16, 256))
    day = lines("day.jsonl", *({"instances": batch.tolist()} for batch in batches))
    settings = {"precision": "int8", "cpu_features": "avx512_vnni", "example_inputs": day}
    alone, both = (eqsat.optimize(graph, **settings, calibration=given) for given in (None, day))
    assert alone.report.precision.held_out == 5
    assert alone.graph_def == both.graph_def


def test_a_batch_follows_the_files_of_a_manifests_requests(ranker, eqsat_command):
    lines("day/a.jsonl", of_rows(1))
    model = {"model": str(ranker), "example_inputs": "day/*.jsonl", "verify": False}
    lines("models.json", {"models": [model]})

    def is_skipped():
        assert eqsat_command("batch", "models.json", "-o", "out", "--report", "r.json")[0] == 0
        return json.loads(Path("r.json").read_text())["models"][0]["status"] == "skipped"

    assert [is_skipped(), is_skipped()] == [False, True]
    lines("day/b.jsonl", of_rows(2))
    assert not is_skipped()
