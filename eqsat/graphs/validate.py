"""Refusing a malformed graph before TensorFlow, which may abort on one, gets to see it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from eqsat.errors import InputError
from eqsat.graphs.attrs import attr_fault, constant_fault, dtype_name
from eqsat.graphs.calls import (
    callees_first,
    callees_of,
    first_argument,
    function_edges,
    functions_named,
)
from eqsat.graphs.limits import MAX_NODES, MAX_PORTS
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.order import topological
from eqsat.graphs.specialize import placeholder
from eqsat.ops.definitions import REF, input_dtypes, likeness_of, output_dtypes
from eqsat.tfapi import FunctionDef, GraphDef, NodeDef, OpDef, registered_op
from rewrites.ops import WHILES

_NAME = re.compile(r"[A-Za-z0-9._][\w./>\\-]*", re.ASCII)
Dtypes = Sequence[int] | None
Ports = tuple[Dtypes, Dtypes]
"""Of a node's inputs and of its outputs."""


def validate(graph: GraphDef) -> None:
    """Raise an InputError that names the first malformed node, in the graph or in a function."""
    functions: dict[str, FunctionDef] = {}
    for function in graph.library.function:
        if functions.setdefault(function.signature.name, function) != function:
            raise InputError(f"two functions are named {function.signature.name!r}")
    _check_size(graph, functions)
    signatures = {name: function.signature for name, function in functions.items()}
    dtypes, nodes = _Dtypes(signatures), graph.node[:]
    _check_edges(nodes, list(map(dtypes.checked, nodes)), Edge.parse)
    for name, function in functions.items():
        # The attrs of a template are only filled in by its callers; it is never looked into.
        if not function.signature.attr:
            try:
                _check_function(function, dtypes)
            except InputError as error:
                raise InputError(f"in function {name!r}, {error}") from None


def _check_size(graph: GraphDef, functions: Mapping[str, FunctionDef]) -> None:
    size = len(graph.node)
    if functions and size <= MAX_NODES:
        callees = {n: list(functions_named(f.node_def, functions)) for n, f in functions.items()}
        sizes: dict[str, int] = {}
        for name in callees_first(callees)[0]:
            called = sum(sizes.get(callee, 0) for callee in callees[name])
            sizes[name] = len(functions[name].node_def) + called
        size += sum(sizes[name] for name in functions_named(graph.node, functions))
    if size > MAX_NODES:
        raise InputError(f"the graph runs {size:,} nodes; the limit is {MAX_NODES:,}")


def _fault(node: NodeDef, cause: str) -> InputError:
    return InputError(f"node {node.name!r} ({node.op}): {cause}")


class _Dtypes:
    """Checks nodes one at a time. Of those that differ only in their names, one is enough."""

    def __init__(self, signatures: Mapping[str, OpDef]) -> None:
        self.signatures = signatures
        self._known: dict[bytes, Ports] = {}

    def checked(self, node: NodeDef) -> Ports:
        if not _NAME.fullmatch(node.name):
            raise InputError(f"{node.name!r} is not a valid name for a node")
        if node.op == "Const" and "Const" not in self.signatures:
            if cause := constant_fault(node):
                raise _fault(node, cause)
            return (), (node.attr["dtype"].type,)
        key = likeness_of(node)
        if key not in self._known:
            self._known[key] = self._ports(node)
        return self._known[key]

    def _ports(self, node: NodeDef) -> Ports:
        if not _NAME.fullmatch(node.op):
            raise InputError(f"node {node.name!r} has no valid op: {node.op!r}")
        if cause := attr_fault(node, registered_op(node.op)):
            raise _fault(node, cause)
        if node.op in self.signatures:
            return _signature_dtypes(self.signatures[node.op])
        takes, gives = input_dtypes(node), output_dtypes(node)
        _check_callees(node, takes, gives, self.signatures)
        return takes, gives


def _check_edges(
    listed: Iterable[NodeDef], ports: Sequence[Ports], parse: Callable[[str], Edge]
) -> dict[str, Dtypes]:
    """Returns the dtypes of each node's outputs, where they are known."""
    nodes: dict[str, NodeDef] = {}
    gives: dict[str, Dtypes] = {}
    waiting: list[tuple[NodeDef, list[Edge], Dtypes]] = []
    for node, (takes, given) in zip(listed, ports, strict=True):
        edges, name = list(map(parse, node.input[:])), node.name
        if name in nodes:
            raise InputError(f"two nodes are named {name!r}")
        if not gives.keys() >= {edge.node for edge in edges}:
            waiting.append((node, edges, takes))
        elif cause := _input_fault(edges, takes, gives):
            raise _fault(node, cause)
        nodes[name], gives[name] = node, given
    # In every cycle, some node stands before an input of its own.
    topological(nodes, [node.name for node, *_ in waiting], parse)
    for node, edges, takes in waiting:
        if cause := _input_fault(edges, takes, gives):
            raise _fault(node, cause)
    return gives


def _input_fault(edges: list[Edge], takes: Dtypes, gives: Mapping[str, Dtypes]) -> str | None:
    data = [edge for edge in edges if edge.port != CONTROL]
    if edges[: len(data)] != data:
        return "a control input stands before a data input"
    if takes is not None and len(takes) != len(data):
        return f"takes {len(takes)} inputs, but has {len(data)}"
    for index, edge in enumerate(data):
        given = gives[edge.node]
        if edge.port >= (MAX_PORTS if given is None else len(given)):
            return f"reads {edge.tensor!r}, an output that {edge.node!r} does not have"
        if takes is not None and given is not None:
            wanted, found = takes[index], given[edge.port]
            if found not in (wanted, wanted + REF):
                return f"input {str(edge)!r} is {dtype_name(found)}, not {dtype_name(wanted)}"
    return None


def _signature_dtypes(signature: OpDef) -> Ports:
    if signature.attr:
        return None, None
    return tuple(a.type for a in signature.input_arg), tuple(a.type for a in signature.output_arg)


def _check_callees(
    node: NodeDef, takes: Dtypes, gives: Dtypes, signatures: Mapping[str, OpDef]
) -> None:
    if takes is None:
        return
    for index, name in enumerate(callees_of(node, signatures)):
        if name not in signatures:
            raise _fault(node, f"calls {name!r}, which is not in the function library")
        arguments, results = _signature_dtypes(signatures[name])
        if arguments is None or results is None:
            continue
        is_condition = node.op in WHILES and index == 0
        returns_fit = len(results) == 1 if is_condition else results == gives
        if arguments != takes[first_argument(node) :] or not returns_fit:
            raise _fault(node, f"its inputs or outputs do not fit the function {name!r}")


def _check_function(function: FunctionDef, dtypes: _Dtypes) -> None:
    """Checks the flat graph that the function stands for."""
    signatures, nodes = dtypes.signatures, function.node_def[:]
    ports = list(map(dtypes.checked, nodes))  # Outputs are counted only by attrs that are sound.
    ops = {node.op for node in nodes}
    definitions = {op: d for op in ops if (d := signatures.get(op) or registered_op(op))}
    definitions = {op: d for op, d in definitions.items() if op not in signatures or not d.attr}
    edges = function_edges(function, definitions)
    undefined = {node.name for node in nodes if node.op not in definitions}

    def parse(text: str) -> Edge:
        """Of no node, if the function lacks what it spells."""
        if edge := edges.get(text):
            return edge
        name = text.partition(":")[0]
        return Edge.parse(name if text.startswith("^") or name in undefined else "")

    arguments = [placeholder(x.name, x.type) for x in function.signature.input_arg]
    gives = _check_edges(arguments + nodes, [*map(dtypes.checked, arguments), *ports], parse)
    for result in function.signature.output_arg:
        text = function.ret.get(result.name, "")
        if not (edge := parse(text)).node:
            raise InputError(f"result {result.name!r} reads {text!r}, which is not in the function")
        given = gives.get(edge.node)
        if edge.port == CONTROL or (given and given[edge.port] % REF != result.type):
            raise InputError(f"result {result.name!r} is not of the dtype that it declares")
    for name in function.control_ret.values():
        if name not in gives:
            raise InputError(f"control output {name!r} is not in the function")
