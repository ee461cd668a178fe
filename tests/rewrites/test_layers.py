"""Whole blocks of convolutional and transformer models."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.test_util import IsMklEnabled

from tests.graph_making import ops
from tests.rewrites.blocks import (
    IMAGE,
    conv,
    dense,
    depthwise,
    fused_norm,
    in_default_runtime,
    layer_norm,
    nn,
    pad,
    plain_norm,
    rewritten,
    weights,
)


def deconvolution(x):
    shape = tf.stack([tf.shape(x)[0], 32, 32, 4])
    return nn.conv2d_transpose(x, weights(2, 2, 4, 8), shape, 2)


@pytest.mark.parametrize("norm", [plain_norm, fused_norm])
@pytest.mark.parametrize(
    "layer",
    [
        lambda x: conv(x, 3, 16),
        lambda x: nn.bias_add(conv(x, 3, 16, 2), weights(16)),
        lambda x: depthwise(x, multiplier=2),
        deconvolution,
    ],
)
def test_a_batch_norm_becomes_one_bias(layer, norm):
    found = ops(rewritten(lambda x: nn.relu(norm(layer(x)))))
    assert found["BiasAdd"] + found["AddV2"] == 1
    assert not {"Mul", "FusedBatchNormV3"} & set(found)


def test_a_depthwise_convolution_loses_its_explicit_padding_before_it_gets_a_bias():
    pads = [[0, 0], [1, 1], [1, 1], [0, 0]]
    found = ops(rewritten(lambda x: plain_norm(depthwise(x, 2, pads))))
    assert (found["Pad"], found["Mul"]) == (1, 0)


@pytest.mark.parametrize(
    ("block", "pads_left"),
    [
        (lambda x: depthwise(pad(x, 0, 1), 2, "VALID"), 0),
        (lambda x: depthwise(pad(x, 1, 1), 2, "VALID"), 1),
        (lambda x: conv(pad(x, 3, 3), 7, 8, 2, "VALID"), 0),
    ],
)
def test_padding_goes_where_the_kernel_can_do_it(block, pads_left):
    assert ops(rewritten(lambda x: nn.relu6(plain_norm(block(x)))))["Pad"] == pads_left


@pytest.mark.parametrize(("padding", "steps_left"), [("VALID", 0), ("SAME", 1)])
def test_input_scaling_goes_into_the_weights_but_no_shift_crosses_padding(padding, steps_left):
    graph = rewritten(lambda x: conv(x / 127.5 - 1, 3, 16, padding=padding))
    assert sum(node.op != "Conv2D" and "x" in node.input for node in graph.node) == steps_left
    assert not {"Mul", "RealDiv"} & set(ops(graph))


def test_the_scale_of_a_preactivation_passes_the_relu():
    assert not ops(rewritten(lambda x: conv(nn.relu(plain_norm(x)), 3, 8)))["Mul"]


def test_a_stride_moves_into_the_block_before():
    def block(x):
        y = nn.relu(plain_norm(conv(nn.relu(plain_norm(conv(x, 3, 32))), 1, 32)) + x)
        return conv(y, 1, 16, 2)

    convs = [node for node in rewritten(block, (1, 32, 32, 32)).node if node.op == "Conv2D"]
    assert list(convs[0].attr["strides"].list.i) == [1, 2, 2, 1]


def test_an_average_comes_before_a_pointwise_convolution():
    graph = rewritten(lambda x: nn.avg_pool2d(conv(x, 1, 64), 2, 2, "VALID"), (1, 32, 32, 128))
    assert [node.op for node in graph.node if "x" in node.input] == ["AvgPool"]


def test_groups_of_one_channel_become_depthwise():
    found = ops(rewritten(lambda x: nn.conv2d(x, weights(3, 3, 1, 16), 1, "SAME")))
    assert (found["Conv2D"], found["DepthwiseConv2dNative"]) == (0, 1)


def test_a_causal_dilated_convolution_is_one_node():
    def block(x):
        padded = tf.pad(x, [[0, 0], [8, 0], [0, 0]])
        return nn.convolution(padded, weights(3, 8, 8), dilations=4)

    assert not {"SpaceToBatchND", "Pad"} & set(ops(rewritten(block, (1, 50, 8))))


@pytest.mark.skipif(not IsMklEnabled(), reason="only oneDNN fuses it")
def test_the_runtime_fuses_a_hard_swish_whatever_its_nodes_are_called():
    def block(x):
        with tf.name_scope("norm"):
            x = plain_norm(conv(x, 3, 16))
        with tf.name_scope("activation"):
            return x * (nn.relu6(x + 3) / 6)

    _, fused = in_default_runtime(rewritten(block), {"x:0": np.ones(IMAGE)})
    assert "_FusedHardSwish" in fused


def feed_forward(x):
    return x + dense(nn.gelu(dense(layer_norm(x), 256)), x.shape[-1])


def test_a_feed_forward_block_is_two_biased_products_and_a_lean_norm():
    found = ops(rewritten(feed_forward, (1, 64, 64), onednn=False))
    assert (found["MatMul"], found["Mean"], found["Reshape"]) == (2, 2, 2)
    assert not found["Erfc"]


def test_a_gelu_that_no_layer_sums_keeps_its_tail():
    assert ops(rewritten(lambda x: tf.math.log(nn.gelu(tf.abs(x) - 7) * -1)))["Erfc"] == 1


@pytest.mark.parametrize("disable", [[], ["reuse_centred"]])
def test_a_layer_norm_keeps_its_epsilon_in_the_default_runtime(disable):
    found = ops(rewritten(lambda x: layer_norm(x * x * 0.01), (2, 4, 16), disable=disable))
    assert found["Mean"] == 2


def test_only_the_row_that_is_read_passes_the_last_block():
    graph = rewritten(lambda x: layer_norm(feed_forward(x))[:, 0], (1, 64, 64))
    assert [node.op for node in graph.node if "x" in node.input] == ["StridedSlice"]
