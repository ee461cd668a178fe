import numpy as np
import pytest
import tensorflow as tf

from eqsat.errors import InputError
from eqsat.testing import assert_equivalent, assert_rewrites, save_reference
from rewrites.language import EXACT, ROUNDING, Rewrite, Tensor, computed, op, rule
from tests.checking.graphs import graph, tower, weights
from tests.graph_making import ops


def test_a_failure_says_where_and_on_what():
    a, b = graph(tower, x=[1, 8]), graph(lambda x: tower(x, scaled=1), x=[1, 8])
    with pytest.raises(AssertionError, match=r"(?s)output 'y' .*layer1/MatMul.*x = \[\[") as raised:
        assert_equivalent(a, b)
    assert raised.value.verdict.counterexample.inputs["x"].shape == (1, 8)


def test_a_check_that_shows_nothing_fails():
    a, b = (graph(lambda x, k=k: x * np.nan + k, x=[2]) for k in (1, 2))
    with pytest.raises(AssertionError, match=r"unknown: .*supply example inputs"):
        assert_equivalent(a, b)


def test_a_proof_can_be_required():
    a, b = graph(lambda x: tf.maximum(x, -x), x=[2]), graph(lambda x: tf.sqrt(x * x), x=[2])
    assert assert_equivalent(a, b).status == "tested"
    with pytest.raises(AssertionError, match="a proof is required"):
        assert_equivalent(a, b, require="proved")


def lookup(ids, text, rows=10, scale=1.0):
    table = np.resize(weights(10, 2), (rows, 2))
    return tf.gather(table, ids) * scale + tf.cast(tf.strings.length(text), tf.float32)


def test_a_later_model_is_held_to_a_reference(tmp_path):
    def model(**changes):
        return graph(lambda *x: lookup(*x, **changes), ids=(tf.int64, [None]), text=(tf.string, []))

    reference = tmp_path / "model.npz"
    save_reference(model(), reference, outputs="y")
    assert assert_equivalent(reference, model(), level=0).runs > 10
    with pytest.raises(AssertionError, match="output 'y'"):
        assert_equivalent(reference, model(scale=1.01))
    with pytest.raises(AssertionError, match="only the first model fails"):
        assert_equivalent(reference, model(rows=20))


def test_references_that_cannot_serve_are_refused(tmp_path):
    a, path = graph(tower, x=[None, 8]), tmp_path / "model.npz"
    with pytest.raises(InputError, match="NaN on every input"):
        save_reference(graph(lambda x: x * np.nan, x=[2]), path)
    assert not path.exists()
    save_reference(a, path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        assert_equivalent(path, a)
    np.savez(path, index=b'{"version": 99}')
    with pytest.raises(InputError, match="version 1, not 99"):
        assert_equivalent(path, a)


def test_a_rules_result_is_run_even_if_it_costs_more():
    @rule(EXACT)
    def spelled_out(x: Tensor) -> Rewrite:
        return op.Square(x).to(op.Abs(x) * op.Abs(x))

    @rule(EXACT)
    def wrongly_spelled_out(x: Tensor) -> Rewrite:
        return op.Square(x).to(op.Abs(x) * x)

    squares = graph(tf.square, x=[None])
    assert ops(assert_rewrites(squares, spelled_out))["Abs"] == 1
    with pytest.raises(AssertionError, match="claims EXACT, but its result is different"):
        assert_rewrites(squares, wrongly_spelled_out)


def test_a_rule_is_held_to_its_own_numerics():
    def by_reciprocal(x: Tensor, z: Tensor) -> Rewrite:
        return op.RealDiv(x, z).to(x * op.Reciprocal(z))

    thirds = graph(lambda x: x / 3, x=[8])
    assert_rewrites(thirds, rule(ROUNDING)(by_reciprocal))
    with pytest.raises(AssertionError, match="claims EXACT"):
        assert_rewrites(thirds, rule(EXACT)(by_reciprocal))


def test_a_rule_must_fire_or_must_not():
    flat = graph(lambda x: tf.concat([x, -x], 0), x=[2])
    nested = graph(lambda x: tf.concat([tf.concat([x, -x], 0), x], 0), x=[2])
    assert ops(assert_rewrites(nested, "concat_fusion"))["ConcatV2"] == 1
    assert_rewrites(flat, "concat_fusion", fires=False)
    with pytest.raises(AssertionError, match="did not fire"):
        assert_rewrites(flat, "concat_fusion")
    with pytest.raises(AssertionError, match="fired, where it must not"):
        assert_rewrites(nested, "concat_fusion", fires=False)


def test_a_rule_that_raises_does_not_pass_for_one_that_declines():
    @computed
    def broken(x):
        raise ZeroDivisionError

    @rule(EXACT)
    def raising(x: Tensor) -> Rewrite:
        return op.Square(x).to(broken(x))

    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        assert_rewrites(graph(tf.square, x=[2]), raising, fires=False)
