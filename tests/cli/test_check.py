import json

import numpy as np
import pytest
import tensorflow as tf

from tests.checking.graphs import graph

MODELS = {
    "root": lambda x: tf.sqrt(x * x),
    "abs": tf.abs,
    "copied": lambda x: tf.identity(tf.abs(x)),
    "chosen": lambda x: tf.where(x < 0, -x, x + 0.0 * tf.tanh(x)),
    "relu": tf.nn.relu,
    "nan": lambda x: x * np.nan,
    "other_nan": lambda x: tf.cos(x) + np.nan,
}


@pytest.fixture
def check(eqsat_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, body in MODELS.items():
        (tmp_path / f"{name}.pb").write_bytes(graph(body, x=[None, 4]).SerializeToString())
    return lambda line: eqsat_command("check", *line.split())


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("abs.pb copied.pb --require proved", 0, "proved"),
        ("abs.pb chosen.pb", 0, "proof: solver"),
        ("abs.pb root.pb", 0, "tested"),
        ("abs.pb root.pb --require proved", 3, "but not proved"),
        ("abs.pb relu.pb", 1, "different"),
        ("abs.pb relu.pb --range x=0,9", 0, "in range"),
        ("nan.pb other_nan.pb", 3, "unknown"),
    ],
)
def test_the_exit_status_tells_the_verdict(check, line, status, text):
    code, output, _ = check(line)
    assert code == status
    assert text in output


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("abs.pb", "give either"),
        ("abs.pb missing.pb", "missing.pb"),
        ("abs.pb relu.pb --outputs yy", "did you mean 'y'"),
        ("abs.pb relu.pb --range x=1", "NAME=LOW,HIGH"),
        ("abs.pb relu.pb --counterexample abs.pb", "must end in .json, .jsonl or .npz"),
        ("abs.pb relu.pb --counterexample abs.pb/in.npz", "abs.pb"),
        ("nan.pb --save-reference nan.npz", "NaN on every input"),
    ],
)
def test_bad_input_gets_one_line(check, line, cause):
    code, _, errors = check(line)
    assert (code, len(errors.strip().splitlines())) == (2, 1)
    assert cause in errors


def test_a_counterexample_is_saved_and_can_be_fed_again(check):
    _, output, _ = check("abs.pb relu.pb --json --counterexample in.npz")
    verdict = json.loads(output)
    assert (verdict["version"], verdict["status"], verdict["output"]) == (1, "different", "y")
    assert -np.load("in.npz")["x"].min() == verdict["max_error"]
    assert check("abs.pb relu.pb --range x=0,9 --example-inputs in.npz")[0] == 1


def test_a_reference_stands_in_for_the_first_model(check):
    assert check("abs.pb --save-reference abs.npz")[0] == 0
    assert check("abs.npz copied.pb")[0] == 0
    assert check("abs.npz relu.pb")[0] == 1
    assert check("abs.npz relu.pb --counterexample abs.npz")[0] == 2
