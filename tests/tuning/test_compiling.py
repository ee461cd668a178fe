"""The form in which the runtime compiles small ops."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.files import Model
from eqsat.options import Options
from eqsat.reports.needs import needs_of
from eqsat.tuning.compiling import compiled
from tests.graph_making import build, v1


def recurrent(batch=2, end=tf.identity):
    def model():
        state = v1.placeholder("float32", [batch, 4], "x")
        for _ in range(32):
            state = tf.tanh(state @ np.eye(4, k=1, dtype="float32") + 0.25)
        end(state, name="y")

    return Model(build(model))


def served(model):
    options, seen = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(model.graph, name="")
        value = session.run("y:0", {"x:0": np.ones((2, 4))}, options, seen)
    return value, {node.op for node in seen.partition_graphs[0].node}


def test_a_runtime_with_xla_compiles_it_to_the_same_answer():
    model = recurrent()
    marked = compiled(model, Options(target="xla"))
    (want, before), (got, after) = served(model), served(marked)
    assert "_XlaRun" in after - before
    (need,) = (need for need in needs_of(model.graphs, marked.graphs)[0] if need.kind == "xla")
    assert need.is_new and "--xla_cpu_compilation_enabled" in need.text
    np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "level"), [({"batch": None}, 2), ({"end": tf.floor}, 2), ({}, 1)]
)
def test_it_is_not_tried_where_it_could_harm(model, level):
    assert compiled(recurrent(**model), Options(target="xla", level=level)) is None


@pytest.mark.parametrize("target", ["portable", "cpu", "onnx"])
def test_it_is_only_tried_on_request(target):
    assert compiled(recurrent(), Options(target=target)) is None
