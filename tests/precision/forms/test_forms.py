"""Each lower precision against float32, as served, whether or not it would pay on this CPU."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.files import Model
from eqsat.options import Options
from eqsat.precision.finishing import Finisher
from eqsat.precision.forms.recipes import Form, Recipe
from eqsat.precision.forms.sites import LayerSite, Lookup
from eqsat.precision.forms.tables import int8_form
from eqsat.precision.lab import Lab
from eqsat.precision.observing import observe
from eqsat.precision.requests import Invocation
from eqsat.precision.rounding import int8_recipes
from eqsat.precision.sessions import answer, session_of
from eqsat.rewriting import rewrite
from eqsat.running.subjects import MAIN, graph_subject
from tests.graph_making import build, ops, v1
from tests.precision.models import CONV, dense, error, weights

DEPTHWISE = "_FusedQuantizedDepthwiseConv2D"


def lowered(function, declared, values, form=Form.INT8, most=0.03):
    """The ops of the lowered graph, which is held to `most` on the values and on other sizes."""

    def nodes():
        x = v1.placeholder(tf.as_dtype(values[0].dtype), declared, "x")
        tf.identity(function(x), "y")

    graph = build(nodes)
    lab = Lab(graph_subject(Model(graph), None, ["y"]), Options())
    calls = [Invocation("", MAIN, {"x": x}) for x in (*values, values[0][:1], values[0][:0])]
    seen = observe(lab, lambda _: (calls[:-2], []))
    # With oneDNN, a float32 convolution gives an empty batch the wrong shape.
    with session_of(lab.subject, as_served=False, onednn=False) as session:
        expected = {call: answer(session, call)["y"] for call in calls}
    layers = [site for site in lab.sites if isinstance(site, LayerSite)]
    offered = int8_recipes(lab.view, layers, seen.ranges).items()
    plan = {key: recipe for key, recipes in offered for recipe in recipes if recipe.form == form}
    for site in lab.sites:
        if form == Form.BFLOAT16:
            plan[site.key] = Recipe(form)
        elif isinstance(site, Lookup):
            plan[site.key] = Recipe(int8_form(site))
    stages = [Finisher(plan, ()).lower]
    result = rewrite(Model(graph), Options(outputs=("y",)), (), stages=stages).model.graph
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
    assert (found[CONV], found["AddN"], found["MaxPool"], found["Cast"]) == (7, 0, 0, 2)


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


def test_a_region_in_bfloat16_ends_at_softmax():
    def attention(x):
        q, k, v = tf.split(dense(x, 1, 48), 3, axis=2)
        return dense(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 0.25) @ v, 2, 16) + x

    found = lowered(attention, [None, 6, 16], [normal(4, 6, 16)], Form.BFLOAT16, most=0.01)
    assert (found["Cast"], found["IdentityN"]) == (4, 0)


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
