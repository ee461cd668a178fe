import json

import numpy as np
import pytest
import tensorflow as tf

from eqsat.checking.differential import trial
from eqsat.checking.inputs import effort
from eqsat.errors import InputError
from tests.checking.graphs import graph, run_both, tower, v1, weights


def guarded(x):
    with tf.control_dependencies([tf.debugging.assert_less(x, 500.0)]):
        return tf.identity(x)


TABLE = weights(50, 4)
TWO_TABLES = np.concatenate([TABLE, TABLE])
IDS = (tf.int32, [None])

# The first level that admits the change, or None; the original; the result; the inputs.
CHANGES = {
    "negative values": (None, tf.abs, lambda x: x, [3]),
    "rounding": (2, lambda x: x / 3, lambda x: x * (1 / 3), [8]),
    "the sign of a zero": (2, lambda x: x + 0.0, lambda x: x, [3]),
    "an avoided underflow": (2, lambda x: tf.math.log(tf.nn.softmax(x)), tf.nn.log_softmax, [3]),
    "a hidden NaN": (3, lambda x: x - x, tf.zeros_like, [3]),
    "outside a domain": (3, lambda x: tf.sqrt(x) ** 2, lambda x: x, [3]),
    "cancelled digits": (3, lambda x: tf.math.log1p(x), lambda x: tf.math.log(1 + x), [3]),
    "a new overflow": (3, lambda x: x * 1e-30 * 1e35, lambda x: x * 1e35 * 1e-30, [3]),
    "a late division": (
        3,
        lambda x: x * (tf.sign(x) * 6 / 6),
        lambda x: x * 6 * tf.sign(x) / 6,
        [3],
    ),
    "amplified rounding": (3, lambda x: tf.floor(x / 41), lambda x: tf.floor(x * (1 / 41)), [3]),
    "ties": (3, lambda x: tf.argmax(tf.tanh(x / 8)), tf.argmax, [3]),
    "a division by zero": (3, lambda x: 1 / x, lambda x: tf.math.divide_no_nan(1.0, x), [3]),
    "a dimension of 1": (None, tf.squeeze, lambda x: x, [None, 3]),
    "unequal dimensions": (None, lambda x: tf.shape(x)[0], lambda x: tf.shape(x)[1], [None, None]),
    "a dtype": (None, lambda x: x, lambda x: tf.cast(x, tf.float64), [3]),
    "a lost assertion": (None, guarded, lambda x: x, [3]),
    "a lost check": (3, lambda x: tf.debugging.check_numerics(x, "x"), lambda x: x, [3]),
    "a lost range check": (
        None,
        lambda x: tf.gather(TABLE, x),
        lambda x: tf.gather(TWO_TABLES, x),
        IDS,
    ),
    "a late row": (
        None,
        lambda x: tf.gather(TABLE, x),
        lambda x: tf.gather(TABLE, x) * tf.cast(tf.not_equal(x, 49), tf.float32)[:, None],
        IDS,
    ),
    "the least integer": (
        None,
        lambda x: tf.reduce_max(-x),
        lambda x: -tf.reduce_min(x),
        (tf.int32, [3]),
    ),
    "a predicate": (None, lambda x: tf.where(x, 1, 2), lambda x: 1, (tf.bool, [])),
    "strings": (None, lambda x: x + "!", lambda x: "!" + x, (tf.string, [2])),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_up_to_the_level_that_admits_it(name):
    admitted, before, after, spec = CHANGES[name]
    a, b = graph(before, x=spec), graph(after, x=spec)
    assert run_both(a, b, level=(admitted or 4) - 1).status == "different"
    if admitted:
        assert run_both(a, b, level=admitted).status == "tested"
    assert run_both(a, a, level=0).status == "tested"


def test_a_difference_names_its_layer_and_can_be_repeated(tmp_path):
    a, b = graph(tower, x=[None, 8]), graph(lambda x: tower(x, scaled=2), x=[None, 8])
    verdict = run_both(a, b)
    assert (verdict.status, verdict.output) == ("different", "y")
    assert verdict.first_parting == "layer2/MatMul"
    assert "layer2/kernel" in str(verdict)
    assert json.loads(json.dumps(verdict.to_dict()))["max_error"] == verdict.max_error

    verdict.counterexample.save(tmp_path / "inputs.npz")
    x = np.load(tmp_path / "inputs.npz")["x"]
    error = np.abs(tower(x) - tower(x, scaled=2)).max()
    assert error == pytest.approx(verdict.max_error, rel=1e-3)


def test_folding_a_deep_tower_raises_no_alarm():
    def net(x, folded):
        for layer in range(24):
            kernel, scale = weights(16, 16, seed=layer), 1.5 + weights(16, seed=layer)
            mean = weights(16, seed=99)
            x = x @ (kernel * scale) - mean * scale if folded else (x @ kernel - mean) * scale
            x = tf.nn.relu6(x)
        return tf.sigmoid(x @ weights(16, 1))

    a, b = (graph(lambda x, f=folded: net(x, f), x=[None, 16]) for folded in (False, True))
    verdict = run_both(a, b)
    assert verdict.status == "tested"
    assert 0 < verdict.max_error < 1e-4


def noisy(x, names, shared=False):
    draws = {name: tf.random.uniform(tf.shape(x), name=name) for name in names}
    return x + draws["p"] - 2 * draws["p" if shared else "q"] + draws["p"]


def test_random_ops_are_compared_whatever_their_order():
    a, b = (graph(lambda x, n=names: noisy(x, n), x=[None, 4]) for names in ("pq", "qp"))
    assert run_both(a, b, level=1).status == "tested"
    assert run_both(a, graph(lambda x: noisy(x, "pq") * 1.01, x=[None, 4])).status == "different"


def test_merged_draws_are_a_difference():
    def gap(x, shared):
        first = tf.random.normal([4])
        return x + (first - (first if shared else tf.random.normal([4])))

    a, b = (graph(lambda x, s=shared: gap(x, s), x=[4]) for shared in (False, True))
    assert "random draws" in run_both(a, b).reason


def test_a_random_op_in_a_loop_equals_the_unrolled_loop():
    def step(i, x):
        return i + 1, x * 0.5 + tf.random.normal([3])

    looped = graph(lambda x: tf.while_loop(lambda i, _: i < 2, step, (0, x))[1], x=[3])
    assert run_both(looped, graph(lambda x: step(*step(0, x))[1], x=[3])).status == "tested"


def accumulator(x, forgets):
    total = v1.get_variable("total", initializer=0.0, use_resource=True)
    with tf.control_dependencies([total.assign(x) if forgets else total.assign_add(x)]):
        return total.read_value()


@pytest.mark.parametrize("outputs", [["y"], ["y", "total/Assign"]])
def test_state_is_compared_over_a_sequence(outputs):
    a, b = (graph(lambda x, f=forgets: accumulator(x, f), x=[]) for forgets in (False, True))
    assert "calls in sequence" in run_both(a, a, outputs=outputs).reason
    verdict = run_both(a, b, outputs=outputs)
    assert verdict.status == "different"
    assert len(verdict.counterexample.earlier) == 1


def test_the_outside_is_touched_only_if_allowed(tmp_path):
    def writes(x):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "out"), "text")]):
            return tf.identity(x)

    a = graph(lambda x: tf.function(writes, autograph=False)(x), x=[2])
    verdict = run_both(a, a)
    assert verdict.status == "unknown"
    assert "WriteFile" in verdict.reason
    assert not (tmp_path / "out").exists()
    assert run_both(a, a, allow_outside=True).status == "tested"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda x: tf.reshape(x, [17, 1001]), "every input failed"),
        (lambda x: x * np.nan, "NaN on every input"),
    ],
)
def test_runs_that_show_nothing_are_no_pass(body, reason):
    a = graph(body, x=[None])
    verdict = run_both(a, a)
    assert verdict.status == "unknown"
    assert reason in verdict.reason


def test_an_example_opens_what_guesses_cannot():
    def body(x, shift):
        return tf.reshape(x, [17, 1001]) + shift

    a, b = (
        graph(body, x=[None], shift=[]),
        graph(lambda x, shift: body(x, -shift), x=[None], shift=[]),
    )
    example = {"x:0": np.ones(17017)}
    assert run_both(a, a, example_inputs=example).runs > 1
    assert run_both(a, b, example_inputs=example).status == "different"
    with pytest.raises(InputError, match=r"'x' must be float32\[None\], not float64\[2, 2\]"):
        run_both(a, a, example_inputs={"x": np.ones((2, 2))})


def test_inputs_that_decide_sizes_stay_small():
    def body(n, scale):
        return tf.size(tf.ones([n, n, tf.cast(3 / scale, tf.int32)]))

    a = graph(body, n=(tf.int32, []), scale=[])
    capped = graph(lambda n, scale: tf.minimum(body(n, scale), 1000), n=(tf.int32, []), scale=[])
    assert run_both(a, capped).status == "tested"


def test_an_endless_loop_is_given_up(monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 0.2)
    a = graph(lambda x: tf.while_loop(lambda x: x < 2, lambda x: [x * 1.0], [x])[0], x=[])
    verdict = run_both(a, a)
    assert verdict.status == "unknown"
    assert "the deadline of 0.2 s" in str(verdict)


def test_open_shapes_are_taken_from_the_weights():
    a = graph(lambda x: tf.nn.conv2d(x * 2, weights(9, 9, 7, 2), 1, "VALID"), x=None)
    assert run_both(a, a).status == "tested"


def test_encoded_inputs_are_made_to_parse():
    def parsed(x, bias):
        features = {
            "v": tf.io.FixedLenFeature([3], tf.float32),
            "s": tf.io.VarLenFeature(tf.string),
        }
        return tf.io.parse_example(x, features)["v"] + bias

    a, b = (graph(lambda x, b=bias: parsed(x, b), x=(tf.string, [None])) for bias in (0.0, 0.1))
    assert "output 'y'" in run_both(a, b).reason


def test_pins_and_shapes_narrow_the_original():
    a = graph(lambda x, k: x * k, x=[None, 2], k=[])
    b = graph(lambda x: x * tf.constant(3.0, name="k"), x=[4, 2])
    shapes = {"x": [4, 2]}
    assert run_both(a, b, pin={"k": "3"}, input_shapes=shapes).status == "tested"
    assert run_both(a, b, pin={"k": 2}, input_shapes=shapes).status == "different"
    assert "float32[4, 2] in the second" in run_both(a, b, pin={"k": 3}).reason


def test_a_default_is_also_overridden():
    a = graph(lambda x: x * v1.placeholder_with_default(1.0, [], "k"), x=[2])
    b = graph(lambda x: x * (v1.placeholder_with_default(1.0, [], "k") * 0 + 1), x=[2])
    assert set(run_both(a, b).counterexample.inputs) == {"x", "k"}


def test_one_input_at_a_time_is_broadcast():
    inputs = {name: [None, None] for name in ("x", "like", "p", "q", "r")}
    a = graph(lambda x, like, *rest: x + tf.zeros_like(tf.add_n([like, *rest])), **inputs)
    b = graph(lambda x, *_: x, **inputs)
    assert run_both(a, b).counterexample.inputs["x"].shape == (1, 1)


def test_a_heavy_model_gets_fewer_inputs_that_still_have_teeth(monkeypatch):
    a, b = graph(tower, x=[None, 8]), graph(lambda x: tower(x, scaled=0), x=[None, 8])
    thorough = run_both(a, a).runs
    monkeypatch.setattr(effort, "HEAVY_WORK", 300)
    assert 5 <= run_both(a, a).runs < thorough / 10
    assert run_both(a, b).first_parting == "layer0/MatMul"
    monkeypatch.setattr(effort, "HEAVY_WORK", 0)
    for name in ("negative values", "a hidden NaN", "a dimension of 1", "a lost range check"):
        _, before, after, spec = CHANGES[name]
        spec = spec if spec is IDS else [None, 16]
        assert run_both(graph(before, x=spec), graph(after, x=spec)).status == "different"


def test_a_nan_that_only_the_runtime_hides_raises_no_alarm():
    def layer(x, add):
        return tf.nn.relu(add(tf.sqrt(x) @ weights(4, 4), weights(4)))

    a, b = (graph(lambda x, f=f: layer(x, f), x=[None, 4]) for f in (tf.add, tf.nn.bias_add))
    verdict = run_both(a, b)
    assert (verdict.status, verdict.notes) == ("tested", ())


def test_the_runtimes_optimizers_are_off_inside_calls_too():
    def body(x):
        return tf.nn.relu(tf.nn.bias_add(x @ weights(8, 8), weights(8))) / 3 + x * 0

    called = graph(tf.function(body, autograph=False), x=[None, 8])
    assert run_both(called, graph(body, x=[None, 8]), level=0).status == "tested"


def test_a_mask_does_not_hide_the_layer_that_parts():
    def attend(x, scaled):
        return tf.nn.softmax(tower(x, scaled) + np.float32([0, 0, 0, -1e9] * 2))

    a, b = (graph(lambda x, s=scaled: attend(x, s), x=[None, 8]) for scaled in (None, 3))
    assert run_both(a, b).first_parting == "layer3/MatMul"


def test_a_v1_loop_parts_at_its_exit():
    def looped(x, factor):
        limit = tf.size(x)
        return tower(
            tf.while_loop(lambda i, _: i < limit, lambda i, x: (i + 1, x * factor), (0, x))[1]
        )

    v1.disable_control_flow_v2()
    try:
        a, b = (graph(lambda x, f=factor: looped(x, f), x=[1, 8]) for factor in (0.9, 0.91))
    finally:
        v1.enable_control_flow_v2()
    assert run_both(a, b).first_parting == "while/Exit_1"


def test_a_light_model_of_many_nodes_also_gets_a_large_batch(monkeypatch):
    monkeypatch.setattr(effort, "SMALL_NODES", 0)
    a, b = graph(lambda x: x, x=[None, 2]), graph(lambda x: x[:16], x=[None, 2])
    assert run_both(a, b).status == "different"
