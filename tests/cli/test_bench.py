import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from eqsat.files.warmup import WARMUP
from eqsat.resources import cores
from eqsat.tuning import throughput
from tests.graph_making import build, save_module, v1
from tests.requests.making import lines, predict, records

QUICK = ("--sessions", 2, "--seconds", 0)


def written(path, function, name="x"):
    graph = build(lambda: tf.identity(function(v1.placeholder("float32", [None, 4], name)), "y"))
    path.write_bytes(graph.SerializeToString())
    return path


def test_two_graphs_get_a_ratio_its_spread_and_first_calls(eqsat_command, tmp_path):
    a, b = written(tmp_path / "a.pb", tf.exp), written(tmp_path / "[b].pb", tf.abs)
    status, output, _ = eqsat_command("bench", a, b, *QUICK, "--threads", 2)
    assert status == 0
    assert all(heading in output for heading in ("first call", "load time", "memory"))
    assert "over 2 sessions, 2 threads" in output


def test_a_saved_model_is_timed_against_a_graph(eqsat_command, tmp_path):
    module = tf.Module()
    module.scale = tf.Variable(2.0)
    serve = tf.function(lambda x: x * module.scale, input_signature=[tf.TensorSpec([None, 4])])
    tf.saved_model.save(module, tmp_path / "saved", signatures=serve)
    graph = written(tmp_path / "b.pb", lambda x: x * 2)
    status, output, _ = eqsat_command("bench", tmp_path / "saved", graph, *QUICK, "--json")
    figures = json.loads(output)
    assert (status, figures["version"]) == (0, 1)
    assert 0 < figures["low"] <= figures["ratio"] <= figures["high"]


def test_loading_is_weighed_by_bench_and_by_verification(eqsat_command, tmp_path):
    table, index = tf.Variable(tf.range(4e6)), tf.TensorSpec([None], tf.int32, "i")
    serve = tf.function(lambda i: tf.gather(table, i), input_signature=[index])
    a, b, report = tmp_path / "a", tmp_path / "b", tmp_path / "report.json"
    module = tf.Module()
    module.table = table
    tf.saved_model.save(module, a, signatures=serve)
    summary = eqsat_command("optimize", a, "-o", b, "--weights", "constants", "--report", report)[1]
    assert "Memory" in summary and "Load time" in summary
    for text in (report.read_text(), eqsat_command("bench", a, b, *QUICK, "--json")[1]):
        found = json.loads(text)["footprint"]
        assert 8e6 < found["memory_before"] < found["memory_after"]
        assert found["load_before"] > 0 and found["load_after"] > 0


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (lambda x: x + v1.placeholder("float32", [], "extra"), "needs the input 'extra'"),
        (lambda x: tf.reshape(x, [8]), "does not run"),
        (lambda x: tf.io.read_file("absent"), "touches the outside"),
    ],
)
def test_models_that_cannot_be_timed_get_one_line(eqsat_command, tmp_path, second, cause):
    a, b = written(tmp_path / "a.pb", tf.exp), written(tmp_path / "b.pb", second)
    np.savez(tmp_path / "request.npz", x=np.ones((3, 4)))
    status, _, errors = eqsat_command("bench", a, b, "--example-inputs", tmp_path / "request.npz")
    assert status == 2
    assert cause in errors
    assert errors.count("\n") == 1


@pytest.fixture
def vocabulary(tmp_path, monkeypatch):
    """A SavedModel with a variable and a table from an asset, which fails on unknown words."""
    monkeypatch.chdir(tmp_path)
    Path("words.txt").write_text("a\nb\n")
    columns = tf.string, tf.lookup.TextFileIndex.WHOLE_LINE, tf.int64
    words = tf.lookup.TextFileInitializer(
        "words.txt", *columns, tf.lookup.TextFileIndex.LINE_NUMBER
    )
    table, rows = tf.lookup.StaticHashTable(words, 9), tf.Variable([1.0, 2.0])
    serve = lambda word: tf.gather(rows, table[word]), tf.TensorSpec([None], tf.string, "word")
    save_module("saved", {"serving_default": serve}, table=table, rows=rows)
    Path("words.txt").unlink()
    return "saved"


def test_clients_get_rates_and_percentiles_on_all_examples(eqsat_command, vocabulary, monkeypatch):
    monkeypatch.setattr(throughput, "FOR_A_TAIL", 10)
    day = lines("day.jsonl", *({"instances": [*words]} for words in ("a", "ab", "bba")))
    flags = "--example-inputs", day, "--clients", 3, "--json"
    status, output, _ = eqsat_command("bench", vocabulary, vocabulary, *QUICK, *flags)
    found = json.loads(output)
    assert (status, found["version"], found["examples"], found["clients"]) == (0, 1, 3, 3)
    assert found["threads"] == len(cores()) and found["low"] <= found["ratio"] <= found["high"]
    for service in (found["before"], found["after"]):
        assert 0 < service["p50"] <= service["p99"] and service["requests_per_second"] > 0


def test_a_request_that_fails_under_load_is_named(eqsat_command, vocabulary):
    day = lines("day.jsonl", *({"instances": [*words]} for words in ("a", "ab", "abc")))
    flags = "--example-inputs", day, "--clients", 2
    status, _, errors = eqsat_command("bench", vocabulary, vocabulary, *flags)
    assert status == 2 and errors.count("\n") == 1
    assert "saved does not run as served: day.jsonl, line 3: indices[2] = 9 is not in" in errors


def test_too_few_requests_give_no_tail_and_a_bad_warm_up_request_stops_nothing(
    eqsat_command, vocabulary, monkeypatch
):
    monkeypatch.setattr(throughput, "FOR_A_TAIL", 10**12)
    records(Path(vocabulary, WARMUP), [predict("", word=[word]) for word in "abc"])
    flags = "--clients", 2, "--threads", 1
    status, output, _ = eqsat_command("bench", vocabulary, vocabulary, *QUICK, *flags)
    assert (status, output.count("n/a")) == (0, 2)
    for words in ("requests/s", "1 thread)", "2 clients", "from 2 examples", "use --seconds"):
        assert words in output


def test_a_meta_graph_is_initialized_for_its_clients(eqsat_command, tmp_path):
    with tf.Graph().as_default():
        scale = v1.get_variable("scale", initializer=2.0)
        tf.multiply(v1.placeholder("float32", [None, 4], "x"), scale, "y")
        v1.train.export_meta_graph(str(tmp_path / "model.meta"))
    models = [tmp_path / "model.meta"] * 2
    status, output, _ = eqsat_command("bench", *models, *QUICK, "--outputs", "y", "--clients", 1)
    assert status == 0 and "from one generated request" in output


@pytest.mark.parametrize("flag", [("--clients", 0), ("--clients", 10000), ("--seconds", "inf")])
def test_an_impossible_load_is_refused(eqsat_command, tmp_path, flag):
    model = written(tmp_path / "a.pb", tf.exp)
    status, _, errors = eqsat_command("bench", model, model, "--clients", 2, *flag)
    assert status == 2 and flag[0] in errors
