"""Whatever is lifted comes back, and does what it did."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import build, ops, optimized, run, v1

X = {"x:0": np.array([[1, -2, 3], [-4, 5, 0.5]], np.float32)}


def placeholder():
    return v1.placeholder(tf.float32, [None, 3], "x")


def by_name(graph):
    return {node.name: node for node in graph.node}


def test_equal_nodes_and_equal_constants_merge_and_dead_nodes_go():
    def graph():
        x = placeholder()
        tf.exp(x, name="dead")
        halves = [tf.tanh(x * tf.constant([1.0, 2, 3])) for _ in range(2)]
        tf.atan2(*halves, name="y")

    result = optimized(build(graph), ["y:0"], X, level=0).graph_def
    assert ops(result) == {"Placeholder": 1, "Const": 1, "Mul": 1, "Tanh": 1, "Atan2": 1}


def test_zeros_of_two_signs_do_not_merge():
    def graph():
        x = placeholder()
        tf.stack([x / tf.constant(0.0), x / tf.constant(-0.0)], name="y")

    assert ops(optimized(build(graph), ["y:0"], X, level=0).graph_def)["Const"] == 2


def test_random_ops_do_not_merge():
    graph = build(lambda: tf.subtract(tf.random.uniform([50]), tf.random.uniform([50]), name="y"))
    result = eqsat.optimize(graph, outputs=["y"], level=3, verify=False).graph_def
    assert run(result, ["y:0"])[0].any()


def test_any_output_of_a_node_can_be_fetched():
    def graph():
        tf.math.top_k(tf.identity(placeholder()), 2, name="best")
        tf.split(v1.get_default_graph().get_tensor_by_name("x:0"), 3, 1, name="parts")

    assert "Identity" not in ops(optimized(build(graph), ["best:1", "parts:2"], X).graph_def)


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_a_node_that_goes_hands_its_assert_on(level):
    def graph():
        x = placeholder()
        with tf.control_dependencies([tf.Assert(tf.reduce_sum(x) > 0, ["negative"])]):
            guarded = tf.identity(x) * tf.constant(1.0)
        tf.tanh(guarded, name="y")

    result = optimized(build(graph), ["y:0"], X, level=level).graph_def
    with pytest.raises(tf.errors.InvalidArgumentError, match="negative"):
        run(result, ["y:0"], {"x:0": -np.ones((1, 3))})


def test_an_op_with_no_output_can_be_fetched_and_keeps_its_effect():
    def graph():
        total = v1.get_variable("total", initializer=1.0, use_resource=True)
        tf.group(total.assign_add(tf.constant(2.0) * 3), name="step")
        tf.identity(total.read_value(), "y")

    init = ["total/Assign"]
    result = eqsat.optimize(build(graph), outputs=["step", "y", *init], verify=False).graph_def
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(result, name="")
        for fetch in (*init, "step", "step"):
            session.run(fetch)
        assert session.run("y:0") == 13


@pytest.mark.parametrize("flag", [False, True])
def test_a_v1_cond_runs_one_branch_only(v1_control_flow, flag):
    def graph():
        x, predicate = placeholder(), v1.placeholder(tf.bool, [], "flag")
        ids = v1.placeholder(tf.int32, [], "id")
        y = v1.cond(predicate, lambda: tf.gather(x, ids) * 1, lambda: tf.constant([2.0] * 3) * 2)
        tf.identity(y, "y")

    optimized(build(graph), ["y:0"], X | {"flag:0": flag, "id:0": 1 if flag else 99})


def test_rules_work_within_nested_v1_loops(v1_control_flow):
    def inner(i, x):
        step = tf.constant(0.25) * tf.constant(2.0)
        return i + 1, v1.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, z + step), (0, x))[1]

    def graph():
        tf.identity(v1.while_loop(lambda i, _: i < 40, inner, (0, placeholder()))[1], "y")

    assert "Mul" not in ops(optimized(build(graph), ["y:0"], X, level=1).graph_def)


def test_an_unregistered_op_survives_and_the_result_is_marked_unverified():
    graph = build(lambda: tf.identity(tf.identity(placeholder()), "before"))
    custom = graph.node.add(name="custom", op="Homemade", input=["before", "x"])
    custom.attr["mode"].s = b"fast"
    result = eqsat.optimize(graph, outputs=["custom:1"])
    assert list(by_name(result.graph_def)["custom"].input) == ["x", "x"]
    assert by_name(result.graph_def)["custom"].attr["mode"].s == b"fast"
    assert not result.report.verified
    assert "Homemade" in result.report.verdict.reason


def test_devices_and_versions_stay():
    def graph():
        x = placeholder()
        with tf.device("/device:CPU:0"):
            here = tf.tanh(x, "here")
        tf.atan2(here, tf.tanh(x, "anywhere"), name="y")

    original = build(graph)
    original.versions.producer = 27
    result = optimized(original, ["y:0"], X).graph_def
    assert result.versions == original.versions
    assert [by_name(result)[name].device for name in ("here", "anywhere")] == ["/device:CPU:0", ""]


def test_a_fed_constant_is_not_folded():
    graph = build(lambda: tf.multiply(tf.constant(1.0, name="scale"), 3.0, name="y"))
    optimized(graph, ["y:0"], {"scale:0": 5.0})


def test_a_protected_node_stays():
    graph = build(lambda: tf.tanh(tf.identity(tf.identity(placeholder(), "tap")), "y"))
    result = optimized(graph, ["y:0"], X, protected=["tap"]).graph_def
    assert [node.name for node in result.node] == ["x", "tap", "y"]


def test_a_new_node_is_named_after_its_rule_within_the_old_scope():
    def graph():
        x = placeholder()
        with tf.name_scope("features"):
            joined = tf.concat([tf.concat([x, tf.sin(x)], 1), tf.cos(x)], 1)
        tf.tanh(joined, "y")

    result = optimized(build(graph), ["y:0"], X, only=["concat_fusion"]).graph_def
    assert by_name(result)["y"].input == ["features/concat_fusion"]


def convolved(x, weights):
    return tf.nn.bias_add(tf.nn.conv2d(x, weights, 1, "SAME"), np.ones(8, "f"))


def after_a_check(x, weights):
    with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0, 0, 0, 0] > 0, data=[0])]):
        return convolved(x, weights)


def in_a_loop(x, weights):
    return tf.while_loop(lambda y: tf.reduce_sum(y) < 1e4, lambda y: [convolved(y, weights)], [x])


@pytest.mark.parametrize(
    ("layer", "read", "level", "source"),
    [
        (convolved, tf.identity, 1, "Identity"),
        (convolved, tf.sqrt, 1, "Identity"),
        (in_a_loop, tf.constant, 1, "Identity"),
        (after_a_check, tf.constant, 1, "Const"),
        (convolved, tf.constant, 1, "Const"),
        (convolved, tf.identity, 2, "Const"),
    ],
)
def test_an_exact_level_keeps_whether_a_filter_is_a_const_node(layer, read, level, source):
    """On some CPUs the last bit of a large convolution depends on it."""

    def graph():
        x = v1.placeholder(tf.float32, [1, 3, 3, 8], "x")
        tf.identity(layer(x, read(np.ones((3, 3, 8, 8), "f"))), "y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones((1, 3, 3, 8))}, level=level).graph_def
    inner = (node for function in result.library.function for node in function.node_def)
    nodes = {node.name: node for node in (*result.node, *inner)}
    (conv,) = (node for node in nodes.values() if node.op == "Conv2D")
    assert nodes[conv.input[1].partition(":")[0]].op == source


@pytest.mark.parametrize(("level", "left"), [(1, 1), (2, 0)])
def test_an_exact_level_does_not_fold_a_convolution(level, left):
    """The kernel that would fold it is not always the one that runs it."""
    image, kernel = (np.random.default_rng(0).normal(size=s) for s in ([1, 6, 6, 8], [3, 3, 8, 8]))
    graph = build(lambda: tf.nn.conv2d(image.astype("f"), kernel.astype("f"), 1, "SAME", name="y"))
    result = optimized(graph, ["y:0"], level=level).graph_def
    assert [node.op for node in result.node].count("Conv2D") == left
