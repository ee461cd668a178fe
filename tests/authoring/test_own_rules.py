"""A user's rule fires as it is written, whatever the built-in ones do."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.rules import *
from eqsat.testing import assert_sound
from rewrites.language import MalformedRule
from tests.graph_making import build, ops, optimized, v1

RANDOM = np.random.default_rng(0)
FEEDS = {"x:0": RANDOM.random((2, 16), "f")}


def weights(*shape):
    return RANDOM.random(shape, "f")


def model(body):
    return build(lambda: tf.identity(body(v1.placeholder("float32", [2, 16], "x")), "y"))


@rule(FAST_MATH, example=case(x=f32[2, 3], w=f32[3, 4], a=f32[3, 1], b=f32[1, 4], s=0.5))
def merge_adapter(x: Tensor, w: Const, a: Const, b: Const, s: Const) -> Rewrite:
    return (x @ w + (x @ a) @ b * s).to(x @ (w + a @ b * s)).when(s.is_scalar)


def adapted(x, scale=0.5):
    return x @ weights(16, 8) + (x @ weights(16, 2)) @ weights(2, 8) * scale


@pytest.mark.parametrize("scale", [0.5, 1.0])
def test_no_built_in_rule_hides_a_match(scale):
    graph = model(lambda x: adapted(x, scale))
    result = optimized(graph, ["y:0"], FEEDS, level=3, rules=[merge_adapter])
    assert result.report.rules["merge_adapter"] == ops(result.graph_def)["MatMul"] == 1


def test_a_simplifying_rule_hides_nothing_from_another_of_the_user():
    @rule(EXACT, priority=0)
    def early(x: Tensor) -> Rewrite:
        return op.Sin(-x).to(-op.Sin(x)).simplifying()

    @rule(EXACT)
    def late(x: Tensor) -> Rewrite:
        return (op.Sin(-x) + op.Sin(x)).to(op.ZerosLike(x))

    graph = model(lambda x: tf.sin(-x) + tf.sin(x))
    result = optimized(graph, ["y:0"], FEEDS, rules=[early, late], only=["early", "late"])
    assert not ops(result.graph_def)["Sin"]


@rule(FAST_MATH, example=case(x=f32[2, 3], g=f32[3], w=f32[3, 2]))
def squared_gain(x: Tensor, g: Const, w: Const) -> Rewrite:
    return ((x * g**2) @ w).to(x @ (w * g[:, None] ** 2)).when(g.shape == x.shape[1:])


@rule(EXACT, example=case(x=f32[2, 3]))
def there_and_back(x: Tensor) -> Rewrite:
    return abs(x[..., None])[..., 0].to(abs(x)[:, : x.shape[1]]).when(x.rank == 2)


def test_powers_and_indices_work_in_patterns_and_results():
    def body(x):
        return abs(((x * tf.constant(weights(16)) ** 2) @ weights(16, 4))[..., None])[..., 0]

    rules = [squared_gain, there_and_back]
    result = optimized(
        model(body), ["y:0"], FEEDS, level=3, rules=rules, only=[r.name for r in rules]
    )
    assert {"squared_gain", "there_and_back"} <= {
        n for run in result.report.runs for n in run.fired
    }
    assert_sound(squared_gain, graphs=10)


def test_an_operator_without_an_op_names_the_rule():
    with pytest.raises(MalformedRule, match=r"rule 'shifted'.*<<"):

        @rule(EXACT)
        def shifted(x: Tensor) -> Rewrite:
            return (x << 1).to(x + x)


def test_explain_shows_the_nearest_miss_first(eqsat_command, tmp_path):
    def body(x):
        h = x + tf.exp(x) * x
        return tf.add(h @ weights(16, 8), (h @ weights(16, 2)) @ weights(2, 8), "unscaled")

    (tmp_path / "m.pb").write_bytes(model(body).SerializeToString())
    arguments = ["--rules", __file__, "--level", "3", "--rule", "merge_adapter", "--limit", "1"]
    _, out, _ = eqsat_command("explain", tmp_path / "m.pb", *arguments)
    assert "unscaled = " in out
