"""Where a change of rounding would be amplified across the border of a function."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from eqsat.graphs.calls import functions_named
from eqsat.graphs.edits import Nodes, data_inputs
from eqsat.graphs.interface import Interface
from eqsat.ops.purity import is_pure
from eqsat.ops.rounding import amplifies, carries
from eqsat.tfapi import FunctionDef, NodeDef


def amplifying_functions(functions: Mapping[str, FunctionDef]) -> set[str]:
    """Those that hold an op such as Floor, or lead to one that does."""
    callers, holders = defaultdict(list), []
    for name, function in functions.items():
        for callee in functions_named(function.node_def, functions):
            callers[callee].append(name)
        steps = {node.name for node in function.node_def if amplifies(node)}
        if steps and not steps.isdisjoint(_live(function)):
            holders.append(name)
    return _reached(holders, callers)


def _live(function: FunctionDef) -> set[str]:
    def node_of(edge: str) -> str:
        return edge.removeprefix("^").partition(":")[0]

    effects = (node.name for node in function.node_def if not is_pure(node.op))
    roots = [*map(node_of, function.ret.values()), *function.control_ret.values(), *effects]
    return _reached(roots, {n.name: list(map(node_of, n.input)) for n in function.node_def})


def amplified_nodes(nodes: Nodes, interface: Interface, functions: Container[str]) -> set[str]:
    """Those whose results must keep their last bit, given the amplifying functions."""
    sources = {name: [edge.node for edge in data_inputs(node)] for name, node in nodes.items()}
    steps = (name for name, node in nodes.items() if is_step(node, functions))
    starts = [source for name in steps for source in sources[name]]
    starts += [edge.node for edge in interface.fetches if interface.is_amplified]
    return _reached(starts, {name: sources[name] for name in nodes if carries(nodes[name].op)})


def is_step(node: NodeDef, functions: Container[str]) -> bool:
    return amplifies(node) or bool(functions and any(functions_named([node], functions)))


def _reached(starts: Iterable[str], links: Mapping[str, list[str]]) -> set[str]:
    found, pending = set(), list(starts)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += links.get(name, ())
    return found
