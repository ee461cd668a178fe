"""A FunctionDef as a flat graph, which every stage can treat like the main one, and back."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from eqsat.graphs.calls import function_edges, output_names
from eqsat.graphs.edits import (
    Nodes,
    after,
    bypassed,
    control_inputs,
    edges_of,
    edited,
    fresh_name,
    identity,
    insert,
    make_node,
    needed,
    recolocate,
    rewired,
)
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.specialize import placeholder
from eqsat.ops.definitions import output_dtypes
from eqsat.tfapi import AttrValue, FunctionDef, OpDef


@dataclass(frozen=True)
class Body:
    nodes: Nodes
    """In order."""
    arguments: tuple[str, ...]
    """A Placeholder for each."""
    results: tuple[str, ...]
    """An Identity for each."""
    done: str
    """A NoOp that waits for the function's effects."""
    attrs: Mapping[str, AttrValue]

    @property
    def interface(self) -> Interface:
        feeds = tuple(Edge(name, 0) for name in self.arguments)
        return Interface(
            feeds, (*(Edge(name, 0) for name in self.results), Edge(self.done, CONTROL))
        )

    def holding(self, nodes: Nodes) -> "Body":
        """The same function made of other nodes, in which any op may bear a result's name."""
        for name in self.results:
            if nodes[name].op != "Identity":
                nodes = _behind_identity(nodes, name, self.nodes[name].attr["T"].type)
        return replace(self, nodes=needed(nodes, self.interface.names))

    def for_any_caller(self, nodes: Nodes) -> "Body":
        """As `holding`, with the arguments as they were before one caller gave them shapes."""
        return self.holding(nodes | {name: self.nodes[name] for name in self.arguments})


def returning(
    nodes: Nodes,
    arguments: Iterable[str],
    results: Iterable[tuple[str, Edge, int]],
    effects: Iterable[str] = (),
) -> Body:
    """The function of these nodes. Each result is a name to prefer, a tensor and its dtype."""
    nodes = dict(nodes)
    names = [insert(nodes, identity(name, [edge], dtype)).node for name, edge, dtype in results]
    done = insert(nodes, make_node("done", "NoOp", after(effects))).node
    return Body(nodes, tuple(arguments), tuple(names), done, {})


def _behind_identity(nodes: Nodes, name: str, dtype: int) -> Nodes:
    moved = fresh_name(f"{name}/value", nodes)
    ports = (CONTROL, *range(len(output_dtypes(nodes[name]) or (dtype,))))
    nodes = nodes | {moved: edited(nodes[name], name=moved)}
    nodes = rewired(nodes, {Edge(name, port): Edge(moved, port) for port in ports})
    return nodes | {name: identity(name, [Edge(moved, 0)], dtype)}


def open_function(
    function: FunctionDef, definitions: Mapping[str, OpDef], effects: Iterable[str]
) -> Body | None:
    """None if the function reads an op without a definition, whose outputs cannot be numbered."""
    signature, edges = function.signature, function_edges(function, definitions)
    nodes = {x.name: placeholder(x.name, x.type) for x in signature.input_arg}
    arguments = tuple(nodes)
    try:
        for node in function.node_def:
            inputs = [Edge.parse(x) if x[:1] == "^" else edges[x] for x in node.input[:]]
            nodes[node.name] = copy = edited(node, inputs)
            copy.attr.pop("_output_shapes", None)
        outputs = enumerate(signature.output_arg)
        results = [(f"result_{at}", edges[function.ret[x.name]], x.type) for at, x in outputs]
    except KeyError:
        return None
    body = returning(nodes, arguments, results, [*sorted(function.control_ret.values()), *effects])
    attrs = {key: value for key, value in function.attr.items() if key != "_input_shapes"}
    return replace(body, attrs=attrs).holding(body.nodes)


def close_function(body: Body, name: str, definitions: Mapping[str, OpDef]) -> FunctionDef:
    function = FunctionDef(attr=body.attrs)
    function.signature.name = name
    nodes, moves = bypassed(body.nodes, set(body.results))
    # Arguments and results share the nodes' namespace, but allow fewer characters.
    taken = set(nodes) - set(body.arguments)
    spelled: dict[Edge, str] = {}
    for argument in body.arguments:
        simple = argument if re.fullmatch(r"[a-z][a-z0-9_]*", argument) else "argument"
        taken.add(spelled.setdefault(Edge(argument, 0), fresh_name(simple, taken)))
        dtype = nodes.pop(argument).attr["dtype"].type
        function.signature.input_arg.add(name=spelled[Edge(argument, 0)], type=dtype)
    effects = [edge.node for edge in control_inputs(nodes.pop(body.done)) if edge.node in nodes]
    for node in nodes.values():
        spelled[Edge(node.name, CONTROL)] = f"^{node.name}"
        if node.op in definitions:
            for port, output in enumerate(output_names(node, definitions[node.op])):
                spelled[Edge(node.name, port)] = f"{node.name}:{output}"
    present = {name: name for name in nodes}
    for node in nodes.values():
        copy = function.node_def.add()
        copy.CopyFrom(node)
        # An argument is always there, so nothing need wait for it.
        copy.input[:] = [spelled[e] for e in edges_of(node) if e.port != CONTROL or e.node in nodes]
        recolocate(copy, present)
    for index, result in enumerate(body.results):
        output = fresh_name(f"output_{index}", taken)
        function.signature.output_arg.add(name=output, type=body.nodes[result].attr["T"].type)
        function.ret[output] = spelled[moves.get(Edge(result, 0), Edge(result, 0))]
    for effect in effects:
        function.signature.control_output.append(effect)
        function.control_ret[effect] = effect
    return function
