"""Exact extraction of thin graphs, by dynamic programming from the roots down.

Midway, all that matters of the choices made is which classes they still need. A chain has few such
sets however long it is, so this takes linear time where an ILP would not.
"""

from collections.abc import Iterator

from extract.components import strong_components
from extract.graph import Choice, Graph

_MAX_STATES = 512
_MAX_PENDING = 2**14
_MAX_STEPS_IN_GROUP = 256
_MAX_WORK_PER_OPTION = 64

# The classes that it needs beyond the group, as bits; its weight; its options.
_Move = tuple[int, int, Choice]
_Trail = tuple[Choice, "_Trail"] | None


def sweep(graph: Graph) -> Choice | None:
    """The best choice, in no particular order, or None if the graph is too wide."""
    roots = set(graph.roots)
    bits: dict[int, int] = {}
    spare: list[int] = []
    states: dict[int, tuple[int, _Trail]] = {0: (0, None)}
    work = _MAX_WORK_PER_OPTION * graph.size + _MAX_STATES
    for group in _top_down(graph):
        members = {eclass: bits.pop(eclass, 0) for eclass in group}
        inside = sum(members.values())
        spare += filter(None, members.values())
        for eclass in group:
            for option in graph.options[eclass]:
                for child in option.children:
                    if child not in bits and child not in members:
                        bits[child] = spare.pop() if spare else 1 << len(bits)
            if len(bits) > _MAX_PENDING:
                return None

        known: dict[int, list[_Move]] = {}
        successors: dict[int, tuple[int, _Trail]] = {}
        for pending, (weight, trail) in states.items():
            asked = pending & inside
            moves = known.get(asked)
            if moves is None:
                wanted = [c for c, bit in members.items() if bit & asked or c in roots]
                moves = _moves(graph, wanted, bits)
                if moves is None:
                    return None
                known[asked] = moves
            pending ^= asked
            for needs, extra, picks in moves:
                rival = successors.get(state := pending | needs)
                if rival is None or weight + extra < rival[0]:
                    successors[state] = weight + extra, (picks, trail)
            work -= len(moves)
            if work < 0 or len(successors) > _MAX_STATES:
                return None
        states = successors

    choice: Choice = {}
    _, trail = states[0]
    while trail:
        picks, trail = trail
        choice.update(picks)
    return choice


def _top_down(graph: Graph) -> Iterator[list[int]]:
    """Groups before their children, short side branches first so that they do not stay pending."""
    group_of = graph.group_of
    below: list[list[int]] = []
    height: list[int] = []
    for at, group in enumerate(graph.groups):
        children = {group_of[c] for e in group for o in graph.options[e] for c in o.children}
        below.append(sorted(children - {at}, key=height.__getitem__, reverse=True))
        height.append(height[below[at][0]] + 1 if below[at] else 0)
    order = strong_components([group_of[root] for root in graph.roots], below.__getitem__)
    return (graph.groups[at] for (at,) in reversed(order))


def _moves(graph: Graph, wanted: list[int], bits: dict[int, int]) -> list[_Move] | None:
    """Every acyclic way to compute these classes of one group, or None if there are too many."""
    moves = []
    stack: list[tuple[list[int], int, int, Choice]] = [(wanted, 0, 0, {})]
    for _ in range(_MAX_STEPS_IN_GROUP):
        todo, needs, weight, picks = stack.pop()
        if not todo:
            moves.append((needs, weight, picks))
        else:
            eclass = todo[0]
            for option in graph.options[eclass]:
                later, needed, picked = todo[1:], needs, picks | {eclass: option}
                for child in option.children:
                    if child in bits:
                        needed |= bits[child]
                    elif child not in picked:
                        if child not in later:
                            later.append(child)
                    elif _reaches(picks, child, eclass):
                        break
                else:
                    stack.append((later, needed, weight + option.weight, picked))
        if not stack:
            return moves
    return None


def _reaches(picks: Choice, start: int, goal: int) -> bool:
    seen = {start}
    stack = [start]
    while stack and goal not in seen:
        option = picks.get(stack.pop())
        if option:
            stack += [child for child in option.children if child not in seen]
            seen.update(option.children)
    return goal in seen
