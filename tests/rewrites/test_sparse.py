"""Many sparse columns run together, with the results and the failures that they had apart."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import assert_same, build, ops, optimized, run, session_of, x_of
from tests.rewrites.sparse_columns import IDS, SPELLINGS, examples, fed, graph_of

COUNT = 12
OUTPUTS = ["y:0", "init"]
APART = {"SparseFillEmptyRows", "SparseCross", "ScatterNd", "OneHot", "Unique", "Where"}
APART |= {f"SparseSegment{how}WithNumSegments" for how in ("Sum", "Mean", "SqrtN")}
APART |= {"SparseSegmentMean", "UnsortedSegmentSum", "UnsortedSegmentMax"}
FAULTS = {
    "ids": {"ids": [IDS + 1]},
    "weights": {"weights": [1.0] * 5},
    "weighted indicators": {"weights": [1.0] * 5},
    "defaults": {"maybe": [1.0, 2.0]},
}
SEEN_ELSEWHERE = {"linear with weights", "linear in buckets", "ragged sums", "ragged made sparse"}


def served(graph, batches):
    """None for each batch on which it fails."""
    with session_of(graph) as session:
        session.run("init")
        for batch in batches:
            try:
                yield session.run("y:0", {"x:0": batch})
            except tf.errors.InvalidArgumentError:
                yield None


@pytest.mark.parametrize("spelling", [x for x in SPELLINGS if x not in SEEN_ELSEWHERE])
def test_parsed_columns(spelling):
    graph, typical = graph_of(spelling, COUNT), {"x:0": examples(64, COUNT)}
    result = eqsat.optimize(graph, outputs=OUTPUTS, example_inputs=typical, verify=False)
    assert not result.report.faults
    batches = [typical["x:0"], examples(1, COUNT), examples(3, COUNT)]
    # RaggedFillEmptyRows gives an empty batch the wrong rank.
    batches += [] if spelling == "ragged lookups" else [examples(0, COUNT)]
    batches += [examples(3, COUNT, **FAULTS[spelling])] if spelling in FAULTS else []
    want, got = ([*served(g, batches)] for g in (graph, result.graph_def))
    assert [x is None for x in got] == [x is None for x in want]
    assert want[0] is not None
    assert (want[-1] is None) == (spelling in {*FAULTS, "linear", "crosses"})
    assert_same(*([x for x in side if x is not None] for side in (want, got)), exact=False)
    if "vocabularies" not in spelling:
        assert max(ops(result.graph_def)[op] for op in APART) < COUNT / 2


@pytest.mark.parametrize("spelling", ["ids", "weights"])
def test_fed_columns_in_any_order(spelling):
    graph, feeds_of = fed(graph_of(spelling, COUNT))
    feeds = feeds_of(examples(16, COUNT))
    result = optimized(graph, ["y:0"], feeds, example_inputs=feeds).graph_def
    assert "SparseFillEmptyRows" not in ops(result)
    shapes = [name for name, x in feeds.items() if x.shape == (2,) and x[0] == 16]
    backwards = {name: x if name in shapes else x[::-1] for name, x in feeds.items()}
    assert_same(*(run(g, ["y:0"], backwards) for g in (graph, result)), exact=False)
    for height in (2, 17):
        uneven = feeds | {name: [height, 4] for name in shapes[1::2]}
        uneven |= {shapes[-1]: [16, 4], shapes[-2]: [height, 4]}
        for each in (graph, result):
            with pytest.raises(tf.errors.InvalidArgumentError):
                run(each, ["y:0"], uneven)


def _widened(x, k, size):
    return tf.maximum(x[:, None], tf.fill([tf.size(x), size], 1.0 * k))


def _scaled(x, _, size):
    return tf.fill(tf.shape(x), 3) * size


def _up_to_fractions(x, k, _):
    counts = tf.ensure_shape(x[:1], [1])
    steps = tf.range(0.0, tf.maximum(0.0, tf.reduce_max(counts)))
    places = tf.where(tf.reshape(steps < tf.expand_dims(counts, -1), [-1]))
    return tf.reshape(places, [-1]) * (k + 2)


@pytest.mark.parametrize("column", [_widened, _scaled, _up_to_fractions])
def test_joined_columns_keep_their_shapes(column):
    def model():
        xs = [x_of(None, name=f"x{k}") for k in range(COUNT)]
        tf.concat([column(x, k, tf.size(xs[2])) for k, x in enumerate(xs)], 0, name="y")

    feeds = {f"x{k}:0": np.arange(k + 1, dtype="float32") + 2.5 for k in range(COUNT)}
    optimized(build(model), ["y:0"], feeds, example_inputs=feeds)
