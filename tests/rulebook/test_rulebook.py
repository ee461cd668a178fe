import json
from importlib.metadata import EntryPoint

import pytest
import tensorflow as tf

import eqsat
from eqsat.options import Options
from eqsat.rulebook import known_rules, loading, select_rules
from eqsat.rules import EXACT, FAST_MATH, op, rule
from tests.graph_making import build, ops, v1

PASS = """
from eqsat import Any, Op, PassRegistry, PatternRewritePass, create_node

@PassRegistry.register("my_sine", opt_level=1)
class Sine(PatternRewritePass):
    def __init__(self):
        super().__init__(Op("Sin", Any(alias="x")), self.rewrite)

    def rewrite(self, match, optimizer):
        return [create_node("MySin", match.root.name, match.root.input)]
"""


@rule(EXACT, ruleset="mixed")
def careful(x):
    return op.Lgamma(op.Identity(x)).to(op.Lgamma(x))


@rule(FAST_MATH, ruleset="mixed")
def bold(x):
    return op.Tan(op.Atan(x)).to(x)


def sine():
    return build(lambda: tf.sin(tf.identity(v1.placeholder(tf.float32, [2], "x")), "out"))


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({}, {"careful"}),
        ({"level": 3}, {"careful", "bold"}),
        ({"only": "mixed"}, {"careful"}),
        ({"only": "bold"}, {"bold"}),
        ({"enable": "mixed"}, {"careful", "bold"}),
        ({"level": 3, "disable": "careful"}, {"bold"}),
        ({"only": "common_subexpression_elimination"}, set()),
    ],
)
def test_only_an_explicit_wish_admits_a_rule_above_the_level(settings, names):
    selected = select_rules(Options.of(rules=[careful, bold], **settings))
    assert {r.name for r in selected if r.ruleset == "mixed"} == names


def test_a_file_leaves_nothing_behind_and_is_read_anew(tmp_path):
    for custom in ("MySin", "MySun"):
        (tmp_path / "mine.py").write_text(PASS.replace("MySin", custom))
        result = eqsat.optimize(sine(), rules=tmp_path / "mine.py", verify=False)
        assert ops(result.graph_def)[custom]
    assert ops(eqsat.OptimizationPipeline(graph_def=sine(), verify=False).run())["Sin"]


def test_a_package_offers_rules_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "their_rules.py").write_text(PASS.replace("@Pass", "# @Pass"))
    monkeypatch.syspath_prepend(tmp_path)
    offered = {"eqsat.rules": [EntryPoint("theirs", "their_rules", "eqsat.rules")]}
    monkeypatch.setattr(loading, "entry_points", lambda group: offered[group])
    loading.installed_rules.cache_clear()
    try:
        assert ops(eqsat.optimize(sine(), verify=False).graph_def)["MySin"]
    finally:
        loading.installed_rules.cache_clear()


def test_a_rule_replaces_its_built_in_namesake():
    @rule(EXACT)
    def add_as_v2(x):
        return op.Lgamma(x).to(x)

    assert [r for r in known_rules([add_as_v2]) if r.name == "add_as_v2"] == [add_as_v2]


HEAD = "from eqsat.rules import *\n@rule(EXACT)\ndef mine(x, y):\n    "


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "mine.py: cannot be read"),
        ("x = 1", "defines no rule"),
        ("def f(:", "mine.py:1: SyntaxError"),
        (HEAD + "return Relu(x).to(x)", "mine.py:4: NameError"),
        (HEAD + "return op.Relu(x).to(y)", "`y` is used, but the pattern does not bind it"),
        (HEAD + "return op.Relu(x).to(x).when(x.rnak == 1)", "a tensor has no `rnak`"),
        (HEAD + "return op.Relu(x).to(x) if x.rank else None", "put conditions in .when()"),
        (HEAD + "op.Relu(x).to(x)", "must return `pattern.to(result)`"),
        (PASS.replace('Op("Sin", Any(alias="x"))', "Any()"), "the pattern must be an Op"),
    ],
)
def test_a_faulty_file_gets_one_line(eqsat_command, tmp_path, source, cause):
    if source:
        (tmp_path / "mine.py").write_text(source)
    status, _, error = eqsat_command("rules", "--rules", tmp_path / "mine.py")
    assert (status, error.count("\n")) == (2, 1)
    assert cause in error


def test_the_list_shows_a_rule_with_its_terms(eqsat_command):
    _, out, _ = eqsat_command("rules", "--only", "add_as_v2")
    assert " ".join(out.split()) == (
        "spellings add_as_v2 EXACT, level 1, priority 0 Add(x, y) → x + y when x.dtype.is_numeric"
    )


@pytest.fixture
def configured(eqsat_command, tmp_path):
    (tmp_path / "in.pb").write_bytes(sine().SerializeToString())

    def optimize(config, *flags):
        paths = {"input_graph": "in.pb", "output_graph": "out.pb", "verify": False}
        text = config if isinstance(config, str) else json.dumps(paths | config)
        (tmp_path / "config.json").write_text(text, encoding="utf-8-sig")
        return eqsat_command("optimize", "--config", tmp_path / "config.json", *flags)

    return optimize


@pytest.mark.parametrize(("flags", "identities"), [([], 1), (["--level", "1"], 0)])
def test_flags_win_over_a_config(configured, tmp_path, flags, identities):
    assert configured({"version": 1, "level": 0, "output_nodes": ["out"]}, *flags)[0] == 0
    assert ops(v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes()))["Identity"] == identities


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"levle": 1}, "config.json: there is no setting 'levle'; did you mean 'level'"),
        ({"remove_passes": ["concat_fuson"]}, "did you mean 'concat_fusion'"),
        ({"version": 2}, "version 2 is not known"),
        ({"level": "high"}, "level must be a whole number"),
        ({"priorities": {"concat_fusion": "first"}}, "must be a whole number"),
        ({"passes": ["a"], "only": ["b"]}, "given twice"),
        ({"rules": ["gone.py"]}, "gone.py: cannot be read"),
        ({"output_graph": None}, "-o OUTPUT is needed"),
        ("[1]", "must be a mapping"),
        ('{"level": 1,}', "is not JSON"),
    ],
)
def test_a_faulty_config_gets_one_line(configured, tmp_path, config, cause):
    status, _, error = configured(config)
    assert (status, error.count("\n")) == (2, 1)
    assert cause in error
    assert not (tmp_path / "out.pb").exists()


def test_every_export_exists():
    assert all(getattr(eqsat, name) for name in eqsat.__all__)
