"""Any graph, at any level. A new rule or entry may add a graph here, but changes none."""

import os
from zlib import crc32

import numpy as np
import pytest

from tests.random_graphs.grafts import CATALOGUE, RULES, SOURCES
from tests.random_graphs.judging import judge
from tests.random_graphs.promises import Plan, check_promises, share_saved
from tests.random_graphs.serving import check_served
from tests.random_graphs.sessions import answers, as_served, as_written, by_loading, by_session
from tests.random_graphs.strategy import PLAIN, random_graph
from tests.random_graphs.workers import Failure

NAMES = [name for name in RULES if crc32(name.encode()) % 5 == 0] + list(CATALOGUE)
SEEDS = [f"{name}:0" for name in NAMES] + [f"{PLAIN}:{at}" for at in range(20)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_result_keeps_its_promises(seed):
    verdict = judge(seed)
    if not verdict.is_graph:
        pytest.skip("the program makes no graph")
    assert verdict.cause is None, f"see python -m tests.random_graphs {seed}"


def test_a_second_run_gains_next_to_nothing_on_average():
    cases = (random_graph(f"{PLAIN}:{at}") for at in range(10))
    plan = Plan(level=2, onednn=True, reruns=True, loader=None)
    assert share_saved([check_promises(case, plan) for case in cases]) < 0.03


@pytest.mark.parametrize("loader", [by_session, by_loading])
def test_a_saved_model_keeps_its_promises(loader):
    plan = Plan(level=2, onednn=True, reruns=False, loader=loader)
    check_promises(random_graph("fold_scale_and_shift:1"), plan)


def test_a_new_rule_changes_no_graph_here(monkeypatch):
    def grown():
        return [[n.op for n in random_graph(seed).graph.node] for seed in SEEDS[:3]]

    before = grown()
    for table in (RULES, SOURCES):
        monkeypatch.setitem(table, "a_new_rule", RULES["times_itself"])
    assert grown() == before


def _aborting(model, requests):
    return os.abort() if len(requests) > 1 else [[np.float32(1)]]


def test_an_abort_fails_its_request_and_no_other():
    aborted = Failure("the process aborts: SIGABRT")
    assert answers(True, _aborting, None, [0, 1]) == [[1], aborted]
    assert answers(True, _aborting, None, [0]) == [[1]]


def _negated(graph, requests):
    """Serves wrongly whatever is given as a list."""
    if not isinstance(graph, list):
        return as_served(graph, requests)
    return [[-1 - x for x in values] for values in as_served(graph[0], requests)]


def test_a_result_may_be_served_wrongly_only_as_its_original_is_and_below_level_2():
    case = random_graph("fold_scale_and_shift:1")
    written = answers(True, as_written, case.graph, case.requests)
    check_served(case, 1, written, _negated, [case.graph], [case.graph])
    check_served(case, 2, written, _negated, [case.graph], case.graph)
    for level, original in ((1, case.graph), (2, [case.graph])):
        with pytest.raises(AssertionError, match=r"oneDNN on: .* instead of"):
            check_served(case, level, written, _negated, original, [case.graph])
