"""Settle the constants of next to no cost, which would otherwise tie distant choices together."""

from collections import Counter

from extract.graph import Choice, Graph, Option, weigh

_NEGLIGIBLE = weigh(0.1)


def detach_leaves(graph: Graph) -> tuple[Choice, Graph]:
    """A choice for the classes of negligible cost, and the graph of all the others.

    Each user is charged for its own copy of such a class, unless the baseline pays for it and
    others use it too. The best choice is thus missed by no more than these classes cost.
    """
    users = Counter([c for options in graph.options.values() for o in options for c in o.children])
    settled: Choice = {}
    charges: dict[int, int] = {}
    tree: dict[int, int] = {}
    rest: dict[int, list[Option]] = {}
    for group in graph.groups:
        for eclass in group:
            charged = []
            lightest = _NEGLIGIBLE
            for option in graph.options[eclass]:
                weight = whole = option.weight
                others = []
                for child in option.children:
                    if child in settled:
                        weight, whole = weight + charges[child], whole + tree[child]
                    else:
                        others.append(child)
                if not others and whole < lightest and len(group) == 1:
                    paid = users[eclass] > 1 and graph.baseline.get(eclass) is option
                    settled[eclass] = option
                    tree[eclass] = lightest = whole
                    charges[eclass] = 0 if paid else weight
                is_whole = len(others) == len(option.children)
                charged.append(option if is_whole else Option(weight, tuple(others), option.enode))
            if eclass not in settled:
                rest[eclass] = charged
    return settled, Graph(rest, [root for root in graph.roots if root not in settled])
