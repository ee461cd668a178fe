"""oneDNN's int8 kernel writes into its summand, and older builds cache it by an address."""

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.costs.machine import this_cpu
from eqsat.files import Model
from eqsat.ops.store import value_of
from eqsat.precision.sessions import session_of
from eqsat.running.session import Failure, Session
from eqsat.running.subjects import MAIN, graph_subject
from eqsat.running.workers import Worker
from tests.graph_making import build, ops, v1
from tests.precision.models import CONV, PACKED, error, int8, perceptron, requests, weights

FIRST, SECOND = weights(1, 64, 64), weights(2, 64, 16)


def with_state(rows, add=tf.add):
    def nodes():
        x = v1.placeholder(tf.float32, [rows, 64], "x")
        state = v1.placeholder_with_default(tf.ones([4, 64]), [rows, 64], "state")
        tf.matmul(tf.nn.relu(add(x @ FIRST, state)), SECOND, name="y")

    given = [{"x": x, "state": x[::-1]} for x in (r["x"] for r in requests(32, (4, 64)))]
    result = int8(build(nodes), given, inputs=["x", "state"], objective="size").graph_def
    assert (ops(result)[CONV], ops(result)["Relu"]) == (2, 0)
    return result


def served(graph, **feeds):
    """With oneDNN and without, each twice, in processes that may crash."""
    subject = graph_subject(Model(graph), list(feeds), ["y"])
    for onednn in (True, False):
        with session_of(subject, as_served=True, onednn=onednn) as session:
            yield from (session.call(MAIN, feeds) for _ in range(2))


def assert_right(graph, state, **feeds):
    for got in served(graph, **feeds):
        assert not isinstance(got, Failure), got
        assert error(np.maximum(feeds["x"] @ FIRST + state, 0) @ SECOND, got["y"]) < 0.05


def test_a_summand_that_the_runtime_can_fold():
    [request] = requests(1, (4, 64), seed=9)
    assert_right(with_state(4), 1, **request)


@pytest.mark.parametrize("pin", [{}, {"state": np.ones((4, 64), np.float32)}])
def test_a_result_that_is_optimized_again(pin):
    again = eqsat.optimize(with_state(4), inputs=["x", "state"], pin=pin, verify=False).graph_def
    [request] = requests(1, (4, 64), seed=9)
    assert_right(again, 1, **request)


def test_a_summand_that_is_too_small_fails_the_request_as_it_did():
    graph = with_state(None, lambda *terms: tf.add_n(terms))
    for got in served(graph, **requests(1, (4000, 64))[0]):
        assert isinstance(got, Failure) and "reshape" in got.message and not got.crashed


def test_an_empty_batch_keeps_its_shape_when_a_result_is_optimized_again():
    again = eqsat.optimize(with_state(None, lambda *terms: tf.add_n(terms)), verify=False)
    empty = np.zeros((0, 64), np.float32)
    assert {got["y"].shape for got in served(again.graph_def, x=empty, state=empty)} == {(0, 16)}


@pytest.mark.skipif("avx512_bf16" not in this_cpu()[1], reason="the CPU lacks bfloat16")
def test_packed_bfloat16_fails_the_request_on_an_older_cpu_and_not_the_process(monkeypatch):
    graph = int8(perceptron(), precision="bfloat16", cpu_features="avx512_bf16").graph_def
    assert ops(graph)[PACKED] == 3
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    worker = Worker(onednn=False)
    with Session(graph_subject(Model(graph), None, ["y"]), worker.runtime, served=True) as session:
        got = session.call(MAIN, requests(1)[0])
    worker.stop()
    assert isinstance(got, Failure) and not got.crashed


def test_layers_with_other_scales_have_other_ranges():
    nodes = {node.name: node for node in int8(perceptron()).graph_def.node}
    layers = [n for n in nodes.values() if n.op == CONV and len(n.attr["fused_ops"].list.s) > 1]
    lows = [float(value_of(nodes[layer.input[at]])) for layer in layers for at in (3, -2)]
    assert len(set(lows)) == 4 and all(0 < low < 1e-6 for low in lows)
