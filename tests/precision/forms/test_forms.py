"""Each lower precision against float32, as served, whether or not it would pay on this CPU."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from eqsat.costs import CostModel
from eqsat.costs.machine import this_cpu
from eqsat.files import Model
from eqsat.options import Options
from eqsat.precision.finishing import Finisher
from eqsat.precision.forms.recipes import Form, Rounded
from eqsat.precision.forms.sites import Lookup
from eqsat.precision.lab import Lab
from eqsat.precision.menu import Offers
from eqsat.precision.observing import observe
from eqsat.precision.requests import Invocation
from eqsat.precision.sessions import answer, session_of
from eqsat.precision.settings import Goal
from eqsat.running.subjects import MAIN, graph_subject
from tests.graph_making import build, ops, v1
from tests.precision.models import CONV, PACKED, PRODUCT, dense, error, weights

DEPTHWISE = "_FusedQuantizedDepthwiseConv2D"


def needs(feature):
    return pytest.mark.skipif(feature not in this_cpu()[1], reason=f"the CPU lacks {feature}")


def lowered(function, declared, values, form=Form.INT8, most=0.03, is_native=False, spare=False):
    """The ops of the lowered graph, which is held to `most` on the values and on other sizes."""

    def nodes():
        x = v1.placeholder(tf.as_dtype(values[0].dtype), declared, "x")
        tf.identity(function(x), "y")

    graph, is_half = build(nodes), form == Form.BFLOAT16
    features = ("avx512_bf16",) if is_half or is_native else ("avx2",)
    options = Options(outputs=("y",), objective="size", cpu_features=features)
    subject = graph_subject(Model(graph), None, ["y"])
    lab, costs = Lab(subject, options), CostModel(options)
    calls = [Invocation("", MAIN, {"x": x}) for x in (*values, values[0][:1], values[0][:0])]
    seen = observe(lab, lambda _: (calls[:-2], []))
    # With oneDNN, a float32 convolution gives an empty batch the wrong shape.
    with session_of(subject, as_served=False, onednn=False) as session:
        expected = {call: answer(session, call)["y"] for call in calls}
    offers = Offers(lab, seen, Goal("bfloat16" if is_half else "int8", 1, [], None, costs), options)
    tables = {site.key for site in lab.sites if isinstance(site, Lookup) and not site.layer}
    plan = {
        key: replace(recipe, is_native=is_native and recipe.is_native)
        for key, recipes in offers.menu.items()
        for recipe in recipes
        if recipe.form == form or key in tables
        if spare or not (isinstance(recipe, Rounded) and recipe.code.excess)
    }
    result = Finisher(plan, offers, {}, ()).lowered(Model(graph), options, costs).graph
    subject = graph_subject(Model(result), None, ["y"])
    for onednn in (True, False):
        with session_of(subject, as_served=True, onednn=onednn) as session:
            for call in calls:
                want, got = expected[call], answer(session, call)["y"]
                assert got.shape == want.shape
                assert not want.size or error(want, got) < most
    return ops(result)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def conv(x, seed, size, width, **window):
    window = {"strides": 1, "padding": "SAME", **window}
    y = tf.nn.conv2d(x, weights(seed, size, size, x.shape[-1], width), **window)
    return tf.nn.bias_add(y, weights(seed, 9, width)[0])


def test_a_chain_of_dense_layers_stays_in_bytes():
    def chain(x):
        x = tf.matmul(tf.nn.relu(dense(x, 1, 48)), weights(2, 40, 48), transpose_b=True)
        return dense(x - weights(3, 2, 40)[0], 4, 7)

    found = lowered(chain, [None, 32], [normal(50, 32)], most=0.04)
    assert (found[CONV], found["QuantizeV2"], found["Cast"], found["Relu"]) == (3, 1, 1, 0)


def test_a_tensor_that_is_also_needed_wide_is_not_handed_on_in_bytes():
    def forked(x):
        x = tf.nn.relu(dense(x, 1, 32))
        return dense(x, 2, 32) + tf.tanh(x)

    assert lowered(forked, [None, 32], [normal(50, 32)])["Cast"] == 2


@pytest.mark.parametrize("form", [Form.INT8, Form.INT8_BY_ROW, Form.BFLOAT16])
def test_a_sequence_of_any_length(form):
    values = [normal(3, 9, 32), normal(2, 20, 32)]
    found = lowered(
        lambda x: dense(tf.nn.relu(dense(x, 1, 16)), 2, 8), [None, None, 32], values, form
    )
    assert found[CONV] == (0 if form == Form.BFLOAT16 else 2)


NATIVE = [False, pytest.param(True, marks=needs("avx512f"))]


def with_outliers(x):
    """In the first row, three channels dwarf the others."""
    x[0, ..., [3, 40, 41]] = np.reshape([60, -90, 25], [3] + [1] * (x.ndim - 2))
    return x


@pytest.mark.parametrize("is_native", NATIVE)
@pytest.mark.parametrize("shape", [(200, 64), (100, 2, 65), (50, 2, 2, 64)])
def test_spare_channels_carry_outliers(shape, is_native):
    def layers(x):
        first = conv(x, 1, 1, 32) if len(shape) == 4 else dense(x, 1, 32)
        return dense(tf.nn.relu(first[..., :32]), 2, 8) + dense(x, 3, 8)

    declared, values = [None] * (len(shape) - 1) + [shape[-1]], [with_outliers(normal(*shape))]
    found = lowered(layers, declared, values, most=0.04, is_native=is_native, spare=True)
    assert found["GatherV2"] >= 1


@pytest.mark.parametrize("is_native", NATIVE)
def test_spare_channels_keep_the_steps_of_ordinary_rows_fine(is_native):
    def normalized(x):
        return tf.nn.l2_normalize(tf.matmul(x, weights(1, 64, 32)), 1)

    given = normalized, [None, 64], [with_outliers(normal(200, 64))]
    assert lowered(*given, most=0.022, is_native=is_native, spare=True)["GatherV2"] == 1
    with pytest.raises(AssertionError):
        lowered(*given, most=0.03, is_native=is_native)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("form", "is_native", "spare"),
    [
        (Form.INT8, False, True),
        (Form.INT8_BY_ROW, False, False),
        (Form.BFLOAT16, False, False),
        pytest.param(Form.INT8, True, False, marks=needs("avx512f")),
        pytest.param(Form.INT8, True, True, marks=needs("avx512f")),
    ],
)
def test_lookups_read_the_copy_of_their_layer(form, is_native, spare, axis):
    def tied(ids):
        table = tf.constant(weights(1, 64, 100) if axis else weights(1, 64, 100).T)
        x = tf.gather(table, ids, axis=axis)
        x = tf.transpose(x) if axis else x
        loud = x * np.where(np.arange(64) == 5, 8, 1).astype(np.float32)
        return tf.concat([x, tf.matmul(tf.nn.elu(loud), table, transpose_b=not axis)], 1)

    ids = np.arange(100, dtype=np.int32)
    found = lowered(tied, [None], [ids], form, is_native=is_native, spare=spare)
    assert found["GatherV2"] == 2 + spare - (form == Form.BFLOAT16)


def test_scales_by_row_serve_rows_of_unlike_size():
    values = [normal(40, 32) * np.geomspace(1e-3, 10, 40, dtype=np.float32)[:, None]]

    def normalized(x):
        return tf.nn.l2_normalize(tf.matmul(x, weights(1, 32, 16)), 1)

    lowered(normalized, [None, 32], values, Form.INT8_BY_ROW, most=0.02)
    with pytest.raises(AssertionError):
        lowered(normalized, [None, 32], values, Form.INT8, most=0.2)


def test_an_outlying_channel_is_evened_out_into_the_weights():
    sizes = np.where(np.arange(32) == 5, 300, 1).astype(np.float32)
    layer = weights(1, 32, 16) / sizes[:, None]
    lowered(lambda x: x @ layer, [None, 32], [normal(200, 32) * sizes], most=0.02)


def test_columns_of_unlike_size_keep_their_digits():
    sizes = np.geomspace(1e-6, 1e3, 16, dtype=np.float32)
    lowered(lambda x: (x @ (weights(1, 32, 16) * sizes)) / sizes, [None, 32], [normal(50, 32)])


@pytest.mark.parametrize(("channels", "least"), [(32, 0), (3, 0), (32, -1)])
def test_the_largest_bytes_and_weights_do_not_saturate(channels, least):
    values = np.ones((2, 6, 6, channels), np.float32)
    values[1, 0, 0] = least

    def sums(x):
        x = tf.nn.depthwise_conv2d(x, np.ones((3, 3, channels, 1), "f"), [1] * 4, "SAME")
        return tf.nn.conv2d(x, np.ones((3, 3, channels, 8), "f"), 1, "SAME")

    found = lowered(sums, [None, 6, 6, channels], [values], most=0.01)
    assert (found[CONV], found[DEPTHWISE]) == (1, 1)


@pytest.mark.parametrize("declared", [[None, 16, 16, 3], [None, None, None, 3]])
def test_residual_blocks_stay_in_bytes_through_pools_and_sums(declared):
    def blocks(x):
        x = tf.nn.relu(conv(x, 1, 3, 16, strides=2))
        x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
        x = tf.nn.relu(tf.add_n([conv(tf.nn.relu(conv(x, 2, 1, 8)), 3, 3, 24), conv(x, 4, 1, 24)]))
        x = tf.nn.relu(tf.add_n([conv(tf.nn.relu6(4 * conv(x, 5, 1, 8)), 6, 3, 24), x]))
        return conv(x, 7, 1, 5)

    found = lowered(blocks, declared, [normal(6, 16, 16, 3)], most=0.05)
    assert (found[CONV], found["AddN"], found["MaxPool"], found["Cast"]) == (7, 0, 0, 1)


def test_two_sums_may_share_a_summand():
    def shared(x):
        x = conv(x, 1, 1, 8)
        sums = [tf.nn.relu6(conv(x, seed, 1, 8) + x) for seed in (2, 3)]
        return conv(sums[0], 4, 1, 4) * conv(sums[1], 5, 1, 4)

    found = lowered(shared, [None, 5, 5, 8], [3 * normal(8, 5, 5, 8)], most=0.06)
    assert (found["DeepCopy"], found["Relu6"]) == (2, 0)


def test_a_sum_that_may_broadcast_is_not_fused():
    def broadcasting(x):
        return conv(conv(x, 1, 1, 8) + x[:1], 2, 1, 4)

    assert lowered(broadcasting, [None, 5, 5, 8], [normal(4, 5, 5, 8)])["AddV2"] == 1


@pytest.mark.parametrize("sizes", [[11, 12], [None, None]])
@pytest.mark.parametrize(
    "window",
    [
        {"strides": [1, 2, 2, 1], "padding": "VALID"},
        {"strides": [1, 1, 1, 1], "padding": "SAME", "dilations": [1, 2, 2, 1]},
        {"strides": [1, 2, 2, 1], "padding": [[0, 0], [2, 1], [0, 1], [0, 0]]},
    ],
)
def test_windows(window, sizes):
    def layers(x):
        undilated = {key: window[key] for key in ("strides", "padding")}
        x = v1.nn.depthwise_conv2d_native(x, weights(1, 3, 3, 8, 1), **undilated)
        return conv(x, 2, 3, 6, **window)

    found = lowered(layers, [None, *sizes, 8], [normal(3, 11, 12, 8) + 1], most=0.04)
    assert (found[CONV], found[DEPTHWISE]) == (1, 1)


def test_a_sum_of_many_bytes_does_not_overflow():
    values = np.ones((2, 300_000), np.float32)
    values[1, 0] = 0
    lowered(lambda x: x @ np.ones((300_000, 2), "f"), [None, 300_000], [values], most=0.01)


def test_a_large_depthwise_window():
    def blurred(x):
        return tf.nn.depthwise_conv2d(x, np.abs(weights(1, 31, 31, 16, 1)), [1] * 4, "SAME")

    assert lowered(blurred, [None, 32, 32, 16], [np.abs(normal(2, 32, 32, 16))])[DEPTHWISE] == 1


def test_a_long_product_of_computed_tensors_adds_up_in_float32():
    def gram(x):
        return tf.matmul(x, x, transpose_a=True)

    values = [np.abs(normal(2, 50_000, 4))]
    assert lowered(gram, [None, None, 4], values, Form.BFLOAT16, most=0.01)["Cast"] == 2


def test_attention_stays_in_bfloat16_but_the_residual_sum_does_not():
    def attention(x):
        q, k, v = tf.split(dense(x, 1, 48), 3, axis=2)
        return dense(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 0.25) @ v, 2, 16) + x

    found = lowered(attention, [None, 6, 16], [normal(4, 6, 16)], Form.BFLOAT16, most=0.01)
    assert (found["Cast"], found["IdentityN"]) == (2, 0)


@pytest.mark.parametrize(
    ("form", "spread", "lookups"), [(Form.INT8, 1, 2), (Form.INT8, 1e3, 4), (Form.BFLOAT16, 1, 2)]
)
def test_tables_are_widened_after_the_lookup(form, spread, lookups):
    values = weights(1, 200, 16) * np.geomspace(1, spread, 200, dtype=np.float32)[:, None]

    def looked_up(x):
        table = tf.constant(values)
        bags = tf.sparse.segment_mean(table, x, tf.range(tf.size(x)))
        return tf.nn.l2_normalize(tf.gather(table, x) + bags, 1)

    found = lowered(looked_up, [None], [np.arange(200, dtype=np.int32)], form, most=0.015)
    assert found["GatherV2"] == lookups


@pytest.mark.parametrize("spread", [1, 1e3])
def test_tables_that_are_stacked(spread):
    values = weights(1, 2, 50, 16) * np.array([1, spread], np.float32)[:, None, None]

    def looked_up(x):
        return tf.nn.l2_normalize(tf.gather(values, tf.stack([x, 49 - x]), batch_dims=1), 2)

    found = lowered(looked_up, [None], [np.arange(50, dtype=np.int32)], most=0.015)
    assert (found["GatherV2"], found["Cast"]) == (1 + (spread > 1), 1)


def test_a_softmax_over_many_scores_adds_up_right_in_bfloat16():
    def attention(x):
        return tf.nn.softmax(tf.matmul(x[:, :4], x, transpose_b=True) * 0.1) @ x

    values = [np.abs(normal(2, 30_000, 8))]
    assert lowered(attention, [None, None, 8], values, Form.BFLOAT16, most=0.01)["Softmax"] == 1


def test_an_empty_batch_keeps_its_length_through_two_reshapes():
    def heads(x):
        y = tf.reshape(tf.reshape(x, [-1, 32]) @ weights(1, 32, 32), tf.shape(x)) + 1.0
        return tf.tanh(tf.reshape(y, [tf.shape(x)[0], -1, 4, 8]))

    lowered(heads, [None, None, 32], [normal(4, 30, 32)], Form.BFLOAT16)


@pytest.mark.parametrize("form", [Form.INT8, Form.BFLOAT16])
@pytest.mark.parametrize(
    ("equation", "shape"),
    [
        ("bthd,hdk->btk", (4, 16, 8)),
        ("bthd,dek->bthek", (16, 3, 8)),
        ("...d,kd->...k", (8, 16)),
        ("bthd,kh->bktd", (8, 4)),
        ("bthd,d->bth", (16,)),
        ("dhk,bthd->bkt", (16, 4, 8)),
    ],
)
def test_an_einsum_with_weights(equation, shape, form):
    def layer(x):
        operands = [x, weights(1, *shape)]
        return tf.einsum(equation, *operands[:: -1 if equation[0] == "d" else 1])

    assert not lowered(layer, [None, None, 4, 16], [normal(3, 9, 4, 16)], form)["Einsum"]


def test_a_few_tiny_rows_keep_their_digits():
    values = weights(1, 400, 16) / np.where(np.arange(400) < 8, 30, 1)[:, None].astype(np.float32)
    lowered(lambda x: tf.gather(values, x), [None], [np.arange(8)], most=0.01)


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_sparse_product_reads_a_table_of_bytes(is_turned):
    def bags(x):
        rows = tf.range(tf.size(x, tf.int64))
        shape = tf.stack([tf.size(x, tf.int64), 200])
        places = tf.transpose([rows // 3, x]) if is_turned else tf.stack([rows // 3, x], 1)
        ids = tf.SparseTensor(places, tf.cast(x % 5, tf.float32) + 1, shape)
        return tf.sparse.sparse_dense_matmul(ids, weights(1, 200, 16))

    found = lowered(bags, [None], [np.arange(200)[::-1].copy()], most=0.015)
    assert (found["GatherV2"], found["SparseTensorDenseMatMul"], found["Transpose"]) == (1, 1, 1)


CURVES = {
    "gelu": tf.nn.gelu,
    "gelu by tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "gelu by sigmoid": lambda x: x * tf.sigmoid(x * (1.5957691 + 0.07135481 * x * x)),
    "relu by maximum": lambda x: tf.maximum(x, 0.0),
    "relu6": lambda x: tf.nn.relu6(x),
    "tanh": tf.tanh,
    "sigmoid": tf.sigmoid,
    "elu": tf.nn.elu,
}
NATIVE = [
    pytest.param(Form.INT8, PRODUCT, marks=needs("avx512f")),
    pytest.param(Form.BFLOAT16, PACKED, marks=needs("avx512_bf16")),
]


@pytest.mark.parametrize(("form", "kernel"), NATIVE)
def test_a_product_takes_in_its_activation_however_that_is_spelled(form, kernel):
    def layers(x):
        ends = [dense(f(dense(x, n, 512)), 20 + n, 8) for n, f in enumerate(CURVES.values())]
        return tf.concat(ends, -1)

    found = lowered(layers, [None, None, 32], [normal(4, 50, 32)], form, is_native=True)
    assert found[kernel] == 2 * len(CURVES)
    assert found.keys().isdisjoint(["Erf", "Erfc", "Tanh", "Sigmoid", "Maximum", "Relu6", "Elu"])


@needs("avx512f")
@pytest.mark.parametrize("curve", [lambda x: tf.minimum(tf.nn.relu(x), 100.0), tf.nn.leaky_relu])
def test_a_curve_that_only_resembles_an_activation_stays(curve):
    values = [200 * normal(90, 32)]
    lowered(lambda x: dense(curve(dense(x, 1, 64)), 2, 8), [None, 32], values, is_native=True)


@pytest.mark.parametrize("form", [Form.INT8, Form.INT8_BY_ROW, Form.BFLOAT16])
@pytest.mark.parametrize("is_native", [False, pytest.param(True, marks=needs("avx512_bf16"))])
def test_slices_reshapes_scales_and_shifts_go_into_the_layer(form, is_native):
    def layer(x):
        y = tf.slice(tf.reshape(x, [-1, 32]) @ weights(1, 32, 24), [0, 0], [-1, 16])
        y = tf.reshape(y, [tf.shape(x)[0], tf.shape(x)[1], 16])
        return weights(2, 2, 16)[0] - (y + 0.5) * weights(3, 1, 16)

    found = lowered(layer, [None, None, 32], [normal(4, 30, 32)], form, is_native=is_native)
    assert (found["Slice"], found["Sub"]) == (0, 0)


@needs("avx512_bf16")
def test_packed_convolutions_take_in_their_sums():
    def blocks(x):
        x = tf.nn.relu(conv(x, 1, 3, 16, strides=2, padding=[[0, 0], [2, 1], [0, 1], [0, 0]]))
        return tf.nn.relu(tf.add_n([conv(tf.nn.relu6(conv(x, 2, 1, 8)), 3, 3, 16), x]))

    values = [normal(6, 32, 32, 3)]
    found = lowered(blocks, [None, None, None, 3], values, Form.BFLOAT16, 0.01, is_native=True)
    assert (found["_MklNativeFusedConv2D"], found["AddN"], found["Relu"]) == (3, 0, 0)


def test_stacked_layers_are_lowered_one_by_one():
    def towers(x):
        y = tf.stack([x, 100 * x, -x]) @ weights(1, 3, 32, 64) + weights(2, 3, 1, 64)
        y = tf.nn.relu(y) @ weights(3, 3, 64, 32)
        return tf.concat([tf.nn.l2_normalize(own, 1) for own in tf.unstack(y)], 1)

    found = lowered(towers, [None, 32], [normal(200, 32)])
    assert (found[CONV], found["BatchMatMulV2"], found["Relu"], found["Unpack"]) == (6, 0, 0, 0)


def test_the_parts_of_a_joined_product_are_layers():
    def parts(x):
        q, k = tf.split(x @ weights(1, 256, 640), [256, 384], 1)
        return tf.concat([q + 1.0, 3.0 * k], 1)

    found = lowered(parts, [None, 256], [normal(100, 256)])
    assert (found[CONV], found["SplitV"], found["QuantizeV2"]) == (2, 0, 1)


@pytest.mark.parametrize(("left", "turned"), [(True, True), (True, False), (False, True)])
def test_a_layer_may_be_turned(left, turned):
    def layer(x):
        if left:
            x = x if turned else tf.transpose(x)
            return tf.transpose(tf.matmul(weights(1, 16, 32), x, transpose_b=turned))
        return tf.matmul(tf.transpose(x), weights(1, 32, 16), transpose_a=True)

    assert lowered(layer, [None, 32], [normal(100, 32)])[CONV] == 1


@pytest.mark.parametrize("form", [Form.INT8, Form.BFLOAT16])
def test_logits_that_only_a_softmax_reads_are_centred(form):
    def classes(x):
        return tf.nn.softmax(x @ (weights(1, 32, 16) + 20 * weights(2, 32, 1)) - 300.0)

    lowered(classes, [None, 32], [normal(100, 32)], form, most=0.02)


def test_a_layer_norm_is_one_kernel_and_keeps_its_epsilon():
    def normed(x):
        x = x - tf.reduce_mean(x, axes := tf.constant([2]), keepdims=True)
        x = x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axes, keepdims=True) + 1e-6)
        return dense(x * weights(1, 1, 32)[0] + 0.5, 2, 16)

    found = lowered(normed, [None, None, 32], [1e-3 * normal(4, 600, 32)])
    assert (found["_MklLayerNorm"], found["Mean"]) == (1, 0)


def test_rows_with_large_means_are_centred_before_they_are_scaled():
    values = [normal(200, 32) + 100 * weights(5, 1, 32)]
    layer = weights(1, 32, 16)

    def centred(x):
        return tf.tanh(x @ layer - (100 * weights(5, 1, 32) @ layer)[0])

    lowered(centred, [None, 32], values, Form.INT8_BY_ROW)


def test_a_mask_that_bfloat16_would_make_infinite_stays_float32():
    def masked(x):
        scores = tf.matmul(dense(x, 1, 16), dense(x, 2, 16), transpose_b=True)
        return tf.nn.softmax(scores + np.full(64, np.finfo(np.float32).min)) @ dense(x, 3, 16)

    lowered(masked, [None, 64, 16], [normal(8, 64, 16) + 1], Form.BFLOAT16)
