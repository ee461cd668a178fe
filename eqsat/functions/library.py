"""The functions of a model, with the versions of them that optimizing adds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum

from eqsat.functions.bodies import Body, close_function, open_function
from eqsat.graphs.amplifying import holds_step
from eqsat.graphs.calls import callees_first, callees_of, functions_named
from eqsat.graphs.controls import FLOW_STARTS
from eqsat.graphs.edits import Nodes, fresh_name, recolocate
from eqsat.graphs.fingerprint import fingerprint
from eqsat.graphs.order import reached
from eqsat.graphs.variables import is_seeded, makes_resource
from eqsat.ops.definitions import attr_of
from eqsat.ops.purity import TOUCHES_OUTSIDE, is_pure
from eqsat.tfapi import FunctionDef, GraphDef, NodeDef, OpDef, registered_op
from rewrites.ops import DRAWS, VARIABLE_READS, names

IMPLEMENTS = "api_implements"
_PARTNERS = ("forward_function_name", "backward_function_name")
_READERS = (
    (VARIABLE_READS - {"IsVariableInitialized", "DisableCopyOnRead"})
    | (DRAWS - {"RandomShuffle"})
    | names("LookupTableFindV2 LookupTableSizeV2 LookupTableExportV2 RestoreV2")
)


class State(IntEnum):
    """How far the moment at which a node runs can be seen."""

    PURE = 0
    READS = 1
    """Its value depends on when it runs, but nothing is lost if it does not."""
    EFFECT = 2


class Library:
    """It only grows. `graph` takes from it what a set of nodes uses."""

    def __init__(
        self, graph: GraphDef, custom_ops: Iterable[OpDef] = (), methods: Iterable[str] = ()
    ) -> None:
        """`methods` are functions that are called from outside the graph."""
        self.source = graph
        self.functions = {function.signature.name: function for function in graph.library.function}
        self._custom_ops = {definition.name: definition for definition in custom_ops}
        self.callees = {name: self._named(f.node_def) for name, f in self.functions.items()}
        """The functions that each names, once for each mention."""
        self._states: dict[str, State] = {}
        self._bodies: dict[str, Body | None] = {}
        self._by_content: dict[object, str] = {}
        self._steps: dict[str, bool] = {}
        order, recursive = callees_first(self.callees)
        self._sealed = recursive | self._holding_kernel_state(order, methods)
        for name in order:
            self._states[name] = State.EFFECT if name in recursive else self._inner_state(name)

    def state(self, node: NodeDef) -> State:
        op = node.op
        if callees := callees_of(node, self.functions):
            return max(self._states.get(name, State.EFFECT) for name in callees)
        if op in _READERS:
            return State.READS
        if is_pure(op) or (makes_resource(node) and not node.input):
            return State.PURE
        definition = registered_op(op) or self._custom_ops.get(op)
        if definition is None or definition.is_stateful:
            return State.EFFECT
        if any(argument.is_ref for argument in definition.input_arg):
            return State.EFFECT
        return State.READS if op in TOUCHES_OUTSIDE else State.PURE

    def body(self, name: str) -> Body | None:
        """None for a function that has to stay exactly as it is."""
        if name not in self._bodies:
            function = self.functions[name]
            self._bodies[name] = None
            if name not in self._sealed and not function.signature.attr:
                self._bodies[name] = self._open(function)
        return self._bodies[name]

    def amplifying(self, used: Collection[str]) -> set[str]:
        """Those of them that lead to an op such as Floor. Their callees must be among them."""
        self._steps |= {n: holds_step(self.functions[n]) for n in used if n not in self._steps}
        callers = defaultdict(list)
        for name in used:
            for callee in self.callees[name]:
                callers[callee].append(name)
        return reached(filter(self._steps.get, used), callers.__getitem__)

    def add(self, body: Body, like: str) -> str:
        """The name of a function with this body: an equal one, or a new one named after `like`."""
        attrs = [(key, str(body.attrs[key])) for key in sorted(body.attrs)]
        seeded = any(map(is_seeded, body.nodes.values()))
        key = (fingerprint(body.nodes, body.interface), *attrs, like if seeded else None)
        if key not in self._by_content:
            self._by_content[key] = fresh_name(like, self.functions)
            self.replace(self._by_content[key], body)
        return self._by_content[key]

    def replace(self, name: str, body: Body) -> None:
        """Give a function another body, which does the same for every caller."""
        function = close_function(body, name, self._definitions(body.nodes.values()))
        self.functions[name], self._bodies[name] = function, body
        self.callees[name] = self._named(function.node_def)
        self._steps.pop(name, None)
        self._states[name] = self._inner_state(name)
        function.signature.is_stateful = self._states[name] != State.PURE

    def graph(self, nodes: Nodes) -> GraphDef:
        """The nodes as a GraphDef, with the functions that they need and no others."""
        graph = GraphDef()
        present = {name: name for name in nodes}
        for node in nodes.values():
            graph.node.add().CopyFrom(node)
            recolocate(graph.node[-1], present)
        self.complete(graph)
        return graph

    def complete(self, graph: GraphDef, methods: Iterable[str] = ()) -> None:
        """Give a graph that has only nodes its functions and versions."""
        used = self.used_by(graph.node, methods)
        for name in sorted(used):
            graph.library.function.add().CopyFrom(self.functions[name])
        gradients = self.source.library.gradient
        graph.library.gradient.extend(g for g in gradients if g.function_name in used)
        if self.source.HasField("versions"):
            graph.versions.CopyFrom(self.source.versions)

    def used_by(self, nodes: Iterable[NodeDef], methods: Iterable[str] = ()) -> set[str]:
        """With the implementations that the runtime may swap in, and the gradients."""
        if not self.functions:
            return set()
        related = defaultdict(list)
        for gradient in self.source.library.gradient:
            related[gradient.function_name].append(gradient.gradient_func)
        for name, function in self.functions.items():
            if IMPLEMENTS in function.attr:
                related[function.attr[IMPLEMENTS].s].append(name)

        def needs(name: str) -> list[str]:
            attrs = self.functions[name].attr
            found = self.callees[name] + related.get(name, [])
            if IMPLEMENTS in attrs:
                found += related[attrs[IMPLEMENTS].s]
                found += [attrs[k].s.decode(errors="replace") for k in _PARTNERS if k in attrs]
            return [other for other in found if other in self.functions]

        return reached([*self._named(nodes), *self.functions.keys() & methods], needs)

    def nodes_within(self, nodes: Iterable[NodeDef]) -> Iterator[NodeDef]:
        """Those of all the functions that these use."""
        return (node for name in self.used_by(nodes) for node in self.functions[name].node_def)

    def _named(self, nodes: Iterable[NodeDef]) -> list[str]:
        return list(functions_named(nodes, self.functions))

    def _inner_state(self, name: str) -> State:
        return max(map(self.state, self.functions[name].node_def), default=State.PURE)

    def _definitions(self, nodes: Iterable[NodeDef]) -> dict[str, OpDef]:
        definitions = {}
        for op in {node.op for node in nodes}:
            if op in self.functions:
                if not self.functions[op].signature.attr:
                    definitions[op] = self.functions[op].signature
            elif definition := registered_op(op) or self._custom_ops.get(op):
                definitions[op] = definition
        return definitions

    def _open(self, function: FunctionDef) -> Body | None:
        """A function runs all of its effects, whether or not it lists them as control outputs."""
        effects = [node.name for node in function.node_def if self.state(node) == State.EFFECT]
        definitions = self._definitions(function.node_def)
        if not any(node.op in FLOW_STARTS for node in function.node_def):
            return open_function(function, definitions, effects)
        # Nothing outside a v1 branch or loop can wait for an effect in it.
        body = open_function(function, definitions, ())
        return body if body and all(effect in body.nodes for effect in effects) else None

    def _holding_kernel_state(self, order: list[str], methods: Iterable[str]) -> set[str]:
        """Functions with state that lives in a node, which copying or renaming would split."""
        used = self.used_by(self.source.node)
        callers = Counter(self._named(self.source.node) if used else ())
        callers.update(callee for name in used for callee in self.callees[name])
        # Each method is optimized by itself, so only its own calls of a function add up.
        for method in methods:
            own = self.used_by((), [method])
            callers |= Counter(callee for name in own for callee in self.callees[name])
        seeded: set[str] = set()
        sealed = set()
        for name in order:
            nodes = self.functions[name].node_def[:]
            if any(map(is_seeded, nodes)) or seeded.intersection(self.callees[name]):
                seeded.add(name)
            unnamed = any(makes_resource(n) and not attr_of(n, "shared_name").s for n in nodes)
            if unnamed or (name in seeded and callers[name] > 1):
                sealed.add(name)
        return sealed
