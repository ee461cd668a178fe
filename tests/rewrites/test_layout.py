"""Transposes and reshapes around whole blocks."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import assert_same, build, ops, optimized, run, v1
from tests.rewrites.blocks import conv, dense, nn, rewritten, weights

NCHW = (1, 8, 16, 16)


def in_nhwc(layer, x):
    return tf.transpose(layer(tf.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2])


def onnx_conv(x):
    padded = tf.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]])
    y = in_nhwc(lambda image: conv(image, 3, 8, padding="VALID") / 4, padded)
    return nn.relu(y * weights(8, 1, 1, low=0.5, high=1) + weights(1, 8, 1, 1))


def residual(x):
    for _ in range(3):
        x = nn.relu(onnx_conv(x) + x)
    return x


def gated(x):
    return x * tf.sigmoid(tf.reduce_mean(x, [2, 3], keepdims=True))


def halves_swapped(x):
    return tf.concat(tf.split(x, 2, axis=1)[::-1], axis=1)


@pytest.mark.parametrize("middle", [residual, gated, halves_swapped, lambda x: x[:, :, 1:, :-1]])
@pytest.mark.parametrize(
    "head",
    [
        lambda x: tf.reduce_mean(x, [2, 3]),
        lambda x: tf.reshape(x, [-1, x.shape[1:].num_elements()]),
    ],
)
def test_only_the_input_is_transposed(middle, head):
    graph = rewritten(lambda x: dense(head(onnx_conv(middle(onnx_conv(x)))), 4), NCHW)
    assert ops(graph)["Transpose"] == 1
    assert not ops(graph)["Pad"]


def test_nchw_ops_run_on_any_cpu_once_they_are_nhwc():
    w = np.random.default_rng(0).normal(size=(3, 3, 8, 8)).astype(np.float32)

    def block(x, data_format):
        pads = [[0, 0], [0, 0], [1, 0], [2, 1]]
        pads = pads if data_format == "NCHW" else [pads[axis] for axis in (0, 2, 3, 1)]
        y = nn.bias_add(nn.conv2d(x, w, [2, 1], pads, data_format), w[0, 0, 0], data_format)
        y = nn.max_pool2d(nn.relu(y), [1, 2], [1, 2], "VALID", data_format)
        return nn.conv2d(y, w, 1, "SAME", data_format)

    x = np.random.default_rng(1).normal(size=NCHW).astype(np.float32)
    graph = build(lambda: tf.identity(block(v1.placeholder("float32", NCHW, "x"), "NCHW"), "y"))
    result = eqsat.optimize(graph, outputs=["y"], verify=False, onednn=False).graph_def
    assert b"NCHW" not in {n.attr["data_format"].s for n in result.node if "data_format" in n.attr}
    want = in_nhwc(lambda image: block(image, "NHWC"), x)
    assert_same([want], run(result, ["y:0"], {"x:0": x}), exact=False)


def test_attention_by_einsum_has_its_factor_in_the_weights():
    def attention(x):
        q, k, v = (
            tf.einsum("abc,cde->abde", x, weights(64, 4, 16, high=high) / 4) + weights(4, 16)
            for high in (0.4, 0.5, 0.6)
        )
        scores = nn.softmax(tf.einsum("aecd,abcd->acbe", k, q) * 0.25)
        mixed = tf.einsum("acbe,aecd->abcd", scores, v)
        return tf.einsum("abcd,cde->abe", mixed, weights(4, 16, 64))

    assert not {"Einsum", "Mul"} & set(ops(rewritten(attention, (1, 32, 64))))


def test_a_dense_layer_on_sequences_of_any_length_is_one_product():
    def block():
        x = v1.placeholder("float32", [None, None, 64], "x")
        nn.relu(nn.bias_add(x @ weights(64, 64), weights(64)), "y")

    feeds = {"x:0": np.random.default_rng(0).normal(size=(64, 3, 64)).astype(np.float32)}
    found = ops(optimized(build(block), ["y:0"], feeds, example_inputs=feeds).graph_def)
    assert (found["MatMul"], found["BatchMatMulV2"]) == (1, 0)
