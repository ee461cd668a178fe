"""A loop rewritten as a scan, as far as its structure tells. Shapes must then bear it out."""

from dataclasses import dataclass, field

from eqsat.functions.loops.reading import LIST_OPS, Loop, Variable
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import Nodes, after, control_inputs, data_inputs, edges_of, make_node
from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from eqsat.tfapi import NodeDef, tf
from rewrites.language import Declined, require
from rewrites.language.scans import ITEM, STATE


@dataclass(frozen=True)
class Output:
    """A list that the loop writes an element to in each round, and a node that stacks it."""

    reserve: NodeDef
    write: NodeDef
    stack: NodeDef
    waits: list[Edge]


@dataclass
class Draft:
    """Each variable is a state so far, counters too."""

    step: Edge
    inner: Nodes = field(default_factory=dict)
    states: list[Variable] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    """The Identities between a list's exit and its stacks."""


def draft(loop: Loop, graph: Index, step: Edge, *, has_lists: bool) -> Draft:
    """Only what the condition, the checks and the exits that are read or named depend on.

    The lists become rows and stacks if it `has_lists`, and are otherwise states like any.
    """
    nodes, result = graph.nodes, Draft(step)
    pending = after(loop.awaited)
    variables = {v.current: v for v in loop.variables}
    for v in loop.variables:
        if v.dtype != tf.variant or not has_lists:
            pending += [v.current] * any(graph.readers[e] or e.node in graph.named for e in v.exits)
            if any(nodes[e.node].op == "Exit" and e.node in graph.kept for e in v.exits):
                pending += after(v.awaited)
            continue
        for stack, waits in _stacks(v, graph, result.copies):
            write = expect(loop.inner, v.following, "TensorListSetItem")
            into, *given = data_inputs(write)
            require(into == v.current, "a list is not simply written")
            reserve = expect(nodes, v.start, "TensorListReserve")
            result.outputs.append(Output(reserve, write, stack, waits))
            pending += [*given, *after(v.awaited)]
    pending.append(loop.condition)  # It is taken first.
    while pending:
        edge = pending.pop()
        if edge.node in result.inner:
            continue
        if edge in variables:
            v = variables[edge]
            require(v.dtype != tf.resource, "a handle changes")
            require(v.dtype != tf.variant or not has_lists, "a list is not simply read")
            attrs = {"T": tf.DType(v.dtype), "slot": len(result.states)}
            result.inner[edge.node] = make_node(edge.node, STATE, [v.start, step], **attrs)
            result.states.append(v)
            pending += [v.following, *after(v.awaited)]
        elif node := loop.inner.get(edge.node):
            result.inner[edge.node] = node = _reading_rows(node, nodes) if has_lists else node
            pending += edges_of(node)
    return result


def _stacks(
    variable: Variable, graph: Index, copies: list[str]
) -> list[tuple[NodeDef, list[Edge]]]:
    """The nodes that stack the list, each with all that it waits for besides."""
    found = []
    pending: list[tuple[Edge, list[Edge]]] = [(edge, []) for edge in variable.exits]
    while pending:
        edge, waits = pending.pop()
        for node in (graph.nodes[name] for name, _ in graph.readers[edge]):
            if node.op == "Identity":
                copies.append(node.name)
                pending.append((Edge(node.name, 0), waits + control_inputs(node)))
            else:
                require(node.op == "TensorListStack", "a list is not simply stacked")
                found.append((node, waits + control_inputs(node)))
    return found


def _reading_rows(node: NodeDef, nodes: Nodes) -> NodeDef:
    if node.op not in LIST_OPS:
        return node
    require(node.op == "TensorListGetItem", "a list is not simply read")
    source, index, _ = data_inputs(node)
    rows = data_inputs(expect(nodes, source, "TensorListFromTensor"))[0]
    return make_node(node.name, ITEM, [rows, index], node.device, T=node.attr["element_dtype"])


def expect(nodes: Nodes, edge: Edge, *ops: str) -> NodeDef:
    """The node behind a tensor and its copies. Declines unless it has one of these ops."""
    node = nodes.get(origin(nodes, edge).node)
    if node is None or node.op not in ops:
        raise Declined(f"{edge} does not come from a {' or '.join(ops)}")
    return node
