import pytest

from extract.graph import cost_of, follow, total
from extract.greedy import by_cones
from extract.prune import prune
from tests.extract.problems import Builder


def test_columns_are_counted_in_full_and_what_a_batch_shares_once():
    build = Builder()
    x = build.original(0)
    columns = [build.original(1, x) for _ in range(30)]
    ids = build.new(10, x)
    batch = [build.new(1, ids) for _ in range(4)]
    joined = build.also(build.original(1, *columns), 1, *batch)
    for _ in range(5):
        build.also(joined, 0.5, build.new(1, *columns))
    graph = prune(build.problem(joined))
    assert cost_of(total(follow(graph.roots, by_cones(graph).__getitem__))) == pytest.approx(15)
