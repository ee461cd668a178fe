"""Models under the default runtime, with oneDNN and without."""

import json
import os
import signal

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.checking.equivalence import check_equivalence, save_reference
from eqsat.running import workers
from tests.checking.graphs import graph, run_both, tower, v1, weights

ROWS = [None, 3, 8]


def deep(x, fused=True):
    """oneDNN's LeakyRelu is no maximum for a slope above 1. A sum hides the pattern."""
    hidden = tf.sin(x)
    steep = hidden * 1.5 if fused else hidden + hidden * 0.5
    return tf.tanh(tf.sin(tf.maximum(hidden, steep, name="act")) * 3)


@pytest.fixture(scope="module")
def misserved():
    return graph(deep, x=ROWS)


@pytest.fixture(scope="module")
def sound():
    return graph(lambda x: deep(x, fused=False), x=ROWS)


def test_the_verdict_says_what_was_compared():
    a = graph(tower, x=[None, 8])
    verdict = run_both(a, a)
    assert verdict.reason.endswith("of them as served with oneDNN on and off")
    assert int(verdict.reason.split()[9]) > 50
    assert verdict.misserved == ()


def test_a_result_that_only_the_runtime_gets_wrong_is_different(misserved, sound):
    verdict = check_equivalence(sound, misserved)
    assert verdict.status == "different"
    assert verdict.reason.startswith("as served with oneDNN on, output 'y'")


def test_a_misserved_original_may_be_kept_or_mended(misserved, sound):
    for result in (misserved, sound):
        verdict = check_equivalence(misserved, result)
        (finding,) = verdict.misserved
        assert verdict
        assert (finding.node, finding.onednn, finding.outputs) == ("act", (True,), ("y",))
        assert "(false_leaky_relu: " in finding.cause


def test_a_check_puts_no_shield_into_the_graph_that_it_is_given():
    given = graph(deep, x=ROWS)
    before = given.SerializeToString(deterministic=True)
    check_equivalence(given, given)
    assert given.SerializeToString(deterministic=True) == before


def test_a_reference_knows_how_its_model_is_served(misserved, sound, tmp_path):
    save_reference(misserved, tmp_path / "misserved.npz")
    save_reference(sound, tmp_path / "sound.npz")
    for result in (misserved, sound):
        verdict = check_equivalence(tmp_path / "misserved.npz", result)
        assert (verdict.status, verdict.misserved[0].node) == ("tested", "act")
    assert check_equivalence(tmp_path / "sound.npz", misserved).reason.startswith("as served")


def test_a_reference_of_the_first_release_opens(sound, tmp_path):
    path = tmp_path / "old.npz"
    save_reference(sound, path)
    arrays = dict(np.load(path))
    index = json.loads(arrays["index"].item())
    del index["notes"], index["misserved"]
    for call in index["calls"]:
        del call["served"]
    np.savez(path, **{**arrays, "index": json.dumps(index).encode()})
    assert check_equivalence(path, sound).status == "tested"


def test_every_report_tells_of_a_misserved_original(misserved, eqsat_command, tmp_path):
    source, target = tmp_path / "in.pb", tmp_path / "out.pb"
    source.write_bytes(misserved.SerializeToString())
    for report in ("report.json", "report.html"):
        flags = "-o", target, "--force", "--report", tmp_path / report
        status, printed, _ = eqsat_command("optimize", source, *flags)
        assert status == 0 and "Misserved" in printed and "LeakyRelu" in printed
    assert json.loads((tmp_path / "report.json").read_text())["misserved"][0]["node"] == "act"
    assert "LeakyRelu" in (tmp_path / "report.html").read_text()
    status, printed, _ = eqsat_command("check", source, source)
    assert status == 0 and "misserved: with oneDNN on" in printed


def test_an_original_that_fails_only_as_served_is_named():
    def body(x):
        def layer(seed):
            product = tf.transpose(x) @ weights(3, 4, seed=seed)
            return tf.nn.relu(product + weights(1, 4, seed=seed), name="act")

        return tf.stack([layer(0), layer(1)])

    a = graph(body, x=[3, 5])
    verdict = run_both(a, a)
    (finding,) = verdict.misserved
    assert verdict.reason.endswith("as served with oneDNN off")
    assert finding.node.startswith("act") and "bias must be 1-dimensional" in finding.problem


def test_rounding_by_the_runtime_is_no_fault():
    def body(x):
        return tf.floor(tf.cast(x, tf.float32) / 41), tf.floor(tower(tf.cast(x, tf.float32)) * 1e6)

    a = graph(lambda x: tf.stack(body(x)), x=(tf.int32, [None, 8]))
    verdict = run_both(a, a)
    assert (verdict.status, verdict.misserved) == ("tested", ())


def crashing(monkeypatch, *, served):
    """A graph with a node named "fatal" ends its worker as soon as it runs."""
    ask, doomed = workers.Remote._ask, set()

    def asking(runtime, method, *arguments):
        if method == "open" and b"fatal" in arguments[0]:
            is_served = not arguments[1].graph_options.rewrite_options.disable_meta_optimizer
            if is_served == served and runtime.uses_onednn():
                doomed.add(runtime)
        if method == "run" and runtime in doomed:
            os.kill(runtime.process.pid, signal.SIGSEGV)
        return ask(runtime, method, *arguments)

    monkeypatch.setattr(workers.Remote, "_ask", asking)
    return graph(tf.sin, x=[2]), graph(lambda x: tf.sin(x, name="fatal"), x=[2])


def test_a_result_that_crashes_as_served_is_different(monkeypatch):
    a, b = crashing(monkeypatch, served=True)
    verdict = run_both(a, b)
    assert verdict.status == "different"
    assert "the process crashed (Segmentation fault)" in verdict.reason
    assert run_both(a, a).status == "tested"


def test_an_original_that_crashes_as_written_shows_nothing(monkeypatch):
    sound, fatal = crashing(monkeypatch, served=False)
    verdict = run_both(fatal, sound)
    assert verdict.status == "unknown" and "the process crashed" in verdict.reason


def test_a_model_that_calls_python_is_served_in_this_process():
    with tf.Graph().as_default() as owner:  # The function lives as long as its graph.
        tf.numpy_function(np.sin, [v1.placeholder(tf.float32, [2], "x")], tf.float32, name="y")
    a = owner.as_graph_def()
    verdict = run_both(a, a, allow_outside=True)
    assert verdict.status == "tested"
    assert verdict.notes[0].startswith("not served with oneDNN")


def test_verifying_changes_neither_the_input_nor_the_result():
    a = graph(tower, x=[None, 8])
    for node in a.node:
        if node.op == "MatMul":
            del node.attr["grad_a"], node.attr["transpose_a"]
    before = a.SerializeToString(deterministic=True)
    verified, unverified = (eqsat.optimize(a, verify=flag).graph_def for flag in (True, False))
    assert a.SerializeToString(deterministic=True) == before
    assert verified == unverified


def test_a_stray_constant_of_a_reference_may_come_to_be_read(tmp_path):
    def body(x, is_read):
        stray = tf.constant(2.0, name="stray")
        return x * (stray if is_read else 2.0)

    a, b = (graph(lambda x, r=is_read: body(x, r), x=[2]) for is_read in (False, True))
    save_reference(a, tmp_path / "a.npz")
    assert check_equivalence(tmp_path / "a.npz", b).status == "tested"
