import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from tests.graph_making import build, ops, v1


def graph():
    x = v1.placeholder(tf.float32, [None, 3], "x")
    tf.tanh(tf.identity(x, "copy"), "scores")


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.pb"
    path.write_bytes(build(graph).SerializeToString())
    return path


def test_the_summary_tells_what_happened(eqsat_command, model):
    np.savez(model.with_name("request.npz"), x=np.ones((5, 3), np.float32))
    target = model.with_name("out.pbtxt")
    request = ["--example-inputs", model.with_name("request.npz")]
    status, out, _ = eqsat_command("optimize", model, "-o", target, *request)
    assert status == 0
    assert all(word in out for word in ("identity_removal", "saturated", "yes", "scores"))
    written = text_format.Parse(target.read_text(), v1.GraphDef())
    assert ops(written) == {"Placeholder": 1, "Tanh": 1}


def edited(edit):
    broken = build(graph)
    edit(broken.node)
    return broken.SerializeToString()


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (None, [], "model.pb"),
        (b"", [], "empty"),
        (edited(len)[:-9], [], "cut"),
        (b"Dear reader,\n", [], "model.pb"),
        (edited(len), ["--outputs", "scoers"], "'scores'"),
        (edited(lambda nodes: nodes[2].input.append("^gone")), [], "gone"),
        (edited(lambda nodes: nodes.append(nodes[1])), [], "copy"),
        (edited(lambda nodes: nodes[1].input.append("^scores")), [], "cycle"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(eqsat_command, tmp_path, content, flags, cause):
    source, target = tmp_path / "model.pb", tmp_path / "out.pb"
    if content is not None:
        source.write_bytes(content)
    status, _, error = eqsat_command("optimize", source, "-o", target, *flags)
    assert (status, error.count("\n")) == (2, 1)
    assert str(source) in error and cause in error.replace(str(tmp_path), "")
    assert not target.exists()


def test_names_reach_the_terminal_as_text(eqsat_command, model):
    name = "[bold]\x1b]0;title\x07"
    _, _, error = eqsat_command("optimize", model, "-o", model.with_name("o.pb"), "--outputs", name)
    assert "[bold]" in error and "\x1b" not in error


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "eqsat", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "optimize" in done.stdout
    assert not any(name in done.stderr for name in ("tensorflow", "egglog", "pydantic"))


def test_the_demo_optimizes_checks_and_times(eqsat_command):
    status, out, _ = eqsat_command("demo")
    assert status == 0
    assert all(word in out for word in ("Verified  yes", "times as fast", "OneHot"))
