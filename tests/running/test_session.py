"""Models that hang, and workers that die."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import eqsat
from eqsat.checking.differential import serving, trial
from eqsat.checking.inputs import effort
from eqsat.errors import InputError, ResourceError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.running import session, workers
from eqsat.running.race import Race
from eqsat.running.session import Session
from eqsat.running.subjects import MAIN, graph_subject
from eqsat.tuning import bench
from tests.checking.graphs import graph, run_both, v1, weights

X = {"x": np.float32(1)}


def subject(graph_def, *setup):
    return graph_subject(Model(graph_def), (), ["y", *setup])


def chosen(*, spins):
    """TensorFlow's constant folding never ends on a Merge of constants that wait for one node."""

    def body(flag):
        branches = []
        for side, sign in zip(tf.raw_ops.Switch(data=flag, pred=flag), (1.0, -1.0), strict=True):
            with tf.control_dependencies([side.op if spins else tf.identity(side).op]):
                branches.append(tf.constant(sign))
        return tf.abs(tf.raw_ops.Merge(inputs=branches)[0])

    return graph(body, x=(tf.bool, []))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(session, "LEAST_SECONDS", 1)
    monkeypatch.setattr(session, "SLOWDOWN", 0)


@pytest.fixture
def worker():
    with workers.hired(True, ()) as worker:
        yield worker


def killing(monkeypatch, number, is_due):
    """Send the signal to a worker just before it runs anything, whenever `is_due()`."""
    ask = workers.Remote._ask

    def dying(runtime, method, *arguments):
        if method == "run" and is_due():
            os.kill(runtime.process.pid, number)
        return ask(runtime, method, *arguments)

    monkeypatch.setattr(workers.Remote, "_ask", dying)


def test_a_model_that_the_runtime_never_finishes_preparing_is_given_up(impatient, monkeypatch):
    monkeypatch.setattr(serving.Servers, "can_try", lambda _, onednn: onednn)  # Half the time.
    verdict = run_both(chosen(spins=False), chosen(spins=True))
    assert verdict.status == "different"
    assert verdict.reason.endswith("fails: it does not end within the deadline of 1 s")


def test_such_a_model_is_never_timed_in_this_process(impatient):
    first, second = (Model(chosen(spins=spins)) for spins in (False, True))
    with pytest.raises(InputError, match=r"as served: .* deadline of 1 s"):
        bench.time_models(first, [second], Options.of(outputs=["y"]), Race(0))


def waiting(items):
    """Each call takes one item from a queue, and waits if there is none."""

    def body(x):
        queue = tf.queue.FIFOQueue(9, tf.float32, [()])
        queue.enqueue_many([[1.0] * items], name="fill")
        return x + queue.dequeue()

    return replace(subject(graph(body, x=[])), setup=("fill",))


def test_a_wait_in_this_process_is_cancelled():
    with Session(waiting(1), seconds=1) as runner:
        assert runner.call(MAIN, X)["y"] == 2
        assert "deadline of 1 s" in runner.call(MAIN, X).message
        runner.reset()
        assert runner.call(MAIN, X)["y"] == 2


def test_a_proof_still_names_the_deadline(monkeypatch):
    def body(x):
        return tf.while_loop(lambda y: y < 1e30, lambda y: [tf.minimum(y, 0.0)], [x])[0]

    monkeypatch.setattr(trial, "SECONDS", 0.5)
    verdict = eqsat.check_equivalence(graph(body, x=[]), graph(body, x=[]))
    assert verdict.status == "proved" and "deadline of 0.5 s" in str(verdict)


def test_a_timed_call_is_watched_too():
    with pytest.raises(InputError, match=r"deadline of 0\.5 s"):
        next(Race(0).run([Session(waiting(3), served=True, seconds=0.5)], MAIN, X))


def test_a_larger_model_has_longer():
    assert subject(graph(lambda x: x @ weights(1000, 1000), x=[1, 1000])).extra_seconds == 4


def test_a_new_worker_takes_up_the_state_of_one_that_was_killed(worker):
    def body(x):
        total = v1.get_variable("total", initializer=0.0)
        tf.group(total.initializer, name="init")
        return total.assign_add(x)

    model = subject(graph(body, x=[]), "init")
    with Session(model, worker.runtime) as runner:
        totals = [runner.call(MAIN, X)["y"] for _ in range(2)]
        os.kill(worker.start().process.pid, signal.SIGKILL)
        assert [*totals, runner.call(MAIN, X)["y"]] == [1, 2, 3]


def test_a_model_outlives_the_hang_of_another_in_its_worker(worker):
    with (
        Session(subject(graph(tf.negative, x=[])), worker.runtime) as sound,
        Session(waiting(0), worker.runtime, seconds=0.2) as hanging,
    ):
        assert sound.call(MAIN, X)["y"] == -1
        assert hanging.call(MAIN, X).timed_out
        assert sound.call(MAIN, X)["y"] == -1


def test_a_crash_where_the_first_model_refuses_is_put_down_to_that_input():
    def guarded(stop):
        def body(x):
            with tf.control_dependencies([tf.cond(x > 1e5, lambda: stop(x), tf.no_op)]):
                return x * 2

        return graph(body, x=[])

    refusing = guarded(lambda x: tf.raw_ops.Assert(condition=False, data=[x]))
    crashing = guarded(lambda x: tf.raw_ops.Abort())
    verdict = run_both(refusing, crashing, example_inputs={"x": 1e6}, allow_outside=True)
    assert verdict.status == "different" and "the second model crashes" in verdict.reason
    assert verdict.counterexample.inputs["x"] == 1e6


def test_a_table_that_is_not_filled_hides_no_other():
    def body(x):
        for key, name in enumerate("abc"):
            handle = tf.raw_ops.HashTableV2(
                key_dtype=tf.int64, value_dtype=tf.int64, shared_name=name, name=name
            )
            keys = np.int64([key])
            tf.raw_ops.LookupTableImportV2(
                table_handle=handle, keys=keys, values=-keys, name=f"fill_{name}"
            )
        return x

    with Session(replace(subject(graph(body, x=[])), setup=("fill_a", "fill_c"))) as runner:
        tables = {name: np.concatenate(table).tolist() for name, table in runner.tables().items()}
    assert tables == {"a": [0, 0], "c": [2, -2]}


def test_no_rule_is_blamed_for_a_killed_worker(monkeypatch):
    monkeypatch.setattr(effort, "SMALL_NODES", 0)
    due = [True]
    killing(monkeypatch, signal.SIGKILL, lambda: due and due.pop())
    report = eqsat.optimize(graph(lambda x: tf.sin(tf.identity(x)), x=[2]), outputs="y").report
    assert (due, report.left_out, report.misserved) == ([], (), ())
    assert report.verdict.reason.endswith("as served with oneDNN on and off")


def test_a_worker_that_is_always_killed_is_an_error_and_no_outcome(monkeypatch, worker):
    monkeypatch.setattr(session, "LIVES", 1)
    killing(monkeypatch, signal.SIGKILL, lambda: True)
    model = subject(graph(tf.sin, x=[]))
    with pytest.raises(ResourceError, match="killed"), Session(model, worker.runtime) as runner:
        runner.call(MAIN, X)


def test_a_worker_that_cannot_start_says_why(monkeypatch, tmp_path):
    (tmp_path / "broken.py").write_text("raise TypeError('a library is too old')")
    monkeypatch.setattr(workers, "_SCRIPT", tmp_path / "broken.py")
    monkeypatch.setattr(workers, "_idle", {})
    with pytest.raises(ResourceError, match=r"cannot start .* a library is too old"):
        eqsat.optimize(graph(tf.sin, x=[2]))
    workers.stop_idle()


def test_a_tensor_that_no_machine_could_hold_is_the_models_failure(worker):
    model = subject(graph(lambda x: tf.fill([2**20, 2**20, 2**10], x), x=[]))
    with Session(model, worker.runtime) as runner:
        assert "OOM" in runner.call(MAIN, X).message
