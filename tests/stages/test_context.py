"""The order in which stages see the flat graphs of a model."""

import tensorflow as tf

from eqsat.files import Model
from eqsat.options import Options
from eqsat.rewriting import rewrite
from eqsat.stages.callees import optimize_callees
from eqsat.stages.context import repeated
from tests.graph_making import build, v1


def seen_by(make_stages, graph):
    seen = []

    def stage(label, *answers):
        answers = iter(answers)

        def run(graph, context):
            seen.append((label, graph.interface.origin.kind))
            return next(answers, None)

        return run

    rewrite(Model(graph), Options(), (), stages=make_stages(stage))
    return seen


def test_a_repeated_group_starts_again_whenever_a_stage_asks():
    def stages(stage):
        return repeated(stage("a"), stage("b", True), stage("c", True)), stage("d", True)

    graph = build(lambda: v1.placeholder("float32", [2], "x") + 1)
    assert "".join(label for label, _ in seen_by(stages, graph)) == "ababcabcd"


def test_each_branch_goes_through_the_stages_of_its_caller():
    def branching():
        x = v1.placeholder("float32", [], "x")
        tf.identity(tf.cond(x > 0, lambda: x + 1, lambda: x * 2), "y")

    seen = seen_by(lambda stage: (stage("a"), optimize_callees, stage("b")), build(branching))
    body = [("a", "function"), ("b", "function")]
    assert seen == [("a", "graph"), *body, *body, ("b", "graph")]
