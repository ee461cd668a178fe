"""A loop that does not count: its condition becomes its first variable."""

from collections.abc import Mapping
from dataclasses import replace

from eqsat.functions.loops.reading import Loop, Variable, claimed
from eqsat.graphs.edits import Nodes, data_inputs, edited
from eqsat.graphs.names import Edge
from eqsat.graphs.order import upstream
from eqsat.tfapi import tf


def stopping(loop: Loop, nodes: Nodes) -> tuple[Loop, Nodes]:
    """The loop, and the graph around it. Those test the condition after a round and before any."""
    tests = {node.name: node for node in upstream(loop.inner.values(), [loop.condition.node])}
    around, inner, taken = dict(nodes), dict(loop.inner), nodes.keys() | loop.inner.keys()

    def tested(values: Mapping[Edge, Edge], label: str, into: Nodes) -> Edge:
        names = {name: claimed(f"{name}/{label}", taken) for name in tests}

        def read(edge: Edge) -> Edge:
            return values.get(edge) or Edge(names.get(edge.node, edge.node), edge.port)

        for name, node in tests.items():
            into[names[name]] = edited(node, map(read, data_inputs(node)), names[name])
        return read(loop.condition)

    first = tested({v.current: v.start for v in loop.variables}, "first", around)
    again = tested({v.current: v.following for v in loop.variables}, "again", inner)
    goes_on = Edge(claimed(f"{loop.scope}/goes_on", taken), 0)
    variables = [Variable(tf.bool.as_datatype_enum, first, goes_on, again, ()), *loop.variables]
    waits = [*loop.waits, first]
    return replace(loop, variables=variables, condition=goes_on, inner=inner, waits=waits), around
