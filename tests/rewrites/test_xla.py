"""Results that a server without XLA can run."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

import eqsat
from tests.graph_making import calls_in, graph_of, ops_in, run_served, x_of

X = np.arange(20, dtype="float32").reshape(4, 5)

WITHOUT_XLA = """
import ctypes, pathlib, sys
import numpy as np, tensorflow as tf
library = ctypes.CDLL(str(pathlib.Path(tf.__file__).with_name("libtensorflow_cc.so.2")))
library._ZN10tensorflow21DisableXlaCompilationEv()
for path in map(pathlib.Path, sys.argv[2:]):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        try:
            np.save(path, session.run("y:0", {"x:0": np.load(sys.argv[1])}))
        except tf.errors.OpError as error:
            print(path.stem, error.message)
"""


def optimized(graph, **options):
    return eqsat.optimize(graph, outputs="y", verify=False, **options).graph_def


def xla_ops(graph):
    return {op for op in ops_in(graph) if op.startswith("Xla")}


def assert_same_answers(before, after, *requests):
    for feeds in requests:
        want, got = run_served(before, **feeds), run_served(after, **feeds)
        np.testing.assert_array_equal(got, want, strict=True)


def moved(x, row):
    taken = xla.dynamic_slice(x, tf.stack([row + 1, 0]), [1, 5])
    return xla.dynamic_update_slice(x, -taken, tf.stack([row, 3]))


def in_loop(x, rounds):
    return tf.while_loop(lambda i, _: i < rounds, lambda i, y: (i + 1, moved(y, i)), [0, x])[1]


def in_branch(x, row):
    return tf.cond(row > 0, lambda: moved(x, row), lambda: moved(-x, 1))


def after_check(x, row):
    with tf.control_dependencies([tf.Assert(row < 9, [row])]):
        return moved(x, row)


def function(body, **attrs):
    return tf.function(body, autograph=False, experimental_attributes=attrs)


def graph_with(body):
    return graph_of(lambda: body(x_of(None, 5), x_of(dtype=tf.int32, name="i")))


def test_a_box_that_sticks_out_is_moved_and_a_row_is_not_broadcast():
    def build():
        start, update = x_of(2, dtype=tf.int64, name="i"), x_of(None, None, name="u")
        written = xla.dynamic_update_slice(x_of(None, None), update, start)
        return written + tf.reduce_sum(xla.dynamic_slice(written, start, tf.shape(update, "int64")))

    before = graph_of(build)
    after = optimized(before, level=1)
    assert not xla_ops(after)
    boxes = [([2**32 + 1, -(2**63)], -X[:2, :3]), ([1, 2], -X[:1, :1]), ([1, 9], X[:0, :2])]
    assert_same_answers(before, after, *({"x": X, "i": i, "u": u} for i, u in boxes))


def test_updates_of_like_caches_share_their_indices_and_read_no_shape():
    def build():
        start = x_of(2, dtype=tf.int32, name="i")
        caches = x_of(None, 5), x_of(None, 5, name="z")
        return tf.concat([xla.dynamic_update_slice(x, -x[:, :1], start) for x in caches], 0)

    before = graph_of(build)
    ops = ops_in(after := optimized(before))
    assert (ops["TensorStridedSliceUpdate"], ops["AddV2"], ops["Shape"]) == (2, 1, 0)
    assert_same_answers(before, after, {"x": X, "z": X[:1], "i": [2, 7]})


@pytest.mark.parametrize("body", [in_loop, in_branch, after_check, function(moved, _noinline=True)])
def test_they_go_wherever_they_stand(body):
    after = optimized(before := graph_with(body))
    assert not xla_ops(after)
    assert_same_answers(before, after, {"x": X, "i": 0}, {"x": X, "i": 5})


@pytest.mark.parametrize("body", [in_loop, in_branch])
def test_they_go_in_v1_control_flow(body, v1_control_flow):
    test_they_go_wherever_they_stand(body)


@pytest.mark.parametrize("body", [in_loop, function(moved, api_implements="moving")])
def test_they_stay_at_any_depth_of_compiled_code(body):
    compiled = tf.function(body, autograph=False, jit_compile=True)
    after = optimized(before := graph_with(lambda x, i: compiled(body(x, i), i)))
    assert ops_in(after)["XlaDynamicUpdateSlice"] == 1
    assert_same_answers(before, after, {"x": X, "i": 2})


def test_they_stay_for_a_target_that_takes_them():
    for target in ("xla", "tflite"):
        assert "XlaDynamicUpdateSlice" in xla_ops(optimized(graph_with(moved), target=target))


def convolved(x, *shape, **attrs):
    """As Keras writes it. Whole numbers add up to the same in any order."""
    w = np.random.default_rng(0).integers(-3, 4, shape).astype("float32")
    return tf.function(lambda a: tf.nn.convolution(a, w, **attrs), jit_compile=True)(x)


@pytest.mark.parametrize(
    ("shape", "filters", "attrs"),
    [
        ((None, 4), (3, 2, 6), {"dilations": 2, "padding": "SAME"}),
        ((4, 5, 5), (2, 2, 2, 2), {"strides": 2, "data_format": "NCHW"}),
        ((6, 2, 3, 3), (2, 2, 1, 2, 3), {"padding": "SAME", "data_format": "NCDHW"}),
    ],
)
def test_a_grouped_convolution_leaves_its_compiled_call(shape, filters, attrs):
    before = graph_of(lambda: convolved(x_of(None, *shape), *filters, **attrs))
    after = optimized(before)
    assert calls_in(after) == 0
    x = np.random.default_rng(0).integers(-3, 4, [2, *(size or 7 for size in shape)])
    assert_same_answers(before, after, {"x": x})


def test_a_server_without_xla_or_onednn_runs_the_result_and_not_the_original(tmp_path):
    def build():
        x = x_of(4, 5)
        image = tf.reshape(in_loop(x, tf.cast(x[0, 3], tf.int32)), [1, 1, 5, 4])
        scaled = convolved(image, 1, 2, 2, 4, padding="SAME") * X[1, :4]
        return tf.nn.bias_add(scaled, X[2, :4])

    before = graph_of(build)
    result = eqsat.optimize(before, outputs="y", verify=False, disable="split_image_groups")
    assert [need.kind for need in result.report.needs] == ["tensorflow", "cpu"]
    assert "no XLA" in result.report.needs[0].text
    np.save(tmp_path / "x.npy", X)
    for name, graph in {"before": before, "after": result.graph_def}.items():
        (tmp_path / name).write_bytes(graph.SerializeToString())
    command = [sys.executable, "-c", WITHOUT_XLA, "x.npy", "before", "after"]
    env = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    failures = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
    assert failures.startswith("before") and "XLA" in failures
    np.testing.assert_array_equal(np.load(tmp_path / "after.npy"), run_served(before, x=X))
