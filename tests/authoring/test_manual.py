"""The pages on rules are run as a reader would follow them."""

import re
import runpy
import shlex
from pathlib import Path

import tensorflow as tf

from eqsat import PassRegistry
from eqsat.authoring.reference import markdown
from rewrites.registry import built_in_rules
from tests.graph_making import build, ops, v1

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"(?s)```(\w+)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"))


def words(text):
    """Figures depend on the machine and on the costs."""
    return " ".join(re.sub(r"\d[\d.,]*( \(.* to .*\))?", "N", text).split())


def test_the_tutorial_goes_from_a_wrong_rule_to_a_faster_model(
    eqsat_command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    statuses = []
    for language, code in blocks("writing-rules.md"):
        if language == "python":
            script = Path(code[2:].partition("\n")[0] if code.startswith("# ") else "snippet.py")
            script.write_text(code.replace('.py")', '.py", graphs=10)'))
            runpy.run_path(str(script))
        for step in code.split("$ eqsat ")[1:] if language == "console" else ():
            command, _, shown = step.partition("\n")
            is_timed = "ablate" in command
            shorter = ["--seconds", "0"] * is_timed + ["--graphs", "30"] * shown.startswith(
                "passed"
            )
            status, out, _ = eqsat_command(*shlex.split(command), *shorter)
            statuses.append(status)
            for line in shown.replace("...", "").splitlines():
                assert words(line.rpartition("  ")[0] if is_timed else line) in words(out)
    assert statuses == [1, 0, 0, 0, 0]
    assert float(re.search(r"without gather_weights +\S+ +\S+ +(\S+)", out)[1]) > 10
    assert not ops(v1.GraphDef.FromString(Path("fast.pb").read_bytes()))["GatherV2"]


def test_the_page_on_passes_runs(eqsat_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = build(lambda: tf.sqrt(tf.square(v1.placeholder(tf.float32, [2]))))
    Path("in.pb").write_bytes(graph.SerializeToString())
    code = dict(blocks("passes.md"))
    try:
        exec(code["python"], {})
    finally:
        PassRegistry.unregister("sqrt_of_square")
    assert ops(v1.GraphDef.FromString(Path("out.pb").read_bytes())) == {"Placeholder": 1, "Abs": 1}
    Path("out.pb").unlink()
    Path("config.json").write_text(code["json"])
    assert eqsat_command(*code["sh"].split()[1:])[0] == 0
    assert Path("out.pb").exists()


def test_the_rule_reference_is_current():
    is_current = (DOCS / "rules.md").read_text(encoding="utf-8") == markdown(built_in_rules())
    assert is_current, "run: eqsat rules --markdown > docs/rules.md"
