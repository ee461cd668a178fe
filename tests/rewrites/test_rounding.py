"""Level 2 on legal values at the edges: guards, huge inputs, tiny weights, tails and sums."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import build, ops, run, v1
from tests.rewrites.blocks import conv, depthwise, nn, weights

EYE = np.eye(2, dtype=np.float32)


def f32(value):
    return np.asarray(value, np.float32)


def kept(block, *inputs, **settings):
    """The optimized graph. Each element of its result is the original's, however small."""
    feeds = {f"x{at}:0": f32(x) for at, x in enumerate(inputs)}

    def graph():
        xs = [v1.placeholder("float32", x.shape, name[:-2]) for name, x in feeds.items()]
        tf.identity(block(*xs), "y")

    original = build(graph)
    result = eqsat.optimize(original, outputs=["y"], verify=False, **settings)
    assert not result.report.faults
    (want,), (got,) = (run(g, ["y:0"], feeds) for g in (original, result.graph_def))
    assert np.isfinite(want).all()
    np.testing.assert_allclose(got, want, rtol=1e-3)
    return result.graph_def


def image(*pixel, size=2):
    return np.tile(f32(pixel), (1, size, size, 1))


def pointwise(x, w):
    return nn.conv2d(x, f32(w)[None, None], 1, "VALID")


def normalized(x, mean, offset):
    ones = np.ones(2, np.float32)
    return v1.nn.fused_batch_norm(x, ones, offset, mean, ones * 0.5, 0.5, is_training=False)[0]


GUARDED = {
    "in one channel": lambda x: 1 - pointwise(x, EYE) + [1e-8, 1],
    "beside a larger shift": lambda x: [1, 1e-6] - pointwise(x, EYE * [1, 0]) + [1e-8, 1e-3],
    "in a batch norm": lambda x: normalized(pointwise(x, EYE), [1.0, 0.0], [1e-8, 1.0]),
    "behind a reshape": lambda x: 1 - tf.tensordot(x, EYE, 1) + [1e-8, 1],
    "before a layer": lambda x: pointwise(1 - x + [1e-8, 1], EYE),
    "before a relu and a layer": lambda x: pointwise(
        nn.relu(1 - pointwise(x, EYE) + [1e-8, 1]), EYE
    ),
}


@pytest.mark.parametrize("name", GUARDED)
@pytest.mark.parametrize("end", [tf.math.log, tf.identity])
def test_a_guard_is_not_absorbed(name, end):
    kept(lambda x: end(GUARDED[name](x)), image(1, 0.5))


def test_a_shift_that_cancels_the_input_stays_before_the_layer_if_a_root_follows():
    shift = np.linspace(0.1, 1.7, 16, dtype=np.float32)
    w = np.random.default_rng(0).uniform(0.1, 1, (16, 8)).astype(np.float32)
    kept(lambda x: tf.sqrt(((x - shift) * 0.7) @ w), np.tile(shift, (512, 1)), onednn=False)


def test_a_bias_that_cancels_the_input_stays_before_a_mean_if_a_root_follows():
    shift = np.linspace(0.1, 1.7, 16, dtype=np.float32)

    def block(x):
        return tf.sqrt(tf.reduce_mean(nn.bias_add(x, -shift), [1, 2], keepdims=True))

    kept(block, image(*shift, size=31))


def hard_swish(x):
    return x * (nn.relu6(x + 3) / 6)


HUGE = {
    "hard swish": lambda x: pointwise(hard_swish(x), EYE / 2),
    "hard swish of a layer": lambda x: pointwise(
        hard_swish(nn.bias_add(pointwise(x, EYE), [0.5, 1])), EYE / 2
    ),
    "mean": lambda x: tf.reduce_mean(x * 0.01, [1, 2]) @ EYE,
    "pool": lambda x: pointwise(nn.avg_pool2d(x * 0.01, 2, 2, "VALID"), EYE),
    "steep slope": lambda x: pointwise(nn.leaky_relu(x * 0.01, 8.0), EYE),
    "shift over a factor": lambda x: pointwise(nn.relu(x * 1e-10 + [3e28, 1]), EYE),
}


@pytest.mark.parametrize("name", HUGE)
@pytest.mark.parametrize("onednn", [True, False])
def test_a_small_factor_comes_before_what_would_overflow(name, onednn):
    kept(HUGE[name], image(1e38, -1e38, size=8), onednn=onednn)


@pytest.mark.parametrize("onednn", [True, False])
def test_a_hard_swish_between_layers_takes_no_pass_for_its_sixth_unless_that_is_fused(onednn):
    def block(x):
        return depthwise(hard_swish(nn.bias_add(conv(tf.abs(x), 3, 32), weights(32) + 9)))

    found = ops(kept(block, image(1, 0.5, size=32), onednn=onednn))
    assert (found["Mul"], found["Relu6"]) == ((2, 1) if onednn else (1, 0))


def test_large_weights_stay_behind_an_average_that_cancels():
    def block(x):
        return pointwise(nn.avg_pool2d(x, [1, 3], 1, "SAME"), [[1e10]] * 16)

    kept(block, np.tile(f32([[2.0**100], [-(2.0**100)]]), (1, 256, 1, 16)))


FAINT = {
    "output channel": lambda x: pointwise(x, EYE * [1e-20, 1]) * [1e-25, 2],
    "one weight": lambda x: pointwise(x, [[1e-35, 0], [0, 1]]) * 1e-5,
    "denormal factor": lambda x: pointwise(x, EYE * [1e3, 1]) * [1e-20, 2] * [1e-20, 2],
    "input channel": lambda x: pointwise(x * [1e-30, 2], [[1e-10], [1e-10]]),
    "scalar": lambda x: pointwise(tf.transpose(x * 1e-10, [0, 2, 1, 3]), EYE * [1e-30, 1]),
    "divisor": lambda x: pointwise(x, EYE) / [3e38, 2],
}


@pytest.mark.parametrize("name", FAINT)
def test_no_weight_underflows(name):
    kept(FAINT[name], image(1e32, 1))


def test_dead_channels_and_shifts_that_are_small_by_chance_do_not_stop_a_fold():
    w = np.random.default_rng(0).uniform(0.5, 1, (2, 16)).astype(np.float32)
    scale, shift = np.full((2, 16), 1.5, np.float32)
    w[:, 0], scale[0], shift[:2] = 1e-30, 1e-20, (-1e-25, 1e-7)

    def block(x):
        x = nn.relu6(nn.bias_add(pointwise(x, w), np.ones(16, np.float32)) * scale + shift)
        x = nn.depthwise_conv2d(x, np.ones((3, 3, 16, 1), np.float32), [1] * 4, "SAME")
        return pointwise(x, np.ones((16, 2)))

    found = ops(kept(block, image(1, 0.5, size=16), onednn=False))
    assert (found["Mul"], found["BiasAdd"] + found["AddV2"]) == (0, 1)


_DENSE = np.ones((8, 8), np.float32)
NO_SUMS = {
    "diagonal": lambda x: x @ np.diag(f32(range(1, 9))),
    "one row": lambda x: tf.reshape(x, [-1, 1]) @ _DENSE[:1],
    "one lone weight": lambda x: x @ np.triu(_DENSE),
    "transposed": lambda x: tf.matmul(x, _DENSE * f32([1] + [0] * 7), transpose_b=True),
    "one weight outweighs": lambda x: x @ (np.eye(8, dtype=np.float32) + 1e-12),
    "depthwise": lambda x: nn.depthwise_conv2d(x, np.ones((1, 1, 8, 1), "f"), [1] * 4, "SAME"),
    "a logarithm follows": lambda x: tf.math.log(x @ -_DENSE),
    "a logarithm follows a batch": lambda x: tf.math.log(x @ -_DENSE),
}


@pytest.mark.parametrize("name", NO_SUMS)
def test_a_gelu_keeps_its_tail_unless_a_real_sum_hides_it(name):
    x = image(*[-6] * 8, size=32) if name == "depthwise" else np.full((512, 8), -6)
    x = x.reshape(
        {"one row": (-1, 1), "a logarithm follows a batch": (2, -1, 8)}.get(name, x.shape)
    )
    kept(lambda x: NO_SUMS[name](nn.gelu(x)), x, onednn=False)


def test_a_constant_keeps_its_place_among_the_terms():
    kept(lambda x, y: tf.add_n([tf.constant([1e8]), -x, tf.abs(y), tf.zeros(1)]), [1e8], [1])


@pytest.mark.parametrize("place", [1, 2, 8])
def test_like_terms_keep_their_order(place):
    def block(*xs):
        return tf.add_n([(tf.abs if at == place else nn.leaky_relu)(x) for at, x in enumerate(xs)])

    terms = [0] * 9
    terms[0], terms[place], terms[place % 8 + 2] = -5e8, 1e8, 1
    kept(block, *([[term]] for term in terms))
