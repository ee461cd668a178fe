"""Solve the integer program by branch and bound, cutting off cycles as they turn up.

HiGHS solves only the relaxations. Its own integer solver spends seconds on general cuts where a
few branches on the most connected classes settle the matter, and no count of work limits those.
"""

from collections import Counter

import numpy as np

from extract.components import strong_components
from extract.deadline import Deadline
from extract.graph import Choice, Graph, cost_of, select, total
from extract.greedy import greedy
from extract.program import Program
from extract.relaxation import Relaxation
from extract.search import descend

_MAX_SOLVES = 200
# Branching cannot close a wide gap in a large program, so there it gets only a short try.
_SMALL, _NEAR, _FEW_SOLVES = 150, 0.8, 16
_INTEGRAL = 1e-6
# Absolute, because a relative gap would let one unavoidable penalty hide every real gain.
_GAP = 1e-5


def solve_ilp(graph: Graph, incumbent: Choice, deadline: Deadline) -> Choice:
    """The best choice, unless a limit is reached; never heavier than `incumbent`."""
    program = Program(graph)
    relaxation = Relaxation(program, total(incumbent), deadline)
    degrees = Counter(graph.roots)
    for eclass, option in program.options:
        degrees[eclass] += len(option.children)
        degrees.update(option.children)
    influence = np.array([degrees[eclass] for eclass, _ in program.options])
    branches: list[dict[int, int]] = [{}]
    is_hopeless = False
    for solves in range(_MAX_SOLVES):
        if not branches or relaxation.exhausted() or (is_hopeless and solves >= _FEW_SOLVES):
            break
        fixed = branches.pop()
        values = relaxation.solve(fixed, below=cost_of(total(incumbent)) - _GAP)
        if values is None:
            continue
        if not fixed and graph.size > _SMALL:
            is_hopeless = relaxation.bound() < _NEAR * cost_of(total(incumbent))
        doubt = np.abs(values - values.round())
        doubt[doubt < _INTEGRAL] = 0
        picks = dict(program.options[at] for at in np.flatnonzero(values > 0.5))
        cycles = [] if doubt.any() else _cycles(graph, picks)
        is_solution = not (doubt.any() or cycles)
        if is_solution or ((cycles or not fixed) and solves.bit_count() < 2):
            incumbent = min(incumbent, _nearest_acyclic(graph, picks), key=total)
        if doubt.any():
            at = int((doubt * influence).argmax())
            nearest = round(values[at])
            branches += fixed | {at: 1 - nearest}, fixed | {at: nearest}
        elif cycles:
            relaxation.add(row for cycle in cycles for row in program.cuts(cycle))
            branches.append(fixed)
    return incumbent


def _cycles(graph: Graph, picks: Choice) -> list[list[int]]:
    components = strong_components(graph.roots, lambda eclass: picks[eclass].children)
    return [component for component in components if len(component) > 1]


def _nearest_acyclic(graph: Graph, picks: Choice) -> Choice:
    """`picks` with its gaps filled, its cycles broken and its ties settled."""
    favoured = {
        eclass: [o._replace(weight=0 if o is picks.get(eclass) else o.weight + 1) for o in options]
        for eclass, options in graph.options.items()
    }
    start = greedy(Graph(favoured, graph.roots))
    return descend(graph, select(graph, (option.enode for option in start.values())))
