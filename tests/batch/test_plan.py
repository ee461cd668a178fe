import pickle
import re
from pathlib import Path

import pytest

from eqsat.batch.jobs import Limits
from eqsat.batch.plan import plan
from eqsat.config import Config
from eqsat.errors import InputError
from tests.batch.models import write_manifest


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        *("m/a.pb", "m/a.meta", "m/B.PBTXT", "m/notes.txt", "m/.hidden.pb", "m/.git/c.pb"),
        *("m/serving/1/saved_model.pb", "m/serving/1/fingerprint.pb", "m/done/old.pb"),
        *("m/serving/2/saved_model.pbtxt", "other/a.pb", "other/net.meta", "empty/notes.txt"),
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("m/serving/loop").symlink_to("..")


def jobs(*paths, output="out", **settings):
    return plan(list(map(Path, paths)), Path(output), Config.of(settings), Limits(1, None))


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("m", "B.PBTXT a.meta.pb a.pb serving/1 serving/2"),
        ("other/net.meta m/a.pb ./m/../m/a.pb", "net.pb a.pb"),
        ("m/serving other", "serving/1 serving/2 other/a.pb other/net.pb"),
        ("m/a.pb other/a.pb", "m/a.pb other/a.pb"),
        ("m/serving/1", "1"),
        ("m/serving/1/saved_model.pb missing.pb", "1 missing.pb"),
    ],
)
def test_the_output_mirrors_names_and_layout(paths, names):
    assert [job.name for job in jobs(*paths.split(), output="m/done")] == names.split()


def test_flags_win_over_a_model_and_that_over_the_manifest(tmp_path):
    models = ["a.pb", {"model": "a.pb", "name": "x/b.pbtxt", "level": 3, "rules": "r.py"}]
    write_manifest("m/all.json", [*models, "serving", "../other/net.meta"], level=1, threads=2)
    planned = {job.name: pickle.loads(job.settings) for job in jobs("m/all.json", threads=4)}
    assert list(planned) == ["a.pb", "x/b.pbtxt", "serving/1", "serving/2", "net.pb"]
    assert planned["a.pb"] == {"level": 1, "threads": 4}
    assert planned["x/b.pbtxt"] == {"level": 3, "threads": 4, "rules": (tmp_path / "m/r.py",)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"models": ["m/a.pb",]}', "is not JSON"),
        ('["m/a.pb"]', "a manifest has a list of models"),
        ('{"version": 2, "models": []}', "version 2 is not known"),
        ('{"models": ["m/a.pb"], "level": 1}', 'go under "settings"'),
        ('{"models": ["m/a.pb", {"level": 1}]}', "model 2: it must be a path"),
        ('{"models": [{"model": "m/a.pb", "levl": 1}]}', "did you mean 'level'"),
        ('{"models": [{"model": "m/a.pb", "name": "../a.pb"}]}', "within the output folder"),
        ('{"models": ["m/a.pb", {"model": "m/a.pb", "level": 1}]}', "would both be written"),
        ('{"models": [{"model": "m", "name": "x"}, {"model": "m/a.pb", "name": "x"}]}', "both"),
    ],
)
def test_a_bad_manifest_is_refused(text, cause):
    Path("all.json").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        jobs("all.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("m -o m", "that would replace the source"),
        ("m/serving/1 -o m/serving/1/inside", "it lies inside the source"),
        ("m/a.pb -o m/notes.txt", "cannot write to the folder"),
        ("empty -o out", "no SavedModel or graph"),
        ("missing -o out", "no such file"),
        ("m -o out --jobs 0", "at least 1"),
        ("m -o out --timeout 0", "positive"),
        ("m -o out --memory-limit 4", "such as 4GB"),
        ("m -o out --level 7", "level must be"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(eqsat_command, arguments, cause):
    status, _, errors = eqsat_command("batch", *arguments.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert cause in errors
    assert not Path("out").exists()
