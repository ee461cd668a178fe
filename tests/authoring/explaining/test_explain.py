import pytest
import tensorflow as tf

from tests.graph_making import build, v1

RULES = """
from eqsat.rules import *

@rule(ROUNDING)
def dearer(x):
    return op.Tan(x).to(op.Sin(x) / op.Cos(x)).when(x.rank == 2)

@rule(ROUNDING)
def cheaper(x):
    return op.Atan(op.Atan(op.Atan(x))).to(op.Atan(x))

@rule(ROUNDING)
def near(x):
    return op.Tan(op.Atan(x)).to(x)

@rule(FAST_MATH)
def absent(x):
    return op.Lgamma(x).to(x)
"""


@pytest.fixture
def on_model(eqsat_command, tmp_path):
    def graph():
        x = v1.placeholder(tf.float32, [None, 8], "x")
        tf.tan(x, "matrix")
        tf.tan(v1.placeholder(tf.float32, [8], "v"), "vector")
        tf.tan(v1.placeholder(tf.float32, None, "u"), "unknown")
        tf.atan(tf.atan(tf.atan(x)), "thrice")

    (tmp_path / "model.pb").write_bytes(build(graph).SerializeToString())
    (tmp_path / "rules.py").write_text(RULES)
    costs = [f"--op-cost={op}=10" for op in ("Tan", "Sin", "Cos", "RealDiv", "Atan")]
    given = [tmp_path / "model.pb", "--rules", tmp_path / "rules.py", *costs]
    return lambda command, *flags: eqsat_command(*command.split(), *given, *flags)


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        (
            ["--rule", "dearer"],
            [
                "matrix → RealDiv(Sin(x), Cos(x)): it loses by 20.00 µs",
                "vector: guard `x.rank == 2` does not hold",
                "unknown: guard `x.rank == 2`: the rank of u is not known",
            ],
        ),
        (["--rule", "dearer", "--forbid-ops", "RealDiv"], ["RealDiv is forbidden"]),
        (["--rule", "dearer", "--protect", "matrix"], ["matrix must stay as it is"]),
        (["--rule", "cheaper"], ["Used at 1 place", "thrice → Atan"]),
        (["--rule", "near"], ["No match", "matrix = Tan(x)"]),
        (["--rule", "absent"], ["try --level 3 or --enable absent"]),
        (["--rule", "absent", "--level", "3"], ["the model has no Lgamma"]),
        (
            ["--node", "matrix"],
            ["float32[?, 8]", "original matrix; 10.00 µs itself; chosen", "dearer; 10.00 µs"],
        ),
        (["--node", "vector"], ["dearer declined: guard"]),
        ([], ["cheaper 1 0 0", "dearer 0 1 2"]),
    ],
)
def test_explain_says_where_and_why(on_model, flags, lines):
    status, out, _ = on_model("explain", *flags)
    assert status == 0
    for line in lines:
        assert line in " ".join(out.split())


def test_unknown_names_get_suggestions(on_model):
    for flag, name, near in (("--node", "matrx", "'matrix'"), ("--rule", "dearr", "'dearer'")):
        status, _, error = on_model("explain", flag, name)
        assert status == 2
        assert near in error


def test_the_drawing_has_each_alternative_and_marks_the_chosen(on_model, tmp_path):
    assert on_model("explain", "--node", "matrix", "--dot", tmp_path / "part.dot")[0] == 0
    lines = (tmp_path / "part.dot").read_text(encoding="utf-8").splitlines()
    filled = {op: "filled" in line for line in lines for op in ("Tan", "Sin") if f'"{op}' in line}
    assert filled == {"Tan": True, "Sin": False}
    assert sum("->" in line for line in lines) == 5


def test_ablation_lists_the_sets_that_shaped_the_result(on_model):
    status, out, _ = on_model("rules ablate", "--seconds", "0.001")
    rows = {line.split("  ")[0]: line.split() for line in out.splitlines()}
    assert status == 0
    assert "without dearer" not in rows
    assert rows["without cheaper"][2:5] == ["9", "60.0", "1.50"]
    assert "to" in rows["without cheaper"]
