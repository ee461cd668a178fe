import logging
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from eqsat.cli import main

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Costs depend on the kernels, and TensorFlow's own choice of them on the CPU.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def quiet_children(monkeypatch):
    """Importing OpenVINO lowers this for all later tests."""
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(autouse=True)
def _no_progress_lines(monkeypatch):
    """What a command prints must not depend on how busy the machine is."""
    monkeypatch.setattr("eqsat.progress.EVERY", 3600)


@pytest.fixture
def eqsat_command(monkeypatch, capsys):
    """Runs the command line in this process, and returns its status, output and errors."""
    log = logging.getLogger("eqsat")
    for setting in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, setting, getattr(log, setting))

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["eqsat", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code, *capsys.readouterr())

    return command


@pytest.fixture
def v1_control_flow():
    """Conds and loops are built of Switch and Merge."""
    from tests.graph_making import v1  # Only now: TensorFlow reads the environment on import.

    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()
