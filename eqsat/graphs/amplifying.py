"""Where a change of rounding would be amplified across the border of a function."""

from collections.abc import Container

from eqsat.graphs.calls import functions_named
from eqsat.graphs.edits import Nodes, data_inputs
from eqsat.graphs.interface import Interface
from eqsat.graphs.order import reached, upstream
from eqsat.ops.purity import is_pure
from eqsat.ops.rounding import amplifies, carries
from eqsat.tfapi import FunctionDef, NodeDef


def holds_step(function: FunctionDef) -> bool:
    """Whether it runs an op such as Floor itself."""
    if not any(map(amplifies, nodes := function.node_def)):
        return False
    effects = (node.name for node in nodes if not is_pure(node.op))
    roots = [*function.ret.values(), *function.control_ret.values(), *effects]
    return any(map(amplifies, upstream(nodes, roots)))


def amplified_nodes(nodes: Nodes, interface: Interface, functions: Container[str]) -> set[str]:
    """Those whose results must keep their last bit, given the amplifying functions."""

    def sources(name: str) -> list[str]:
        return [edge.node for edge in data_inputs(nodes[name])]

    starts = [x for name, node in nodes.items() if is_step(node, functions) for x in sources(name)]
    starts += [edge.node for edge in interface.fetches if interface.is_amplified]
    return reached(starts, lambda n: sources(n) if n in nodes and carries(nodes[n].op) else ())


def is_step(node: NodeDef, functions: Container[str]) -> bool:
    return amplifies(node) or bool(functions and any(functions_named([node], functions)))
