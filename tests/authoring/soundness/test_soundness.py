from pathlib import Path

import pytest

from eqsat.authoring.soundness.following import other_elements
from eqsat.authoring.soundness.search import check_rule
from eqsat.authoring.soundness.sketch import Input, sketch_of
from eqsat.rulebook.loading import load_rules
from eqsat.rules import EXACT, FAST_MATH, ROUNDING, Axis, Const, Many, Op, case, each, f32, op, rule
from eqsat.testing import assert_sound
from rewrites.layers.widths import pad_aliased_width

FILE = Path(__file__).parents[1] / "unsound_rules.py"
UNSOUND = {unsound.name: unsound for unsound in load_rules([FILE])}

EVIDENCE = {
    "forgets_the_sign": "x: float32[] = -1.0",
    "hides_a_nan": "instead of nan",
    "loses_a_negative_zero": "-0.0",
    "rounds_differently": "(x + y) + z",
    "ignores_broadcasting": "has shape",
    "overflows": "is inf",
    "cancels_digits": "is 0 instead of",
    "truncates_integers": "x: int32[]",
    "forgets_to_conjugate": "complex64",
    "has_a_stranger_in_its_family": "Tanh(Tanh(x))",
    "ignores_an_attr": "=True",
    "equates_unknown_sizes": "the result is float32[",
    "forgets_empty_tensors": "empty[",
    "breaks_ties": "ArgMax(Tanh(x)",
    "assumes_a_positive_constant": "Max(x * -",
    "loses_data_in_a_cast": "DstT=",
    "drops_a_range_check": "the result runs, where GatherV2",
    "mixes_up_axes": "[0, 1])",
    "raises_on_a_scalar": "IndexError",
}


@pytest.mark.parametrize("name", UNSOUND)
def test_an_unsound_rule_is_caught_with_a_small_counterexample(name):
    verdict = check_rule(UNSOUND[name])
    assert verdict.status == "wrong"
    assert EVIDENCE[name] in str(verdict)
    assert all(len(x["values"]) <= 4 for x in verdict.inputs.values())


def tiled_row(u, v, times: Const, w: Const):
    rewrite = (op.Concat(op.Tile(u, times), v, axis=1) @ w).to(v @ w[-4:] + u @ w[:2])
    return rewrite.when(u.shape == (1, 2), v.shape[1] == 4, u.dtype == "float32")


def test_sizes_follow_each_element_of_an_integer_operand():
    example = case(u=f32[1, 2], v=f32[3, 4], times=[3, 1], w=f32[6, 5])
    verdict = check_rule(rule(ROUNDING, example=example)(tiled_row))
    assert verdict.status == "wrong" and ", 2]), v, 1)" in str(verdict)


def test_sizes_follow_through_several_ops():
    padded = op.Pad(f32[2, 3, 2], [[0, 0], [1, 0], [0, 0]])
    sketch = sketch_of([op.Reshape(padded, [2, 8]) @ f32[8, 5] + f32[2, 5]], {})
    shapes = [[x.shape for x in other.every(Input)] for other in other_elements(sketch)]
    assert [(2, 3, 2), (10, 5), (2, 5)] in shapes and [(2, 3, 2), (8, 5), (3, 5)] in shapes


def regroup(x, y, z):
    return ((x + y) + z).to(x + (y + z))


def root_of_square(x):
    return op.Sqrt(op.Square(x)).to(op.Abs(x)).when(x.dtype.is_floating)


def pack_negations(xs: Many, axis: Axis):
    return op.Pack(*each(-xs), axis=axis).to(-op.Pack(*xs, axis=axis))


@pytest.mark.parametrize(
    ("identity", "numerics"),
    [(regroup, FAST_MATH), (root_of_square, ROUNDING), (pack_negations, EXACT)],
)
def test_a_rule_without_examples_passes_with_its_own_numerics_and_no_stricter(identity, numerics):
    assert_sound(rule(numerics)(identity), graphs=30)
    if numerics is not EXACT:
        with pytest.raises(AssertionError, match="original: "):
            assert_sound(rule(type(numerics)(numerics - 1))(identity))


@pytest.mark.parametrize(
    ("identity", "options", "status", "reason"),
    [
        (lambda x: op.Sqroot(x).to(x), {}, "untested", "did you mean 'Sqrt'"),
        (lambda x: op.Abs(x).to(Op("MyAbs", x)), {}, "untested", "no op 'MyAbs'"),
        (lambda x: op.Abs(x, x).to(x), {}, "untested", "does not take 2 inputs"),
        (lambda x: op.Abs(x).to(x).when(x.rank == 9), {}, "untested", "`x.rank == 9` does not"),
        (root_of_square, {"example": case(y=f32[2])}, "wrong", "no value for 'x'"),
        (root_of_square, {"declines": case(x=f32[2])}, "wrong", "fires on declines 1"),
        (
            lambda x: op.Abs(x).to(x).when(x.is_scalar),
            {"example": case(x=f32[2])},
            "wrong",
            "does not fire on example 1: guard `x.is_scalar`",
        ),
    ],
)
def test_a_rule_that_was_not_shown_to_work_does_not_pass(identity, options, status, reason):
    verdict = check_rule(rule(ROUNDING, **options)(identity), graphs=10)
    assert (bool(verdict), verdict.status) == (False, status)
    assert reason in verdict.reason


def test_the_command_tells_by_its_status(eqsat_command):
    status, out, _ = eqsat_command("rules", "check", FILE, "--only", "forgets_the_sign, overflows")
    assert (status, out.splitlines()[-1]) == (1, "2 wrong")
    assert eqsat_command("rules", "check", "--only", "add_as_v2", "--graphs", 5)[0] == 0


def test_an_example_with_a_long_axis_is_not_varied_beyond_memory(monkeypatch):
    monkeypatch.setattr("eqsat.authoring.soundness.search.ELEMENTS", 2**12)
    assert_sound(pad_aliased_width)


def test_a_constant_at_the_root_is_not_varied_into_a_bare_number():
    def as_literal(c: Const):
        return c.to(c.literal).when(~c.is_literal)

    assert check_rule(rule(EXACT, example=case(c=f32[2]))(as_literal))
