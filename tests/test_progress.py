"""Long work tells how far it is. The tests set the clock."""

import logging
from threading import Event

import pytest

import eqsat
from eqsat import pipeline, progress
from eqsat.progress import begin, counted, counting, phases, tracked
from tests.reports.models import blocks


@pytest.fixture
def wait(monkeypatch):
    steps = []
    monkeypatch.setattr(progress, "monotonic", lambda: sum(steps))
    return steps.append


def test_a_slow_first_part_does_not_set_the_pace(wait):
    with tracked("Working") as task:
        lines = []
        for at in counted("call", range(100)):
            lines.append(str(task))
            wait(1 if at else 30)
    assert lines[1] == "Working for 30 s, about 30 s left: call 2 of 100"
    assert lines[40] == "Working for 69 s, about 60 s left: call 41 of 100"


def test_phases_count_by_their_shares_and_by_what_is_within(wait):
    with tracked("Working") as task, phases({"one": 1, "none": 0, "two": 2, "three": 3}):
        wait(20)
        begin("two")
        with counting("layer", 4) as layers:
            wait(20)
            layers.advance(2)
            assert str(task) == "Working for 40 s, about 80 s left: two, step 2 of 3 > layer 3 of 4"
        assert str(task).endswith("step 2 of 3")


def test_parts_that_run_abreast_end_sooner(wait):
    with tracked("Working") as task, counting("model", 8, abreast=2) as models:
        wait(60)
        models.advance(2)
        assert str(task) == "Working for 60 s, about 3 min left: 2 of 8 done"


@pytest.fixture
def slow_rewriting(monkeypatch):
    """It lasts until the progress has been told twice."""
    told, lines, rewrite = Event(), [], pipeline.rewrite

    def hear(record):
        lines.append(record)
        if sum("rewriting" in line.getMessage() for line in lines) > 1:
            told.set()
        return True

    monkeypatch.setattr(progress, "EVERY", 0.01)
    monkeypatch.setattr(progress.log, "filters", [hear])
    monkeypatch.setattr(pipeline, "rewrite", lambda *a, **k: told.wait(60) and rewrite(*a, **k))


@pytest.mark.usefixtures("slow_rewriting")
def test_a_pipe_gets_lines(eqsat_command, tmp_path):
    (model := tmp_path / "m.pb").write_bytes(blocks().SerializeToString())
    status, out, errors = eqsat_command("optimize", model, "-o", tmp_path / "o.pb", "--no-verify")
    assert status == 0 and "s left: rewriting, step 1 of 2\n" in errors and " left" not in out


@pytest.mark.usefixtures("slow_rewriting")
def test_so_does_the_log_file_of_a_program(tmp_path):
    eqsat.optimize(blocks(), verify=False, log_file=tmp_path / "log")
    assert "PROGRESS Optimizing for " in (tmp_path / "log").read_text()
    assert logging.getLevelName(21) == "PROGRESS"


def test_a_batch_counts_its_models_in_the_log_file(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "EVERY", 0.05)
    (model := tmp_path / "m.pb").write_bytes(b"no graph")
    eqsat.optimize_batch(model, tmp_path / "out", jobs=1, log_file=tmp_path / "log")
    assert "left: model 1 of 1" in (tmp_path / "log").read_text()
