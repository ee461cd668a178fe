"""Running out of space or memory, and being told to end."""

import os
import resource
import signal
import subprocess
import sys
import tempfile

import pytest
import tensorflow as tf

import eqsat
from eqsat.errors import ResourceError, UnverifiedError
from eqsat.running.session import Session
from rewrites.language import EXACT, Rewrite, Tensor, computed, op, rule
from tests.batch.models import eventually
from tests.checking.graphs import graph
from tests.graph_making import save_large_layer

COMMAND = """
import os, resource, signal, sys, time
from pathlib import Path
from eqsat.atomic import atomic_path
from eqsat.cli import app, main
from eqsat.scratch import Scratch

@app.command()
def work():
    scratch = Scratch()
    (scratch.folder / "weights").touch()
    with atomic_path(Path("result")) as staged:
        staged.touch()
        {}

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)
{}
main()
"""
CAP = "resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))"
SWALLOWING = (
    "try: signal.raise_signal(15)\n        except BaseException: pass\n        time.sleep(99)"
)


@pytest.mark.parametrize(
    ("work", "before", "status", "words"),
    [
        ("signal.raise_signal(signal.SIGHUP)", "", 129, ""),
        (SWALLOWING, "", 143, ""),
        ("signal.raise_signal(signal.SIGKILL)", "", -signal.SIGKILL, ""),
        ("bytearray(10**9)", CAP, 2, "out of memory under a limit of 1.0 GB"),
        ("os.abort()", CAP, 2, "(Aborted); probably out of memory"),
        ("os._exit(1)", CAP, 2, "(exit status 1); probably out of memory"),
        ("sys.exit(1)", CAP, 1, ""),
        ("1 / 0", "", 4, "ZeroDivisionError"),
    ],
)
def test_however_a_command_ends_it_leaves_nothing(tmp_path, work, before, status, words):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", COMMAND.format(work, before), "work"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status
    assert words in done.stderr and ("Traceback" in done.stderr) == (status == 4)
    eventually(lambda: not any(tmp_path.iterdir()))


def test_no_room_for_the_weights_is_a_clear_error(tmp_path):
    save_large_layer(tmp_path / "in")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(ResourceError, match=f"{tempfile.gettempdir()}: File too large"):
            eqsat.optimize_file(tmp_path / "in", tmp_path / "out", verify=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_rule_is_not_blamed_for_a_lack_of_memory():
    @rule(EXACT)
    def hungry(x: Tensor) -> Rewrite:
        return op.Sin(x).to(x).when(computed(lambda _: bytearray(2**60))(x))

    with pytest.raises(ResourceError, match="out of memory"):
        eqsat.optimize(graph(tf.sin, x=[2]), rules=[hungry], verify=False)


def test_a_models_own_words_are_no_shortage():
    def body(x):
        with tf.control_dependencies([tf.Assert(tf.reduce_max(x) < 100, ["File too large"])]):
            return x + 1

    assert eqsat.optimize(graph(body, x=[3])).report.verified


def test_a_model_that_no_machine_could_run_is_soon_given_up(monkeypatch):
    calls, refusal = [], "OOM when allocating tensor with shape[3000000000000] and type float"

    def refuse(*given):
        calls.append(given)
        raise tf.errors.ResourceExhaustedError(None, None, refusal)

    monkeypatch.setattr(Session, "_call", refuse)
    with pytest.raises(UnverifiedError, match="OOM"):
        eqsat.optimize(graph(tf.tanh, x=[3]), strict=True)
    assert len(calls) == 2
