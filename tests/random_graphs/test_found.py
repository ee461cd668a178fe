"""Faults that random graphs have shown, each at its smallest."""

from contextlib import closing

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import assert_same, build, ops, optimized, run, v1
from tests.random_graphs.sessions import GraphSession


def test_a_check_in_a_branch_runs_though_only_the_shape_of_the_result_is_read():
    def graph():
        ids = v1.placeholder(tf.int32, [2], "ids")
        holds = v1.placeholder(tf.bool, [], "holds")
        found = tf.cond(holds, lambda: tf.gather([1.0, 2.0], ids), lambda: tf.zeros(2))
        tf.raw_ops.Shape(input=found, name="y")

    result = optimized(build(graph), ["y:0"], {"ids:0": [0, 1], "holds:0": True})
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        run(result.graph_def, ["y:0"], {"ids:0": [0, 2], "holds:0": True})


def test_a_node_that_others_wait_for_merges_with_its_twin():
    def graph():
        x = v1.placeholder(tf.float32, [2], "x")
        first, second = tf.exp(x), tf.exp(x)
        with tf.control_dependencies([first]):
            tf.subtract(first, second, "y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones(2)})
    assert ops(result.graph_def)["Exp"] == 1


@pytest.mark.usefixtures("v1_control_flow")
@pytest.mark.parametrize("step", [tf.identity, tf.tanh])
def test_the_exit_of_a_short_loop_may_be_fetched(step):
    def graph():
        x = tf.gather([1.0, 2.0], v1.placeholder(tf.int32, [None], "ids"))
        v1.while_loop(lambda i, _: i < 2, lambda i, state: (i + 1, step(state)), [0, x])

    optimized(build(graph), ["while/Exit_1:0"], {"ids:0": [1, 0]})


def test_two_outputs_that_are_one_constant_both_wait_for_their_assert():
    def graph():
        check = tf.raw_ops.Assert(condition=v1.placeholder(tf.bool, [], "holds"), data=[0])
        one = tf.constant(1.0)
        with tf.control_dependencies([check]):
            tf.nn.relu(tf.identity(one, "a"), "b")

    result = optimized(build(graph), ["a:0", "b:0"], {"holds:0": True})
    for name in ("a:0", "b:0"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            run(result.graph_def, [name], {"holds:0": False})


def test_an_empty_fill_folds_to_a_constant_without_values():
    result = optimized(build(lambda: tf.raw_ops.Fill(dims=[0, 2], value=3, name="y")), ["y:0"])
    assert ops(result.graph_def) == {"Const": 1}
    optimized(result.graph_def, ["y:0"])


def _after_check(padded):
    with tf.control_dependencies([tf.debugging.assert_less(tf.reduce_max(padded), 9.0)]):
        return tf.identity(padded)


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize(
    ("pads", "padding"),
    [
        ([[0, 0], [1, 1], [1, 1], [1, 1]], "VALID"),
        ([[1, 0], [1, 1], [0, 0], [0, 0]], "VALID"),
        ([[0, 0], [1, 1], [1, 1], [1, 1], [0, 0]], "SAME"),
    ],
)
@pytest.mark.parametrize(
    "pad",
    [
        lambda x, pads: tf.identity(tf.pad(x, pads)),
        lambda x, pads: _after_check(tf.pad(x, pads)),
        lambda x, pads: tf.raw_ops.PadV2(input=x, paddings=pads, constant_values=0.0),
        lambda x, pads: -tf.negative(tf.pad(x, pads + 0 * tf.shape(x)[0])),
    ],
)
def test_no_pad_comes_next_to_a_convolution_that_would_drop_it(pad, pads, padding, level):
    spatial = [3] * (len(pads) - 2)
    x = np.random.default_rng(0).random((2, *spatial, 3), np.float32)

    def graph():
        padded = pad(v1.placeholder(tf.float32, [None, *x.shape[1:]], "x"), pads)
        filters = np.ones((*spatial, 3 + sum(pads[-1]), 2), np.float32)
        tf.nn.convolution(padded, filters, padding=padding, name="y")

    result = optimized(build(graph), ["y:0"], {"x:0": x}, level=level)
    assert "Pad" not in ops(result.graph_def)


@pytest.mark.parametrize("level", [1, 2])
def test_a_constant_that_passes_through_a_loop_still_waits_for_its_assert(level):
    def graph():
        holds = v1.placeholder(tf.bool, [], "holds")

        def once(count, state):
            with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=[0])]):
                return count + 1, tf.identity(state)

        tf.identity(tf.while_loop(lambda count, _: count < 2, once, [0, 1.5])[1], "y")

    result = optimized(build(graph), ["y:0"], {"holds:0": True}, level=level)
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        run(result.graph_def, ["y:0"], {"holds:0": False})


def test_the_rounds_of_an_unrolled_loop_are_rewritten_together():
    def graph():
        x = v1.placeholder(tf.float32, [2], "x")
        tf.identity(
            tf.while_loop(lambda i, _: i < 3, lambda i, s: (i + 1, s + 2.0), [0, x])[1], "y"
        )

    result = optimized(build(graph), ["y:0"], {"x:0": [1.0, 2.0]})
    assert ops(result.graph_def) == {"Placeholder": 1, "Const": 1, "AddV2": 1}


def test_a_product_of_shapes_that_do_not_fit_is_left_to_fail():
    def graph():
        sizes = tf.shape(v1.placeholder(tf.float32, [None, None]))
        tf.shape(v1.placeholder(tf.float32, [None, None, None]), name="longer")
        tf.multiply(sizes, sizes, "y")

    unfit = build(graph)
    unfit.node[-1].input[1] = "longer"  # TensorFlow's builder would refuse it.
    result = eqsat.optimize(unfit, outputs="y", verify=False)
    assert ops(result.graph_def)["Mul"] == 1


@pytest.mark.usefixtures("v1_control_flow")
@pytest.mark.parametrize("level", [0, 2])
def test_a_biased_convolution_in_a_branch_takes_no_control_edges(level):
    def graph():
        x = v1.placeholder(tf.float32, [1, 4, 4, 2], "x")

        def layer():
            filters = np.linspace(0, 1, 144, dtype="f").reshape(3, 3, 2, 8)
            return tf.nn.bias_add(tf.nn.conv2d(x, filters, 1, "SAME"), np.arange(8, dtype="f"))

        tf.identity(v1.cond(v1.placeholder(tf.bool, [], "holds"), layer, lambda: x), "y")

    original = build(graph)
    result = eqsat.optimize(original, outputs="y", level=level, verify=False).graph_def
    assert all(len(n.input) == 2 for n in result.node if n.op in ("Conv2D", "BiasAdd"))
    for holds in (True, False):
        feeds = {"x:0": np.ones((1, 4, 4, 2)), "holds:0": holds}
        assert_same(run(original, ["y:0"], feeds), run(result, ["y:0"], feeds), exact=not level)


def test_factors_merge_although_a_shape_is_read_between_them():
    def graph():
        tripled = v1.placeholder(tf.float32, [None, 2], "x") * 3
        tf.realdiv(tripled, tf.fill(tf.shape(tripled), 5.0), "y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones((3, 2))})
    assert ops(result.graph_def) == {"Placeholder": 1, "Const": 1, "Mul": 1}


@pytest.mark.parametrize(
    "branches",
    [
        lambda rows, zeros: (lambda: tf.raw_ops.OnesLike(x=rows), lambda: tf.ones([2])),
        lambda rows, zeros: (lambda: tf.exp(zeros), lambda: rows),
    ],
)
def test_a_check_before_an_if_runs_though_the_branch_no_longer_reads_its_value(branches):
    def graph():
        rows = tf.gather([1.0, 2.0], v1.placeholder(tf.int32, [2], "ids"))
        zeros = tf.fill(tf.raw_ops.Shape(input=rows), 0.0)
        tf.identity(tf.cond(v1.placeholder(tf.bool, [], "holds"), *branches(rows, zeros)), "y")

    original = build(graph)
    result = optimized(original, ["y:0"], {"ids:0": [0, 1], "holds:0": True})
    for graph_def in (original, result.graph_def):
        with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
            run(graph_def, ["y:0"], {"ids:0": [0, 2], "holds:0": True})


def test_the_rest_of_an_empty_reshape_is_what_the_kernel_makes_it():
    def graph():
        x = v1.placeholder(tf.float32, [None, None], "x")
        tf.reshape(x, [tf.shape(x)[0], -1], "y")

    optimized(build(graph), ["y:0"], {"x:0": np.zeros((0, 0))}, level=1)


def test_a_pad_that_loses_its_other_reader_stays_apart_from_its_convolution():
    def graph():
        padded = tf.pad(v1.placeholder(tf.float32, [1, 3, 3, 3], "x"), [[0, 0]] * 3 + [[0, 2]])
        conv = tf.nn.conv2d(padded, np.ones((2, 2, 5, 2), "f"), 1, "VALID")
        tf.add(conv, tf.cast(tf.raw_ops.Size(input=padded), tf.float32), "y")

    optimized(build(graph), ["y:0"], {"x:0": np.ones((1, 3, 3, 3))})


@pytest.mark.parametrize("obstacle", ["control edge", "twin"])
def test_a_pad_stays_apart_from_its_convolution_when_lifting_clears_the_way(obstacle):
    def graph():
        padded = tf.pad(v1.placeholder(tf.float32, [1, 3, 3, 3], "x"), [[0, 0]] * 3 + [[0, 2]])
        w, is_twin = tf.constant(np.ones((2, 2, 5, 2), "f")), obstacle == "twin"
        with tf.control_dependencies([tf.constant(1.0)] if obstacle == "control edge" else []):
            convs = [tf.nn.conv2d(padded, w, 1, "VALID") for _ in range(1 + is_twin)]
        tf.concat(convs * 2, 0, "y")

    optimized(build(graph), ["y:0"], {"x:0": np.ones((1, 3, 3, 3))})


def test_strides_stop_growing_on_an_image_of_one_pixel():
    def graph():
        x = v1.placeholder(tf.float32, [None, 2, 2, 3], "x")
        conv = tf.nn.conv2d(x, np.ones((2, 2, 3, 2), "f"), 1, "VALID")
        tf.nn.avg_pool2d(conv, 1, 2, "VALID", name="y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones((2, 2, 2, 3))})
    assert result.report.runs[0].fired.get("subsample_into_conv", 0) < 3


def test_many_dense_layers_may_begin_at_an_input_of_unknown_rank():
    def graph():
        x = v1.placeholder(tf.float32, None, "x")
        for step in range(8):
            x = tf.raw_ops.MatMul(a=x, b=np.eye(2, dtype="f") * step)
            x = tf.tanh(tf.nn.bias_add(x, [1.0, 2.0]))
        tf.identity(x, "y")

    optimized(build(graph), ["y:0"], {"x:0": np.ones((3, 2))})


def test_a_scaled_layer_on_looked_up_rows_goes_into_the_table():
    def graph():
        table, w = np.eye(5, 3, dtype="f"), np.ones((3, 2), "f")
        rows = tf.gather(table, v1.placeholder(tf.int32, [None], "ids"))
        tf.exp(tf.nn.bias_add(rows @ w, [1.0, 2.0]) / [[2.0, 3.0]], "y")

    result = optimized(build(graph), ["y:0"], {"ids:0": [0, 4]})
    assert set(ops(result.graph_def)) == {"Placeholder", "Const", "GatherV2"}


@pytest.mark.parametrize(("is_read", "products"), [(False, 1), (True, 2)])
def test_a_floor_in_a_branch_holds_back_rounding_only_if_it_is_read(is_read, products):
    def graph():
        x = v1.placeholder(tf.float32, [2], "x") * 3.0 * 1.1
        holds = v1.placeholder(tf.bool, [], "holds")
        tf.identity(tf.cond(holds, lambda: [tf.exp(x), tf.floor(x)][is_read], lambda: -x), "y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones(2), "holds:0": True})
    assert ops(result.graph_def)["Mul"] == products


def test_casts_cancel_once_the_control_edge_between_them_is_gone():
    def graph():
        x = v1.placeholder(tf.float32, [None, 3], "x")
        wide = tf.cast(x, tf.float64)
        with tf.control_dependencies([tf.gather(tf.raw_ops.Shape(input=x), [1])]):
            narrow = tf.cast(wide, tf.float32)
        tf.identity(narrow, "y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones((2, 3))})
    assert "Cast" not in ops(result.graph_def)


def test_a_comparison_that_decides_nothing_holds_back_no_rounding():
    def graph():
        scaled = v1.placeholder(tf.float32, [None, 64], "x") * 3.0 * 5.0
        tf.identity(tf.where(scaled <= 1.0, scaled, scaled), "y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones((2, 64))})
    assert ops(result.graph_def)["Mul"] == 1


def test_the_estimate_counts_the_fusion_that_the_original_breaks():
    def graph():
        x = v1.placeholder(tf.float32, [1, 4, 4, 3], "x")
        conv = tf.nn.depthwise_conv2d(x, np.ones((2, 2, 3, 1), "f"), [1] * 4, "SAME")
        tf.add(tf.nn.bias_add(conv, [1.0, 2.0, 3.0]), tf.tanh(x), "y")

    result = optimized(build(graph), ["y:0"], {"x:0": np.ones((1, 4, 4, 3))}, onednn=True)
    assert "BiasAdd" not in ops(result.graph_def)
    assert result.report.cost.after < result.report.cost.before


def test_a_bias_may_wait_for_its_convolution():
    def graph():
        x = v1.placeholder(tf.float32, [1, 3, 3, 3], "x")
        conv = tf.nn.conv2d(x, np.ones((2, 2, 3, 2), "f"), 1, "VALID")
        with tf.control_dependencies([tf.identity(conv)]):
            bias = tf.constant([1.0, 2.0])
        tf.negative(tf.nn.bias_add(conv, bias), "y")

    result = eqsat.optimize(build(graph), outputs=["y"], level=0, verify=False).graph_def
    with closing(GraphSession(result)) as session:
        (y,) = session(["y:0"], {"x": np.ones((1, 3, 3, 3))})
    assert (y == [-13, -14]).all()


def test_a_filter_may_wait_for_the_pad_before_its_convolution():
    def graph():
        padded = tf.pad(
            v1.placeholder(tf.float32, [1, 1, 1, 3], "x"), [[0, 0], [1, 0], [1, 0], [0, 0]]
        )
        weights = v1.placeholder(tf.float32, [2, 2, 3, 2], "w")
        with tf.control_dependencies([tf.identity(padded)]):
            w = tf.abs(weights)
        tf.negative(tf.nn.conv2d(padded, w, 1, "VALID"), "y")

    result = eqsat.optimize(build(graph), outputs=["y"], level=0, verify=False).graph_def
    with closing(GraphSession(result)) as session:
        (y,) = session(["y:0"], {"x": np.ones((1, 1, 1, 3)), "w": np.ones((2, 2, 3, 2))})
    assert (y == -3).all()
