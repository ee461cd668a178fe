"""A command imports only the core of TensorFlow, and nothing shows it but the time."""

import os
import re
import subprocess
import sys
from inspect import unwrap

import tensorflow as tf

import eqsat
from eqsat.tfapi.api import Namespace
from eqsat.tfapi.api import tf as ours
from tests.graph_making import save_large_layer


def in_a_command(code, folder):
    start = "import sys; from eqsat.startup import load_tensorflow; load_tensorflow()\n"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", start + code]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    # TensorFlow 2.20 announces an MLIR pass whatever its level of logging.
    noise = [line for line in done.stderr.splitlines() if not re.search("MLIR|absl::Init", line)]
    assert (done.returncode, noise) == (0, [])
    return done.stdout


def test_the_names_at_hand_are_tensorflows_own():
    def check(namespace, real):
        for name, value in vars(namespace).items():
            if isinstance(value, Namespace):
                check(value, getattr(real, name))
            elif name not in ("_whole", "errors", "nest", "version", "load_checkpoint"):
                assert unwrap(value) == unwrap(getattr(real, name)), name

    check(ours, tf)
    assert ours.compat.v1.Session is tf.compat.v1.Session and "MatMul" in dir(ours.raw_ops)


def test_a_saved_model_needs_only_the_core_and_a_ragged_type_brings_the_rest(tmp_path):
    save_large_layer(tmp_path / "in")
    ragged = tf.__internal__.saved_model.encode_structure(tf.RaggedTensorSpec([2, None]))
    printed = in_a_command(
        f"""
from eqsat.cli import app
app(["optimize", "in", "-o", "out"], standalone_mode=False)
assert "tensorflow._api" not in sys.modules
from eqsat.tfapi.objects import StructuredValue, decode_proto
print(decode_proto(StructuredValue.FromString({ragged.SerializeToString()})))
""",
        tmp_path,
    )
    assert "Verified  yes" in printed and "RaggedTensorSpec(TensorShape([2, None])" in printed
    eqsat.optimize_file(tmp_path / "in", tmp_path / "whole", verify=False)
    for name in ("saved_model.pb", "variables/variables.index"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_an_op_that_python_loads_is_known(tmp_path):
    code = "from eqsat.tfapi import registered_op; print(registered_op('AudioMicrofrontend').name)"
    assert in_a_command(code, tmp_path) == "AudioMicrofrontend\n"


def test_a_users_code_imports_tensorflow_as_usual(tmp_path):
    code = "import tensorflow.compat.v1 as v1; print(int(v1.constant(2) * 3), hasattr(v1, 'no'))"
    assert in_a_command(code, tmp_path) == "6 False\n"
