from hypothesis import given
from hypothesis import strategies as st

from eqsat.verifying import bisect_guilty

RULES = [f"rule{number}" for number in range(32)]


@given(st.frozensets(st.sampled_from(RULES), min_size=1, max_size=4))
def test_every_guilty_rule_is_found_in_few_calls(guilty):
    asked = []

    def agrees(left_out):
        asked.append(left_out)
        return guilty <= left_out

    assert bisect_guilty(RULES, agrees) == guilty
    assert len(asked) == len(set(asked)) <= (1 if guilty == {"rule0"} else 10 * len(guilty))


def test_one_of_two_rules_that_are_only_wrong_together_is_enough():
    assert len(bisect_guilty(RULES, lambda left_out: bool({"rule3", "rule20"} & left_out))) == 1


def test_nobody_is_blamed_if_nothing_helps():
    assert bisect_guilty(RULES, lambda left_out: False) is None
    assert bisect_guilty([], lambda left_out: False) is None
