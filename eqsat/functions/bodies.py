"""A FunctionDef as a flat graph, which every stage can treat like the main one, and back."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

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
    make_node,
    names_of,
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
        live = needed(nodes, names_of(self.interface))
        return Body(live, self.arguments, self.results, self.done, self.attrs)

    def for_any_caller(self, nodes: Nodes) -> "Body":
        """As `holding`, with the arguments as they were before one caller gave them shapes."""
        return self.holding(nodes | {name: self.nodes[name] for name in self.arguments})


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
    edges = function_edges(function, definitions)
    results = [function.ret[result.name] for result in function.signature.output_arg]
    read = [text for node in function.node_def for text in node.input if not text.startswith("^")]
    if any(text not in edges for text in (*read, *results)):
        return None
    nodes: Nodes = {}
    for argument in function.signature.input_arg:
        nodes[argument.name] = placeholder(argument.name, argument.type)
    for node in function.node_def:
        nodes[node.name] = edited(node, (edges.get(t) or Edge.parse(t) for t in node.input))
        nodes[node.name].attr.pop("_output_shapes", None)
    names = []
    for index, (result, text) in enumerate(
        zip(function.signature.output_arg, results, strict=True)
    ):
        names.append(fresh_name(f"result_{index}", nodes))
        nodes[names[-1]] = identity(names[-1], [edges[text]], result.type)
    done = fresh_name("done", nodes)
    nodes[done] = make_node(done, "NoOp", after([*sorted(function.control_ret.values()), *effects]))
    arguments = tuple(argument.name for argument in function.signature.input_arg)
    attrs = {key: value for key, value in function.attr.items() if key != "_input_shapes"}
    return Body(nodes, arguments, tuple(names), done, attrs).holding(nodes)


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
