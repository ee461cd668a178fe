"""The steps of extraction, in order."""

import math
from collections.abc import Iterable

from extract.deadline import Deadline
from extract.graph import Choice, Graph, follow, select
from extract.ilp import solve_ilp
from extract.leaves import detach_leaves
from extract.problem import Problem, Solution
from extract.prune import prune, restrict
from extract.search import search
from extract.split import Part, split
from extract.sweep import sweep
from extract.windows import improve_by_windows

# Sizes in e-nodes.
_MAX_WITH_LEAVES = 200
_MAX_ILP = 8000
_WINDOW = 2000


def extract(problem: Problem, *, time_limit: float | None = None) -> Solution:
    """The cheapest acyclic choice found, never dearer than the baseline.

    On equal cost the baseline's e-node wins, then the lower index. After `time_limit` seconds only
    the steps that take linear time still run.
    """
    deadline = Deadline(time_limit)
    graph = prune(problem)
    settled: Choice = {}
    if graph.size > _MAX_WITH_LEAVES:
        settled, graph = detach_leaves(graph)
    enodes = [option.enode for option in settled.values()] + _solve_parts(graph, deadline, {})
    candidates = _needed(problem, problem.baseline.values()), _needed(problem, enodes)
    costs = [math.fsum(problem.nodes[i].cost for i in choice.values()) for choice in candidates]
    return Solution(candidates[costs[1] < costs[0]], min(costs), deadline.missed)


def _solve_parts(graph: Graph, deadline: Deadline, solved: dict[Part, list[int]]) -> list[int]:
    enodes = []
    for part in split(graph):
        picks = solved.get(part)
        if picks is None:
            choice = _solve_part(part.graph(), deadline, solved)
            picks = solved[part] = [option.enode for option in choice.values()]
        enodes += [part.enodes[pick] for pick in picks]
    return enodes


def _solve_part(graph: Graph, deadline: Deadline, solved: dict[Part, list[int]]) -> Choice:
    if graph.size == len(graph.options):
        return graph.baseline
    if choice := sweep(graph):
        return choice
    graph = restrict(graph)
    choice = search(graph)
    if not deadline.remaining():
        return choice
    if graph.size <= _MAX_ILP:
        return solve_ilp(graph, choice, deadline)

    def solve_window(window: Graph) -> Choice:
        if window.size > _MAX_ILP:
            return window.baseline
        return select(window, _solve_parts(window, deadline, solved))

    return improve_by_windows(graph, choice, _WINDOW, solve_window)


def _needed(problem: Problem, enodes: Iterable[int]) -> dict[int, int]:
    index = {problem.nodes[enode].eclass: enode for enode in enodes}
    return {c: index[c] for c in follow(problem.roots, lambda c: problem.nodes[index[c]])}
