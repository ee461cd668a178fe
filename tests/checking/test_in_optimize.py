"""Verification as `optimize` does it."""

import pytest
import tensorflow as tf

import eqsat
from eqsat.errors import VerificationError
from rewrites.language import EXACT, Rewrite, Tensor, op, rule
from tests.checking.graphs import graph, v1
from tests.graph_making import ops, run


@rule(EXACT)
def wrong_sine(x: Tensor) -> Rewrite:
    return op.Asin(op.Sin(x)).to(x)


@rule(EXACT)
def wrong_tangent(x: Tensor) -> Rewrite:
    return op.Atan(op.Tan(x)).to(x)


def test_the_guilty_are_left_out_and_not_the_rules_that_cleared_their_way():
    def body(x):
        return tf.concat(
            [tf.concat([tf.asin(tf.identity(tf.sin(x))), x], 0), tf.atan(tf.tan(x))], 0
        )

    a, feeds = graph(body, x=[2]), {"x:0": [3.0, -4.0]}
    result = eqsat.optimize(a, outputs="y", rules=[wrong_sine, wrong_tangent])
    assert result.report.left_out == ("wrong_sine", "wrong_tangent")
    assert result.report.verified
    assert ops(result.graph_def)["ConcatV2"] == 1
    assert run(result.graph_def, ["y:0"], feeds)[0] == pytest.approx(run(a, ["y:0"], feeds)[0])


def test_strict_writes_nothing_unverified(tmp_path):
    source, target = tmp_path / "in.pb", tmp_path / "out.pb"
    source.write_bytes(graph(lambda x: tf.reshape(x, [17, 1001]), x=[None]).SerializeToString())
    with pytest.raises(VerificationError, match="every input failed"):
        eqsat.optimize_file(source, target, strict=True)
    assert not target.exists()
    assert eqsat.optimize_file(source, target).report.verdict.status == "unknown"
    assert target.exists()


def test_a_pinned_graph_is_verified_against_the_original_with_that_value():
    def body(x):
        training = v1.placeholder_with_default(True, [], "training")
        return tf.cond(training, lambda: x * 2, lambda: x + 1)

    report = eqsat.optimize(graph(body, x=[2]), outputs="y", pin={"training": False}).report
    assert (report.verified, report.left_out) == (True, ())


def test_a_pinned_signature_is_verified_too(tmp_path):
    module = tf.Module()
    specs = [tf.TensorSpec([None], name="x"), tf.TensorSpec([], name="rate")]
    module.serve = tf.function(lambda x, rate: x * rate, input_signature=specs, autograph=False)
    tf.saved_model.save(module, tmp_path / "in", module.serve)
    assert eqsat.optimize_file(tmp_path / "in", tmp_path / "out", pin={"rate": 3}).report.verified


def test_a_wrong_rule_that_another_had_kept_from_firing_is_found_too():
    @rule(EXACT, priority=60)
    def later(x: Tensor) -> Rewrite:
        return op.Asin(op.Sin(x)).to(-x)

    a = graph(lambda x: tf.asin(tf.sin(x)), x=[2])
    report = eqsat.optimize(a, outputs="y", rules=[wrong_sine, later]).report
    assert report.left_out == ("later", "wrong_sine")
