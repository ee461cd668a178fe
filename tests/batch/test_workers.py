"""Batches with real workers. Each worker imports TensorFlow, so a test covers much at once."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

import eqsat
from eqsat.cli.terminal import console
from tests.batch.models import (
    RULE,
    STALLING,
    checked_ops,
    eventually,
    has_ended,
    stalled_worker,
    write_graph,
    write_manifest,
    write_saved_model,
)

ROOT = Path(__file__).parents[2]
NOTING = "import os; print('noise'); open('pids', 'a').write(f'{os.getpid()} ')"


def with_rules(name, code):
    Path(f"{name}.py").write_text(f"{code}\n{RULE}")
    return {"model": "models/a.pb", "name": f"{name}.pb", "rules": f"{name}.py"}


def workers():
    children = (child for child in psutil.Process().children() if not has_ended(child))
    return [child for child in children if "eqsat.isolation" in " ".join(child.cmdline())]


def test_failures_are_named_and_the_others_go_on(folder, eqsat_command):
    write_saved_model("models/saved")
    Path("models/[red]page.pb").write_text("<html>")
    models = [
        with_rules("hungry", "import time; held = b'x' * 1_600_000_000; time.sleep(1000)"),
        with_rules("first", NOTING),
        with_rules("raising", "1 / 0"),
        "models/[red]page.pb",
        "models/missing.pb",
        "models/saved",
        with_rules("last", NOTING),
        with_rules("aborting", "import os; os.write(2, b'F0 a.cc:1] Check failed\\n'); os.abort()"),
    ]
    write_manifest("all.json", models)
    status, out, _ = eqsat_command("batch", "all.json", "-o", "out", "-j1", "--memory-limit=1.5GB")
    report = json.loads(Path("out/eqsat-report.json").read_text())
    assert (status, report["version"]) == (1, 1)
    causes = {model["name"]: model["cause"] for model in report["models"] if model["cause"]}
    assert causes == {
        "hungry.pb": "passed the memory limit of 1.5 GB",
        "aborting.pb": "the process crashed (Aborted): Check failed",
        "raising.pb": f"{folder}/raising.py:1: ZeroDivisionError: division by zero",
        "models/[red]page.pb": "this is a web page, not the model; download the raw file",
        "models/missing.pb": "no such file or folder",
    }
    assert all(f"failed {name}: {cause}" in out for name, cause in causes.items())
    assert "3 optimized, 0 skipped, 5 failed" in out
    assert "\x1b" not in out
    assert all(model["report"]["verified"] for model in report["models"] if not model["cause"])
    assert "Abs" not in checked_ops("out/last.pb")
    checked_ops("out/models/saved")
    first, last = Path("pids").read_text().split()
    assert first == last


def test_a_hang_ends_at_the_timeout(folder):
    with_rules("hanging", "import ctypes; ctypes.PyDLL(None).sleep(1000)")
    batch = eqsat.optimize_batch("models", "out", rules="hanging.py", timeout=1)
    assert [model.cause for model in batch.failed] == ["timed out after 1 s"]
    assert not workers()


def test_a_run_resumes_after_ctrl_c_and_after_sigkill(folder, request):
    # A shell starts background jobs with SIGINT ignored, which the batch would inherit.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    write_manifest("all.json", ["models/a.pb", with_rules("stalling", STALLING)])
    command = [sys.executable, "-m", "eqsat", "batch", "all.json", "-o", "out", "-j1"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    for ending, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        Path("stall").touch()
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as batch:
            try:
                worker = stalled_worker(folder)
                batch.send_signal(ending)
                assert b"Traceback" not in batch.communicate(timeout=100)[1]
            finally:
                batch.kill()
        assert batch.returncode == status
        eventually(lambda worker=worker: has_ended(worker))
        assert sorted(path.name for path in Path("out").iterdir()) == [".eqsat", "models"]
        eventually(lambda: not any(Path("out").glob(".eqsat/**/*.partial")))
    resumed = eqsat.optimize_batch("all.json", "out", jobs=1)
    assert [model.status for model in resumed.models] == ["skipped", "optimized"]
    assert "Abs" not in checked_ops("out/stalling.pb")
    assert not any(Path("out").rglob("*.partial"))
    assert not workers()


def test_the_examples_in_the_manual_run(folder, eqsat_command, monkeypatch):
    def block(language):
        return re.search(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/batches.md").read_text())[1]

    write_graph(Path("models/ranker.pb"))
    write_saved_model("models/encoder/1")
    Path("batch.json").write_text(block("json"))
    exec(block("python"), {})
    assert "Tanh" in checked_ops("optimized/ranker-fast.pb")
    monkeypatch.setattr(type(console), "is_terminal", True)
    status, out, _ = eqsat_command(*block("sh").split()[1:], "--jobs", "1")
    assert status == 0
    assert re.search(r"encoder/1 .*optimized.* \d+ → \d+ .*yes", out)


def test_a_workers_children_count_towards_its_memory_and_end_with_it(folder):
    def starting(name, child, then):
        return with_rules(
            name,
            "import os, subprocess, sys, time\n"
            f"child = subprocess.Popen([sys.executable, '-c', {child!r}])\n"
            f"open('children', 'a').write(f'{{child.pid}} '); {then}",
        )

    waiting = "import time; time.sleep(1000)"
    models = [
        starting("hungry", f"held = b'x' * 1_600_000_000; {waiting}", waiting),
        starting("dying", waiting, "time.sleep(1); os._exit(7)"),
    ]
    write_manifest("all.json", models)
    batch = eqsat.optimize_batch("all.json", "out", jobs=1, memory_limit="1.5GB")
    hungry, dying = (model.cause for model in batch.failed)
    assert hungry == "passed the memory limit of 1.5 GB"
    assert dying == "the process crashed (exit status 7)"
    for pid in map(int, Path("children").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            assert eventually(partial(has_ended, psutil.Process(pid)))


def test_a_file_of_rules_may_check_them_as_it_is_loaded(folder):
    check = "from eqsat.testing import assert_sound\nassert_sound(softplus_is_positive, graphs=1)"
    Path("checked.py").write_text(f"{RULE}\n{check}")
    batch = eqsat.optimize_batch("models/a.pb", "out", rules="checked.py", verify=False)
    assert [model.cause for model in batch.models] == [None]
    assert "Abs" not in checked_ops("out/a.pb")
