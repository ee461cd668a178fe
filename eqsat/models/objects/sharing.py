"""Storing each optimized computation once, as a function that signatures and methods call."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count

from eqsat.functions.bodies import Body
from eqsat.functions.callers import call_to
from eqsat.functions.handles import RESOURCE
from eqsat.graphs.edits import Nodes, edges_of, edited, fresh_name, insert, make_node, needed
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import UNKNOWN_SHAPE, placeholder
from eqsat.graphs.union import Union
from eqsat.graphs.variables import variable_key
from eqsat.models.objects.arguments import result_shapes
from eqsat.models.objects.constants import Weights, bytes_beside_weights, store_once
from eqsat.models.objects.traces import Traces
from eqsat.models.objects.work import Work, calling
from eqsat.models.placement.placer import Placer
from eqsat.models.tables.filling import TABLE, Key
from eqsat.models.tables.vocabularies import Vocabularies
from eqsat.ops.attrs import dtype_enum
from eqsat.ops.constants import Constant
from eqsat.tfapi import AttrValue, FunctionDef, GraphDef, NodeDef, TensorShapeProto, all_nodes, tf
from rewrites.ops import CALLS


@dataclass(frozen=True)
class Shared:
    function: str
    inputs: tuple[int | Edge, ...]
    """Each is an argument of its work, by position, or a resource or constant of the main graph."""


@dataclass(frozen=True)
class Wrapper:
    """The function that stands for one trace: it has that trace's arguments and results."""

    work: Work
    function: str
    captures: Mapping[Edge, int | None]
    """Tensors of the original's main graph, each with its object, and new constants with None."""


class Sharing:
    def __init__(
        self,
        traces: Traces,
        union: Union,
        placer: Placer,
        vocabularies: Vocabularies,
        same_bits: bool,
    ) -> None:
        self.vocabularies = vocabularies
        self._tables: dict[Key, Edge] = {}
        """What the traces so far have captured for each hash table."""
        self._placer, self._same_bits = placer, same_bits
        self._traces, self._library, self._union = traces, traces.library, union
        self._weights = Weights()
        # TensorFlow's fingerprint tells functions apart by the number that ends their names.
        ends = (re.search(r"_(\d{1,9})$", name) for name in self._library.functions)
        self._numbers = count(1 + max((int(end[1]) for end in ends if end), default=0))
        self._bytes = 0
        self._made: set[str] = set()

    def bytes_with(self, nodes: Nodes) -> int:
        """Roughly what would be stored, with these too."""
        return self._bytes + self._weights.bytes_with(nodes)

    def share(self, work: Work, nodes: Nodes, placed: Nodes) -> Shared:
        """The nodes of the work's body, optimized, before and after their weights were placed."""
        for name, node in nodes.items():
            if placed[name].op == "ReadVariableOp" and node.op == "Const":
                self._weights.add(node)
        body = work.body.holding(placed)
        variables = {edge.node for edge in work.trace.captures}
        for edge in work.trace.captures:
            if table := self._traces.table(edge):
                self._tables.setdefault(variable_key(table), edge)
        is_outside = self._placer.belongs_in_main_graph
        inner: Nodes = {}
        captures: dict[str, Edge] = {}
        # A call that has stayed rounds as before only if its optimizer sees no new constants.
        hides = self._same_bits and any(node.op in CALLS for node in body.nodes.values())
        for name, node in body.nodes.items():
            if node.op == "VarHandleOp" and (name in variables or self.variable(name)):
                outer = name if name in variables else self._union.add({name: node}, {})[name]
                captures[name], inner[name] = Edge(outer, 0), placeholder(name, RESOURCE)
            elif node.op == TABLE and (handle := self._handle(node)):
                captures[name], inner[name] = handle, placeholder(name, RESOURCE)
            elif node.op == "Const" and not node.input and (hides or is_outside(node)):
                captures[name] = self._captured(node, hides)
                tensor = node.attr["value"].tensor
                inner[name] = placeholder(name, tensor.dtype, tensor.tensor_shape)
            else:  # A copy, lest it hold on to all of a graph whose weights are here already.
                inner[name] = self._weights.copied(node)
        inputs = {name: at for at, name in enumerate(body.arguments)} | captures
        body = _in_order_of_use(replace(body, nodes=inner, arguments=tuple(inputs)))
        wanted = self._name("optimized")
        function = self._library.add(body, wanted)
        if function == wanted:
            _declare_shapes(self._library.functions[function], body)
            self._bytes += bytes_beside_weights(self._library.functions[function])
        shared = Shared(function, tuple(inputs[name] for name in body.arguments))
        self._declare_variables(self._library.functions[function], shared.inputs)
        return shared

    def variable(self, name: str) -> Constant | None:
        """The value, if this is one of the new variables."""
        return self._placer.variables.get(name)

    def wrap(self, work: Work, shared: Shared, objects: Mapping[Edge, int]) -> Wrapper:
        """`objects` has those that any trace captures, by their tensors in the main graph."""
        trace, callee = work.trace, self._library.functions[shared.function]
        original = self._library.functions[trace.function]
        positions = [at for at, edge in enumerate(trace.arguments) if edge in work.shapes]
        nodes: Nodes = {}
        names: dict[Edge, str] = {}

        def take(edge: Edge, name: str, dtype: int, shape: TensorShapeProto) -> None:
            if edge not in names:
                names[edge] = insert(nodes, placeholder(name, dtype, shape)).node

        for at in positions:
            edge, argument = trace.arguments[at], original.signature.input_arg[at]
            take(edge, argument.name, argument.type, work.shapes[edge])
        given = [x if isinstance(x, Edge) else work.sources[x] for x in shared.inputs]
        operands, casts = [], Nodes()
        for at, (edge, argument) in enumerate(zip(given, callee.signature.input_arg, strict=True)):
            take(edge, "captured", argument.type, _declared_shape(callee, at))
            operands.append(Edge(names[edge], 0))
            if (dtype := nodes[names[edge]].attr["dtype"]).type != argument.type:
                types = {"SrcT": dtype, "DstT": AttrValue(type=argument.type)}
                cast = make_node(f"{names[edge]}/cast", "Cast", operands[-1:], "", **types)
                casts[cast.name], operands[-1] = cast, Edge(cast.name, 0)
        call = call_to(callee, fresh_name("call", nodes), operands)
        shapes = result_shapes(self._traces.objects.concrete_functions[trace.function])
        if len(shapes) == len(work.ports):  # Keras builds on them, and inference may find less.
            by_port = dict(zip(work.ports, shapes, strict=True))
            call.attr["_output_shapes"].list.shape.extend(by_port[p] for p in sorted(by_port))
        body = calling(call, nodes | casts, tuple(nodes), work.ports)
        name = self.define(re.sub(r"^__inference_|_\d+$", "", trace.function), body)
        function = self._library.functions[name]
        for new, old in enumerate(positions):
            if old in original.arg_attr:
                function.arg_attr[new].CopyFrom(original.arg_attr[old])
        _declare_shapes(function, body)
        self._declare_variables(function, names)
        return Wrapper(work, name, {e: objects.get(e) for e in list(names)[len(positions) :]})

    def keep(self, edge: Edge) -> Edge:
        """Carry a tensor of the original's main graph over, under its name."""
        nodes = needed(self._traces.nodes, [edge.node])
        return Edge(self._union.add(nodes, {name: name for name in nodes})[edge.node], edge.port)

    def put(self, node: NodeDef) -> Edge:
        """Give the main graph a new node that has no inputs."""
        return Edge(self._union.add({node.name: node}, {})[node.name], 0)

    def define(self, stem: str, body: Body) -> str:
        self._library.replace(name := self._name(stem), body)
        return name

    def complete(self, graph: GraphDef, methods: Iterable[str]) -> None:
        """Give the main graph the functions that it and the methods need."""
        self._library.complete(graph, methods)
        made = [f for f in graph.library.function if f.signature.name in self._made]
        graph.library.function.extend(store_once(made, self._name))
        if self._placer.is_crowded and not self._same_bits:
            # Inlined before Grappler runs, its Consts take half the memory and time to load.
            for node in all_nodes(graph):
                if node.op in CALLS and node.attr["f"].func.name in self._made:
                    node.attr["_lower_as_multi_device_function"].b = True

    def _declare_variables(self, function: FunctionDef, inputs: Iterable[int | Edge]) -> None:
        """Python needs to know what a handle stands for, for shapes and for gradients."""
        for argument, source in zip(function.signature.input_arg, inputs, strict=True):
            value = self.variable(source.node) if isinstance(source, Edge) else None
            if value and not argument.handle_data:
                shape = tf.TensorShape(value.shape).as_proto()
                argument.handle_data.add(dtype=dtype_enum(value.dtype), shape=shape)

    def _handle(self, table: NodeDef) -> Edge | None:
        """Python fills a table only as an object, so it has to come from outside the function."""
        name = variable_key(table)[1].decode(errors="replace")
        if name in self.vocabularies.made:
            return self.put(edited(table, (), name))
        return self._tables.get(variable_key(table))

    def _captured(self, constant: NodeDef, hides: bool) -> Edge:
        name = fresh_name(f"frozen/{constant.name}", self._traces.nodes)
        before = len(self._union.nodes)
        name = self._union.add({name: edited(constant, name=name)}, {})[name]
        if hides:
            self._bytes += node_bytes(constant) * (len(self._union.nodes) - before)
        else:
            self._weights.add(constant)
        return Edge(name, 0)

    def _name(self, stem: str) -> str:
        name = fresh_name(f"__inference_{stem}_{next(self._numbers)}", self._library.functions)
        self._made.add(name)
        return name


def _in_order_of_use(body: Body) -> Body:
    """Two traces of one computation may list their arguments and effects in different orders."""
    used = needed(body.nodes, [*body.results, body.done, *body.arguments])
    places = {name: at for at, name in enumerate(used)}
    effects = sorted(edges_of(used[body.done]), key=lambda edge: places[edge.node])
    arguments = tuple(sorted(body.arguments, key=places.__getitem__))
    nodes = used | {body.done: edited(used[body.done], effects)}
    return replace(body, nodes=nodes, arguments=arguments)


def _declare_shapes(function: FunctionDef, body: Body) -> None:
    for at, name in enumerate(body.arguments):
        shape = body.nodes[name].attr["shape"].shape
        if not shape.unknown_rank:
            function.arg_attr[at].attr["_output_shapes"].list.Clear()
            function.arg_attr[at].attr["_output_shapes"].list.shape.append(shape)


def _declared_shape(function: FunctionDef, at: int) -> TensorShapeProto:
    is_known = at in function.arg_attr
    return function.arg_attr[at].attr["_output_shapes"].list.shape[0] if is_known else UNKNOWN_SHAPE
