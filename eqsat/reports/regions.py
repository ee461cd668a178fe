"""Cutting the difference between two graphs into regions that changed independently.

A tensor that both graphs compute is a border, so a graph in which every node is new still falls
into small regions. Constants are read from all over, and join no regions together.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.order import reached
from eqsat.graphs.runs import Node, Outline


class Side:
    """The graph before, or the graph after."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.sources = {node.name: self._sources(node) for node in nodes}
        self.order = self._inputs_first()
        self.changed = [self.nodes[name] for name in self.order if not self.nodes[name].is_kept]
        self.producers: dict[int, str] = {}
        self.constant: set[str] = set()
        """The nodes that compute on constants alone."""
        self.literal: set[str] = set()
        """Constants, and mere copies of them."""
        for name in self.order:
            node, sources = self.nodes[name], self.sources[name]
            for value in node.values:
                self.producers.setdefault(value, name)
            if node.op == "Const" or (sources and self.constant.issuperset(sources)):
                self.constant.add(name)
                if node.op in ("Const", "Identity") and self.literal.issuperset(sources):
                    self.literal.add(name)

    def with_constants(self, names: Iterable[str]) -> list[str]:
        """These nodes, and the changed ones that compute constants for them, inputs first."""
        found = reached(names, self._changed_constants)
        return sorted(found, key=self.order.__getitem__)

    def _changed_constants(self, reader: str) -> Iterator[str]:
        computed = (s for s in self.sources[reader] if s in self.constant and s not in self.literal)
        return (name for name in computed if not self.nodes[name].is_kept)

    def _sources(self, node: Node) -> list[str]:
        edges = map(Edge.parse, node.inputs)
        return [edge.node for edge in edges if edge.port != CONTROL and edge.node in self.nodes]

    def _inputs_first(self) -> dict[str, int]:
        """The position of each node. The back edges of loops are passed over."""
        order: dict[str, int] = {}
        seen: set[str] = set()
        pending = [(name, False) for name in reversed(self.nodes)]
        while pending:
            name, is_ready = pending.pop()
            if is_ready:
                order[name] = len(order)
            elif name not in seen:
                seen.add(name)
                pending += [(name, True), *((s, False) for s in reversed(self.sources[name]))]
        return order


@dataclass(frozen=True)
class Piece:
    """One side of a region."""

    side: Side
    changed: Sequence[str]
    """Inputs first."""
    results: Sequence[str]
    """The nodes that compute the tensors on the region's lower border. They may be unchanged."""

    @property
    def ops(self) -> tuple[str, ...]:
        return tuple(sorted(self.side.nodes[name].op for name in self.changed))


@dataclass(frozen=True)
class Region:
    before: Piece
    after: Piece
    rules: tuple[str, ...]

    @property
    def name(self) -> str:
        return (self.before.changed or self.after.changed)[-1]

    @property
    def is_constant(self) -> bool:
        return all(p.side.constant.issuperset(p.changed) for p in (self.before, self.after))


def regions_of(outline: Outline) -> list[Region]:
    """A folded constant is no region of its own where it is shown with one that reads it."""
    regions = list(_all_regions(outline))
    shown = {name for r in regions if not r.is_constant for name in r.before.changed}
    return [r for r in regions if not (r.is_constant and shown.issuperset(r.before.changed))]


def _all_regions(outline: Outline) -> Iterator[Region]:
    """Where only constants were merged or copied, there is no region."""
    before, after = sides = Side(outline.before), Side(outline.after)
    borders = before.producers.keys() & after.producers.keys()
    for gone, new in _connected(sides, borders):
        if before.literal.issuperset(gone) and after.literal.issuperset(new):
            continue
        nodes = [before.nodes[name] for name in gone] + [after.nodes[name] for name in new]
        values = dict.fromkeys(value for node in nodes for value in node.values)
        ends = [value for value in values if value in borders]
        old, fresh = _piece(before, gone, ends), _piece(after, new, ends)
        # A rule is credited to the oldest node of a class, which may be one that has stayed.
        owners = [*old.changed, *old.results]
        credited = [rule for name in owners for rule in outline.credits.get(name, ())]
        makers = [rule for name in fresh.changed if (rule := after.nodes[name].rule)]
        yield Region(old, fresh, tuple(dict.fromkeys(credited + makers)))


def _piece(side: Side, names: Sequence[str], ends: Sequence[int]) -> Piece:
    results = dict.fromkeys(side.producers[value] for value in ends)
    return Piece(side, side.with_constants(names), list(results))


def _connected(
    sides: tuple[Side, Side], borders: Container[int]
) -> Iterator[tuple[list[str], list[str]]]:
    """The changed nodes of both sides, joined by equal values and by edges that cross no border."""
    links: dict[object, list[object]] = defaultdict(list)
    starts = []
    for at, side in enumerate(sides):
        inner = {n.name for n in side.changed if not any(v in borders for v in n.values)}
        aside = inner & side.constant
        for node in side.changed:
            if node.name not in aside:
                starts.append((at, node.name))
                sources = (s for s in side.sources[node.name] if s in inner and s not in aside)
                for other in (*node.values, *((at, source) for source in sources)):
                    links[at, node.name].append(other)
                    links[other].append((at, node.name))
    seen: set[object] = set()
    for start in starts:
        found: tuple[list[str], list[str]] = ([], [])
        pending: list[object] = [start]
        while pending:
            if (key := pending.pop()) not in seen:
                seen.add(key)
                pending += links[key]
                if isinstance(key, tuple):
                    found[key[0]].append(key[1])
        if any(found):
            yield found
