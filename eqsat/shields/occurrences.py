"""Where the pattern of one of the runtime's rewrites occurs in a flat graph."""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import cache, cached_property
from typing import Any

from eqsat.functions.shapes import CallShapes
from eqsat.graphs.amplifying import amplified_nodes
from eqsat.graphs.copies import ANY_COPY, origin
from eqsat.graphs.edits import Nodes
from eqsat.graphs.index import Index
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import dtype_named, sizes_of
from eqsat.ops.comparing import OperationNode
from eqsat.ops.constants import Constant
from eqsat.ops.definitions import output_dtypes
from eqsat.ops.facts import Facts
from eqsat.ops.folding import MAX_UNIFORM_BYTES
from eqsat.ops.known import KnownValue
from eqsat.ops.operations import MARK, Operations
from rewrites.language import DType, Node, Op, Shape
from rewrites.language.evaluation import Match
from rewrites.language.expressions import Guarded
from rewrites.language.patterns import OneOf
from rewrites.language.wellformed import heads
from rewrites.ops import COMMUTATIVE
from rewrites.runtime.entries import Mark, RuntimeRewrite
from rewrites.runtime.parts import Loaded

MAX_IDLE = 8
"""How many ops in a row that do nothing a pattern sees through."""

_NEUTRAL = {"Mul": 1, "RealDiv": 1, "Div": 1, "Add": 0, "AddV2": 0, "Sub": 0, "BiasAdd": 0}
_FILLS = {"ZerosLike": 0, "OnesLike": 1}


class Graph(Index):
    """The nodes as the runtime's passes see them. Shapes are inferred once a guard asks for one.

    The nodes that `hidden` names count as variables.
    """

    def __init__(
        self, nodes: Nodes, interface: Interface, shapes: CallShapes, hidden: Container[str] = ()
    ) -> None:
        super().__init__(nodes, interface)
        self.library, self.shapes, self.hidden = shapes.library, shapes, hidden
        self.operations = Operations()
        self._values: dict[Edge, GraphValue] = {}
        self._computed: dict[str, list[GraphValue]] = {}

    @cached_property
    def facts(self) -> dict[Edge, Facts]:
        return self.shapes.facts(self.nodes, self.interface.feeds)

    @cached_property
    def folded(self) -> set[str]:
        """The nodes that the runtime folds."""
        functions = self.library.functions
        return self.constants(lambda n: self.stays(Edge(n, 0)) or self.nodes[n].op in functions)

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.nodes)}

    @cached_property
    def amplified(self) -> set[str]:
        functions = self.library.amplifying(self.library.used_by(self.nodes.values()))
        return amplified_nodes(self.nodes, self.interface, functions)

    def close(self) -> None:
        """Break the cycles among its values, which would keep the nodes' weights in memory."""
        for x in self._values.values():
            vars(x).clear()

    def stays(self, edge: Edge) -> bool:
        """Whether the runtime neither folds nor removes its node."""
        return edge in self.fed or edge.node in self.hidden or MARK in self.nodes[edge.node].attr

    def value(self, edge: Edge) -> GraphValue:
        """One for a tensor and all the copies of it that the runtime removes."""
        if edge not in self._values:
            known = self._values
            source = origin(self.nodes, edge, ANY_COPY, lambda x: x in known or self.stays(x))
            known[edge] = known[source] = known.get(source) or GraphValue(self, source)
        return self._values[edge]

    def readers_of(self, x: GraphValue) -> list[str]:
        """In order, and of its copies too."""
        copies, found = [x.edge], set()
        for edge in copies:
            for name, at in self.readers[edge]:
                is_copy = self.nodes[name].op in ANY_COPY
                if is_copy and not self.stays(Edge(name, at)):
                    copies.append(Edge(name, at))
                if not is_copy or self.stays(Edge(name, 0)):
                    found.add(name)
        return sorted(found, key=self.position.__getitem__)

    def computed_by(self, op: str) -> list[GraphValue]:
        """The first outputs of its nodes that are left once the runtime has folded constants."""
        if op not in self._computed:
            values = (self.value(Edge(name, 0)) for name in self.by_op[op])
            self._computed[op] = [x for x in values if x.op == op and not x.is_const]
        return self._computed[op]

    def occurrences(self, entry: RuntimeRewrite) -> Iterator[Match]:
        """Those that have no shield yet. A match holds only until the next is asked for."""
        if any(self.by_op.keys().isdisjoint(ops) for ops in entry.needs):
            return
        marked = entry.shield.part if isinstance(entry.shield, Mark) else None
        for op in sorted(entry.ops & self.by_op.keys()):
            below = _below(entry.pattern, op)
            for x in self.computed_by(op):
                if (below and below.isdisjoint(x.ops_below)) or not entry.at(x):
                    continue
                match = Match(x)
                for _ in entry.ways(match, x.own):
                    if not (marked and self.stays(match.variables[marked].edge)):
                        yield match


@cache
def _below(pattern: Any, op: str) -> frozenset[str]:
    """If `op` is outermost, one of its inputs has one of these ops; none if any will do."""
    if isinstance(pattern, Op):
        return min(filter(None, map(heads, pattern.inputs)), key=len, default=frozenset())
    if isinstance(pattern, Guarded):
        return _below(pattern.parts[0], op)
    parts = pattern.parts if isinstance(pattern, OneOf) else ()
    found = [_below(part, op) for part in parts if op in heads(part)]
    return frozenset().union(*found) if all(found) else frozenset()


class GraphNode(OperationNode):
    __slots__ = ("name",)
    name: str


class GraphValue(KnownValue, Loaded):
    def __init__(self, graph: Graph, edge: Edge) -> None:
        self.known, self.graph, self.edge = self, graph, edge
        self.op = "" if edge in graph.fed else graph.nodes[edge.node].op

    @cached_property
    def facts(self) -> Facts:
        graph, name = self.graph, self.edge.node
        if not (self.is_const or self.op == "Const"):
            found = graph.facts.get(self.edge, Facts())
            return Facts(found.dtype, found.shape, found.example)
        self._find_for_inputs("facts")
        outputs = graph.shapes.outputs(graph.nodes[name], [x.facts for x in self.inputs])
        found = outputs[self.edge.port]
        return found if self.is_const else Facts(found.dtype, found.shape, found.example)

    @cached_property
    def whole(self) -> Facts:
        """Of a constant, with its content whatever its size. Few guards need a weight read."""
        node = self.graph.nodes[self.edge.node]
        if self.facts.constant:
            return self.facts
        if self.op == "Const":
            constant = Constant.of_proto(node.attr["value"].tensor)
            return Facts.of(constant) if constant else self.facts
        self._find_for_inputs("whole")
        inputs = [x.whole for x in self.inputs]
        # The runtime folds nothing large that is larger than its inputs.
        given = sum(x.constant.size * x.constant.dtype.size for x in inputs if x.constant)
        outputs = self.graph.shapes.outputs(node, inputs, max(given, MAX_UNIFORM_BYTES))
        return outputs[self.edge.port]

    def _find_for_inputs(self, cached: str) -> None:
        """Inputs first, since a chain of constants may be too long for recursion."""
        path = [self]
        while path:
            if pending := [x for x in path[-1].inputs if cached not in vars(x)]:
                path.append(pending[0])
            elif (x := path.pop()) is not self:
                getattr(x, cached)

    @cached_property
    def dtype(self) -> DType:
        dtypes = output_dtypes(self.graph.nodes[self.edge.node])
        return (dtypes and dtype_named(dtypes[self.edge.port])) or self._unknown("dtype")

    @property
    def shape(self) -> Shape:
        """That of a Const is known without reading its content."""
        if self.op != "Const":
            return super().shape
        return sizes_of(self.graph.nodes[self.edge.node].attr["value"].tensor) or ()

    @property
    def is_const(self) -> bool:
        return self.edge.node in self.graph.folded

    @property
    def is_uniform(self) -> bool:
        return self.is_const and self.whole.fill is not None

    @property
    def fill(self) -> Any:
        return self.whole.fill if self.is_uniform else self._unknown("common value")

    @property
    def _constant(self) -> Constant:
        return (self.is_const and self.whole.constant) or self._unknown("value")

    @cached_property
    def inputs(self) -> list[GraphValue]:
        return list(map(self.graph.value, self.graph.inputs[self.edge.node]))

    @cached_property
    def own(self) -> Node:
        """The node that gives it."""
        return self._node_for(self)

    def _node_for(self, output: GraphValue) -> Node:
        operation = self.graph.operations.of_node(self.graph.nodes[self.edge.node])
        node = GraphNode(operation, self.inputs, output, self.edge.port)
        node.name = self.edge.node
        return node

    @cached_property
    def forms(self) -> list[GraphValue]:
        """Itself, and what it may become once ops such as a product with 1 have gone."""
        found = [self]
        while len(found) < MAX_IDLE and (operand := found[-1]._unchanged()):
            found.append(operand)
        return found

    def _unchanged(self) -> GraphValue | None:
        if self.op in _NEUTRAL and not self.graph.stays(self.edge):
            x, y = self.inputs
            for operand, other in ((x, y), (y, x))[: 1 + (self.op in COMMUTATIVE)]:
                if other._is_filled_with(_NEUTRAL[self.op]):
                    return operand
        return None

    def _is_filled_with(self, number: int) -> bool:
        """As the runtime sees it, which folds these ops once it knows their shapes."""
        if self.op == "Fill":
            return self.inputs[1]._is_filled_with(number)
        return self.is_all(number) if self.op == "Const" else _FILLS.get(self.op) == number

    @cached_property
    def ops_below(self) -> set[str]:
        return {form.op for x in self.inputs for form in x.forms}

    def nodes(self, *ops: str) -> list[Node]:
        forms = (x for x in self.forms if (x.op in ops if ops else x.op not in ("", "Const")))
        return [self.own if x is self else x._node_for(self) for x in forms]

    @cached_property
    def results(self) -> list[GraphValue]:
        return [self.graph.value(Edge(name, 0)) for name in self.graph.readers_of(self)]

    @cached_property
    def readers(self) -> list[Node]:
        return [x.own for x in self.results]

    @property
    def is_fetched(self) -> bool:
        return any(self.graph.value(edge) is self for edge in self.graph.fetched)

    @property
    def is_output(self) -> bool:
        return self.edge in self.graph.fetched

    @property
    def has_later_output(self) -> bool:
        return any(edge.node == self.edge.node and edge.port > 0 for edge in self.graph.fetched)

    @property
    def source(self) -> tuple[str, int]:
        return self.forms[-1].edge

    @property
    def is_amplified(self) -> bool:
        return self.edge.node in self.graph.amplified
