"""Rankers come out batched, with the same results and the same failures."""

import numpy as np
import pytest
import tensorflow as tf

from tests.graph_making import build, ops, optimized, run, v1

RNG = np.random.default_rng(0)


def weights(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def dense(x, width):
    return tf.nn.relu(tf.nn.bias_add(x @ weights(x.shape[-1], width), weights(width)))


def floats(name, width):
    return v1.placeholder(tf.float32, [None, width], name)


def embedded(k, rows, width, dtype=tf.int32):
    return tf.gather(weights(rows, width), v1.placeholder(dtype, [None], f"id{k}"))


def id_feeds(sizes, dtype=np.int32):
    """With the first and the last row of each table."""
    return {f"id{k}:0": np.array([0, rows - 1, 2], dtype) for k, rows in enumerate(sizes)}


def batched(graph, outputs, feeds, **settings):
    return optimized(graph, outputs, feeds, example_inputs=feeds, **settings).graph_def


def products(graph):
    return ops(graph)["MatMul"] + ops(graph)["BatchMatMulV2"]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_pack_moves_all_the_way_up_its_towers(axis):
    def model():
        towers = [tf.tanh(dense(dense(floats(f"x{k}", 4), 6), 3)) for k in range(24)]
        tf.stack(towers, axis, name="y")

    feeds = {f"x{k}:0": weights(2, 4) for k in range(24)}
    result = batched(build(model), ["y:0"], feeds)
    assert (products(result), ops(result)["Tanh"], ops(result)["Pack"]) == (2, 1, 1)


def test_a_pack_of_all_the_slices_is_the_tensor():
    def model():
        x = floats("x", 5)
        tf.exp(tf.stack([x[:, k] for k in range(5)], 1), name="y")

    result = batched(build(model), ["y:0"], {"x:0": weights(2, 5)})
    assert set(ops(result)) == {"Placeholder", "Exp"}


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("sizes", [[8] * 24, list(range(5, 29))], ids=["equal", "unequal"])
def test_merged_lookups_still_refuse_each_bad_id(sizes, dtype):
    def model():
        tf.concat([embedded(k, rows, 4, dtype) for k, rows in enumerate(sizes)], 1, name="y")

    feeds = id_feeds(sizes, dtype)
    result = batched(build(model), ["y:0"], feeds)
    assert ops(result)["GatherV2"] == 1
    limits = np.iinfo(dtype)
    for bad in (-1, sizes[3], limits.min, limits.max, limits.max // 12 + 1):
        with pytest.raises(tf.errors.InvalidArgumentError):
            run(result, ["y:0"], feeds | {"id3:0": np.array([0, bad, 0], dtype)})


def test_lookups_of_unequal_widths_merge_by_width():
    def model():
        x = tf.concat([embedded(k, 9, 2 + k % 2) for k in range(40)], 1)
        tf.matmul(x, weights(100, 3), name="y")

    assert ops(batched(build(model), ["y:0"], id_feeds([9] * 40)))["GatherV2"] == 2


@pytest.mark.parametrize(("width", "is_precomputed"), [(4, True), (64, False)])
def test_layers_go_into_the_table_unless_the_file_would_grow(width, is_precomputed):
    graph = build(lambda: tf.identity(dense(embedded(0, 500, 16), width), "y"))
    result = batched(graph, ["y:0"], id_feeds([500]))
    assert (products(result) == 0) == is_precomputed
    assert result.ByteSize() <= graph.ByteSize() + 1024


def test_heads_with_no_common_reader_are_batched():
    def model():
        x = floats("x", 8)
        for k in range(16):
            tf.sigmoid(dense(dense(x, 4), 1), name=f"y{k}")

    result = batched(build(model), [f"y{k}:0" for k in range(16)], {"x:0": weights(2, 8)})
    assert products(result) == 2


def test_an_output_never_comes_to_need_another_feed():
    def model():
        for k in range(12):
            tf.tanh(dense(v1.placeholder(tf.float32, [1, 4], f"x{k}"), 4), name=f"y{k}")

    graph, feeds = build(model), {f"x{k}:0": weights(1, 4) for k in range(12)}
    result = batched(graph, [f"y{k}:0" for k in range(12)], feeds)
    alone = {"x5:0": feeds["x5:0"]}
    np.testing.assert_allclose(run(result, ["y5:0"], alone), run(graph, ["y5:0"], alone), 1e-5)


def test_batch_sizes_are_one_only_for_the_outputs_that_demand_it():
    def model():
        a, b = floats("a", 2), floats("b", 2)
        tf.concat([a, b], 1, name="joined")
        tf.broadcast_to(a, tf.shape(b), name="spread")

    feeds = {"a:0": weights(3, 2), "b:0": weights(3, 2)}
    result = batched(build(model), ["joined:0", "spread:0"], feeds)
    assert run(result, ["spread:0"], feeds | {"a:0": weights(1, 2)})[0].shape == (3, 2)


def test_one_hot_rows_become_lookups_that_ignore_an_id_out_of_range():
    def model():
        hot = [tf.one_hot(v1.placeholder(tf.int32, [None], f"id{k}"), 4000) for k in range(3)]
        tf.matmul(tf.concat([*hot, floats("x", 2)], 1), weights(12002, 2), name="y")

    feeds = id_feeds([4000] * 3) | {"id1:0": np.int32([-1, 4000, 7]), "x:0": weights(3, 2)}
    assert not ops(batched(build(model), ["y:0"], feeds))["OneHot"]


def test_a_batched_chain_of_additions_keeps_its_order():
    def model():
        tables = [1e8, -1e8, *[1.0] * 30]
        ids = [v1.placeholder(tf.int32, [3], f"id{k}") for k in range(32)]
        terms = [tf.gather(np.float32([0, n, n]), i) for n, i in zip(tables, ids, strict=True)]
        tf.identity(sum(terms[1:], terms[0]), "y")

    feeds = id_feeds([3] * 32)
    result = batched(build(model), ["y:0"], feeds)
    assert ops(result)["GatherV2"] == 1
    assert run(result, ["y:0"], feeds)[0].tolist() == [0, 30, 30]


def test_a_dropped_column_stays_dropped():
    def model():
        tf.matmul(tf.gather(floats("x", 64), np.arange(63), axis=1), weights(63, 1), name="y")

    x = weights(8, 64)
    x[:, 63] = np.inf
    result = batched(build(model), ["y:0"], {"x:0": x})
    assert np.isfinite(run(result, ["y:0"], {"x:0": x})).all()


def test_the_steps_of_a_recurrence_do_not_flood_the_e_graph():
    def model():
        steps = [floats("x", 4)]
        for _ in range(40):
            steps.append(tf.tanh(steps[-1]) * steps[-1])
        tf.stack(steps[1:], name="y")

    growth = optimized(build(model), ["y:0"], {"x:0": weights(2, 4)}).report.runs[0].growth
    assert growth[-1] < 2 * growth[0]


def test_siblings_stay_in_their_branch_behind_an_inner_cond():
    def model():
        x = v1.placeholder(tf.float32, [2], "x")
        outer, inner = (v1.placeholder(tf.bool, [], name) for name in "pq")
        sides = []
        for side in tf.raw_ops.Switch(data=x, pred=outer):
            low, high = tf.raw_ops.Switch(data=side, pred=inner)
            merged = [tf.raw_ops.Merge(inputs=[low + k, high - k]).output for k in range(1, 13)]
            sides.append(tf.add_n([tf.tanh(tf.sigmoid(tf.exp(-y))) for y in merged]))
        tf.identity(tf.raw_ops.Merge(inputs=sides).output, "y")

    for taken in (False, True):
        batched(build(model), ["y:0"], {"x:0": weights(2), "p:0": taken, "q:0": True})
