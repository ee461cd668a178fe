"""A loop that does not count: its condition becomes its first variable."""

from collections.abc import Mapping
from dataclasses import replace

from eqsat.functions.loops.reading import Loop, Variable
from eqsat.graphs.edits import Nodes, data_inputs, edited, fresh_name
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.ops.purity import is_pure
from eqsat.tfapi import tf
from rewrites.language import require


def stopping(loop: Loop, nodes: Nodes) -> tuple[Loop, Nodes]:
    """The loop, and the graph around it. Those test the condition after a round and before any."""

    def sources(name: str) -> list[str]:
        return [edge.node for edge in data_inputs(loop.inner[name])] if name in loop.inner else []

    testing = reached([loop.condition.node], sources)
    tests = {name: node for name, node in loop.inner.items() if name in testing}
    require(all(is_pure(node.op) for node in tests.values()), "its condition is not pure")
    around, inner, taken = dict(nodes), dict(loop.inner), nodes.keys() | loop.inner.keys()

    def own(name: str) -> str:
        taken.add(name := fresh_name(name, taken))
        return name

    def tested(values: Mapping[Edge, Edge], label: str, into: Nodes) -> Edge:
        names = {name: own(f"{name}/{label}") for name in tests}

        def read(edge: Edge) -> Edge:
            return values.get(edge) or Edge(names.get(edge.node, edge.node), edge.port)

        for name, node in tests.items():
            into[names[name]] = edited(node, map(read, data_inputs(node)), names[name])
        return read(loop.condition)

    first = tested({v.current: v.start for v in loop.variables}, "first", around)
    again = tested({v.current: v.following for v in loop.variables}, "again", inner)
    goes_on = Edge(own(f"{loop.scope}/goes_on"), 0)
    variables = [Variable(tf.bool.as_datatype_enum, first, goes_on, again, ()), *loop.variables]
    waits = [*loop.waits, first]
    return replace(loop, variables=variables, condition=goes_on, inner=inner, waits=waits), around
