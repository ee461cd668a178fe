"""Paths, groupings, alternatives and profit, as a user's rules have them."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.rules import *
from eqsat.testing import assert_sound
from rewrites.language import MalformedRule
from tests.graph_making import build, ops, optimized, v1

FEEDS = {f"{name}:0": np.random.default_rng(k).random((2, 4), "f") for k, name in enumerate("abc")}


def rewritten(body, *rules):
    def graph():
        tf.identity(body(*(v1.placeholder("float32", [2, 4], name) for name in "abc")), "y")

    names = [rule.name for rule in rules]
    return ops(optimized(build(graph), ["y:0"], FEEDS, rules=rules, only=names).graph_def)


@rule(ROUNDING, example=case(x=f32[4].between(1, 2), path=lambda x: op.Reshape(x, [2, 2])))
def exp_of_log(x: Tensor, path: Through = through(families.MOVES)) -> Rewrite:
    return op.Exp(path(op.Log(x))).to(path(x))


@pytest.mark.parametrize(
    ("between", "left"),
    [
        (lambda x: x, 0),
        (lambda x: tf.transpose(tf.reshape(x, [4, 2]))[:1], 0),
        (lambda x: tf.split(x, 2, axis=1)[1], 0),
        (lambda x: tf.pad(x, [[1, 0], [0, 0]]), 1),
    ],
)
def test_a_path_crosses_only_ops_of_its_trait(between, left):
    assert rewritten(lambda a, b, c: tf.exp(between(tf.math.log(a))), exp_of_log)["Exp"] == left


@rule(ROUNDING, example=case(x=f32[2], y=f32[2], rest=[f32[2]], k=2.0))
def one_exp(x: Tensor, y: Tensor, rest: Many, k: Attr) -> Rewrite:
    return product_of(op.Exp(x), op.Exp(y), *rest, scale=k).to(product_of(op.Exp(x + y), *rest, k))


@pytest.mark.parametrize(
    "body",
    [
        lambda a, b, c: tf.exp(a) * c * tf.exp(b) * 3.0,
        lambda a, b, c: -(tf.exp(a) / 4.0) * (c * (2.0 * tf.exp(b))),
        lambda a, b, c: (c * tf.exp(b)) * (c * tf.exp(a)) * 2.0 * 2.0,
    ],
)
def test_a_product_matches_in_any_grouping(body):
    assert rewritten(body, one_exp)["Exp"] == 1


def test_a_division_by_a_tensor_is_no_factor():
    assert rewritten(lambda a, b, c: tf.exp(a) / (c * tf.exp(b)), one_exp)["Exp"] == 2


@rule(ROUNDING)
def unit_circle(x: Tensor, y: Tensor) -> Rewrite:
    rewrite = sum_of(op.Square(op.Sin(x)), y, op.Square(op.Cos(x))).to(y + 1.0)
    return rewrite.when(x.same_shape(y))


@pytest.mark.parametrize(
    ("total", "left"),
    [
        (lambda s, k, c: s + (c + k), 0),
        (lambda s, k, c: tf.add_n([k, s, c]), 0),
        (lambda s, k, c: s + c + k + c, 0),
        (lambda s, k, c: (s + c) - k, 1),
    ],
)
def test_a_sum_matches_in_any_grouping(total, left):
    def body(a, b, c):
        return total(tf.square(tf.sin(a)), tf.square(tf.cos(a)), c)

    assert rewritten(body, unit_circle)["Sin"] == left


@named_pattern
def squared(x):
    yield op.Square(x)
    yield x * x
    yield op.Pow(x, near(2.0))


@rule(ROUNDING, example=case(x=f32[3]))
def root_of_square(x: Tensor) -> Rewrite:
    square = squared(x)
    return op.Sqrt(square).to(op.Abs(x)).pays_if(sole_reader(square))


@pytest.mark.parametrize("square", [tf.square, lambda x: x * x, lambda x: x**2.0])
def test_each_alternative_matches_where_it_pays(square):
    assert not rewritten(lambda a, b, c: tf.sqrt(square(a)), root_of_square)["Sqrt"]
    assert rewritten(lambda a, b, c: tf.sqrt(s := square(a)) + s, root_of_square)["Sqrt"]


def test_a_guard_s_pattern_shares_the_variables_that_a_search_binds():
    @rule(EXACT)
    def sign_is_known(x: Tensor, y: Tensor) -> Rewrite:
        rewrite = op.Minimum(one_of(op.Relu(x), op.Relu6(x)), y).to(y)
        return rewrite.when(matches(y, -op.Abs(x)))

    assert not rewritten(lambda a, b, c: tf.minimum(tf.nn.relu(a), -abs(a)), sign_is_known)["Relu"]
    assert rewritten(lambda a, b, c: tf.minimum(tf.nn.relu(a), -abs(b)), sign_is_known)["Relu"]


def test_a_rule_shows_its_left_side():
    assert (
        repr(root_of_square.rewrite) == "Sqrt(squared(x)) → Abs(x); pays if sole_reader(squared(x))"
    )


def test_the_check_tries_every_alternative():
    @rule(EXACT, example=case(x=f32[3]))
    def positive(x: Tensor) -> Rewrite:
        return op.Abs(one_of(op.Neg(x), op.Relu(x))).to(op.Abs(x))

    with pytest.raises(AssertionError, match=r"Abs\(Relu"):
        assert_sound(positive, graphs=0)


def test_the_check_guesses_an_example_for_a_flexible_pattern():
    @rule(ROUNDING)
    def forgetful(x: Tensor, y: Tensor) -> Rewrite:
        return sum_of(op.Tanh(x), y).to(op.Tanh(x))

    with pytest.raises(AssertionError, match="original: Tanh"):
        assert_sound(forgetful, graphs=0)


def test_the_check_does_not_let_profit_stand_in_for_truth():
    @rule(EXACT, example=case(x=i32[3]))
    def nothing(x: Tensor) -> Rewrite:
        return (x - x).to(op.ZerosLike(x)).pays_if(x.dtype.is_integer)

    with pytest.raises(AssertionError):
        assert_sound(nothing, graphs=40)


@pytest.mark.parametrize(
    ("identity", "complaint"),
    [
        (lambda x, y: op.Abs(one_of(x + y, -x)).to(y), "`y` is used"),
        (lambda x, y: one_of(x, -y).to(x), "would match every node"),
        (lambda x, y: siblings(op.Abs(one_of(-x, x + x))).to(x), "can neither repeat"),
    ],
)
def test_a_malformed_pattern_is_refused(identity, complaint):
    with pytest.raises(MalformedRule, match=complaint):
        rule(EXACT)(identity)
