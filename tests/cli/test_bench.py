import json

import numpy as np
import pytest
import tensorflow as tf

from tests.graph_making import build, v1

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
