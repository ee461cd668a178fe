"""Where rules are tried, and where they are spared."""

import subprocess
import sys

import numpy as np
import tensorflow as tf

from eqsat.rules import EXACT, Const, Many, Result, Tensor, computed, op, rule, siblings
from tests.graph_making import build, ops, optimized, v1


def test_a_rule_is_not_tried_on_a_dtype_that_a_guard_excludes():
    tried = set()

    @computed
    def noted(x):
        tried.add(x.dtype)
        return True

    @rule(EXACT)
    def whole_abs(x: Tensor):
        return op.Abs(op.Abs(x)).to(op.Abs(x)).when(noted(x), x.dtype.is_integer)

    def graph():
        for dtype in ("int32", "float32"):
            tf.abs(tf.abs(v1.placeholder(dtype, [2], dtype)), f"of_{dtype}")

    feeds = {"int32:0": [1, -2], "float32:0": [1, -2]}
    outputs = ["of_int32:0", "of_float32:0"]
    result = optimized(build(graph), outputs, feeds, rules=[whole_abs], only=["whole_abs"])
    assert tried == {"int32"}
    assert ops(result.graph_def)["Abs"] == 3


def test_a_guard_on_the_rank_holds_once_another_rule_has_shown_it():
    @rule(EXACT, priority=10)
    def abs_of_matrix(x: Tensor):
        return op.Abs(op.Neg(x)).to(op.Abs(x)).when(x.rank == 2)

    @rule(EXACT, priority=20)
    def same_either_way(holds: Tensor, x: Tensor):
        return op.SelectV2(holds, x, x).to(x)

    def graph():
        x, holds = v1.placeholder(tf.float32, [2, 2], "x"), v1.placeholder(tf.bool, None, "holds")
        tf.abs(-tf.where(holds, x, x), "y")

    def negations(*rules):
        feeds = {"x:0": np.eye(2), "holds:0": True}
        result = optimized(build(graph), ["y:0"], feeds, rules=rules, only=[r.name for r in rules])
        return ops(result.graph_def)["Neg"]

    assert negations(abs_of_matrix) == 1
    assert negations(abs_of_matrix, same_either_way) == 0


def test_the_key_of_a_sibling_is_worked_out_only_once_it_has_company():
    asked = []

    @computed
    def noted(x):
        asked.append(x.depth)
        return x.shape

    @computed
    def the_same(outs):
        return outs

    @rule(EXACT)
    def level_tanh(xs: Many, out: Result):
        return siblings(op.Tanh(xs), by=[out.depth, noted(out)]).to(the_same(out))

    def graph():
        x, z = (v1.placeholder(tf.float32, [2], name) for name in "xz")
        tf.tanh(tf.tanh(x) + tf.tanh(z), "y")

    feeds = {"x:0": [1, 2], "z:0": [3, 4]}
    optimized(build(graph), ["y:0"], feeds, rules=[level_tanh], only=["level_tanh"])
    assert asked == [2, 2]


def test_a_join_is_found_once_a_merge_puts_its_ops_next_to_each_other():
    @rule(EXACT, priority=10)
    def abs_of_negated(x: Tensor):
        return op.Abs(op.Neg(x)).to(op.Abs(x))

    @rule(EXACT, priority=20)
    def larger_of_equals(x: Tensor):
        return op.Maximum(x, x).to(x)

    def graph():
        negated = -v1.placeholder(tf.float32, [2], "x")
        tf.abs(tf.maximum(negated, negated), "y")

    rules = [abs_of_negated, larger_of_equals]
    only = [each.name for each in rules]
    result = optimized(build(graph), ["y:0"], {"x:0": [1.0, -2.0]}, rules=rules, only=only)
    assert ops(result.graph_def)["Neg"] == 0


def test_a_join_is_found_at_a_node_whose_twin_is_only_waited_for():
    @rule(EXACT, priority=10)
    def plain_negation(x: Tensor):
        return op.Identity(op.Neg(x)).to(op.Neg(x))

    @rule(EXACT, priority=20)
    def larger_of_equals(x: Tensor):
        return op.Maximum(x, x).to(x)

    def graph():
        x = v1.placeholder(tf.float32, [2], "x")
        negated = -x
        with tf.control_dependencies([tf.identity(negated)]):
            tf.tanh(x, "early")
        tf.abs(tf.identity(tf.maximum(negated, negated)), "late")

    rules, outputs = [plain_negation, larger_of_equals], ["early:0", "late:0"]
    only = [each.name for each in rules]
    result = optimized(build(graph), outputs, {"x:0": [1.0, -2.0]}, rules=rules, only=only)
    assert ops(result.graph_def)["Identity"] == 0


def test_a_constant_between_runs_is_matched_once_another_rule_has_shown_it():
    @rule(EXACT, priority=10)
    def without_zero(head: Many, tail: Many):
        return op.AddN(*head, 0, *tail).to(op.AddN(*head, *tail))

    @rule(EXACT, priority=20)
    def same_either_way(holds: Tensor, c: Const):
        return op.SelectV2(holds, c, c).to(c)

    def graph():
        x, y = (v1.placeholder(tf.int32, [], name) for name in "xy")
        zero = tf.constant(0)
        tf.add_n([x, tf.where(v1.placeholder(tf.bool, [], "holds"), zero, zero), y], "sum")

    rules, feeds = [without_zero, same_either_way], {"x:0": 1, "y:0": 2, "holds:0": True}
    result = optimized(build(graph), ["sum:0"], feeds, rules=rules, only=[r.name for r in rules])
    assert [list(node.input) for node in result.graph_def.node if node.op == "AddN"] == [["x", "y"]]


def test_egglog_can_still_be_imported_after_its_bindings_were_loaded_alone():
    code = """
import sys
from eqsat.egraph.match.store import Store
Store()
assert "egglog" not in sys.modules
import egglog
assert egglog.bindings.EGraph
assert str(egglog.EGraph().extract(egglog.i64(1) + 2)) == "i64(3)"
Store()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
