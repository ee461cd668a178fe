import json
from pathlib import Path

import numpy as np
import pytest

from eqsat.authoring.proving.prove import Prover, prove_rule
from eqsat.rulebook.loading import load_rules
from eqsat.rules import EXACT, case, f32, op, rule
from tests.authoring.proving.provers import OnFirstExample

FILE = Path(__file__).parents[1] / "subtle_rules.py"
RULES = {found.name: found for found in load_rules([FILE, FILE.with_name("unsound_rules.py")])}

EVIDENCE = {
    "misses_one_integer": "666666667",
    "forgets_the_least_integer": "-2147483648",
    "misses_one_float": "1234.5",
    "keeps_a_denormal": "e-39",
    "turns_a_zero": "-0.0",
    "orders_a_nan": "nan",
    "drops_a_broadcast": "shape",
    "forgets_no_rows": "-2147483648",
    "splits_a_factor": "inf",
    "scales_too_late": "inf",
    "is_wrong_at_one_size": "float32[23]",
    "hides_a_nan": "nan",
    "rounds_differently": "(x + y) + z",
    "cancels_digits": "Expm1",
    "forgets_to_conjugate": "complex64",
    "has_a_stranger_in_its_family": "Sign(Sign(x))",
    "ignores_an_attr": "=True",
    "drops_a_range_check": "the result runs, where GatherV2",
}


@pytest.mark.parametrize("name", EVIDENCE)
def test_a_wrong_rule_is_refuted_without_the_help_of_a_check(name):
    proof = Prover(RULES[name], is_wide=True).proof()
    assert proof.status == "refuted"
    assert EVIDENCE[name] in " ".join([proof.reason, *proof.counterexample])


@pytest.mark.parametrize("name", ["hides_behind_large_shifts", "forgets_the_other_branch"])
def test_a_wrong_rule_is_not_proved_where_no_sample_runs(name):
    proof = OnFirstExample(RULES[name]).proof()
    assert proof.status == "refuted" or "differ over the reals" in proof.reason


def test_an_overflow_is_replayed_and_names_the_level_that_admits_it():
    proof = prove_rule(RULES["divides_last"])
    assert (proof.status, proof.details[-1]) == ("refuted", "it holds as FAST_MATH, at level 3")
    x, y = (np.array(proof.inputs[name]["values"], "float32") for name in "xy")
    with np.errstate(over="ignore"):
        assert (np.isfinite(x / 6 * y) & np.isinf(x * y / 6)).any()


@pytest.mark.parametrize(
    "name",
    ["adds_by_bits", "doubles", "joins_exponentials", "rectifies_both_signs", "takes_a_root"],
)
def test_an_elementwise_rule_is_proved_for_every_shape(name):
    proof = prove_rule(RULES[name])
    assert proof.status == "proved"
    assert proof.bounds.every_shape


def test_a_rule_that_reads_shapes_is_proved_within_bounds_alone():
    small = rule(EXACT, example=case(x=f32[3]))(lambda x: op.Snapshot(x).to(x).when(x.size < 99))
    bounds = prove_rule(small).bounds
    assert (bounds.every_shape, bounds.rank, bounds.size) == (False, 2, 3)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("needs_trigonometry", "over the reals"),
        ("never_fires", "fires on no"),
        ("moves_a_step", "may move"),
    ],
)
def test_what_is_not_proved_is_undecided(name, reason):
    proof = prove_rule(RULES[name])
    assert (proof.status, proof.bounds) == ("undecided", None)
    assert reason in proof.reason


@pytest.mark.parametrize(
    ("only", "status", "statuses"),
    [
        ("doubles,never_fires", 3, None),
        ("keeps_a_denormal,never_fires", 1, ["refuted", "undecided"]),
    ],
)
def test_the_command_tells_by_its_status(eqsat_command, only, status, statuses):
    flags = ["--json", "--narrow"] if statuses else ["--narrow"]
    found, out, _ = eqsat_command("rules", "prove", FILE, "--only", only, *flags)
    assert found == status
    if not statuses:
        assert out.startswith("proved    doubles (EXACT): the same bits (")
        assert out.endswith("1 proved, 1 undecided\n")
        return
    proofs = json.loads(out)
    assert [proofs[name]["status"] for name in only.split(",")] == statuses
    assert [proofs["keeps_a_denormal"][key] for key in ("holds_at", "level")] == ["ROUNDING", 2]
