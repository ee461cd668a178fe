"""The examples of the README and of the pages on optimizing are run as they stand."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.commands.ranker import ranking_model
from tests.graph_making import save_module, serving_loader
from tests.requests.making import lines

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "docs/optimizing.md", "docs/levels.md", "docs/migrating.md"]
PAGES += ["docs/profiling.md"]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, eqsat_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.pb").write_bytes(ranking_model()[0].SerializeToString())
    layer = tf.Module()
    layer.scale = tf.Variable(2.0)
    serve = tf.function(lambda x: x * layer.scale, input_signature=[tf.TensorSpec([1, 3])])
    tf.saved_model.save(layer, "exported", serve)
    run_examples(page, eqsat_command)


def run_examples(page, eqsat_command):
    blocks = re.findall(r"(?s)```(sh|python)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "eqsat":
                assert eqsat_command(*arguments)[0] == 0, line
            elif program != "python3":  # That installs the project.
                subprocess.run(line, shell=True, check=True)


@pytest.fixture
def export(tmp_path, monkeypatch):
    """And a day's requests."""
    monkeypatch.chdir(tmp_path)
    table = tf.Variable(np.random.default_rng(0).normal(size=(50, 8)).astype("float32"))

    def score(user, items):
        wish = tf.gather(table, tf.strings.to_hash_bucket_fast(user, 50))
        return {"score": tf.reduce_sum(wish[:, None] * tf.gather(table * 2, items), 2)}

    specs = tf.TensorSpec([None], tf.string, "user"), tf.TensorSpec([None, 2], tf.int64, "items")
    rows = [{"user": f"user {n}", "items": [n, 49 - n], "clicked": n % 2} for n in range(20)]
    lines("day.jsonl", *({"instances": rows[: n + 1]} for n in range(20)))
    return save_module("export", {"serving_default": (score, *specs)}, table=table)


def test_the_examples_of_requests_run(export, eqsat_command):
    run_examples("docs/requests.md", eqsat_command)


def test_an_export_becomes_a_deployed_version(export, eqsat_command):
    shutil.copytree(export, "serving/ranker/1")
    run_examples("docs/deploying.md", eqsat_command)
    old, new = sorted(Path("serving/ranker").iterdir())
    request = {"user": ["new"], "items": [[7, 11]]}
    want, got = (serving_loader(at)["serving_default"](**request)["score"] for at in (old, new))
    np.testing.assert_allclose(got, want, rtol=1e-5)
    assert (old / "saved_model.pb").read_bytes() != (new / "saved_model.pb").read_bytes()


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        for target in re.findall(r"\]\((?!http)([\w./-]+\.\w+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert not [page.name for page in pages if f"docs/{page.name}" not in readme]
