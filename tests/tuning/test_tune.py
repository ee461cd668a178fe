"""The choices of tuning, with the clock's verdicts dictated."""

import json
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.costs import Kernel, Operand
from eqsat.reports.latency import Latency
from eqsat.running.race import Race
from eqsat.tfapi.runtime import Runtime
from eqsat.tuning import bench, kernels
from rewrites.language import EXACT, DType, Tensor, op, rule
from tests.graph_making import build, ops, optimized, v1
from tests.rewrites.runtime.serving import run as served

FEEDS = {"x:0": np.linspace(-1, 1, 4096, dtype="float32")}


@rule(EXACT)
def abs_as_maximum(x: Tensor):
    return op.Abs(x).to(op.Maximum(x, -x))


@rule(EXACT, tuned_only=True)
def drop_second_floor(x: Tensor):
    return op.Floor(op.Floor(x)).to(op.Floor(x))


def model():
    x = v1.placeholder("float32", [4096], "x")
    tf.abs(tf.floor(tf.floor(x)), name="y")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """One on which Abs is very slow, and a model reads `gain` if it does without."""
    state = SimpleNamespace(measured=[], gain=1.5, profile=tmp_path / "profile.json")

    def measure(chain, threads):
        state.measured.append(chain[0].op)
        return 500.0 if chain[0].op == "Abs" else 2.0

    def time_models(original, models, options, race):
        bench.time_models(original, models, options, Race(0, heats=1))
        graphs = [model.graph for model in models]
        ratios = [1.0 if ops(graph)["Abs"] else state.gain for graph in graphs]
        return [Latency(r, 1, r, r - 0.05, r + 0.05, 1, 1, 1) for r in ratios], []

    monkeypatch.setattr("eqsat.tuning.profiling.time_of", measure)
    monkeypatch.setattr("eqsat.tuning.profiling.this_cpu", lambda: ("Test CPU", frozenset()))
    monkeypatch.setattr("eqsat.tuning.profiling.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr("eqsat.tuning.tune.time_models", time_models)
    return state


def tuned(**settings):
    rules = {"rules": [abs_as_maximum, drop_second_floor], "only": [abs_as_maximum.name]}
    return optimized(build(model), ["y"], FEEDS, **({"tune": True} | rules | settings))


def test_measured_costs_overrule_the_fitted_ones(machine):
    assert ops(tuned(tune=False).graph_def)["Abs"] == 1
    result = tuned()
    assert ops(result.graph_def)["Abs"] == 0
    assert result.report.latency.ratio == 1.5
    assert result.report.tuning.measured == result.report.tuning.kernels == 4


def test_the_original_stays_unless_the_gain_exceeds_the_noise(machine):
    machine.gain = 1.04
    result = tuned()
    assert result.graph_def == build(model)
    assert result.report.tuning.kept_original
    assert result.report.latency is None
    assert ops(tuned(forbid_ops="Abs").graph_def)["Abs"] == 0


def test_what_is_kept_as_the_original_still_has_its_pins(machine):
    def scaled():
        x, scale = v1.placeholder("float32", [4], "x"), v1.placeholder("float32", [], "scale")
        tf.abs(x * scale, name="y")

    result = eqsat.optimize(build(scaled), tune=True, pin={"scale": 2.0})
    assert result.report.tuning.kept_original
    assert result.report.verified
    assert ops(result.graph_def)["Placeholder"] == 1


def test_what_is_kept_as_the_original_computes_what_its_graph_says(machine):
    graph = build(lambda: tf.abs(tf.floor(v1.placeholder("float32", [1], "x") / 41.0), name="y"))
    result = eqsat.optimize(graph, tune=True, verify=False)
    assert result.report.tuning.kept_original
    assert served(result.graph_def.SerializeToString(), {"x:0": [41]}, ["y:0"], False)[0] == 1


def test_a_second_run_measures_nothing_again(machine):
    first = tuned().graph_def
    machine.measured.clear()
    assert tuned().graph_def == first
    assert not machine.measured


def test_a_profile_serves_another_machine_but_is_not_mixed_with_it(machine):
    tuned(profile=machine.profile)
    stored = machine.profile.read_text()
    assert ops(tuned(tune=False, profile=machine.profile, threads=4).graph_def)["Abs"] == 0
    with pytest.raises(eqsat.EqsatError, match=r"measured with Test CPU.*threads 1.*threads 4"):
        tuned(profile=machine.profile, threads=4)
    assert machine.profile.read_text() == stored


@pytest.mark.parametrize("change", [{"version": 2}, {"microseconds": {"Abs": -1}}, {"machine": 0}])
def test_a_profile_that_cannot_serve_is_named(machine, change):
    tuned(profile=machine.profile)
    machine.profile.write_text(json.dumps(json.loads(machine.profile.read_text()) | change))
    with pytest.raises(eqsat.EqsatError, match=f"profile.json: not a profile.*{min(change)}"):
        tuned(profile=machine.profile)


def test_no_budget_measures_no_kernel(machine):
    assert tuned(tune_budget=0).report.tuning.measured == 0
    assert not machine.measured


def test_rules_for_tuning_run_only_then(machine):
    both = [abs_as_maximum.name, drop_second_floor.name]
    assert ops(tuned(tune=False, only=both).graph_def)["Floor"] == 2
    assert ops(tuned(only=both).graph_def)["Floor"] == 1


def test_a_model_that_cannot_run_gets_the_untuned_result(machine):
    graph = build(model)
    graph.node.add(name="z", op="NotRegistered", input=["y"])
    tuning = eqsat.optimize(graph, tune=True).report.tuning
    assert "unregistered op NotRegistered" in tuning.outcome
    assert not tuning.kept_original


def test_only_latency_can_be_tuned(machine):
    with pytest.raises(eqsat.EqsatError, match="measures latency"):
        tuned(objective="size")


def test_a_kernel_that_does_not_run_as_in_the_model_has_no_time(monkeypatch):
    def product(k=3, n=4):
        x, y, out = (Operand(DType("float32"), s, False, None) for s in ((2, 3), (k, 4), (2, n)))
        flags = dict.fromkeys(("transpose_a", "transpose_b", "grad_a", "grad_b"), False)
        return [Kernel("MatMul", {"T": x.dtype, **flags}, (x, y), (out,), "")]

    times = cycle([65e-6, 1e-6])
    monkeypatch.setattr(Runtime, "timed", lambda *_: SimpleNamespace(least=next(times)))
    assert kernels.time_of(product()) == pytest.approx(64 / kernels.MOST_COPIES)
    assert kernels.time_of(product(k=5)) is None
    assert kernels.time_of(product(n=5)) is None
