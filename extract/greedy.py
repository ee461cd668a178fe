"""A first choice for every class, from the leaves up."""

import heapq
from collections.abc import Callable, Mapping

from extract.graph import Choice, Graph, Option

_MAX_CONES = 500_000
"""So many members of cones are looked at, beside some for each option."""


def _from_leaves(
    graph: Graph,
    estimate: Callable[[Option, int], int],
    settle: Callable[[int, Option, int], None],
) -> Choice:
    """An acyclic choice for all classes, children first and the cheapest first.

    `estimate` is given an option and its dearest child, and `settle` each choice with its estimate.
    """
    missing = {}
    heap = []
    for eclass, options in graph.options.items():
        for option in options:
            missing[option.enode] = len(option.children)
            if not option.children:
                heap.append((option.weight, eclass, option))
    heapq.heapify(heap)

    choice: Choice = {}
    while heap:
        cost, eclass, option = heapq.heappop(heap)
        if eclass in choice:
            continue
        choice[eclass] = option
        settle(eclass, option, cost)
        for user, candidate in graph.users[eclass]:
            missing[candidate.enode] -= 1
            if not missing[candidate.enode] and user not in choice:
                # Classes leave the heap in rising order, so the last child is the dearest.
                more = candidate.weight + estimate(candidate, eclass)
                heapq.heappush(heap, (cost + more, user, candidate))
    return choice


def greedy(graph: Graph, readers: Mapping[int, int] | None = None) -> Choice:
    """Judges an option by its dearest path to a leaf, plus its share of its other children.

    The cost of a tree would double at every residual block, until it drowns all local differences.
    A class is shared among its `readers`, or else among all that could read it.
    """
    users, share = graph.users, dict[int, int]()

    def settle(eclass: int, option: Option, _: int) -> None:
        sharers = (readers.get(eclass) if readers else len({u for u, _ in users[eclass]})) or 1
        share[eclass] = (option.weight + sum(share[c] for c in option.children)) // sharers

    return _from_leaves(
        graph, lambda option, last: sum(share[c] for c in option.children if c != last), settle
    )


def by_cones(graph: Graph) -> Choice | None:
    """Judges an option by all that it needs, each class counted once. None if that takes too long.

    Shares make a thousand columns look cheap, since each has readers in every batched form.
    """
    cones: dict[int, set[int]] = {}
    weights: dict[int, int] = {}
    steps = _MAX_CONES + 100 * graph.size

    def cone_of(option: Option) -> set[int]:
        nonlocal steps
        below = [cones[child] for child in option.children]
        steps -= sum(map(len, below))
        return set().union(*below) if steps > 0 else set()

    def estimate(option: Option, last: int) -> int:
        if len(option.children) == 1:
            return 0
        return sum(map(weights.__getitem__, cone_of(option) - cones[last]))

    def settle(eclass: int, option: Option, _: int) -> None:
        weights[eclass], cones[eclass] = option.weight, cone_of(option)
        cones[eclass].add(eclass)

    choice = _from_leaves(graph, estimate, settle)
    return choice if steps > 0 else None
