"""The table of fusions, held against what TensorFlow really runs."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.tfapi.runtime import uses_onednn
from rewrites.language.families import NOT_REGROUPED
from tests.graph_making import build, ops, optimized, v1

IMAGE = np.ones((1, 8, 8, 16), "float32")
BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


def weights(*shape):
    return tf.constant(np.random.default_rng(0).random(shape, "float32"))


def conv(x, padding="SAME"):
    return tf.nn.conv2d(x, weights(3, 3, 16, 16), 1, padding)


def depthwise(x):
    return tf.nn.depthwise_conv2d(x, weights(3, 3, 16, 1), [1] * 4, "SAME")


def dense(x):
    return biased(tf.reshape(x, [64, 16]) @ weights(16, 16))


def biased(x):
    return tf.nn.bias_add(x, weights(16))


def swish(x):
    return x * tf.sigmoid(x)


def shared(x):
    return tf.nn.relu(x) * tf.exp(x)


def erf_gelu(x, scaled=lambda h: h * 0.5**0.5):
    return 0.5 * x * (1.0 + tf.math.erf(scaled(x)))


def erfc_gelu(x):
    return 0.5 * x * tf.math.erfc(-x * 0.5**0.5)


def hard_swish(x):
    product = (x * (1 / 6)) * tf.nn.relu6(x + 3.0)
    product.op._set_attr(NOT_REGROUPED, v1.AttrValue(b=True))
    return product


GROUPS = {
    "dense relu": lambda x: tf.nn.relu(dense(x)),
    "dense tanh": lambda x: tf.tanh(dense(x)),
    "dense read twice": lambda x: shared(dense(x)),
    "gelu": lambda x: erfc_gelu(dense(x)),
    "gelu by erf": lambda x: erf_gelu(dense(x)),
    "gelu by division": lambda x: erf_gelu(dense(x), lambda h: h / 2**0.5),
    "batched dense": lambda x: tf.nn.relu(biased(x @ weights(16, 16))),
    "conv relu without bias": lambda x: tf.nn.relu(conv(x)),
    "conv scaled and shifted": lambda x: tf.nn.relu6(conv(x) * weights(16) + weights(16)),
    "conv padded": lambda x: biased(conv(tf.pad(x, BORDER), "VALID")),
    "conv swish": lambda x: swish(biased(conv(x))),
    "conv hard swish": lambda x: hard_swish(biased(conv(x))),
    "residual by AddN": lambda x: tf.nn.relu(tf.add_n([x, biased(conv(x))])),
    "depthwise relu6": lambda x: tf.nn.relu6(biased(depthwise(x))),
    "depthwise swish": lambda x: swish(biased(depthwise(x))),
}
IDLE = ("Const", "NoOp", "_Arg", "_Retval", "Placeholder")


def kernels_run(graph):
    metadata = v1.RunMetadata()
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph, name="")
        options = v1.RunOptions(output_partition_graphs=True)
        session.run("y:0", {"x:0": IMAGE}, options=options, run_metadata=metadata)
    return [node.op for node in metadata.partition_graphs[0].node if node.op not in IDLE]


@pytest.mark.parametrize("name", GROUPS)
def test_as_many_kernels_are_expected_as_run(name, monkeypatch):
    monkeypatch.setattr("eqsat.costs.CostModel.latency", lambda self, kernels: 300.0)
    monkeypatch.setattr("eqsat.costs.model.DOUBT", 0.0)
    graph = build(
        lambda: tf.cumsum(GROUPS[name](v1.placeholder("float32", IMAGE.shape, "x")), name="y")
    )
    (run,) = eqsat.optimize(graph, level=0, verify=False).report.runs
    assert run.cost_before // 300 == run.cost_after // 300 == len(kernels_run(graph))


def perceptron(layers):
    y = tf.reshape(v1.placeholder("float32", IMAGE.shape, "x"), [64, 16])[:2]
    for seed in range(layers):
        y = tf.nn.relu(biased(y @ (weights(16, 16) / (16 + seed))))
    tf.identity(y, "y")


@pytest.mark.parametrize(
    ("layers", "onednn", "fused"), [(10, True, 0), (10, False, 10), (3, True, 3)]
)
def test_many_small_layers_avoid_a_fused_kernel_that_starts_slowly(layers, onednn, fused):
    graph = build(lambda: perceptron(layers))
    result = optimized(graph, ["y"], {"x:0": IMAGE}, onednn=onednn).graph_def
    assert (ops(result)["BiasAdd"], ops(result)["Sub"]) == (fused, layers - fused)
    assert fused or kernels_run(result).count("Sub") == layers


def normalized(x):
    return x * weights(16) + weights(16)


STUMBLING_BLOCKS = {
    "depthwise": lambda x: normalized(depthwise(x)) + x,
    "sum read twice": lambda x: shared(normalized(conv(x)) + x),
    "dense": lambda x: tf.nn.relu(dense(x) + tf.reshape(x, [64, 16])),
}


@pytest.mark.skipif(not uses_onednn(), reason="only oneDNN fuses these")
@pytest.mark.parametrize("name", STUMBLING_BLOCKS)
def test_no_sum_makes_the_runtime_give_up_its_fusions(name):
    def model():
        h = biased(conv(v1.placeholder("float32", IMAGE.shape, "x")))
        tf.cumsum(STUMBLING_BLOCKS[name](h * (tf.nn.relu6(h + 3.0) / 6.0)), name="y")

    result = optimized(build(model), ["y"], {"x:0": IMAGE}).graph_def
    assert "Relu6" not in kernels_run(result)


@pytest.mark.skipif(not uses_onednn(), reason="only oneDNN fuses these")
def test_a_sum_that_no_rule_can_respell_is_shielded():
    def model():
        x = v1.placeholder("float32", IMAGE.shape, "x")
        tf.cumsum(swish(biased(tf.raw_ops.Snapshot(input=depthwise(x))) + x), name="y")

    result = optimized(build(model), ["y"], {"x:0": IMAGE}, level=1)
    assert "_MklSwish" in kernels_run(result.graph_def)
    assert result.report.cost.after <= result.report.cost.before
