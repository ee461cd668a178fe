"""Examples, sparse and ragged inputs are valid, and vary enough to tell wrong twins apart."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.checking.differential.coverage import Coverage
from eqsat.checking.differential.record import record
from eqsat.checking.differential.replay import Mismatch, replay
from eqsat.checking.inputs.feeds import Sampling, input_domains
from eqsat.checking.inputs.plan import nudged
from eqsat.checking.tolerance import Tolerance
from eqsat.running.session import Failure, Session
from eqsat.running.traced import function_subject
from tests.checking.graphs import v1, weights

TABLE = weights(500, 4)
ID, REAL = tf.int64, tf.float32
Varying, Fixed, Steps = tf.io.VarLenFeature, tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature
Ragged = tf.io.RaggedFeature
BATCH, ONE = [tf.TensorSpec([None], tf.string)], [tf.TensorSpec([], tf.string)]
SPARSE, RAGGED = [tf.SparseTensorSpec([None, None], ID)], [tf.RaggedTensorSpec([None, None], ID)]
VECTORS = [tf.TensorSpec([None], ID)] * 2
NO_STRINGS = np.array([], object)


def parsed(x, feature):
    return tf.io.parse_example(x, {"a": feature})["a"]


def listed(x, feature):
    return tf.io.parse_sequence_example(x, {"c": Fixed([], REAL)}, {"a": feature})[1]["a"]


def table(wrong, row=377):
    return tf.constant(TABLE + wrong * (np.arange(500) == row)[:, None].astype("float32"))


def embedded(ids, wrong, **settings):
    combiner = "sum" if wrong else "mean"
    return tf.nn.safe_embedding_lookup_sparse(table(0), ids, combiner=combiner, **settings)


def pooled(x, wrong, axis=1):
    return (tf.reduce_sum if wrong else tf.reduce_mean)(x, axis)


def among_strict_features(x, wrong):
    """Twenty features must have one value, and the ids as many as their weights."""
    spec = {f"one{at}": Varying(REAL) for at in range(20)}
    features = tf.io.parse_example(x, {**spec, "ids": Varying(ID), "weights": Varying(REAL)})
    ones = [tf.reshape(tf.sparse.to_dense(features[key]), [tf.size(x), 1]) for key in spec]
    ids, scales = features["ids"], features["weights"]
    combiner = "sqrtn" if wrong else "mean"  # They agree on a bag of one.
    bag = tf.nn.safe_embedding_lookup_sparse(table(0), ids, scales, combiner)
    return tf.concat([*ones, bag], 1)


def filled_in(x, wrong):
    one = parsed(x, Varying(REAL))
    column = tf.SparseTensor(one.indices, one.values, [one.dense_shape[0], 1])
    return tf.sparse.to_dense(column, float(wrong))


def pruned(x, wrong):
    ids = parsed(x, Varying(ID))
    return embedded(ids.with_values(tf.abs(ids.values)) if wrong else ids, False)


def one_by_one(x, wrong):
    def body(example):
        return pooled(tf.io.parse_single_example(example, {"a": Ragged(REAL)})["a"], wrong, 0)

    return tf.map_fn(body, x, fn_output_signature=REAL)


def first_parser(x, wrong):
    *parts, _ = tf.raw_ops.ParseExample(
        serialized=x,
        names=NO_STRINGS,
        sparse_keys=["a"],
        dense_keys=[],
        dense_defaults=[],
        sparse_types=[ID],
        dense_shapes=[],
    )
    return embedded(tf.SparseTensor(*(part[0] for part in parts)), wrong)


def single_parser(x, wrong):
    return tf.raw_ops.ParseSingleExample(
        serialized=x,
        dense_defaults=[[float(wrong)]],
        num_sparse=0,
        sparse_keys=[],
        dense_keys=["a"],
        sparse_types=[],
        dense_shapes=[[1]],
    ).dense_values[0]


LISTS = {
    "feature_list_dense_keys": ["a"],
    "feature_list_dense_types": [REAL],
    "feature_list_dense_shapes": [[2]],
    "feature_list_sparse_keys": [],
    "context_sparse_keys": [],
    "context_dense_keys": [],
    "context_dense_defaults": [],
}


def first_sequence_parser(x, wrong):
    found = tf.raw_ops.ParseSequenceExample(
        serialized=x,
        debug_name=NO_STRINGS,
        feature_list_dense_missing_assumed_empty=[],
        Nfeature_list_dense=1,
        **LISTS,
    )
    return pooled(found.feature_list_dense_values[0], wrong)


def single_sequence_parser(x, wrong):
    found = tf.raw_ops.ParseSingleSequenceExample(
        serialized=x, debug_name="", feature_list_dense_missing_assumed_empty=NO_STRINGS, **LISTS
    )
    return pooled(found.feature_list_dense_values[0], wrong, 0)


def parted(partition):
    feature = Ragged(REAL, "values", [partition("parts")])
    return BATCH, lambda x, wrong: pooled(parsed(x, feature), wrong, 2).to_tensor()


def assembled(make):
    return VECTORS, lambda ids, parts, wrong: pooled(tf.gather(TABLE, make(ids, parts)), wrong)


def unchecked(values, splits):
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def segments(values, ids, count, wrong):
    if wrong:  # It fails on ids that are out of order.
        sums = tf.math.segment_sum(values, ids)
        return tf.pad(sums, [[0, count - tf.shape(sums)[0]]])
    return tf.math.unsorted_segment_sum(values, ids, count)


TWINS = {
    "combiner": (BATCH, lambda x, t: embedded(parsed(x, Varying(ID)), t)),
    "default": (BATCH, lambda x, t: parsed(x, Fixed([2], REAL, [0.0, t]))),
    "id of an empty bag": (BATCH, lambda x, t: embedded(parsed(x, Varying(ID)), 0, default_id=t)),
    "one row": (BATCH, lambda x, t: tf.gather(table(t), parsed(x, Fixed([], ID)))),
    "one row of a bag": (
        BATCH,
        lambda x, t: tf.nn.safe_embedding_lookup_sparse(table(t), parsed(x, Varying(ID))),
    ),
    "modulus": (BATCH, lambda x, t: tf.abs(parsed(x, Fixed([], ID))) % (100_000 + t)),
    "sign": (BATCH, lambda x, t: tf.maximum(parsed(x, Fixed([], REAL)), 0.0 if t else -99.0)),
    "padding": (BATCH, lambda x, t: parsed(x, Steps([2], REAL, True, float(t)))),
    "truncation": (BATCH, lambda x, t: pooled(parsed(x, Ragged(REAL))[:, : 100 + t], True)),
    "sparse feature": (
        BATCH,
        lambda x, t: tf.sparse.sparse_dense_matmul(
            parsed(x, tf.io.SparseFeature("ids", "values", REAL, 500)), table(t)
        ),
    ),
    "feature with lengths": parted(Ragged.RowLengths),
    "feature with splits": parted(Ragged.RowSplits),
    "feature with row ids": parted(Ragged.ValueRowIds),
    "steps": (BATCH, lambda x, t: pooled(listed(x, Steps([], REAL)), t)),
    "missing list": (BATCH, lambda x, t: listed(x, Steps([], REAL, allow_missing=not t))),
    "ragged steps": (BATCH, lambda x, t: pooled(listed(x, Ragged(REAL)), t, 2).to_tensor()),
    **{body.__name__: (BATCH, body) for body in (among_strict_features, filled_in, pruned)},
    **{body.__name__: (BATCH, body) for body in (one_by_one, first_parser, first_sequence_parser)},
    **{body.__name__: (ONE, body) for body in (single_parser, single_sequence_parser)},
    "sparse": (SPARSE, embedded),
    "sparse of rank 3": ([tf.SparseTensorSpec([None] * 3, ID)], embedded),
    "sparse without shapes": (
        [tf.TensorSpec(None, ID)] * 3,
        lambda i, v, s, t: embedded(tf.SparseTensor(i, v, s), t),
    ),
    "one column": (
        [tf.SparseTensorSpec([None, 500], REAL)],
        lambda x, t: tf.sparse.sparse_dense_matmul(x, table(t)),
    ),
    "ragged beside dense": (
        [*RAGGED, tf.TensorSpec([None, 4])],
        lambda x, dense, t: pooled(tf.gather(TABLE, x), t) + dense,
    ),
    "ragged padding": (RAGGED, lambda x, t: x.to_tensor(t)),
    "ragged twice": (
        [tf.RaggedTensorSpec([None] * 3, REAL)],
        lambda x, t: tf.reduce_sum(pooled(x, t, 2), 1),
    ),
    "lengths of the other": (
        RAGGED * 2,
        lambda a, b, t: tf.reduce_sum(a, 1) + tf.reduce_sum(b, 1) + (a if t else b).row_lengths(),
    ),
    "ends of rows": (RAGGED, lambda x, t: pooled(x[:, -20 - t :], True)),
    "ragged twice, sliced": (
        [tf.RaggedTensorSpec([None] * 3, REAL)],
        lambda x, t: tf.reduce_sum(x[:, : 20 + t, :2], [1, 2]),
    ),
    "sparse, transposed": (
        SPARSE,
        lambda x, t: tf.sparse.to_dense(tf.sparse.transpose(x))[: 20 + t],
    ),
    "undeclared, sliced": (VECTORS, lambda v, s, t: pooled(unchecked(v, s)[:, -20 - t :], True)),
    "undeclared, joined": (
        [tf.TensorSpec([None]), VECTORS[0]],
        lambda v, s, t: pooled(tf.concat([unchecked(v, s)] * 2, 1) % 1 * (1 + t), True),
    ),
    "fixed shape, transposed": (
        [tf.SparseTensorSpec([4, 30], REAL)],
        lambda x, t: tf.sparse.to_dense(tf.sparse.transpose(x))[20 + t],
    ),
    "uniform rows": (
        [tf.RaggedTensorSpec([None, 3, None], REAL)],
        lambda x, t: tf.reduce_sum(x[:, :, : 2 + t], [1, 2]),
    ),
    "row splits": assembled(tf.RaggedTensor.from_row_splits),
    "row lengths": assembled(tf.RaggedTensor.from_row_lengths),
    "row ids": assembled(tf.RaggedTensor.from_value_rowids),
    "segment ids": (
        [tf.TensorSpec([None]), tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)],
        segments,
    ),
}


def function(name, wrong):
    specs, body = TWINS[name]
    return tf.function(lambda *inputs: body(*inputs, wrong), specs, autograph=False)


@pytest.mark.parametrize("name", TWINS)
def test_a_wrong_twin_differs_and_most_requests_are_valid(name):
    right, wrong = (function_subject(function(name, t)) for t in (0, 1))
    with Session(right) as runner, Session(wrong) as twin:
        runner.start()
        domains = input_domains(right, runner, Sampling())
        recording = record(right, runner, Coverage(right), domains, Sampling(), level=2)
        assert isinstance(replay(recording, twin, Tolerance()), Mismatch)
    failed = [isinstance(call.outcome, Failure) for call in recording.calls]
    assert np.mean(failed) < 0.3


@pytest.mark.parametrize("name", ["combiner", "sparse"])
def test_a_saved_model_verifies_and_its_twin_differs_despite_an_example(name, tmp_path):
    for wrong in (0, 1):
        tf.saved_model.save(tf.Module(), tmp_path / str(wrong), function(name, wrong))
    verdict = eqsat.optimize_file(tmp_path / "0", None).report.verdict
    assert verdict.status == "tested" and verdict.runs > 80
    example = {"inputs_0": [b""]} if name == "combiner" else {}
    verdict = eqsat.check_equivalence(tmp_path / "0", tmp_path / "1", example_inputs=example)
    assert verdict.status == "different"


@pytest.mark.parametrize("name", ["ragged twice, sliced", "sparse, transposed"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_model_tells_which_inputs_belong_together(name, version, tmp_path):
    (spec,), body = TWINS[name]
    for wrong in (0, 1):
        path, module = str(tmp_path / str(wrong)), tf.Module()
        if version == 2:
            module.serve = function(name, wrong)
            tf.saved_model.save(module, path, module.serve)
            continue
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.sparse_placeholder(ID) if spec in SPARSE else v1.ragged.placeholder(REAL, 2, [])
            v1.saved_model.simple_save(session, path, {"x": x}, {"y": body(x, wrong)})
    assert eqsat.check_equivalence(tmp_path / "0", tmp_path / "1").status == "different"


def test_the_floats_of_an_example_are_nudged_like_any():
    example = tf.train.Example()
    example.features.feature["a"].float_list.value.append(8)
    feeds = {"x": np.array([example.SerializeToString()], object), "word": np.array(b"a", object)}
    moved = nudged(feeds, 0.01, np.random.default_rng(0))
    assert 0 < abs(parsed(moved["x"], Fixed([], REAL)) - 8) <= 0.08
    assert moved["word"] == b"a"
