import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.costs import CostModel, Kernel, Operand
from eqsat.options import Options
from rewrites.language import EXACT, DType, Tensor, op, rule
from tests.graph_making import build, ops, optimized, v1

both_runtimes = pytest.mark.parametrize("onednn", [False, True])


def f32(*shape):
    return Operand(DType("float32"), shape, False, None)


def cost(name, inputs, output, device="", attrs=None, **settings):
    kernel = Kernel(name, attrs or {}, tuple(inputs), (output,), device)
    return CostModel(Options(**settings)).cost(kernel)


def matmul(m, k, n, **settings):
    return cost("MatMul", [f32(m, k), f32(k, n)], f32(m, n), **settings)


@both_runtimes
def test_dispatch_rules_small_ops_and_arithmetic_large_ones(onednn):
    assert matmul(2, 8, 8, onednn=onednn) > matmul(8, 8, 8, onednn=onednn) / 2
    assert matmul(2048, 256, 256, onednn=onednn) > 3 * matmul(512, 256, 256, onednn=onednn)


@both_runtimes
def test_a_broadcast_of_short_rows_is_slow(onednn):
    def product(rows, width, other):
        return cost("Mul", [f32(rows, width), other], f32(rows, width), onednn=onednn)

    assert product(8000, 3, f32(3)) > 2 * product(375, 64, f32(64)) > 2 * product(8000, 3, f32())


def test_a_constant_costs_next_to_nothing():
    assert 0 < cost("Const", [], f32(1000, 1000)) < 0.1


@pytest.mark.parametrize("name", ["MatMul", "Conv2D", "Transpose", "Sum", "Softmax", "Custom"])
@pytest.mark.parametrize("shape", [(), (0, 4)])
def test_unknown_and_empty_shapes_have_a_cost(name, shape):
    assert 0 < cost(name, [f32(*shape), f32()], f32(*shape)) < 10


def test_a_gpu_knows_nothing_of_the_cpus_quirks():
    aliased, padded = (matmul(512, 512, n, device="/device:GPU:0") for n in (512, 528))
    assert aliased < padded
    assert matmul(512, 512, 512) > matmul(512, 512, 528)


@pytest.mark.parametrize("bad", [-1, float("nan"), "1", True])
def test_a_users_cost_must_be_a_number(bad):
    with pytest.raises(eqsat.EqsatError, match="finite number"):
        matmul(1, 1, 1, op_costs={"MatMul": bad})
    with pytest.raises(eqsat.EqsatError, match="cost_function returns for MatMul"):
        matmul(1, 1, 1, cost_function=lambda kernel: bad)


@rule(EXACT)
def spell_out_cube(x: Tensor):
    return op.Pow(x, 3.0).to(op.Square(op.Abs(x)) * x)


@pytest.mark.parametrize(("objective", "powers"), [("latency", 0), ("nodes", 1)])
def test_the_objective_decides_between_fast_and_few(objective, powers):
    graph = build(lambda: tf.pow(v1.placeholder("float32", [64, 64], "x"), 3.0, name="y"))
    settings = {"objective": objective, "rules": [spell_out_cube], "only": "spell_out_cube"}
    result = optimized(graph, ["y"], {"x:0": np.full((64, 64), 2, "float32")}, **settings)
    assert ops(result.graph_def)["Pow"] == powers


@pytest.mark.parametrize(("objective", "casts"), [("nodes", 0), ("size", 1)])
def test_the_size_objective_counts_the_bytes_of_constants(objective, casts):
    def model():
        weights = tf.cast(tf.constant(np.arange(200, dtype="uint8")), "float32")
        tf.add(v1.placeholder("float32", [200], "x"), weights, name="y")

    feeds = {"x:0": np.ones(200, "float32")}
    result = optimized(build(model), ["y"], feeds, objective=objective, fold_limit=10_000)
    assert ops(result.graph_def)["Cast"] == casts


def test_the_manuals_cost_function_is_asked():
    page = (Path(__file__).parents[2] / "docs/performance.md").read_text(encoding="utf-8")
    graph = build(lambda: tf.transpose(v1.placeholder("float32", [5, 10], "x"), name="y"))
    scope = {"eqsat": eqsat, "graph_def": graph}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], scope)
    assert scope["result"].report.runs[0].cost_after == pytest.approx(52, abs=0.1)
