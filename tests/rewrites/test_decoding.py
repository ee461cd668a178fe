"""Loops that stop early, check indices, draw numbers or grow a state."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.checking.inputs import effort
from eqsat.costs import streaming
from tests.decoders import CACHES, Decoder, prompts
from tests.graph_making import (
    assert_served_alike,
    build,
    graph_of,
    ops,
    ops_in,
    optimized,
    python_loader,
    run_served,
    saved_graph,
    serving_loader,
    x_of,
)
from tests.precision.models import weights


def body_of(graph):
    loops = [n for f in (graph, *graph.library.function) for n in _nodes(f) if "While" in n.op]
    names = {loop.attr["body"].func.name for loop in loops}
    bodies = (f for f in graph.library.function if f.signature.name in names)
    return max((f.node_def for f in bodies), key=len)


def _nodes(graph):
    return graph.node if hasattr(graph, "node") else graph.node_def


def body_ops(graph):
    return Counter(node.op for node in body_of(graph))


def stored_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def decoded(tmp_path, decoder, **settings):
    """Optimize it, and compare the tokens at several sizes of batch."""
    source, target = decoder.save(tmp_path / "source"), tmp_path / "result"
    result = eqsat.optimize_file(
        source, target, verify=False, example_inputs=prompts(1), **settings
    )
    assert not result.report.faults
    before, after = (serving_loader(x)["serving_default"] for x in (source, target))
    for request in (*prompts(1), *prompts(1, 3)):
        want = before(**request)["tokens"]
        assert len(np.unique(want)) > 2
        np.testing.assert_array_equal(after(**request)["tokens"], want, strict=True)
    return saved_graph(target)


@pytest.mark.parametrize("cache", CACHES)
def test_a_cache_is_neither_taken_apart_nor_turned_in_each_round(tmp_path, cache):
    graph = decoded(tmp_path, Decoder(cache, length=120 if cache == "growing" else 70))
    found = body_ops(graph)
    assert not any(op.startswith("Xla") for op in found)
    assert found["Transpose"] == 0
    assert found["StridedSlice"] <= 2  # The last token, and the mask.
    updates = [node for node in body_of(graph) if node.op == "TensorStridedSliceUpdate"]
    assert len(updates) == {"stacked": 4, "padded": 2, "growing": 0}[cache]
    assert all(":" not in node.input[0] for node in updates)  # They write into an argument.
    assert all(node.input[-1][0] == "^" for node in updates) or cache != "padded"


def test_streamed_weights_are_laid_out_and_stored_once(tmp_path):
    decoder = Decoder("padded", width=256, words=streaming.LONG_ROW + 1, length=8)
    graph = decoded(tmp_path, decoder, onednn=True)
    tables = {
        tuple(d.size for d in n.attr["shape"].shape.dim)
        for n in graph.node
        if n.op == "VarHandleOp"
    }
    tables |= {
        tuple(d.size for d in n.attr["value"].tensor.tensor_shape.dim)
        for f in (graph, *graph.library.function)
        for n in _nodes(f)
        if n.op == "Const"
    }
    assert {(256, 4097), (1024 // streaming.PANEL, 256, streaming.PANEL)} <= tables
    assert stored_bytes(tmp_path / "result") < 1.02 * stored_bytes(tmp_path / "source")
    [request] = prompts(1, 2)
    want, got = (python_loader(tmp_path / x)["serving_default"] for x in ("source", "result"))
    np.testing.assert_array_equal(got(**request)["tokens"], want(**request)["tokens"])


@pytest.mark.parametrize(
    ("uses", "onednn", "pays"),
    [
        ([(1, 20)], False, True),
        ([(4, 20)], True, True),
        ([(4, 20)], False, False),
        ([(1, 2), (500, 1)], True, False),
    ],
)
def test_panels_are_for_few_rows(uses, onednn, pays):
    assert streaming.panels_pay(2**22, uses, onednn) == pays


def until_small(step):
    """It has no round if `x` is small already."""

    def function():
        x, other = x_of(None, 4), x_of(None, 4, name="other")
        goes_on = lambda y: tf.reduce_max(tf.abs(y)) > 1  # noqa: E731
        return tf.while_loop(goes_on, lambda y: [step(y, other)], [x], [x.shape])[0]

    return graph_of(function)


@pytest.fixture(params=["while", "frame"])
def either_loop(request):
    if request.param == "frame":
        request.getfixturevalue("v1_control_flow")


@pytest.mark.usefixtures("either_loop")
def test_invariants_leave_a_loop_that_stops_early():
    graph = until_small(
        lambda y, other: y * 0.5 * tf.reduce_max(tf.tanh(other @ weights(0, 4, 4)), 0)
    )
    feeds = {"x:0": 50 * weights(1, 2, 4), "other:0": weights(2, 3, 4)}
    result = optimized(graph, ["y:0"], feeds).graph_def
    assert ops(result)["MatMul"] == ops(result)["Tanh"] == 1


@pytest.mark.usefixtures("either_loop")
@pytest.mark.parametrize(
    "fails",
    [
        lambda y, other: other[5],
        lambda y, other: tf.reshape(other, [4]),
        lambda y, other: tf.reshape(other, tf.shape(y)[1:]),
        lambda y, other: tf.debugging.check_numerics(tf.reduce_max(other) / 0.0, "not finite"),
        lambda y, other: tf.gather(weights(0, 2, 4), tf.shape(other)[0]),
    ],
)
def test_what_may_fail_does_so_only_if_there_is_a_round(fails):
    graph = until_small(lambda y, other: y * 0.5 * tf.tanh(fails(y, other)))
    small, other = np.zeros((2, 4), np.float32), weights(2, 3, 4)
    result = optimized(graph, ["y:0"], {"x:0": small, "other:0": other}).graph_def
    assert_served_alike(graph, result, x=small, other=other)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run_served(result, x=small + 9, other=other)


@pytest.mark.parametrize("rounds", [3, None])
def test_a_check_runs_in_each_round_although_nothing_reads_the_loop(rounds):
    def function():
        x = x_of()

        def body(at):
            tf.Assert(tf.cast(at, tf.float32) < x, ["too far"])
            return [at + 1]

        return tf.function(
            lambda: tf.while_loop(lambda at: at < 3 if rounds else at * at < 9, body, [0])[0]
        )()

    result = optimized(graph_of(function), ["y:0"], {"x:0": 5.0}).graph_def
    with pytest.raises(tf.errors.InvalidArgumentError, match="too far"):
        run_served(result, x=1.5)


def test_each_round_draws_its_own_numbers():
    def function():
        grow = lambda y: [tf.concat([y, tf.random.uniform([1])], 0)]  # noqa: E731
        return tf.while_loop(lambda y: tf.size(y) < 9, grow, [x_of(1)], [tf.TensorShape([None])])[0]

    result = eqsat.optimize(graph_of(function), outputs="y", verify=False).graph_def
    assert len({*run_served(result, x=[2.0])}) == 9


def test_a_size_that_changes_late_or_with_its_rank_is_not_taken_for_fixed():
    def nodes():
        def body(at, first, second, third, sizes):
            sizes += tf.size(second) + tf.rank(third)
            return at + 1, tf.concat([first, first], 0), first, third[None], sizes

        x, vector = x_of(2), tf.TensorShape([None])
        shapes = tf.TensorShape([]), vector, vector, tf.TensorShape(None), tf.TensorShape([])
        *_, second, _, sizes = tf.while_loop(lambda at, *_: at < 4, body, (0, x, x, x, 0), shapes)
        tf.stack([sizes, tf.size(second)], name="y")

    result = optimized(build(nodes), ["y:0"], {"x:0": [1, 2]}).graph_def
    assert run_served(result, x=[1, 2]).tolist() == [26, 16]


@pytest.mark.parametrize("is_forced", [True, False])
def test_a_mask_is_known_to_fit_its_ids_only_if_the_graph_demands_it(is_forced):
    def function():
        x, mask = x_of(None, 3, 4), x_of(None, 3, 1, name="mask")
        rows = tf.reshape(x * mask, [tf.shape(x)[0], -1, 4])
        rows = rows + x if is_forced else rows

        def body(y):
            return [y / 2 * tf.cast(tf.shape(y)[1] > 3, tf.float32)]

        return tf.while_loop(lambda y: tf.reduce_max(y) > 1, body, [rows])[0]

    graph = graph_of(function)
    result = eqsat.optimize(graph, outputs="y", verify=False).graph_def
    assert (
        ("Greater" in body_ops(result) and body_ops(result)["Greater"] > 1)
        or ops(result)["Greater"] > 1
    ) != is_forced
    assert "SpreadRows" not in ops_in(result)
    for rows, masks in ((2, 2), (2, 1), *[(1, 2)] * (not is_forced)):
        assert_served_alike(graph, result, x=np.full((rows, 3, 4), 3), mask=np.ones((masks, 3, 1)))


def test_only_the_last_position_reaches_the_output_layer():
    def function():
        logits = tf.matmul(x_of(None, 9, 16), [tf.constant(weights(0, 500, 16))], transpose_b=True)
        return tf.argmax((logits + weights(1, 2, 500)[0])[:, -1], -1)

    result = optimized(graph_of(function), ["y:0"], {"x:0": weights(2, 3, 9, 16)}).graph_def
    [cut] = (node for node in result.node if node.op == "StridedSlice")
    assert cut.input[0] == "x"


def test_an_inner_loop_reads_the_right_tensors_of_the_outer_one():
    def function():
        x = x_of(None, 4)
        first, second = x[0], (x @ weights(0, 4, 4))[0]

        def outer(at, y):
            inner = lambda n, z: (n + 1, z * tf.sin(y) + first)  # noqa: E731
            return at + 1, tf.while_loop(lambda n, _: n * n <= at, inner, (0, y))[1] * second

        return tf.while_loop(lambda at, _: at * at < 9, outer, (0, x))[1]

    optimized(graph_of(function), ["y:0"], {"x:0": weights(1, 2, 4)})


def test_a_grown_state_has_its_size_after_another_loop_is_unrolled():
    def function():
        x, shape = x_of(1, 4), [tf.TensorShape([None, 4])]
        grow = lambda y: [tf.concat([y, y + 1], 0)]  # noqa: E731
        [grown] = tf.while_loop(lambda y: tf.reduce_max(y) < 3, grow, [x], shape)
        short = tf.while_loop(lambda at, _: at < 2, lambda at, y: (at + 1, y * y), (0, x))[1]
        return grown[-1] * tf.cast(tf.shape(grown)[0], tf.float32) + short

    optimized(graph_of(function), ["y:0"], {"x:0": np.zeros((1, 4))})


@pytest.mark.usefixtures("either_loop")
def test_an_assert_in_the_condition_fails_although_there_is_no_round():
    def goes_on(y):
        with tf.control_dependencies([tf.Assert(y < 9, ["too large"])]):
            return y < 5

    graph = graph_of(lambda: tf.while_loop(goes_on, lambda y: [y + 1], [x_of()])[0])
    result = optimized(graph, ["y:0"], {"x:0": 1.0}).graph_def
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        run_served(result, x=10.0)


@pytest.mark.usefixtures("either_loop")
def test_rounds_that_ran_one_after_the_other_still_do():
    def function():
        draw = lambda y: [y + tf.random.uniform([], seed=1)]  # noqa: E731
        return tf.while_loop(lambda y: y < 9, draw, [x_of()], parallel_iterations=1)[0]

    result = eqsat.optimize(graph := graph_of(function), outputs="y", verify=False).graph_def
    assert [n.attr["parallel_iterations"].i for n in result.node if n.op == "While"] == [1]
    assert_served_alike(graph, result, x=0.0)


def test_an_index_check_whose_value_a_rule_drops_fails_as_served():
    graph = until_small(
        lambda y, other: tf.concat([tf.gather(y, [tf.shape(other)[0]]), y[:1] / 2], 0)[-1:]
    )
    feeds = {"x": np.full((1, 4), 3), "other": np.zeros((0, 4))}
    result = optimized(graph, ["y:0"], {f"{k}:0": x for k, x in feeds.items()}).graph_def
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        run_served(result, x=feeds["x"], other=np.zeros((7, 4)))


@pytest.mark.usefixtures("either_loop")
def test_an_index_that_only_an_unused_state_reads_is_not_checked():
    def function():
        x = x_of(2)
        body = lambda at, unused: (at + 1, unused + x[at])  # noqa: E731
        return tf.while_loop(lambda at, _: at * at < 25, body, (0, 0.0))[0]

    optimized(graph_of(function), ["y:0"], {"x:0": [1, 2]})


def test_verifying_a_large_decoder_takes_a_few_requests_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(effort, "LARGE_WEIGHTS", 1000)
    monkeypatch.setattr(effort, "LOOPED_WEIGHTS", 1000)
    source = Decoder("padded", length=3).save(tmp_path / "source")
    report = eqsat.optimize_file(source, None, example_inputs=prompts(6)).report
    assert report.verified and report.verdict.notes[0].startswith("only 4 of 6 requests were run")
