"""A verdict is "tested" only if ordinary inputs gave each output a value, and then it is."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.checking.verify import verify
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.running.race import Race
from eqsat.testing import save_reference
from tests.checking.graphs import graph, run_both, v1


def asserting(condition):
    def body(x):
        with tf.control_dependencies([tf.Assert(condition(x), [x])]):
            return x * 2

    return graph(body, x=[None, 3])


@pytest.mark.parametrize(
    "condition",
    [lambda x: tf.reduce_sum(x) > 1e20, lambda x: tf.equal(tf.reduce_sum(tf.abs(x)), 0)],
    ids=["extremes", "zeros"],
)
def test_a_model_that_fails_on_every_ordinary_input_is_not_verified(condition):
    verdict = run_both(*[asserting(condition)] * 2)
    assert verdict.status == "unknown" and "but zeros or extremes failed" in verdict.reason


@pytest.mark.parametrize(
    ("second", "status"),
    [
        (lambda x: tf.sqrt(tf.abs(x) - 1e20), "unknown"),
        (lambda x: tf.boolean_mask(x, x * x > 1e20), "unknown"),
        (lambda x: x[:0], "tested"),
    ],
    ids=["NaN", "empty", "empty by its shape"],
)
def test_each_output_needs_a_value(second, status):
    a = graph(lambda x: (tf.identity(second(x), "z"), x * 2)[1], x=[4])
    verdict = run_both(a, a, outputs=["y", "z"])
    assert verdict.status == status
    assert ("output 'z'" in verdict.reason) == (status == "unknown")


@pytest.mark.parametrize("dtype", ["variant", "resource", "quint8", "int4"])
def test_an_input_for_which_no_values_can_be_made_is_named(dtype, tmp_path):
    a = graph(lambda x, odd: x * 2, x=[3], odd=(tf.as_dtype(dtype), [2]))
    b = graph(lambda x, odd: x * 3, x=[3], odd=(tf.as_dtype(dtype), [2]))
    cause = f"no values can be made for the input 'odd' of dtype {dtype}"
    verdict = eqsat.check_equivalence(a, b, level=0)
    assert verdict.status == "unknown" and cause in verdict.reason
    assert eqsat.check_equivalence(a, b, outputs="y").status == "different"
    with pytest.raises(InputError, match=cause):
        save_reference(a, tmp_path / "reference.npz")


def test_an_example_for_a_variant_is_refused():
    a = graph(lambda x: x, x=(tf.variant, []))
    with pytest.raises(InputError, match="request 1: 'x' must be variant"):
        eqsat.check_equivalence(a, a, example_inputs={"x": 1})


def test_a_graph_that_only_initializes_is_unverified_and_not_timed():
    with tf.Graph().as_default() as initializing:
        v1.variables_initializer([v1.Variable(1.0)], name="init")
    model = Model(initializing.as_graph_def())
    found = verify(model, model, Options.of(outputs="init"), Race(0))
    assert (found.verdict.status, found.raced) == ("unknown", None)
    assert "only initialize variables" in found.verdict.reason


def test_stale_shapes_on_an_idle_node_do_no_harm(tmp_path):
    with tf.Graph().as_default():
        x = v1.placeholder("float32", [None, 3], "x")
        tf.identity(x * 2, "y")
        tf.sin(x, "idle")
        meta = v1.train.export_meta_graph()
    idle = next(node for node in meta.graph_def.node if node.name == "idle")
    idle.attr["_output_shapes"].list.shape[0].dim[1].size = 7
    (tmp_path / "model.meta").write_bytes(meta.SerializeToString())
    assert eqsat.optimize_file(tmp_path / "model.meta", None, outputs="y").report.verified


@pytest.mark.parametrize("keys", [np.arange(2, 60), np.arange(2, 118).reshape(58, 2)])
def test_a_dense_table_is_read_and_its_reserved_keys_are_avoided(keys, tmp_path):
    def saved(name, last):
        module, zero = tf.Module(), np.zeros_like(keys[0])
        module.table = tf.lookup.experimental.DenseHashTable(
            tf.int64, tf.float32, [0.0, 0.0], zero, zero + 1, initial_num_buckets=128
        )
        module.table.insert(keys, [[1.0, 2.0]] * 57 + [[1.0, last]])
        spec = tf.TensorSpec([None, *zero.shape], tf.int64)
        serve = tf.function(lambda x: module.table.lookup(x), [spec], autograph=False)
        tf.saved_model.save(module, tmp_path / name, serve)
        return tmp_path / name

    a, b = saved("a", 2.0), saved("b", 3.0)
    verdict = eqsat.optimize_file(a, None).report.verdict
    assert (verdict.status, verdict.notes) == ("tested", ()) and verdict.runs > 80
    found = eqsat.check_equivalence(a, b).counterexample
    assert keys[-1].tolist() in found.inputs["x"].tolist()
