"""Loading is most of what verifying and timing a model take."""

import tensorflow as tf

from eqsat.running import session
from tests.checking.graphs import weights


def test_a_small_saved_model_is_verified_and_timed_in_eight_loads(
    eqsat_command, monkeypatch, tmp_path
):
    module, load, loads = tf.Module(), session.load, []
    module.kernel = tf.Variable(weights(4, 2))
    module.serve = tf.function(
        lambda x: tf.tanh(x @ module.kernel), [tf.TensorSpec([None, 4])], autograph=False
    )
    tf.saved_model.save(module, str(tmp_path / "model"), module.serve)
    monkeypatch.setattr(session, "load", lambda *given: loads.append(load(*given)))
    status, printed, _ = eqsat_command("optimize", tmp_path / "model", "-o", tmp_path / "out")
    assert status == 0 and "measured as served" in printed
    assert "as served with oneDNN on and off" in " ".join(printed.split())
    assert len(loads) == 8
