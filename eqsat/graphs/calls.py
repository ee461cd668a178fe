"""Which functions a node names, and how a function's nodes spell their edges."""

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from eqsat.errors import InputError
from eqsat.graphs.limits import MAX_NESTING
from eqsat.graphs.names import Edge
from eqsat.ops.operations import ANNOTATIONS
from eqsat.tfapi import FunctionDef, NodeDef, OpDef, registered_op
from rewrites.ops import CALLS, CASES, IFS, WHILES

BATCH_FUNCTION = "BatchFunction"
"""It joins the first inputs, `Tin`, of several requests, and calls a function on them all."""

_FUNCTION_ATTRS = {
    **dict.fromkeys([*CALLS, BATCH_FUNCTION], ("f",)),
    **dict.fromkeys(IFS, ("then_branch", "else_branch")),
    **dict.fromkeys(WHILES, ("cond", "body")),
}


def function_attrs(node: NodeDef) -> list[Any]:
    """Where a node names its callee, its branches in order, or its condition and its body."""
    if node.op in CASES:
        return list(node.attr["branches"].list.func)
    return [node.attr[key].func for key in _FUNCTION_ATTRS.get(node.op, ())]


def callees_of(node: NodeDef, library: Container[str]) -> list[str]:
    """The functions to which it hands its inputs. A direct call has a function for its op."""
    if (op := node.op) in _FUNCTION_ATTRS or op in CASES:
        return [function.name for function in function_attrs(node)]
    return [op] if op in library else []


def first_argument(node: NodeDef) -> int:
    """The predicate of an If or Case comes before the inputs that it hands on."""
    return int(node.op in IFS or node.op in CASES)


def batched_inputs(node: NodeDef) -> int:
    """How many of a call's arguments are not this request's alone."""
    return len(node.attr["Tin"].list.type) if node.op == BATCH_FUNCTION else 0


def functions_named(nodes: Iterable[NodeDef], library: Container[str]) -> Iterator[str]:
    """Every mention of a library function, by any op: datasets and custom ops name some too."""
    for node in nodes:
        op, attrs = node.op, node.attr
        if op in library:
            yield op
        if (plain := _plain_attrs(op)).issuperset(attrs):
            continue
        values = [attrs[key] for key in sorted(attrs) if key not in plain]
        for value in values:
            for function in [value.func] if value.HasField("func") else value.list.func:
                values.extend(function.attr[key] for key in sorted(function.attr))
                if function.name in library:
                    yield function.name


@cache
def _plain_attrs(op: str) -> frozenset[str]:
    """Those that cannot name a function."""
    declared = (registered_op(op) or OpDef()).attr
    return ANNOTATIONS | {attr.name for attr in declared if "func" not in attr.type}


def callees_first(callees: Mapping[str, list[str]]) -> tuple[list[str], set[str]]:
    """The functions, each after those that it calls, and the ones that lead into a recursion."""
    depths: dict[str, int] = {}
    recursive: set[str] = set()

    def visit(name: str, path: tuple[str, ...]) -> int:
        if name in path:
            recursive.update(path)
            return 0
        if name not in depths and len(path) < MAX_NESTING:
            depths[name] = 1 + max((visit(c, (*path, name)) for c in callees[name]), default=0)
        if len(path) + depths.get(name, 1) > MAX_NESTING:
            raise InputError(f"functions nest more than {MAX_NESTING} deep at {name!r}")
        if name in recursive:
            recursive.update(path)
        return depths[name]

    for name in callees:
        visit(name, ())
    return list(depths), recursive


def output_names(node: NodeDef, definition: OpDef) -> list[str]:
    """How a function spells each output of a node, after the node's name: `values:1`."""
    names = []
    for argument in definition.output_arg:
        count = 1
        if key := argument.number_attr or argument.type_list_attr:
            defaults = (attr.default_value for attr in definition.attr if attr.name == key)
            value = node.attr[key] if key in node.attr else next(defaults)
            count = value.i if argument.number_attr else len(value.list.type)
        names += [f"{argument.name}:{index}" for index in range(count)]
    return names


def function_edges(function: FunctionDef, definitions: Mapping[str, OpDef]) -> dict[str, Edge]:
    """The edge that each spelling stands for. The outputs of undefined ops are left out."""
    edges = {argument.name: Edge(argument.name, 0) for argument in function.signature.input_arg}
    for node in function.node_def:
        name, definition = node.name, definitions.get(node.op)
        for port, output in enumerate(output_names(node, definition) if definition else ()):
            edges[f"{name}:{output}"] = edge = Edge(name, port)
            edges.setdefault(f"{name}:{output.partition(':')[0]}", edge)
    return edges
