"""A model with methods and no signature, in the commands that run it."""

import tensorflow as tf

import eqsat
from eqsat.testing import assert_equivalent, save_reference


def save(folder, scale, size=3):
    root = tf.Module()
    root.scale = tf.Variable(scale)
    root.f = tf.function(lambda x: x * root.scale, input_signature=[tf.TensorSpec([None, size])])
    root.g = tf.function(lambda x: x + root.scale, input_signature=[tf.TensorSpec([None, size])])
    tf.saved_model.save(root, str(folder), signatures={})


def test_it_is_checked_timed_and_recorded(tmp_path, monkeypatch, eqsat_command):
    monkeypatch.chdir(tmp_path)
    save("m", 2.0)
    save("other", 3.0)
    save("wider", 2.0, 4)
    eqsat.optimize_file("m", "out", verify=False)
    assert_equivalent("m", "out")
    save_reference("m", "m.npz")
    assert_equivalent("m.npz", "out")
    assert {eqsat.check_equivalence("m", b).status for b in ("other", "wider")} == {"different"}
    status, out, _ = eqsat_command("bench", "m", "out", "--seconds", "0", "--sessions", "2")
    assert status == 0 and "times as fast" in out
