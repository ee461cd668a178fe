"""Whatever is done to a valid graph, the result is a valid graph or an EqsatError."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import eqsat
from eqsat.errors import VerificationError
from eqsat.files import read_model
from eqsat.graphs.validate import validate
from eqsat.rules import EXACT, op, rule
from tests.graph_making import graph_of, v1, x_of


def towers():
    x, weights = x_of(None, 4), np.arange(16, dtype="f").reshape(4, 4)
    rows = tf.gather(weights, x_of(None, dtype=tf.int32, name="ids"))
    stacked = tf.stack([tf.nn.relu(tf.nn.bias_add(h @ weights, weights[0])) for h in (x, rows)], 1)
    joined = tf.concat([tf.concat(tf.split(stacked, 2, 2), 1), stacked[:, :, 1:3]], 1)
    return tf.reduce_sum(tf.reshape(tf.transpose(joined, [0, 2, 1]), [tf.shape(x)[0], -1]), 1)


def convolution():
    x = tf.pad(x_of(1, 6, 6, 2), [[0, 0], [1, 1], [1, 1], [0, 0]])
    x = tf.nn.conv2d(x, tf.fill([3, 3, 2, 2], 0.5) * tf.range(2.0), 1, "VALID")
    x = v1.nn.fused_batch_norm(x, *[tf.constant([1.0, 2.0])] * 4, is_training=False)[0]
    return tf.nn.avg_pool(tf.tile(x, [1, 2, 1, 1]), 2, 2, "SAME")


def control_flow():
    x = x_of(3)
    with tf.control_dependencies([tf.debugging.Assert(x[0] < 9, [x])]):
        x = tf.cond(x[1] > 0, lambda: tf.function(tf.sin)(x), lambda: x * 1)
    return tf.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, h + x), [0, x])[1]


def v1_control_flow():
    v1.disable_control_flow_v2()
    try:
        return control_flow()
    finally:
        v1.enable_control_flow_v2()


GRAPHS = [graph_of(build) for build in (towers, convolution, control_flow, v1_control_flow)]
OPS = sorted({node.op for graph in GRAPHS for node in graph.node} | {"Custom", "NoOp", ""})
NUMBERS = [0, 1, -1, 2, -2, 3, 7, -9, 300, 2**31 - 1, -(2**31)]


def mutate(graph, random):
    nodes = random.choice([graph.node] * 3 + [f.node_def for f in graph.library.function])
    node, other = random.choice(nodes), random.choice(nodes)
    kind = random.choice(["attr"] * 6 + ["input"] * 3 + ["control", "op", "arity", "node"])
    if kind == "attr" and node.attr:
        mutate_attr(node.attr, random.choice(sorted(node.attr)), random)
    elif kind == "input" and node.input and other.input:
        suffix = random.choice(["", "", "", ":1"])
        node.input[random.randrange(len(node.input))] = random.choice(other.input) + suffix
    elif kind == "control":
        node.input.append(f"^{other.name}")
    elif kind == "op":
        node.op = random.choice(OPS)
    elif kind == "arity":
        node.input[:] = random.choice([node.input[1:], node.input[:] * 2])
    elif kind == "node":
        node.name = random.choice([other.name, "other"])


def mutate_attr(attrs, key, random):
    value, number = attrs[key], random.choice(NUMBERS)
    held = value.WhichOneof("value")
    if random.random() < 0.1:
        del attrs[key]
    elif held == "tensor" and value.tensor.dtype == tf.int32.as_datatype_enum:
        values = [random.choice(NUMBERS) for _ in range(random.randrange(5))]
        shape = random.choice([value.tensor.tensor_shape, tf.TensorShape(len(values)).as_proto()])
        value.tensor.CopyFrom(
            type(value.tensor)(dtype="DT_INT32", tensor_shape=shape, int_val=values)
        )
    elif held in ("tensor", "shape"):
        shape = value.shape if held == "shape" else value.tensor.tensor_shape
        (random.choice(shape.dim) if shape.dim else shape.dim.add()).size = number
    elif held == "list":
        value.list.i[:] = [*value.list.i[: random.randrange(5)], number]
    elif held == "type":
        value.type = random.choice([0, 1, 2, 3, 7, 10, 20, 21, 101, 99])
    elif held == "b":
        value.b = not value.b
    elif held == "s":
        value.s = random.choice([b"", b"NCHW", b"SAME", b"EXPLICIT", b"\xff"])
    else:
        value.i = number


def mutant(random):
    graph = v1.GraphDef()
    graph.CopyFrom(random.choice(GRAPHS))
    for _ in range(random.randint(1, 3)):
        mutate(graph, random)
    return graph


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_a_mutated_graph_is_optimized_or_refused(random):
    try:
        result = eqsat.optimize(mutant(random), outputs="y", verify=False)
    except eqsat.EqsatError as error:
        assert "\n" not in str(error)
    else:
        validate(result.graph_def)


def assert_right_or_refused(graph, **settings):
    """Verification must have had nothing to mend."""
    try:
        report = eqsat.optimize(graph, outputs="y", **settings).report
    except eqsat.EqsatError as error:
        assert not isinstance(error, VerificationError) and "\n" not in str(error)
    else:
        assert not report.left_out and report.verdict.status in ("tested", "unknown")


@settings(max_examples=20)
@given(st.randoms(use_true_random=True))
def test_no_rule_is_wrong_on_a_mutated_graph(random):
    graph = v1.GraphDef()
    graph.CopyFrom(random.choice(GRAPHS[:2]))  # A mutated loop may never end.
    mutate(graph, random)
    assert_right_or_refused(graph)


def test_a_wrong_rule_would_show():
    wrong = rule(EXACT)(lambda x: op.Sin(x).to(x))
    with pytest.raises(AssertionError, match="left_out"):
        assert_right_or_refused(graph_of(lambda: tf.sin(x_of(3)) + 1), rules=[wrong])


@pytest.mark.parametrize("batch_dims", [2, 7, -9])
def test_an_impossible_gather_never_reaches_tensorflow(batch_dims):
    graph = graph_of(towers)
    next(node for node in graph.node if node.op == "GatherV2").attr["batch_dims"].i = batch_dims
    with pytest.raises(eqsat.EqsatError, match=r"'GatherV2'.*batch_dims"):
        eqsat.optimize(graph, outputs="y")
    verdict = eqsat.optimize(graph, outputs="Relu").report.verdict
    assert verdict.status == "unknown" and "batch_dims" in verdict.reason


@settings(max_examples=200)
@given(st.randoms(use_true_random=True))
def test_a_file_with_damaged_bytes_is_read_or_refused(tmp_path_factory, random):
    graph = random.choice(GRAPHS[:2])
    data = bytearray(random.choice([graph.SerializeToString(), str(graph).encode()]))
    at = random.randrange(len(data))
    data[at : at + random.choice([1, 1, 9, len(data)])] = random.randbytes(random.randrange(2))
    file = tmp_path_factory.getbasetemp() / "damaged.pb"
    file.write_bytes(data)
    try:
        assert read_model(file).graph.node
    except eqsat.EqsatError as error:
        assert str(error).startswith(str(file)) and "\n" not in str(error)


def test_a_loop_that_reads_past_its_frame_is_left_as_wrong_as_it_is():
    graph = graph_of(v1_control_flow)
    next(node for node in graph.node if node.op == "LoopCond").input[0] = "Greater"
    validate(eqsat.optimize(graph, outputs="y", verify=False).graph_def)
