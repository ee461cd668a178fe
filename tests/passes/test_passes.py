import json
import logging

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat import (
    Any,
    CommutativeOp,
    ConstValue,
    EqsatError,
    Op,
    OptimizationPipeline,
    PassRegistry,
    PatternRewritePass,
    Variadic,
    create_node,
)
from eqsat.testing import assert_sound
from tests.graph_making import assert_same, build, ops, optimized, run, v1

X = np.linspace(-2, 3, 6, dtype=np.float32).reshape(2, 3)


def graph(function):
    return build(lambda: tf.identity(function(v1.placeholder(tf.float32, [None, 3], "x")), "out"))


def root_of_square():
    return graph(lambda x: tf.sqrt(tf.square(x), "root"))


def replacing(rewriter, **options):
    pattern = Op("Sqrt", Op("Square", Any(alias="x")), alias="root")
    return PatternRewritePass(pattern, lambda m, o: rewriter(**m.matched_nodes), "mine", **options)


@pytest.fixture
def registered():
    @PassRegistry.register("my_sqrt_of_square", opt_level=2, priority=10)
    class SqrtOfSquare(PatternRewritePass):
        def __init__(self):
            pattern = Op("Sqrt", Op("Square", Any(alias="x")), alias="root")
            super().__init__(pattern, self.rewrite, name="SqrtOfSquare")

        def rewrite(self, match, optimizer):
            root, x = match.matched_nodes["root"], match.matched_nodes["x"]
            if optimizer.dtype(x).is_complex:
                return None
            return [create_node("Abs", root.name, inputs=[x.name], attr={"T": root.attr["T"]})]

    yield SqrtOfSquare
    PassRegistry.unregister("my_sqrt_of_square")


def test_a_registered_pass_runs_from_file_to_file(registered, tmp_path):
    original = root_of_square()
    (tmp_path / "in.pb").write_bytes(original.SerializeToString())
    pipeline = OptimizationPipeline(
        input_graph=str(tmp_path / "in.pb"),
        output_graph=str(tmp_path / "out.pb"),
        level=2,
        run_cleanup_between_passes=True,
        cleanup_passes=["common_subexpression_elimination"],
        debug=tmp_path / "debug",
        log_file=tmp_path / "log.txt",
    )
    result = pipeline.run()
    assert result == v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
    assert ops(result)["Abs"] == pipeline.report.rules["my_sqrt_of_square"] == 1
    assert_same([np.abs(X)], run(result, ["out:0"], {"x:0": X}), exact=True)
    first, *_, last = sorted((tmp_path / "debug").iterdir())
    assert ops(v1.GraphDef.FromString(first.read_bytes()))["Sqrt"]
    assert v1.GraphDef.FromString(last.read_bytes()) == result
    assert "priority 10" in (tmp_path / "log.txt").read_text()
    assert not logging.getLogger("eqsat").handlers or all(
        not isinstance(h, logging.FileHandler) for h in logging.getLogger("eqsat").handlers
    )


@pytest.mark.parametrize(
    ("settings", "fires"),
    [
        ({}, True),
        ({"level": 1}, False),
        ({"passes": []}, False),
        ({"passes": ["my_sqrt_of_square"]}, True),
        ({"remove_passes": ["SqrtOfSquare"]}, False),
        ({"protected_nodes": ["root"]}, False),
        ({"config": {"level": 1}}, False),
        ({"config": {"level": 1}, "level": 2}, True),
        ({"level": 0, "add_passes": ["my_sqrt_of_square"]}, True),
    ],
)
def test_settings_choose_the_passes(registered, settings, fires):
    pipeline = OptimizationPipeline(graph_def=root_of_square(), verify=False, **settings)
    pipeline.run()
    assert any(run.fired["my_sqrt_of_square"] for run in pipeline.report.runs) == fires


def test_optimize_knows_only_the_passes_that_it_is_given(registered):
    assert (
        "my_sqrt_of_square" not in optimized(root_of_square(), ["out:0"], {"x:0": X}).report.rules
    )
    result = optimized(root_of_square(), ["out:0"], {"x:0": X}, rules=[registered])
    assert "my_sqrt_of_square" in result.report.rules


def test_a_pass_is_checked_like_any_rule(registered):
    assert_sound(registered, graphs=30)
    with pytest.raises(AssertionError, match=r"x: float32\[\] = -1"):
        assert_sound(replacing(lambda root, x: [create_node("Identity", root.name, [x.name])]))


@pytest.mark.parametrize("cleans_up", [True, False])
def test_cleanup_passes_run_between_tiers(cleans_up, tmp_path):
    original = graph(lambda x: tf.sqrt(tf.square(tf.concat([tf.concat([x, x], 0), x], 0))))
    config = {"cleanup_passes": ["concat_fusion"], "run_cleanup_between_passes": cleans_up}
    (tmp_path / "config.json").write_text(json.dumps(config | {"debug": "tiers"}))
    rule = replacing(lambda root, x: [create_node("Abs", root.name, [x.name])])
    OptimizationPipeline(
        graph_def=original, config=tmp_path / "config.json", rules=[rule], passes=["mine"]
    ).run()
    first = v1.GraphDef.FromString(min((tmp_path / "tiers").iterdir()).read_bytes())
    assert ops(first)["ConcatV2"] == (1 if cleans_up else 2)


def dearer(root, x):
    twice = create_node("AddV2", "twice", [x.name, x.name])
    half = create_node("Const", "half", attr={"dtype": tf.float32, "value": np.float32(0.5)})
    back = create_node("Mul", "back", ["twice", "half"])
    return [create_node("Abs", root.name, ["back"]), back, half, twice, x]


@pytest.mark.parametrize("wins", [True, False])
def test_a_replacement_wins_unless_the_pass_says_otherwise(wins):
    rule = replacing(dearer, wins=wins)
    result = optimized(root_of_square(), ["out:0"], {"x:0": X}, rules=[rule], only=["mine"])
    assert ({"twice", "back", "root"} <= {node.name for node in result.graph_def.node}) == wins


def test_a_custom_op_wins():
    rule = replacing(lambda root, x: [create_node("MyAbs", root.name, [x.name], {"T": tf.float32})])
    result = eqsat.optimize(root_of_square(), rules=[rule])
    assert ops(result.graph_def)["MyAbs"] == 1
    assert not result.report.verified


@pytest.mark.parametrize(
    ("rewriter", "reason"),
    [
        (lambda root, x: [create_node("Abs", "other", [x.name])], "no returned node bears"),
        (lambda root, x: [create_node("NoOp", root.name)], "no output"),
        (lambda root, x: [create_node("IsNan", root.name, [x.name])], "dtype bool"),
        (lambda root, x: [create_node("L2Loss", root.name, [x.name])], r"shape \[\]"),
        (lambda root, x: [create_node("Abs", root.name, ["nowhere"])], "reads 'nowhere'"),
        (lambda root, x: [create_node("Abs", root.name, [root.name])], "depends on itself"),
        (lambda root, x: [create_node("Abs", root.name, [x.name] * 2)], "does not take 2 inputs"),
        (lambda root, x: [create_node("Abs", root.name, [x.name], {"T": tf.int32})], "takes int32"),
        (lambda root, x: "Abs", "list of NodeDefs"),
        (lambda root, x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_pass_is_reported_and_changes_nothing(rewriter, reason):
    settings = {"rules": [replacing(rewriter)], "only": ["mine"], "verify": False}
    result = eqsat.optimize(root_of_square(), **settings)
    assert ops(result.graph_def) == ops(root_of_square())
    assert list(result.report.faults) == ["mine"]
    with pytest.raises(EqsatError, match=reason):
        eqsat.optimize(root_of_square(), **settings, strict=True)


def test_a_later_output_can_be_an_input():
    original = graph(lambda x: tf.sqrt(tf.square(tf.split(x, 3, axis=1)[2])))
    rule = replacing(lambda root, x: [create_node("Abs", root.name, [x.name])])
    assert optimized(original, ["out:0"], {"x:0": X}, rules=[rule]).report.rules["mine"]


def test_runs_commuted_inputs_constants_and_facts():
    seen = []

    def rewrite(match, optimizer):
        root, parts, two = map(match.matched_nodes.get, ["root", "parts", "two"])
        seen.append([optimizer.shape(parts[0]), optimizer.constant_value(root.input[-1])])
        assert optimizer.constant_value(parts[0]) is None
        joined = create_node("ConcatV2", "joined", [*(x.name for x in parts), root.input[-1]])
        return [joined, create_node("Mul", root.name, ["joined", two[0].name])]

    doubled = CommutativeOp("Mul", ConstValue(2, alias="two"), Any(alias="parts"))
    pattern = Op("ConcatV2", Variadic(doubled, min_count=2), Op("Const"), alias="root")
    original = graph(lambda x: tf.concat([x * 2, 2 * tf.sin(x)], 1))
    rules = [PatternRewritePass(pattern, rewrite, "mine")]
    result = optimized(original, ["out:0"], {"x:0": X}, rules=rules, only=["mine"])
    assert ops(result.graph_def)["Mul"] == 1
    assert seen[0] == [[None, 3], 1]


def test_a_check_that_guarded_the_root_still_fails():
    def guarded(x):
        with tf.control_dependencies([tf.debugging.assert_positive(x)]):
            return tf.sqrt(tf.square(x))

    rule = replacing(lambda root, x: [create_node("Abs", root.name, [x.name])])
    result = optimized(graph(guarded), ["out:0"], {"x:0": X + 5}, rules=[rule])
    assert ops(result.graph_def)["Abs"] == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(result.graph_def, ["out:0"], {"x:0": X})
