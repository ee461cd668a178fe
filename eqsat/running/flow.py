"""Where values come from in the live part of a graph, across function calls."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from eqsat.graphs.calls import functions_named, output_names
from eqsat.graphs.edits import edges_of, nodes_of
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.ops.definitions import attr_of
from eqsat.tfapi import GraphDef, NodeDef, registered_op, tf
from rewrites.ops import FORWARDS, names

_PASSING = (FORWARDS.keys() - {"RefIdentity"}) | names(
    "StopGradient Snapshot EnsureShape CheckNumerics ReadVariableOp Exit PlaceholderWithDefault"
)
_RETURNING = ("f", "body", "then_branch", "else_branch", "branches")


class Value(NamedTuple):
    scope: str
    """The function that holds the node, or "" at the top."""
    node: str
    port: int = 0


class Flow:
    """The nodes that the roots need when `fed` is fed, and all nodes of the functions they call.

    Their data inputs must not change while it is in use.
    """

    def __init__(self, graph: GraphDef, roots: Iterable[str], fed: Collection[Edge] = ()) -> None:
        self.nodes: dict[Value, NodeDef] = {}
        self._fed = {Value("", *edge) for edge in fed}
        self._functions = {f.signature.name: f for f in graph.library.function}
        self._links: dict[Value, list[Value]] = defaultdict(list)
        self._named: dict[tuple[str, str], Value] = {}
        self._operands: dict[Value, list[Value]] = {}
        self.loop_conditions: list[Value] = []
        top = nodes_of(graph)
        pending = [(Value("", name), top[name]) for name in roots]
        entered: set[str] = set()
        while pending:
            site, node = pending.pop()
            if site in self.nodes:
                continue
            self.nodes[site] = node
            if not site.scope:
                read = [edge for edge in edges_of(node) if edge not in fed]
                pending += [(Value("", e.node), top[e.node]) for e in read if e.node in top]
            for role, name in self._callees(node):
                if name not in entered:
                    entered.add(name)
                    self._number_outputs(name)
                    pending += [(Value(name, n.name), n) for n in self._functions[name].node_def]
                self._link(site, role, name)

    @property
    def ops(self) -> set[str]:
        return {node.op for node in self.nodes.values()} - self._functions.keys()

    @cached_property
    def values(self) -> set[Value]:
        """The first output of each node, and all else that is read."""
        return reached(self.nodes, lambda value: self.aliases(value) + self.operands(value))

    def node(self, value: Value) -> NodeDef | None:
        """The node that computes a value. A feed or a function's argument has none."""
        return None if value in self._fed else self.nodes.get(Value(value.scope, value.node))

    def op(self, value: Value) -> str:
        return node.op if (node := self.node(value)) else ""

    def operands(self, value: Value) -> list[Value]:
        """The data inputs of the node that computes a value."""
        if not (node := self.node(value)):
            return []
        if (key := Value(value.scope, value.node)) not in self._operands:
            self._operands[key] = [self._value(key.scope, x) for x in node.input[:] if x[:1] != "^"]
        return [*self._operands[key]]

    def arguments(self, value: Value) -> dict[str, list[Value]]:
        """The operands, by the names that the op's definition has for them."""
        node, operands, found = self.node(value), iter(self.operands(value)), {}
        if node and (definition := registered_op(node.op)):
            for argument in definition.input_arg:
                count = attr_of(node, argument.number_attr).i if argument.number_attr else 1
                if argument.type_list_attr:
                    count = len(attr_of(node, argument.type_list_attr).list.type)
                found[argument.name] = [*islice(operands, count)]
        return found

    def results(self, value: Value) -> dict[str, list[Value]]:
        """Likewise, all outputs of the node that computes a value."""
        node, found = self.node(value), defaultdict(list)
        if node and (definition := registered_op(node.op)):
            for port, name in enumerate(output_names(node, definition)):
                found[name.partition(":")[0]].append(value._replace(port=port))
        return dict(found)

    def result_name(self, value: Value) -> str:
        return next((name for name, of in self.results(value).items() if value in of), "")

    def aliases(self, value: Value) -> list[Value]:
        """The values that this one hands on unchanged."""
        if (op := self.op(value)) in _PASSING:
            return self.operands(value)[:1]
        if op == "IdentityN":
            return self.operands(value)[value.port : value.port + 1]
        return [] if value in self._fed else self._links.get(value, [])

    def behind(self, values: Iterable[Value]) -> set[Value]:
        """These values, and all from which they are computed."""
        return reached(values, lambda value: self.aliases(value) or self.operands(value))

    def following(
        self, starts: Iterable[Value], sources: Callable[[Value], Iterable[Value]]
    ) -> set[Value]:
        """These values, those that have one of them among their aliases or sources, and so on."""
        readers = defaultdict(list)
        for value in self.values:
            for source in self.aliases(value) or sources(value):
                readers[source].append(value)
        return reached(starts, readers.__getitem__)

    def origin(self, value: Value) -> NodeDef | None:
        """The node that first computed a value, behind casts and whatever hands it on."""
        seen = set()
        while value not in seen:
            seen.add(value)
            node = self.node(value)
            earlier = self.operands(value) if node and node.op == "Cast" else self.aliases(value)
            if not earlier:
                return node
            value = earlier[0]
        return None

    def declared_shape(self, value: Value) -> list[int] | None:
        """The shape of a constant, a variable or a placeholder, with -1 for an unknown size."""
        node = self.origin(value)
        if node and node.op == "Const":
            return [dim.size for dim in node.attr["value"].tensor.tensor_shape.dim]
        if node and "shape" in node.attr:
            return [dim.size for dim in node.attr["shape"].shape.dim]
        return None

    def constant(self, value: Value) -> np.ndarray | None:
        """The numbers in a small constant that is not empty."""
        node, size = self.origin(value), math.prod(self.declared_shape(value) or ())
        if node is None or node.op != "Const" or not 0 < size <= 4096:
            return None
        array = tf.make_ndarray(node.attr["value"].tensor)
        return array if array.dtype.kind in "iuf" else None

    def _callees(self, node: NodeDef) -> Iterator[tuple[str, str]]:
        if not (self._functions and any(functions_named([node], self._functions))):
            return
        if node.op in self._functions:
            yield "f", node.op
        for role, attr in node.attr.items():
            for function in (attr.func, *attr.list.func):
                if function.name in self._functions:
                    yield role, function.name

    def _link(self, call: Value, role: str, name: str) -> None:
        function = self._functions[name]
        arguments = [Value(name, argument.name) for argument in function.signature.input_arg]
        results = [
            self._value(name, function.ret.get(r.name, "")) for r in function.signature.output_arg
        ]
        # If and Case keep their first operand for themselves.
        for argument, operand in zip(arguments[::-1], self.operands(call)[::-1], strict=False):
            self._links[argument].append(operand)
        if role == "cond":
            self.loop_conditions += results
        if role in _RETURNING:
            for port, result in enumerate(results):
                self._links[call._replace(port=port)].append(result)
        if role == "body":
            for argument, result in zip(arguments, results, strict=False):
                self._links[argument].append(result)

    def _number_outputs(self, scope: str) -> None:
        """Within a function, an index counts within one named output of the op."""
        for node in self._functions[scope].node_def:
            callee = self._functions.get(node.op)
            definition = callee.signature if callee else registered_op(node.op)
            if definition and len(definition.output_arg) > 1:
                for port, name in enumerate(output_names(node, definition)):
                    self._named[scope, f"{node.name}:{name}"] = Value(scope, node.name, port)

    def _value(self, scope: str, text: str) -> Value:
        if not scope:
            return Value("", *Edge.parse(text))
        node, *rest = text.split(":")
        port = int(rest[-1]) if rest and rest[-1].isdecimal() else 0
        return self._named.get((scope, text), Value(scope, node, port))
