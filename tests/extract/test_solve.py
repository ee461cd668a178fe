from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extract import ENode, Problem, extract, required, solve
from tests.extract import shapes
from tests.extract.problems import Builder, assert_valid, brute_force, cost_of, tangle

seeds = st.integers(0, 10**6)
small = st.builds(tangle, seeds, st.integers(2, 10), st.integers(0, 16))
large = st.builds(tangle, seeds, st.integers(20, 120), st.integers(20, 400))


def solved(problem, **options):
    solution = extract(problem, **options)
    assert_valid(problem, solution)
    return solution


def without_sweep(**limits):
    return mock.patch.multiple(solve, sweep=lambda graph: None, **limits)


def close_to(cost):
    return pytest.approx(cost, rel=0, abs=1e-5)


@settings(max_examples=300)
@given(small)
def test_the_sweep_and_the_ilp_each_match_brute_force(problem):
    best = brute_force(problem)
    assert solved(problem).cost == close_to(best)
    with without_sweep():
        assert solved(problem).cost == close_to(best)


@settings(max_examples=100)
@given(small)
def test_forgetting_required_classes_costs_nothing(problem):
    with mock.patch.multiple(required, _TOTAL_BITS=0, _MIN_BITS=2):
        assert solved(problem).cost == close_to(brute_force(problem))


@given(large)
def test_large_tangles_are_valid_and_repeat(problem):
    assert list(solved(problem).choice.items()) == list(extract(problem).choice.items())


@given(large)
def test_windows_close_no_cycle_and_lose_nothing_to_local_search(problem):
    with without_sweep(_MAX_ILP=40, _WINDOW=20, _MAX_WITH_LEAVES=10**6):
        assert solved(problem).cost <= solved(problem, time_limit=0).cost


def test_windows_recover_most_of_what_local_search_misses():
    problem = shapes.mixed_layouts(seed=1, length=400, span=30)
    best, local = solved(problem).cost, solved(problem, time_limit=0).cost
    with without_sweep(_MAX_ILP=800, _WINDOW=400):
        assert solved(problem).cost - best < (local - best) / 4


@pytest.mark.parametrize(
    ("shape", "arguments"),
    [
        (shapes.residual_chain, (1500,)),
        (shapes.residual_chain, (100, 0.01)),
        (shapes.siblings, (64, 570)),
        (shapes.siblings, (64, 570, 1)),
        (shapes.siblings, (64, 580)),
        (shapes.tower, (300, 8)),
        (shapes.tower, (32, 5, True)),
        (shapes.twin_chain, (3000,)),
        (shapes.twin_chain, (300, 12)),
    ],
)
def test_structures_of_real_models_reach_their_least_cost(shape, arguments):
    problem, best = shape(*arguments)
    solution = solved(problem)
    assert solution.cost == close_to(best)
    assert not solution.timed_out


def test_a_shared_chain_of_constants_does_not_join_parts():
    problem, _ = shapes.residual_chain(100)
    axis = problem.nodes[1].eclass
    problem.nodes[1] = ENode(axis, (10**6,), shapes.TINY)
    problem.nodes.append(ENode(10**6, (), shapes.TINY))
    with mock.patch.object(solve, "sweep", wraps=solve.sweep) as sweep:
        solved(problem)
    assert sweep.call_count <= 2
    assert max(call.args[0].size for call in sweep.call_args_list) < 12


def test_an_unavoidable_penalty_hides_no_small_gain():
    problem, best = shapes.siblings(64, 575.99)
    problem.nodes.append(ENode(10**6, tuple(problem.baseline), 1e7))
    penalized = Problem(problem.nodes, [10**6], problem.baseline | {10**6: len(problem.nodes) - 1})
    assert solved(penalized).cost == close_to(best + 1e7)


def test_ties_go_to_the_baseline_then_to_the_lower_index():
    nodes = [ENode(0, (), 1), ENode(0, (), 1), ENode(1, (), 9), ENode(1, (), 2), ENode(1, (), 2)]
    assert solved(Problem(nodes, [0, 1], {0: 1, 1: 2})).choice == {0: 1, 1: 3}


def test_a_cycle_through_two_roots_is_not_chosen():
    build = Builder()
    a, b = build.original(10), build.original(20)
    build.also(a, 1, b)
    build.also(b, 1, a)
    assert solved(build.problem(a, b)).cost == 11


def test_no_roots_need_nothing():
    assert solved(Problem([], [], {})).choice == {}


def test_running_out_of_time_is_reported_and_still_improves():
    problem = shapes.mixed_layouts(seed=1, length=100, span=40)
    solution = solved(problem, time_limit=0)
    assert solution.timed_out
    assert solution.cost < cost_of(problem, problem.baseline)
