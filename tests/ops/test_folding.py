"""Computing ops on constants."""

import numpy as np
import tensorflow as tf

import eqsat
from eqsat.ops import folding
from tests.graph_making import run
from tests.graphs import build, v1


def test_a_folded_slice_does_not_hold_the_whole_matrix(monkeypatch):
    results, fold = [], folding._run
    monkeypatch.setattr(folding, "_run", lambda *given: results.append(fold(*given)) or results[-1])
    matrix = np.random.default_rng(0).standard_normal((400, 64), np.float32)

    def nodes():
        x, w = v1.placeholder(tf.float32, [None, 4], "x"), tf.constant(matrix)
        tf.concat([x @ w[start : start + 4] for start in range(0, 400, 100)], 1, "y")

    graph = build(nodes)
    result = eqsat.optimize(graph, verify=False).graph_def
    slices = [array for [array] in results if array.shape == (4, 64)]
    assert len(slices) >= 4 and all(array.flags.owndata for array in slices)
    x = matrix[:3, :4]
    np.testing.assert_allclose(run(result, x=x), run(graph, x=x), atol=1e-5)
