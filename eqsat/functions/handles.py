"""Following variables through a graph and its functions, to learn which are only read."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from eqsat.functions.callers import bodies_of
from eqsat.functions.library import Library
from eqsat.graphs.calls import callees_of, first_argument
from eqsat.graphs.edits import Nodes, data_inputs, needed
from eqsat.graphs.names import Edge
from eqsat.graphs.variables import variable_key
from eqsat.ops.definitions import REF, attr_of, input_dtypes
from eqsat.tfapi import NodeDef, tf
from rewrites.ops import FORWARDS, VARIABLE_READS, VARIABLES, WHILES

Owner = TypeVar("Owner", bound=Hashable)
RESOURCE = tf.resource.as_datatype_enum


@dataclass(frozen=True)
class Usage:
    """What a function does with the handles among its arguments, by position."""

    written: frozenset[int]
    returned: Mapping[int, int]
    """The argument that a result is."""


@dataclass(frozen=True)
class Tracer:
    library: Library
    _usages: dict[str, Usage] = field(default_factory=dict)

    def written_variables(self, nodes: Nodes, fetches: Iterable[Edge]) -> set[tuple[bytes, bytes]]:
        """The keys of the variables that are written, or that go where they cannot be followed."""
        roots = {Edge(n, 0): variable_key(v) for n, v in nodes.items() if v.op in VARIABLES}
        owners, written = self.trace(needed(nodes, nodes), roots)
        written |= {owners[e] for e in fetches if e in owners and nodes[e.node].op != "VariableV2"}
        inner = self.library.nodes_within(nodes.values())
        return written | {variable_key(node) for node in inner if node.op in VARIABLES}

    def trace(
        self, nodes: Nodes, roots: Mapping[Edge, Owner]
    ) -> tuple[dict[Edge, Owner], set[Owner]]:
        """Which root each handle or reference is, and the roots that may be written."""
        owners = dict(roots)
        written: set[Owner] = set()
        for name, node in nodes.items() if roots else ():
            held = {i: owners[edge] for i, edge in enumerate(data_inputs(node)) if edge in owners}
            if held:
                usage = self._usage_at(node)
                written |= {owner for index, owner in held.items() if index in usage.written}
                owners |= {Edge(name, p): held[i] for p, i in usage.returned.items() if i in held}
        return owners, written

    def _usage_at(self, node: NodeDef) -> Usage:
        """As for a function, with the node's inputs for arguments."""
        if node.op in VARIABLE_READS and attr_of(node, "batch_dims").i >= 0:
            return Usage(frozenset(), {})
        dtypes = input_dtypes(node)
        # An op that takes a v1 variable by value has only read it.
        handles = frozenset(i for i, d in enumerate(dtypes or ()) if d == RESOURCE or d > REF)
        if node.op in FORWARDS:
            return Usage(frozenset(), dict.fromkeys(range(FORWARDS[node.op]), 0) if handles else {})
        if not bodies_of(node, self.library):
            return Usage(frozenset(range(len(node.input))) if dtypes is None else handles, {})
        first = first_argument(node)
        usages = list(map(self._usage_of, callees_of(node, self.library.functions)))
        written = {index for usage in usages for index in usage.written}
        returning = usages[1:] if node.op in WHILES else usages
        returned = {}
        for port in {port for usage in returning for port in usage.returned}:
            sources = {usage.returned.get(port) for usage in returning}
            sources |= {port} if node.op in WHILES else set()
            if len(sources) == 1:
                returned[port] = returning[0].returned[port] + first
            else:
                written |= {source for source in sources if source is not None}
        if node.op in WHILES:
            written |= handles - set(returned)
        return Usage(frozenset(index + first for index in written), returned)

    def _usage_of(self, function: str) -> Usage:
        if function not in self._usages:
            body = self.library.body(function)
            assert body is not None
            roots = {
                Edge(name, 0): index
                for index, name in enumerate(body.arguments)
                if body.nodes[name].attr["dtype"].type == RESOURCE
            }
            owners, written = self.trace(body.nodes, roots)
            results = (Edge(name, 0) for name in body.results)
            returned = {port: owners[edge] for port, edge in enumerate(results) if edge in owners}
            self._usages[function] = Usage(frozenset(written), returned)
        return self._usages[function]
