"""From level 2 a result computes what its graph says, and tells where the original did not."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.ops.operations import MARK
from eqsat.shields.mended import CHANGE
from rewrites.language import f32, op
from rewrites.runtime import norms
from rewrites.runtime.hazards import HAZARDS
from tests.examples import feeds_of, graph_of
from tests.graph_making import build, v1
from tests.rewrites.runtime.serving import agree, run

INHERITED = {entry.name: entry.example for entry in HAZARDS if entry.is_inherited}
# A rule of level 2 may avoid the underflow in that entry's own example.
INHERITED["kept_digits"] = op.Log(f32[8].between(1e-9, 2e-9) + 1.0) * 1e9


def served(graph, feeds, output="y:0", as_written=False):
    return run(graph.SerializeToString(), feeds, [output], as_written)


def changes(result):
    return [note for note in result.report.notes if note.startswith(CHANGE)]


@pytest.mark.parametrize("name", INHERITED)
def test_an_inherited_hazard_stays_at_level_1_and_goes_at_level_2(name):
    example = graph_of([INHERITED[name]])
    job = feeds_of(example), *example.outputs
    left, mended = (
        eqsat.optimize(example.graph, outputs=example.outputs, level=level, verify=False)
        for level in (1, 2)
    )
    assert agree(served(example.graph, *job, True)[0], served(mended.graph_def, *job)[0])
    [note] = (note for note in changes(mended) if f"({name}: " in note)
    assert ("will change" in note) == (name == "layer_norm_epsilon")
    assert not changes(left) and not any(MARK in node.attr for node in left.graph_def.node)


def test_a_layer_norm_with_the_kernels_own_epsilon_stays_fused():
    example = graph_of([norms.normalized(f32[2, 3, 8], [2], f32[8].const)])
    result = eqsat.optimize(example.graph, outputs=example.outputs, verify=False)
    before, after = (
        served(graph, feeds_of(example), *example.outputs)[1]
        for graph in (example.graph, result.graph_def)
    )
    assert before == after and not changes(result)


def test_an_empty_mask_empties_the_scores_of_one_row():
    def model():
        q = tf.ensure_shape(v1.placeholder("float32", None, "q"), [None, 2, 3, 4])
        mask = tf.ensure_shape(v1.placeholder("float32", None, "mask"), [None, 1, 1, 3])
        tf.nn.softmax(tf.matmul(q, tf.sin(q), transpose_b=True) * 0.5 + mask, name="y")

    result = eqsat.optimize(build(model), verify=False).graph_def
    feeds = {"q:0": np.ones((1, 2, 3, 4)), "mask:0": np.ones((0, 1, 1, 3))}
    assert served(result, feeds)[0].shape == (0, 2, 3, 3)


WIDE = 70_000
VAST = np.linspace(2e38, 3e38, WIDE, dtype="float32")


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("spell", [tf.constant, lambda c: tf.reshape(tf.negative(-c), [1, -1])])
def test_a_large_constant_is_examined(spell, level):
    graph = build(lambda: tf.divide(v1.placeholder("float32", [WIDE], "x"), spell(VAST), "y"))
    result = eqsat.optimize(graph, level=level, verify=False)
    np.testing.assert_allclose(served(result.graph_def, {"x:0": VAST})[0], 1)


def saved(function, shape, weights, folder):
    module = tf.Module()
    module.weights = list(map(tf.Variable, weights))
    serve = tf.function(lambda x: {"y": function(x, *module.weights)})
    tf.saved_model.save(module, folder, serve.get_concrete_function(tf.TensorSpec(shape, name="x")))
    return folder


def by_session(folder, x):
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        return session.run(signature.outputs["y"].name, {signature.inputs["x"].name: x})


@pytest.mark.parametrize("level", [1, 2])
def test_a_large_variable_is_examined_once_it_is_frozen(level, tmp_path):
    source = saved(lambda x, w: tf.sin(x / w), [WIDE], [VAST], str(tmp_path / "in"))
    eqsat.optimize_file(source, tmp_path / "out", level=level, weights="constants", verify=False)
    np.testing.assert_allclose(by_session(str(tmp_path / "out"), VAST), np.sin(1), rtol=1e-6)


def layer_norm(x, scale, offset):
    x = tf.ensure_shape(x, [None, 8])
    mean = tf.reduce_mean(x, [1], keepdims=True)
    variance = tf.reduce_mean(tf.math.squared_difference(x, mean), [1], keepdims=True)
    return tf.add((x - mean) * tf.math.rsqrt(variance + 1e-6) * scale, offset, "norm")


NORM_WEIGHTS = np.linspace(0.5, 2, 16, dtype="float32").reshape(2, 8)
FAINT = np.linspace(0, 0.01, 16, dtype="float32").reshape(2, 8)


def test_a_function_that_is_marked_for_another_tool_is_mended(tmp_path):
    marked = tf.function(layer_norm, experimental_implements="layer_norm")
    source = saved(marked, [None, 8], NORM_WEIGHTS, str(tmp_path / "in"))
    assert changes(eqsat.optimize_file(source, tmp_path / "out", freeze=False, verify=False))
    assert agree(layer_norm(FAINT, *NORM_WEIGHTS).numpy(), by_session(str(tmp_path / "out"), FAINT))


NESTED = {
    "map": lambda f, x: tf.map_fn(f, x),
    "scan": lambda f, x: tf.scan(lambda last, row: f(row + last * 1e-3), x, x[0]),
    "settled branch": lambda f, x: tf.cond(tf.shape(x)[2] > 3, lambda: f(x[0]), lambda: x[0]),
}


@pytest.mark.parametrize("name", NESTED)
@pytest.mark.parametrize("epsilon", [1e-6, 1e-3])
def test_a_function_that_dissolves_into_the_graph_is_told_of(name, epsilon):
    def norm(x):
        mean = tf.reduce_mean(x, [1], keepdims=True)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), [1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, *NORM_WEIGHTS, epsilon)

    def model(x):
        return tf.identity(NESTED[name](norm, x), "y")

    traced = tf.function(model, autograph=False).get_concrete_function(tf.TensorSpec([None, 2, 8]))
    graph, feeds = traced.graph.as_graph_def(), {"x:0": np.stack([FAINT] * 3)}
    result = eqsat.optimize(graph, outputs=["y"], verify=False)
    assert agree(model(feeds["x:0"]).numpy(), served(result.graph_def, feeds)[0])
    assert bool(changes(result)) == (epsilon != 1e-3)


@pytest.mark.parametrize("flags", ["--level 1", "--no-verify", "--no-verify --no-freeze"])
def test_the_summary_says_where_a_saved_models_answers_change(flags, eqsat_command, tmp_path):
    source = saved(layer_norm, [None, 8], NORM_WEIGHTS, str(tmp_path / "in"))
    status, printed, _ = eqsat_command("optimize", source, "-o", tmp_path / "out", *flags.split())
    words = " ".join(printed.split())
    assert status == 0 and CHANGE in words and "norm' of the original wrong with oneDNN on" in words
    assert agree(layer_norm(FAINT, *NORM_WEIGHTS).numpy(), by_session(str(tmp_path / "out"), FAINT))
