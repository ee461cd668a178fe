"""Whether a result is worth deploying, and on what. The timings are given."""

from dataclasses import replace
from pathlib import Path

import pytest
import tensorflow as tf

import eqsat
from eqsat.batch.outcomes import BatchReport, Outcome
from eqsat.cli.batch_summary import print_batch
from eqsat.cli.summary import print_summary
from eqsat.costs import Machine
from eqsat.files import Model
from eqsat.ops.history import least_release
from eqsat.options import Options
from eqsat.reports.data import report_data
from eqsat.reports.deciding import with_decision
from eqsat.reports.latency import Latency, Timing
from eqsat.reports.needs import needs_of
from eqsat.reports.page import page_html
from eqsat.running.footprint import Footprint
from eqsat.shields.mended import CHANGE
from tests.graph_making import build, v1
from tests.reports.models import blocks


def graph_of(function, dtype="float32"):
    return build(lambda: function(v1.placeholder(dtype, [4, 4], "x")))


def timing(ratio, spread=0.01, **more):
    low, high = ratio - spread, ratio + spread
    return Timing(Latency(ratio, 1, ratio, low, high, 0, 0, 1, **more), "here")


def memory(before, after):
    return Footprint(1, 1, before * 10**6, after * 10**6)


@pytest.fixture(scope="module")
def decided():
    model = Model(blocks())
    report = eqsat.optimize(model.graph, verify=False).report

    def decide(options=None, result=model, **changes):
        options = Options(**options or {})
        changed = replace(report, **changes)
        return with_decision(changed, model, result, options, Machine.of(options))

    return decide


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"timing": timing(1.01)}, "within the noise"),
        ({"timing": timing(1.04, 0.1)}, "within the noise"),
        ({"timing": timing(1), "notes": (f"{CHANGE} may change",)}, "unless you need"),
        ({"timing": timing(0.9, 0, is_single=True)}, "within the noise"),
        ({"timing": timing(0.9)}, "slower"),
        ({"timing": timing(1.1), "footprint": memory(100, 195)}, "195.0 MB for 10% more"),
    ],
)
def test_what_is_not_worth_it(decided, changes, reason):
    worth = decided(**changes).worth
    assert not worth.has_merit and reason in worth.reason


@pytest.mark.parametrize(
    "changes",
    [
        {"timing": Timing(None, "an estimate")},
        {"timing": timing(1.05)},
        {"timing": timing(1.12, 0.2)},
        {"timing": timing(1.1, 0, is_single=True)},
        {"timing": timing(1.5), "footprint": memory(100, 200)},
        {"timing": timing(1.1), "footprint": memory(1, 3)},
        {"timing": timing(1), "options": {"objective": "size"}},
        {"timing": timing(1), "options": {"target": "tflite"}},
    ],
)
def test_what_is_not_advised_against(decided, changes):
    assert decided(**changes).worth is None


@pytest.mark.parametrize(
    ("changes", "merit"),
    [
        ({"notes": (f"{CHANGE} will change",)}, "mends answers"),
        ({"footprint": memory(200, 50)}, "halves the memory"),
        ({"options": {"forbid_ops": ("Neg",)}}, "forbidden ops"),
    ],
)
def test_another_worth_is_named(decided, changes, merit):
    worth = decided(timing=timing(1), **changes).worth
    assert worth.has_merit and merit in worth.reason


@pytest.mark.parametrize("inputs", ["generated", "warm-up", "example"])
@pytest.mark.parametrize("ratio", [1, 1.1])
def test_a_verdict_on_other_inputs_than_the_users_says_so(decided, inputs, ratio):
    timed = replace(timing(ratio), inputs=inputs)
    reason = decided(timing=timed, footprint=memory(100, 200)).worth.reason
    assert (f"holds for {inputs} inputs" in reason) == (inputs != "example")


def test_every_form_of_report_tells(decided, capsys):
    compiled = graph_of(tf.function(tf.sin, jit_compile=True, autograph=False))
    report = decided(timing=timing(1), result=Model(compiled))
    data = report_data(report)
    assert not data["worth"]["has_merit"]
    assert [need["kind"] for need in data["needs"]] == ["tensorflow", "xla", "cpu"]
    batch = BatchReport(Path("out"), (Outcome("m", Path("m"), "optimized", report=data),), 1)
    print_summary(report)
    for text in (capsys.readouterr().out, page_html(data), page_html(batch.to_dict())):
        assert "NOT WORTH IT" in text and "--xla_cpu_compilation_enabled" in text
    print_batch(batch)
    assert "Not worth deploying: m" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "targets"),
    [
        ({}, ["tflite", "onnx"]),
        ({"target": "onnx"}, ["onnx"]),
        ({"target": "cpu"}, []),
        ({"precision": "int8"}, []),
    ],
)
def test_no_target_is_advised_against_the_flags(decided, options, targets):
    report = decided(options, Model(graph_of(tf.bitwise.invert, "int32")))
    assert [*report.lacking_ops] == targets
    assert ("--target" in page_html(report_data(report))) == (not options)


@pytest.mark.parametrize(
    ("function", "release", "cause"),
    [
        (tf.sin, (2, 2), []),
        (lambda x: tf.raw_ops.BesselJ0(x=x), (2, 3), ["BesselJ0"]),
        (lambda x: tf.acos(tf.cast(x, "complex64")), (2, 8), ["Acos.T=complex64"]),
        (lambda x: x @ x, (2, 5), ["MatMul.grad_a", "MatMul.grad_b"]),
        (lambda x: tf.raw_ops.MatMul(a=x, b=x, grad_a=True), (2, 16), ["MatMul.grad_a"]),
    ],
)
def test_the_least_release_follows_from_ops_attrs_and_kernels(function, release, cause):
    assert least_release([graph_of(function)])[:2] == (release, cause)


def test_an_op_library_is_needed_until_its_op_is_gone():
    plain, custom = graph_of(tf.sin), graph_of(tf.sin)
    custom.node[-1].op = "Homemade"
    (need,) = (need for need in needs_of([custom], [custom])[0] if need.kind == "library")
    assert "Homemade" in need.text and not need.is_new
    assert needs_of([custom], [plain])[1] == ["an op library"]
