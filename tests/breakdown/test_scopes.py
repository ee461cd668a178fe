import pytest
import tensorflow as tf

import eqsat
from eqsat.breakdown.scopes import Item, scope_of, scope_rows
from eqsat.breakdown.sites import plain_op
from tests.breakdown.models import WIDTH, weights
from tests.graph_making import graph_of, x_of


@pytest.mark.parametrize(
    ("name", "scope"),
    [
        ("StatefulPartitionedCall/StatefulPartitionedCall_1/model/dense/MatMul", "model/dense"),
        ("model/Conv_1/Cast/ReadVariableOp", "model/Conv_1"),
        ("model/lstm/while/body/_11/model/lstm/while/cell/MatMul_1", "model/lstm/while/cell"),
        ("model/lstm/while/next_iteration/_34", "model/lstm/while"),
        ("a/cond/then/_3/cond/Exp", "a/cond"),
        ("bert/layer_._0/ArithmeticOptimizer/AddOpsRewrite_add", "bert/layer_._0"),
        ("resnet/embedder/Pad/narrow/Pad", "resnet/embedder"),
        ("body/then/MatMul", "body/then"),
        ("MatMul", ""),
    ],
)
def test_a_scope_has_only_the_users_names(name, scope):
    assert "/".join(scope_of(name)) == scope


def test_ops_go_by_their_public_names():
    kernels = "_MklNativePadWithFusedConv2D _MklNativeFusedBatchNormV3 _FusedQuantizedConv2D Fused"
    expected = ["Conv2D", "FusedBatchNormV3", "QuantizedConv2D", "Fused"]
    assert [*map(plain_op, kernels.split())] == expected


def test_numbered_siblings_share_a_row_unless_one_stands_out():
    seconds = {"conv2d": 10, "conv2d_1": 10, "conv2d_2": 10, "conv2d_3": 10, "conv2d_4": 50}
    items = [Item(("m", "net", name), 0, time, 1) for name, time in seconds.items()]
    items += [Item(("m", "net", "head"), 0, 0.5, 1), Item(("top",), 0, 9.5, 1)]
    rows = [(row.name, row.depth, row.alike, len(row.items)) for row in scope_rows(items, [100])]
    assert rows == [
        ("m/net", 0, 1, 6),
        ("conv2d_4", 1, 1, 1),
        ("conv2d_*", 1, 4, 4),
        ("top", 0, 1, 1),
    ]


def test_a_scope_is_shown_if_it_matters_in_either_model():
    items = [Item(("a",), 0, 1000, 1), Item(("b",), 0, 1, 1), Item(("b",), 1, 1, 1)]
    assert [row.name for row in scope_rows(items, [1001, 1])] == ["b", "a"]


def test_a_layer_that_has_taken_in_a_later_node_stays_in_its_scope():
    def scaled():
        x = tf.matmul(x_of(None, WIDTH), weights(), name="dense/MatMul")
        return tf.sin(tf.multiply(x, weights(WIDTH), "norm/mul"))

    nodes = eqsat.optimize(graph_of(scaled), verify=False).graph_def.node
    assert [scope_of(node.name) for node in nodes if node.op in ("MatMul", "Mul")] == [("dense",)]
