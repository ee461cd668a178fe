"""Proving that a draft counts: how often it runs, and that its lists hold rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from eqsat.functions.loops.drafting import Draft, Output, expect
from eqsat.functions.loops.reading import Variable
from eqsat.graphs.edits import data_inputs
from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from eqsat.ops.facts import Facts
from eqsat.ops.purity import is_pure
from eqsat.ops.shapes import ints_of, items_of, shape_of
from rewrites.language import Dim, require
from rewrites.language.dims import Unknown, is_static
from rewrites.language.scans import ITEM, LAST, STACK


@dataclass(frozen=True)
class Count:
    edge: Edge
    rounds: Dim | None
    """None for a loop that stops, whose `edge` is an estimate."""
    counters: frozenset[Edge]
    """The variables that hold the number of the round."""

    @property
    def is_positive(self) -> bool:
        return isinstance(self.rounds, int) and self.rounds > 0


def count(draft: Draft, condition: Edge, facts: Mapping[Edge, Facts]) -> Count:
    """Of a loop that runs while counters are below limits, of which one is known to be least."""
    counters = frozenset(v.current for v in draft.states if _counts(v, draft, facts))
    limits: dict[Dim | None, Edge] = {}
    pending = [condition]
    impure = (name for name, node in draft.inner.items() if not is_pure(node.op))
    varying = Index(draft.inner).following([*(v.current.node for v in draft.states), *impure])
    while pending:
        node = expect(draft.inner, pending.pop(), "LogicalAnd", "Less")
        left, right = data_inputs(node)
        if node.op == "LogicalAnd":
            pending += left, right
            continue
        is_limit = right.node not in varying and facts[right].shape == ()
        require(left in counters and is_limit, "the loop does not count")
        limits[items_of(facts[right])[0]] = right
    numbers = [limit for limit in limits if isinstance(limit, int)]
    sizes = [limit for limit in limits if isinstance(limit, Unknown)]
    is_known = len(numbers) == len(limits) or len(sizes) == len(limits) == 1
    require(is_known and min(numbers, default=1) > 0, "the number of rounds is not known")
    rounds = min(numbers) if numbers else sizes[0]
    return Count(limits[rounds], rounds, counters)


def _counts(variable: Variable, draft: Draft, facts: Mapping[Edge, Facts]) -> bool:
    def is_number(edge: Edge, number: int) -> bool:
        x = facts[edge]
        return x.dtype == "int32" and x.shape == () and x.items == (number,)

    node = draft.inner.get(variable.following.node)
    if not (node and node.op in ("Add", "AddV2") and is_number(variable.start, 0)):
        return False
    a, b = data_inputs(node)
    return any(x == variable.current and is_number(y, 1) for x, y in ((a, b), (b, a)))


def check_lists(draft: Draft, count: Count, facts: Mapping[Edge, Facts]) -> None:
    for node in draft.inner.values():
        if node.op == ITEM:
            rows, index = data_inputs(node)
            is_whole = shape_of(facts[rows])[:1] == (count.rounds,)
            require(is_whole and index in count.counters, "a list is not read row by row")
    outside = {d for e, x in facts.items() if e.node not in draft.inner for d in x.shape or ()}
    for output in draft.outputs:
        shape = shape_of(facts[data_inputs(output.write)[2]])
        require(all(isinstance(d, int) or d in outside for d in shape), "a shape may change")
        if not (count.is_positive or is_static(shape)):
            _check_needs_a_round(output, facts)


def _check_needs_a_round(output: Output, facts: Mapping[Edge, Facts]) -> None:
    """Without a round, a list takes the shape of its elements from what was declared."""
    edges = data_inputs(output.reserve)[0], data_inputs(output.stack)[1]
    declared = [ints_of(facts[edge]) for edge in edges if facts[edge].shape != ()]
    is_open = not declared or any(max(sizes) < 0 for sizes in zip(*declared, strict=False))
    require(is_open, "the loop may have no round")


def ending(output: Output, count: Count, facts: Mapping[Edge, Facts]) -> str:
    """The op that gives what the list holds in the end."""
    length, index = facts[data_inputs(output.reserve)[1]], data_inputs(output.write)[1]
    if index in count.counters and items_of(length) == (count.rounds,):
        return STACK
    require(items_of(length) == (1,) and facts[index].items == (0,), "a list is not filled")
    return LAST
