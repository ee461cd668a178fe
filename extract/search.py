"""Local search: switch one class at a time, pricing each switch by reference counts."""

from collections import Counter

from extract.graph import Choice, Graph, Option, follow, total
from extract.greedy import by_cones, greedy
from extract.kicks import kick

_MAX_PASSES = 4
# A switch can release or revive everything beneath it; following each that far is quadratic.
_STEPS_PER_CHILD = 32


def search(graph: Graph) -> Choice:
    """The best of the local optima near the baseline and near three greedy choices, improved."""
    readers = Counter(child for option in graph.baseline.values() for child in option.children)
    first, second = greedy(graph), greedy(graph, readers)
    third = by_cones(graph)
    starts = filter(None, (first | graph.baseline, first, second, third))
    best = min((descend(graph, start) for start in starts), key=total)
    return kick(graph, (third or second) | best)


def descend(graph: Graph, start: Choice) -> Choice:
    """Improve on `start`, an acyclic choice for all classes, and return what the roots need."""
    choice = dict(start)
    needed = follow(graph.roots, choice.__getitem__)
    references = Counter(graph.roots)
    references.update(child for option in needed.values() for child in option.children)
    for _ in range(_MAX_PASSES):
        switched = False
        for eclass in needed:
            for option in graph.options[eclass]:
                if option is choice[eclass] or not references[eclass]:
                    continue
                steps = _STEPS_PER_CHILD * (len(option.children) + len(choice[eclass].children))
                changes = _gainful_switch(choice, references, choice[eclass], option, steps)
                if changes is not None and not _may_cycle(graph, choice, eclass, option, steps):
                    choice[eclass] = option
                    references.update(changes)
                    switched = True
        if not switched:
            break
        needed = follow(graph.roots, choice.__getitem__)
    return needed


def _gainful_switch(
    choice: Choice, references: Counter[int], old: Option, new: Option, steps: int
) -> dict[int, int] | None:
    """How the counts change if `new` replaces `old`; None if it does not pay or takes too long."""
    changes: dict[int, int] = {}
    growth = 0
    for option, sign, threshold in ((new, 1, 1), (old, -1, 0)):
        stack = [option]
        while stack:
            weight, children, _ = stack.pop()
            growth += sign * weight
            steps -= len(children)
            if steps < 0:
                return None
            for child in children:
                changes[child] = change = changes.get(child, 0) + sign
                if references.get(child, 0) + change == threshold:
                    stack.append(choice[child])
    return changes if growth < 0 else None


def _may_cycle(graph: Graph, choice: Choice, eclass: int, option: Option, steps: int) -> bool:
    group_of = graph.group_of
    seen: set[int] = set()
    stack = [option]
    while stack:
        for child in stack.pop().children:
            if child == eclass or len(seen) > steps:
                return True
            if group_of[child] == group_of[eclass] and child not in seen:
                seen.add(child)
                stack.append(choice[child])
    return False
