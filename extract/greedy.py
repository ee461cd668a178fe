"""A first choice for every class, from the leaves up."""

import heapq
from collections.abc import Mapping

from extract.graph import Choice, Graph, Option

_STEPS_PER_OPTION = 300


def greedy(graph: Graph, readers: Mapping[int, int] | None = None) -> Choice:
    """An acyclic choice for all classes, children first.

    The cost of a tree doubles at every residual block, until it drowns all local differences. An
    option is judged instead by its dearest path to a leaf, plus its share of its other children.
    A class is shared among its `readers`, or else among all that could read it.
    """
    users = graph.users
    missing = {}
    heap = []
    for eclass, options in graph.options.items():
        for option in options:
            missing[option.enode] = len(option.children)
            if not option.children:
                heap.append((option.weight, eclass, option))
    heapq.heapify(heap)

    choice: Choice = {}
    path: dict[int, int] = {}
    share: dict[int, int] = {}
    while heap:
        estimate, eclass, option = heapq.heappop(heap)
        if eclass in choice:
            continue
        choice[eclass] = option
        path[eclass] = estimate
        sharers = (readers.get(eclass) if readers else len({u for u, _ in users[eclass]})) or 1
        share[eclass] = (option.weight + sum(share[c] for c in option.children)) // sharers
        for user, candidate in users[eclass]:
            missing[candidate.enode] -= 1
            if not missing[candidate.enode] and user not in choice:
                # Classes leave the heap in rising order, so the last child has the dearest path.
                others = sum(share[c] for c in candidate.children if c != eclass)
                heapq.heappush(heap, (estimate + candidate.weight + others, user, candidate))
    return choice


def greedy_by_cones(graph: Graph) -> Choice | None:
    """The same, but an option is judged by the exact weight of all that it needs.

    Only so does one long chain of kernels beat hundreds of short ones side by side. In a deep graph
    this would take quadratic time, and gives None.
    """
    missing = {}
    heap: list[tuple[int, int, Option]] = []
    for eclass, options in graph.options.items():
        missing.update({option.enode: len(option.children) for option in options})
        heap += [(option.weight, eclass, option) for option in options if not option.children]
    heapq.heapify(heap)

    choice: Choice = {}
    cones: dict[int, set[int]] = {}
    steps = _STEPS_PER_OPTION * graph.size
    while heap and steps > 0:
        weight, eclass, option = heapq.heappop(heap)
        if eclass in choice:
            continue
        choice[eclass] = option
        cones[eclass] = {eclass}.union(*[cones[child] for child in option.children])
        steps -= len(cones[eclass])
        for user, candidate in graph.users[eclass]:
            missing[candidate.enode] -= 1
            if not missing[candidate.enode] and user not in choice:
                others = [cones[child] for child in candidate.children if child != eclass]
                steps -= sum(map(len, others))
                beside = sum(choice[c].weight for c in set().union(*others) - cones[eclass])
                heapq.heappush(heap, (weight + candidate.weight + beside, user, candidate))
    return None if heap else choice
