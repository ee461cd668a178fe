"""Lower precision within loops and branches."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.precision.picks import score_error
from tests.decoders import Decoder, prompts
from tests.graph_making import graph_of, ops_in, run_served, serving_loader, x_of
from tests.precision.models import CONV, VNNI, dense, error, int8, requests, weights
from tests.rewrites.test_decoding import stored_bytes


def forms(result):
    return [part.precision for part in result.report.precision.parts]


def assert_close(graph, result, *scales):
    for scale in scales:
        x = scale * requests(1, seed=9)[0]["x"]
        assert 0 < error(run_served(graph, x=x), run_served(result.graph_def, x=x)) < 0.05


def test_a_loop_is_calibrated_on_all_its_rounds():
    def function():
        grow = lambda at, y: [at + 1, y + dense(y, 1, 256)]  # noqa: E731
        return tf.while_loop(lambda at, _: at * at < 16, grow, [0, x_of(None, 256)])[1]

    result = int8(graph := graph_of(function), outputs="y")
    assert forms(result) == ["int8"]
    assert_close(graph, result, 1)


@pytest.mark.parametrize("kind", ["if", "case"])
def test_branches_in_a_loop_share_one_copy_of_a_weight(kind):
    shared = weights(1, 256, 256)

    def function():
        matrix = tf.constant(shared)

        def body(at, y):
            first, second = (
                (lambda: tf.tanh(y @ matrix)),
                (lambda: (y * 2) @ matrix + dense(y, 2, 256)),
            )
            if kind == "if":
                return at + 1, tf.cond(at % 2 > 0, first, second)
            return at + 1, tf.switch_case(at % 2, [first, second])

        return tf.while_loop(lambda at, _: at * at < 4, body, (0, x_of(None, 256)))[1]

    result = int8(graph := graph_of(function), outputs="y")
    assert forms(result) == ["int8"] * 3
    assert result.graph_def.ByteSize() < 2.4 * shared.size
    assert_close(graph, result, 1)


def test_a_branch_that_no_request_takes_stays_float32_and_keeps_its_check():
    def function():
        x = x_of(None, 256)

        def loud():
            with tf.control_dependencies([tf.Assert(tf.reduce_max(x) < 1e4, ["too loud"])]):
                return dense(x, 2, 256)

        return tf.cond(tf.reduce_max(x) > 100, loud, lambda: dense(x, 1, 256))

    result = int8(graph := graph_of(function), outputs="y")
    reasons = {part.precision: part.reason for part in result.report.precision.parts}
    assert reasons == {"int8": None, "float32": "no request reaches it"}
    assert ops_in(result.graph_def)[CONV] == 1
    assert_close(graph, result, 1)
    x = 100 * requests(1)[0]["x"]
    assert error(run_served(graph, x=x), run_served(result.graph_def, x=x)) < 1e-6
    with pytest.raises(tf.errors.InvalidArgumentError, match="too loud"):
        run_served(result.graph_def, x=1e3 * x)


def test_a_decoder_needs_no_metric_and_stores_its_tied_table_once(tmp_path):
    source = Decoder("padded", width=256, words=4097, length=6).save(tmp_path / "source")
    settings = {"precision": "int8", "calibration": prompts(16, 2), "max_error": 0.3, **VNNI}
    found = eqsat.optimize_file(source, target := tmp_path / "result", **settings).report.precision
    assert {part.reason for part in found.parts if part.kind == "dense"} == {
        None
    } and found.error < 0.3
    assert stored_bytes(target) < 0.28 * stored_bytes(source)
    [request] = prompts(1, 64, seed=9)
    want, got = (
        serving_loader(x)["serving_default"](**request)["tokens"] for x in (source, target)
    )
    assert (want[:, :2] == got[:, :2]).mean() > 0.8


def test_scores_count_up_to_the_first_other_token_and_without_offset_or_mask():
    want = np.array([[1, -1, -np.inf], [1, -1, -1e9], [1, -1, 0]], np.float32)
    got = np.array([[8.5, 7.5, -np.inf], [-1, 1, -1e9], [99, 0, 0]], np.float32)
    sides = [{"pick:0": x.ravel(), "pick:1": np.array([3] * 3)} for x in (want, got)]
    assert score_error([sides]) == pytest.approx(np.sqrt((0.25 + 4) / 2))
