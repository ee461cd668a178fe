"""Blocks of pretrained transformers, as Hugging Face exports them."""

import math

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.test_util import IsMklEnabled

from eqsat.costs import machine
from tests.graph_making import ops
from tests.rewrites.blocks import dense, in_default_runtime, layer_norm, nn, rewritten, weights

TOKENS = (2, 24, 32)
ANY_LENGTH = (None, None, 32)


@pytest.fixture(params=["avx512f", "avx2"])
def any_cpu(request, monkeypatch):
    monkeypatch.setattr(machine, "_vector_extensions", lambda: {request.param})


def constants(graph):
    tensors = (node.attr["value"].tensor for node in graph.node if node.op == "Const")
    return [tuple(dim.size for dim in tensor.tensor_shape.dim) for tensor in tensors]


def attention(x, heads=4, mask=0.0):
    batch, width = tf.shape(x)[0], x.shape[-1]

    def projected(scale):
        layer = nn.bias_add(tf.tensordot(x, weights(width, width) * scale, 1), weights(width))
        return tf.transpose(tf.reshape(layer, [batch, -1, heads, width // heads]), [0, 2, 1, 3])

    scores = tf.matmul(projected(0.5), projected(0.75), transpose_b=True) + mask
    mixed = tf.transpose(nn.softmax(scores + 1e-9) @ projected(1.0), [0, 2, 1, 3])
    return dense(tf.reshape(mixed, [batch, -1, width]), width)


def readers(graph, op):
    made_by = {node.name: node.op for node in graph.node}
    return [made_by[node.input[0].partition(":")[0]] for node in graph.node if node.op == op]


def test_the_shift_before_a_softmax_goes():
    result = rewritten(attention, TOKENS, declared=ANY_LENGTH)
    assert readers(result, "Softmax") == ["BatchMatMulV2"]


@pytest.mark.parametrize("at", [0, -1])
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_classifier_asks_one_query(at, is_masked):
    def block(x):
        mask = -abs(tf.reduce_sum(x, -1))[:, None, None, :] if is_masked else 0.0
        return dense(layer_norm(attention(x, mask=mask) + x)[:, at], 2)

    result = rewritten(block, (2, 256, 32), declared=ANY_LENGTH)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.import_graph_def(result, name="")
        (softmax,) = [op.outputs[0] for op in graph.get_operations() if op.type == "Softmax"]
        assert session.run(softmax, {"x:0": np.ones((3, 5, 32))}).shape == (3, 4, 1, 5)
        assert session.run("y:0", {"x:0": np.ones((0, 5, 32))}).shape == (0, 2)
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run("y:0", {"x:0": np.ones((3, 0, 32))})


def test_long_attention_runs_head_by_head():
    def block(x):
        return attention(x, mask=-abs(tf.reduce_sum(x, -1))[:, None, None, :])

    assert ops(rewritten(block, (1, 1100, 32), declared=ANY_LENGTH))["Softmax"] == 4
    assert ops(rewritten(block, TOKENS, declared=ANY_LENGTH))["Softmax"] == 1


@pytest.mark.usefixtures("any_cpu")
@pytest.mark.parametrize(("rows", "width"), [(64, 1040), (1, 1024)])
def test_rows_of_weights_do_not_alias_where_many_inputs_read_them(rows, width):
    result = rewritten(lambda x: nn.relu(x @ weights(256, 1024)), (rows, 256))
    assert (256, width) in constants(result)


def tied(x):
    table = weights(2000, 256)
    ids = tf.cast(abs(x[:, :, 0]), tf.int32)
    hidden = nn.tanh(tf.gather(table, ids)) * weights(256) + weights(256, high=1)
    return tf.matmul(hidden, [table], transpose_b=True)


@pytest.mark.usefixtures("any_cpu")
def test_a_tied_table_is_stored_once_and_eigen_does_not_transpose_it():
    result = rewritten(tied, (1, 64, 2), declared=(None, None, 2), onednn=False)
    assert sum(2000 in shape for shape in constants(result)) == 1
    (product,) = [node for node in result.node if "MatMul" in node.op]
    assert product.op == "MatMul" and not product.attr["transpose_b"].b


def gpt_gelu(x):
    return x * (0.5 * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * tf.pow(x, 3)))))


@pytest.mark.parametrize("gelu", [gpt_gelu, lambda x: nn.gelu(x, approximate=True)])
def test_tanh_gelu_is_fused_or_lean(gelu):
    def block(x):
        return dense(gelu(dense(x, 96)), 8)

    assert ops(rewritten(block, (64, 24, 32), onednn=False))["Sigmoid"] == 1
    result = rewritten(block, (64, 24, 32), onednn=True)
    _, fused = in_default_runtime(result, {"x:0": np.ones(TOKENS, np.float32)})
    assert ("GeluApproximate" in fused) == IsMklEnabled()


@pytest.mark.parametrize(("level", "products"), [(2, 3), (3, 1)])
def test_an_adapter_is_merged_at_level_3(level, products):
    def block(x):
        update = tf.tensordot(tf.tensordot(x, weights(32, 4), 1), weights(4, 48), 1)
        return dense(x, 48) + update * 2.0

    result = rewritten(block, TOKENS, declared=ANY_LENGTH, level=level, disable="layer_merging")
    assert ops(result)["MatMul"] == products
