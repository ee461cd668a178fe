"""Results are right as served, and what is harmless keeps its fusion."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.graphs.interface import resolve_interface
from eqsat.ops.operations import MARK
from eqsat.shields.hazards import hazards_in
from rewrites.language import f32, i8, i32, op
from rewrites.layers.samples import CONV, CONV_OP
from rewrites.runtime import activations, folding, norms
from rewrites.runtime.fusions import FUSIONS
from rewrites.runtime.hazards import HAZARDS
from tests.examples import feeds_of, graph_of
from tests.graph_making import build, ops, run_served, x_of
from tests.rewrites.runtime.examples import example_of
from tests.rewrites.runtime.serving import RUNTIMES, agree, run, served

v1 = tf.compat.v1
SHIELDED = [entry for entry in HAZARDS if entry.shield]


def optimized(example, graph=None, **options):
    names = {"inputs": list(example.inputs), "outputs": example.outputs}
    return eqsat.optimize(graph or example.graph, verify=False, **names, **options).graph_def


def marks(graph):
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return sum(MARK in node.attr for node in nodes)


def hidden(graph):
    """With every edge behind an op that the runtime does not see through, but eqsat removes."""
    result = v1.GraphDef(versions=graph.versions)
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph, name="")
    for node in graph.node:
        inputs = []
        for at, x in enumerate(imported.get_operation_by_name(node.name).inputs):
            attrs = {"T": v1.AttrValue(type=x.dtype.as_datatype_enum)}
            attrs[MARK] = v1.AttrValue(b=True)
            name = f"{node.name}_{at}_hidden"
            inputs.append(
                result.node.add(name=name, op="Identity", input=[x.name], attr=attrs).name
            )
        result.node.add(name=node.name, op=node.op, input=inputs, attr=node.attr)
    return result


@pytest.mark.parametrize("ones", [op.OnesLike, lambda x: op.Fill(op.Shape(x), 1.0)])
def test_a_hazard_is_seen_through_a_product_with_computed_ones(ones):
    product = f32[2, 0] @ f32[0, 3].const
    example = graph_of([op.BiasAdd(product * ones(product), f32[3])])
    assert marks(optimized(example, level=0)) == 1


def _conv(x):
    return op.BiasAdd(CONV_OP(x, f32[3, 3, 4, 4].const), f32[4].const)


_IMAGE = op.Relu(f32[1, 6, 6, 4])
_VIEW = op.Reshape(_IMAGE, [1, 6, 6, 4])


@pytest.mark.parametrize(
    ("inner", "others", "is_shared"),
    [
        (op.Relu(_conv(_IMAGE)), [], False),
        (op.Tanh(op.Reshape(_IMAGE, [1, 6, 6, -1])), [], False),
        (_IMAGE, [], True),
        (op.Transpose(_IMAGE, i32[4]), [], True),
        (op.Relu(_conv(_IMAGE)), [_IMAGE], True),
        (op.Relu(_conv(_IMAGE)), [op.Tanh(_IMAGE)], True),
        (op.Tanh(_VIEW), [op.Exp(_VIEW)], True),
    ],
)
def test_a_residual_is_only_fused_if_nothing_else_can_hold_it(inner, others, is_shared):
    example = graph_of([op.AddN(_conv(inner), _IMAGE), *others])
    interface = resolve_interface(example.graph, example.inputs, example.outputs)
    found = {entry.name for entry, _ in hazards_in(example.graph, interface)}
    assert ("shared_summand" in found) == is_shared


def test_a_sum_of_twin_switches_is_shielded():
    x, holds = f32[4], op.Greater(f32[()].between(1, 2), 0.0)
    sides, twin = op.Switch(x, holds), op.Switch(x, holds)
    example = graph_of([op.Merge(sides[0], sides[1] + twin[1])[0]])
    interface = resolve_interface(example.graph, example.inputs, example.outputs)
    assert [node.op for node in example.graph.node].count("Switch") == 2
    assert [entry.name for entry, _ in hazards_in(example.graph, interface)] == ["doubled_branch"]
    job = feeds_of(example), example.outputs
    want = run(example.graph.SerializeToString(), *job, True)[0]
    assert agree(want, run(optimized(example, level=0).SerializeToString(), *job, False)[0])


def test_each_hazard_that_optimizing_exposes_is_served_as_written(tmp_path):
    examples = {entry.name: example_of(entry) for entry in SHIELDED}
    written, jobs = {}, {}
    for name, example in examples.items():
        job = (feeds_of(example), example.outputs)
        written[name] = (example.graph.SerializeToString(), *job, True)
        result = optimized(example, hidden(example.graph), level=1)
        jobs[name] = (result.SerializeToString(), *job, False)
    runs = {"eigen": served(jobs | {(n,): job for n, job in written.items()}, "eigen", tmp_path)}
    runs["onednn"] = served(jobs, "onednn", tmp_path)
    wrong = [
        (name, runtime)
        for name in examples
        for runtime in RUNTIMES
        if not (runs[runtime][name] and agree(runs["eigen"][name,][0], runs[runtime][name][0]))
    ]
    assert not wrong


_DENSE = op.BiasAdd(f32[None, 8] @ f32[8, 8].const, f32[8].const)
_CUBIC = (_DENSE + 0.044715 * op.Pow(_DENSE, 3.0)) * 0.7978846
_SCORES = op.BatchMatMulV2(f32[2, 2, 3, 4], f32[2, 2, 4, 3]) * 0.5
HARMLESS = {entry.name: entry.example for entry in FUSIONS} | {
    "tanh gelu": 0.5 * _DENSE * (1.0 + op.Tanh(_CUBIC)),
    "residual": op.AddN(_conv(op.Tanh(_IMAGE)), _IMAGE),
    "leaky": op.Maximum(CONV, CONV * 0.1),
    "mask": _SCORES + f32[2, 1, 1, 3],
    "layer norm": norms.normalized(f32[None, 3, 8], [2], f32[8].const),
    "instance norm": norms.normalized(f32[2, 3, 3, 4], [1, 2], f32[4].const),
    "keras layer norm": norms.by_batch_norm(f32[None, 3, 8], 1.0, 0.0),
    "quotient": op.Tanh(f32[4] / 3.0),
    "exact quotient": op.Floor(f32[4] / 4.0),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_usual_form_is_no_hazard(name):
    example = graph_of([HARMLESS[name]])
    interface = resolve_interface(example.graph, example.inputs, example.outputs)
    assert [entry.name for entry, _ in hazards_in(example.graph, interface)] == []


@pytest.mark.parametrize("name", ["conv_swish", "leaky", "layer norm", "instance norm"])
def test_any_part_of_a_usual_form_can_be_fetched(name):
    example = graph_of([HARMLESS[name]])
    for node in example.graph.node[:-2]:
        outputs = [*example.outputs, f"{node.name}:0"]
        result = eqsat.optimize(example.graph, outputs=outputs, level=0, verify=False).graph_def
        got, _ = run(result.SerializeToString(), feeds_of(example), outputs[::-1], as_written=False)
        want, _ = run(example.graph.SerializeToString(), feeds_of(example), outputs[::-1], True)
        assert agree(want, got)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("entry", [activations.false_leaky_relu, folding.regrouped_term])
def test_shields_do_not_pile_up(entry, level):
    example = example_of(entry)
    once = optimized(example, level=level)
    twice = optimized(example, once, level=level)
    assert marks(once) == marks(twice) == 1 and len(once.node) == len(twice.node)


@pytest.mark.parametrize("difference", [i8[4] - i8[4], (i8[4] - i8[4]) * 1])
def test_a_factor_of_one_hides_nothing_at_level_0(difference):
    assert marks(optimized(graph_of([difference * difference]), level=0)) == 1


def steep(x, slope):
    return tf.maximum(x, x * slope)


def looped(x, slope):
    return tf.while_loop(
        lambda i, y: i < x[0] + 1, lambda i, y: (i + 9, steep(y, slope)), (0.0, x)
    )[1]


PLACES = {
    "flat": steep,
    "branch": lambda x, slope: tf.cond(x[0] > 0, lambda: steep(x, slope), lambda: x),
    "loop": looped,
    "compiled": tf.function(steep, jit_compile=True),
}
X = np.array([1, -2, 3], "float32")


def saved(place, folder):
    module = tf.Module()
    module.slope = tf.Variable(1.5)
    serve = tf.function(lambda x: {"y": PLACES[place](x, module.slope)})
    tf.saved_model.save(module, folder, serve.get_concrete_function(tf.TensorSpec([3], name="x")))
    return folder


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("place", PLACES)
def test_a_frozen_slope_is_served_right_in_any_function(place, level, tmp_path):
    eqsat.optimize_file(saved(place, tmp_path / "in"), tmp_path / "out", level=level, verify=False)
    model = tf.saved_model.load(tmp_path / "out")
    assert model.signatures["serving_default"](x=X)["y"].numpy().tolist() == [1.5, -2, 4.5]


@pytest.mark.parametrize("level", [1, 2])
def test_a_layer_norm_by_moments_keeps_a_scale_that_broadcasts(level, tmp_path):
    module, x = tf.Module(), np.arange(24, dtype="float32").reshape(3, 8) ** 2
    module.scale = scale = tf.Variable([1.5])

    def norm(x):
        moments = tf.nn.moments(x, [1], keepdims=True)
        return {"y": tf.nn.batch_normalization(x, *moments, scale, scale, 1e-3)}

    serve = tf.function(norm).get_concrete_function(tf.TensorSpec([3, 8], name="x"))
    tf.saved_model.save(module, tmp_path / "in", serve)
    eqsat.optimize_file(tmp_path / "in", tmp_path / "out", level=level, verify=False)
    model = tf.saved_model.load(tmp_path / "out")
    assert agree(norm(x)["y"].numpy(), model.signatures["serving_default"](x=x)["y"].numpy())


def test_a_shielded_model_converts_to_tflite(tmp_path):
    eqsat.optimize_file(saved("flat", tmp_path / "in"), tmp_path / "out", verify=False)
    content = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "out")).convert()
    serve = tf.lite.Interpreter(model_content=content).get_signature_runner()
    assert serve(x=X)["y"].tolist() == [1.5, -2, 4.5]


@pytest.mark.parametrize("level", [1, 2])
def test_an_index_check_whose_value_is_no_longer_read_fails_as_served(level):
    def function():
        x, at = x_of(3), x_of(dtype=tf.int32, name="at")
        return 2 * tf.stack([tf.gather(x, at), x[0]])[1]

    graph = build(lambda: tf.identity(function(), "y"))
    result = eqsat.optimize(graph, outputs="y", level=level, verify=False).graph_def
    assert "Pack" not in ops(result) and run_served(result, x=[1, 2, 3], at=2) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        run_served(result, x=[1, 2, 3], at=3)
