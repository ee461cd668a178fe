import numpy as np
import pytest
import tensorflow as tf

import eqsat
from rewrites.language import ROUNDING, RuleSet, Tensor, op
from tests.graph_making import assert_served_alike, calls_in, graph_of, ops_in, run_served, v1, x_of

X = np.float32([1, -2, 3])


def optimized(graph, **options):
    return eqsat.optimize(graph, outputs="y", verify=False, **options).graph_def


def kept(body):
    return tf.function(body, autograph=False, experimental_attributes={"_noinline": True})


def branches_in(graph):
    return sum(ops_in(graph)[op] for op in ("If", "StatelessIf", "Case", "StatelessCase", "Switch"))


@pytest.mark.parametrize("index", [0, 1, 2, -1, 7])
def test_a_constant_index_chooses_a_branch_as_the_kernel_does(index):
    def build():
        x = x_of(3)
        return tf.switch_case(
            x_of(dtype=tf.int32, name="i"), [lambda: x + 1, lambda: -x, lambda: x * x]
        )

    before = graph_of(build)
    after = optimized(before, pin={"i": index})
    assert branches_in(after) == 0
    np.testing.assert_array_equal(run_served(after, x=X), run_served(before, x=X, i=index))


def test_a_predicate_that_folding_decides_chooses_a_branch():
    def build():
        x = x_of(None)
        return tf.cond(tf.size(x) > 2, lambda: tf.sin(x), lambda: tf.cos(x))

    before = graph_of(build)
    assert branches_in(optimized(before)) == 1
    after = optimized(before, input_shapes={"x": [3]})
    assert branches_in(after) == ops_in(after)["Cos"] == 0
    assert_served_alike(before, after, x=X)


@pytest.mark.parametrize("functional", [True, False])
def test_pinning_removes_dropout(functional, request):
    def build():
        x = x_of(3)
        training = v1.placeholder_with_default(True, (), name="training")
        return tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: tf.sin(x))

    if not functional:
        v1.disable_control_flow_v2()
        request.addfinalizer(v1.enable_control_flow_v2)
    after = optimized(graph_of(build), pin={"training": "False"})
    assert branches_in(after) == ops_in(after)["RandomUniform"] == 0
    np.testing.assert_allclose(run_served(after, x=X), np.sin(X), rtol=1e-6)


def test_a_body_gets_the_shapes_and_constants_of_each_caller():
    scale = kept(lambda a, b: a * tf.exp(b) * tf.cast(tf.size(a), tf.float32))
    scale = scale.get_concrete_function(tf.TensorSpec(None), tf.TensorSpec(None))
    before = graph_of(
        lambda: scale(x_of(3), tf.constant(2.0)) + scale(x_of(1, name="z"), tf.constant(1.0))
    )
    after = optimized(before)
    assert calls_in(after) == len(after.library.function) == 2
    assert ops_in(after)["Exp"] == ops_in(after)["Size"] == 0
    assert_served_alike(before, after, x=X, z=[5])


def test_equal_functions_merge():
    before = graph_of(lambda: kept(lambda a: tf.sin(a))(kept(lambda b: tf.sin(b))(x_of(3))))
    after = optimized(before)
    assert (len(before.library.function), len(after.library.function)) == (2, 1)
    assert_served_alike(before, after, x=X)


def test_a_loop_gets_only_what_holds_on_every_round():
    def build():
        weight = tf.constant(0.5)

        def step(i, scale, grown):
            size = tf.cast(tf.size(grown), tf.float32)
            return i + 1, scale * 2, tf.concat([grown, [size * scale * tf.exp(weight)]], 0)

        shapes = [tf.TensorShape(shape) for shape in ([], [], [None])]
        return tf.while_loop(lambda i, *_: i < 3, step, [0, 1.0, x_of(3)], shapes)[2]

    before = graph_of(build)
    after = optimized(before)
    assert ops_in(after)["Exp"] == 0
    assert_served_alike(before, after, x=X)


def grouped_convolution(channels_per_group):
    """Whole numbers add up to the same in any order, which differs between XLA and oneDNN."""
    kernel = np.random.default_rng(0).integers(-9, 10, (3, 3, channels_per_group, 4)).astype("f")
    convolve = tf.function(lambda a, k: tf.nn.conv2d(a, k, 1, "SAME"), jit_compile=True)
    return graph_of(lambda: convolve(convolve(x_of(None, 8, 8, 4), kernel), kernel))


@pytest.mark.parametrize(
    ("channels_per_group", "inline", "calls"),
    [(2, (), 2), (2, "xla", 2), (4, (), 2), (4, "xla", 0)],
)
def test_the_inliner_leaves_a_compiled_convolution_with_groups(channels_per_group, inline, calls):
    before = grouped_convolution(channels_per_group)
    after = optimized(before, inline=inline, disable="without_xla")
    assert calls_in(after) == calls
    assert_served_alike(before, after, x=np.ones((1, 8, 8, 4)))


def test_compiled_convolutions_that_share_large_filters_become_depthwise():
    kernel = np.random.default_rng(0).integers(-9, 10, (7, 7, 1, 32)).astype("f")
    convolve = tf.function(lambda a, k: tf.nn.conv2d(a, k, 1, "SAME"), jit_compile=True)

    def build():
        shared = tf.constant(kernel)
        return convolve(convolve(x_of(None, 4, 4, 32), shared), shared)

    before = graph_of(build)
    after = optimized(before)
    assert calls_in(after) == 0 and after.ByteSize() < 1.5 * kernel.nbytes
    assert_served_alike(before, after, x=np.ones((1, 4, 4, 32)))


@RuleSet("test_groups", level=2)(ROUNDING)
def one_group_a_channel(x: Tensor, w: Tensor):
    """It needs the caller's shapes, so the second call gets it only if they pass the first."""
    window = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    depthwise = op.DepthwiseConv2dNative(x, op.Reshape(w, [3, 3, 4, 1]), **window)
    return op.Conv2D(x, w, **window).to(depthwise).when(x.shape[1] == 8).one_way()


def test_compiled_convolutions_that_become_depthwise_lose_their_calls_and_show_their_shapes():
    kernel = np.random.default_rng(0).normal(size=(3, 3, 1, 4)).astype("f")
    convolve = tf.function(lambda a, k: tf.nn.conv2d(a, k, 1, "SAME"), jit_compile=True)
    convolve = convolve.get_concrete_function(tf.TensorSpec([None] * 4), tf.TensorSpec(None))

    def build():
        image = convolve(convolve(x_of(None, 8, 8, 4), kernel), kernel)
        return tf.nn.bias_add(image, kernel[0, 0, 0]) / tf.cast(tf.shape(image)[1], tf.float32)

    before = graph_of(build)
    after = optimized(before, rules=[one_group_a_channel])
    assert calls_in(after) == ops_in(after)["Conv2D"] == ops_in(after)["Shape"] == 0
    assert_served_alike(before, after, x=np.ones((1, 8, 8, 4)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pin": {"x": "yes"}}, "cannot pin 'x' to 'yes', which is no float32"),
        ({"pin": {"x": [1, 2]}}, "cannot pin 'x', of shape"),
        ({"pin": {"xx": 1}}, "did you mean 'x'"),
        ({"input_shapes": {"x": [4]}}, r"cannot give 'x' the shape \[4\]"),
    ],
)
def test_a_pin_or_shape_that_does_not_fit(options, cause):
    with pytest.raises(eqsat.EqsatError, match=cause):
        optimized(graph_of(lambda: x_of(3) + 1), **options)


def test_the_shape_given_to_an_inner_tensor_is_used_and_enforced():
    def build():
        values = tf.identity(tf.unique(x_of(None))[0], name="values")
        return values * tf.cast(tf.size(values), tf.float32)

    after = optimized(graph_of(build), input_shapes={"values": [3]})
    assert ops_in(after)["Size"] == 0
    np.testing.assert_array_equal(run_served(after, x=X), X * 3)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run_served(after, x=[1, 1])


def test_a_result_that_folds_to_a_constant_keeps_its_dtype():
    function = kept(lambda a: (tf.sin(a), tf.size(a) > 2, tf.size(a)))

    def build():
        sine, is_long, size = function(x_of(3))
        return tf.where(is_long, sine, 0) * tf.cast(size, tf.float32)

    before = graph_of(build)
    after = optimized(before)
    assert ops_in(after)["Greater"] == 0
    assert_served_alike(before, after, x=X)


def test_shapes_reach_a_body_through_ops_that_read_constants():
    sized = kept(lambda a: a * tf.cast(tf.shape(a)[1], tf.float32))
    sized = sized.get_concrete_function(tf.TensorSpec(None))
    before = graph_of(lambda: sized(tf.transpose(tf.reshape(x_of(None), [3, -1]))))
    after = optimized(before)
    assert ops_in(after)["Shape"] == 0
    assert_served_alike(before, after, x=X)
