"""The examples of the README and of the pages on optimizing are run as they stand."""

import re
import shlex
from pathlib import Path

import pytest
import tensorflow as tf

from eqsat.demo import ranking_model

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
    blocks = re.findall(r"(?s)```(sh|python)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for line in re.findall(r"(?m)^eqsat (.*)", code) if language == "sh" else ():
            assert eqsat_command(*shlex.split(line, comments=True))[0] == 0, line


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        for target in re.findall(r"\]\((?!http)([\w./-]+\.\w+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert not [page.name for page in pages if f"docs/{page.name}" not in readme]
