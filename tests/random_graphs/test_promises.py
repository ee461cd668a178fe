"""Any graph, at any level."""

import pytest
from hypothesis import Phase, given, settings

from tests.random_graphs.promises import check_promises, share_saved
from tests.random_graphs.strategy import random_graphs


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_the_result_keeps_its_promises(level):
    gains = []

    @settings(phases=[Phase.generate])  # A smaller seed gives no smaller graph.
    @given(case=random_graphs())
    def check(case):
        gains.append(check_promises(case, level))

    check()
    assert share_saved(gains) < 0.03
