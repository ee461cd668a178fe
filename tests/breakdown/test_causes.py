"""Real kernels, with times and limits that the tests set."""

from dataclasses import replace

import pytest
import tensorflow as tf

from eqsat.breakdown.causes import Causes
from eqsat.breakdown.limits import Limits
from eqsat.breakdown.measuring import measure
from eqsat.options import Options
from tests.breakdown.models import layers, subject
from tests.graph_making import graph_of, x_of

TIME = 1e-3


@pytest.fixture(scope="module")
def plain():
    model = subject(layers())
    return model, measure([model], Options(), 0)


def finding(measured, is_dear, *, peak=0.1, memory=0.1, seconds=TIME, custom=(), **settings):
    """Of a request that is one kernel, which reaches these shares of the limits."""
    model, found = measured
    part = replace(next(filter(is_dear, found.breakdowns[0].parts)), seconds=seconds)
    limits = Limits((part.multiplications or 1) / TIME / peak, (part.bytes or 1) / TIME / memory, 0)
    options = Options.of(**{"cpu_features": "avx512_vnni"} | settings)
    causes = Causes(model, model.flows[found.entry], options, limits, custom)
    [only] = causes.findings(replace(found.breakdowns[0], parts=[part], call=0))
    return only


def of(op, scope=None):
    return lambda part: op in part.op and scope in (None, *part.scope)


@pytest.mark.parametrize(
    ("op", "evidence", "cause", "words"),
    [
        ("MatMul", {"peak": 0.8}, "peak", "80% of the peak in float32"),
        ("MatMul", {"memory": 0.9}, "memory", "bound by memory"),
        ("MatMul", {}, "slow", "10% of the peak"),
        ("Pad", {"memory": 0.9}, "memory", "GB/s"),
        ("Pad", {}, "slow", "only copies"),
        ("Sin", {}, "other", "not memory"),
        ("Sin", {"seconds": 1e-6}, "small", "1 µs a run"),
        ("Sin", {"custom": ["Sin"]}, "custom_op", "out of reach"),
    ],
)
def test_the_cause_follows_the_evidence(plain, op, evidence, cause, words):
    found = finding(plain, of(op), **evidence)
    assert found.cause == cause and words in found.text
    assert ("--precision int8" in (found.remedy or "")) == (op == "MatMul")


@pytest.mark.parametrize(
    "settings", [{"precision": "int8"}, {"precision": "float32"}, {"level": 1}, {"target": "onnx"}]
)
def test_no_precision_is_advised_against_the_flags(plain, settings):
    assert finding(plain, of("MatMul"), peak=0.8, **settings).remedy is None


def test_a_precision_is_advised_in_a_loop_but_not_for_a_lowered_model(nested):
    def half_lowered():
        x = x_of(4, 4)
        return tf.cast(tf.sin(tf.cast(x, tf.bfloat16)), tf.float32) @ tf.eye(4, 5)

    model = subject(graph_of(half_lowered))
    assert finding((model, measure([model], Options(), 0)), of("MatMul"), peak=0.8).remedy is None
    assert finding(nested, of("MatMul", "loop"), peak=0.8).remedy.startswith("--precision")
    assert finding(nested, of("MatMul", "inlined"), peak=0.8).remedy


@pytest.mark.parametrize(
    ("is_dear", "cause", "kind"),
    [(of("Call"), "compiled", "xla"), (of("MatMul", "second"), "call", "noinline")],
)
def test_a_call_that_stays_names_its_flag_unless_that_was_given(nested, is_dear, cause, kind):
    found = finding(nested, is_dear)
    assert found.cause == cause and found.remedy.startswith(f"--inline {kind}")
    assert finding(nested, is_dear, inline=kind).remedy is None


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_stablehlo_module_is_out_of_reach(is_compiled):
    from tensorflow.compiler.mlir.stablehlo import stablehlo
    from tensorflow.compiler.tf2xla.python import xla

    text = """module { func.func public @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = stablehlo.sine %x : tensor<4xf32>
      return %y : tensor<4xf32> } }"""
    module = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_minimum_version())

    def call(x):
        types = {"Tout": [tf.float32], "Sout": [[4]]}
        return xla.call_module([x], version=9, module=module, platforms=["CPU"], **types)[0]

    model = subject(graph_of(lambda: tf.function(call, jit_compile=is_compiled)(x_of(4))))
    found = finding((model, measure([model], Options(), 0)), of("Call"))
    assert found.cause == "stablehlo" and "TensorFlow backend" in found.remedy
