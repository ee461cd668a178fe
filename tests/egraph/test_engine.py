"""Work that the engine must not do twice, and memory that it must not keep."""

import gc
from collections import Counter
from threading import Thread

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from benchmarks.scale.graphs import WIDTH, deep, ifs, switches
from eqsat.egraph.terms.enodes import Call, EClass, Term
from eqsat.functions import library
from eqsat.shields.occurrences import GraphValue
from rewrites.language import EXACT, Const, RuleSet, Tensor, computed, matches, op
from tests.graph_making import build, ops, optimized, v1

X = np.random.default_rng(0).uniform(0, 1, (2, WIDTH)).astype(np.float32)


def test_an_e_graph_is_freed_without_the_garbage_collector():
    def alive():
        return sum(type(x) in (Term, Call, EClass, GraphValue) for x in gc.get_objects())

    @computed
    def is_square(y, x):
        return matches(y, op.Mul(x, x))

    @RuleSet("searching", level=1)(EXACT)
    def rectified_square(x: Tensor):
        return op.Relu(x).to(x).when(is_square(x, x))

    graph = deep(100)
    gc.collect()
    gc.disable()
    try:
        before = alive()
        eqsat.optimize(graph, outputs=["y"], rules=[rectified_square], verify=False)
        assert alive() == before
    finally:
        gc.enable()


@pytest.mark.parametrize("nested", [ifs, switches])
def test_nested_conds_keep_their_values(nested):
    graph = nested(4)
    report = optimized(graph, ["y:0"], {"x:0": X}).report
    assert report.after.nodes < report.before.nodes


def test_a_function_is_searched_for_steps_once_however_deep_it_lies(monkeypatch):
    searched, holds_step = Counter(), library.holds_step

    def counting(function):
        searched[function.signature.name] += 1
        return holds_step(function)

    monkeypatch.setattr(library, "holds_step", counting)
    monkeypatch.setattr("eqsat.graphs.amplifying.holds_step", counting)
    eqsat.optimize(ifs(5), outputs=["y"], verify=False)
    assert searched["level4"] == max(searched.values()) == 1


def test_a_weight_is_measured_once_for_each_question():
    asked = []

    def exceeds(array, limit):
        asked.append(limit)
        return bool(array.max() > limit)

    @computed
    def is_between(w, low, high):
        return w.measure(exceeds, low) and not w.measure(exceeds, high)

    @RuleSet("measuring", level=1)(EXACT)
    def dropped(x: Tensor, w: Const):
        return op.Atan2(x, w).to(x).when(is_between(w, 2, 5))

    def graph():
        x = v1.placeholder(tf.float32, [2], "x")
        for top in (3.0, 3.0, 3.0, 9.0):
            x = tf.sin(tf.atan2(x, [1.0, top]))
        tf.identity(x, "y")

    result = eqsat.optimize(build(graph), outputs=["y"], rules=[dropped], verify=False)
    assert ops(result.graph_def)["Atan2"] == 1
    assert sorted(asked) == [2, 2, 5, 5]


def test_an_error_that_another_thread_collects_holds_nothing_of_egglog(monkeypatch):
    @computed
    def raises(x):
        raise ZeroDivisionError

    @RuleSet("raising", level=1)(EXACT)
    def faulty(x: Tensor):
        return op.Relu(x).to(x).when(raises(x))

    unraisable = []
    monkeypatch.setattr("sys.unraisablehook", unraisable.append)
    try:
        eqsat.optimize(deep(10), outputs=["y"], rules=[faulty], strict=True)
    except eqsat.EqsatError as error:
        error.itself = error  # Only the garbage collector frees it now.
    collector = Thread(target=gc.collect)
    collector.start()
    collector.join()
    assert not unraisable
