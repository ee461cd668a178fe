import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from benchmarks.commands.ranker import ranking_model
from rewrites.language import EXACT, ROUNDING, Rewrite, Tensor, computed, op, rule
from tests.graph_making import build, ops, optimized, v1

X = {"x:0": np.array([0.5, -1, 2], np.float32)}


def wave():
    return build(lambda: tf.sin(tf.identity(v1.placeholder(tf.float32, [3], "x")), "y"))


@rule(ROUNDING)
def endless(x: Tensor) -> Rewrite:
    return op.Sin(x).to(op.Sin(op.Maximum(x, x)))


def test_the_argument_is_left_as_it_was():
    graph, example = ranking_model()
    before = graph.SerializeToString()
    result = eqsat.optimize(graph, example_inputs=example)
    assert graph.SerializeToString() == before
    assert result.report.verified
    assert result.report.sinks == ("score",)


def test_other_processes_write_the_same_bytes(tmp_path):
    source = tmp_path / "model.pb"
    source.write_bytes(ranking_model()[0].SerializeToString())
    eqsat.optimize_file(source, tmp_path / "here.pb", verify=False)
    command = [sys.executable, "-m", "eqsat", "optimize", source, "--no-verify", "-o", "there.pb"]
    path = os.pathsep.join(sys.path)
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": path}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
    assert (tmp_path / "there.pb").read_bytes() == (tmp_path / "here.pb").read_bytes()
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"node_limit": 20}, "node limit"),
        ({"round_limit": 3}, "round limit"),
        ({"time_limit": 0}, "time limit"),
    ],
)
def test_a_limit_ends_with_its_reason_and_a_valid_graph(limit, reason):
    assert optimized(wave(), ["y:0"], X, rules=[endless], **limit).report.stop_reason == reason


def test_lower_priorities_saturate_first():
    seen = []

    def noting(name, priority):
        @computed
        def note(x):
            seen.append(name)

        def watch(x: Tensor) -> Rewrite:
            return op.Sin(x).to(note(x))

        watch.__name__ = name
        return rule(EXACT, priority=priority)(watch)

    rules = [noting("late", 70), noting("early", 60)]
    optimized(wave(), ["y:0"], X, rules=rules)
    optimized(wave(), ["y:0"], X, rules=rules, priorities={"late": 55})
    assert seen == ["early", "late", "late", "early"]


def test_a_wrong_rule_is_found_and_left_out():
    @rule(EXACT)
    def small_angles(x: Tensor) -> Rewrite:
        return op.Sin(x).to(x)

    result = eqsat.optimize(wave(), rules=[small_angles])
    assert result.report.left_out == ("small_angles",)
    assert ops(result.graph_def) == {"Placeholder": 1, "Sin": 1}


def test_a_deep_chain_needs_no_recursion():
    graph = wave()
    for at in range(3 * sys.getrecursionlimit()):
        last = graph.node[-1]
        graph.node.add(name=f"n{at}", op=("Identity", "Sin")[at % 2], input=[last.name])
        graph.node[-1].attr["T"].CopyFrom(last.attr["T"])
    result = optimized(graph, [f"{graph.node[-1].name}:0"], X)
    assert "Identity" not in ops(result.graph_def)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"levle": 1}, "level"),
        ({"level": 7}, "one of 0, 1, 2, 3"),
        ({"level": "2"}, "whole number"),
        ({"disable": ["constant_foldng"]}, "constant_folding"),
        ({"outputs": ["y:3"]}, "y"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(eqsat.EqsatError, match=message):
        eqsat.optimize(wave(), **settings)
