"""Which ops change a model's state, and which of them merely give it its first value."""

import re
from collections.abc import Collection, Iterable

from eqsat.graphs.names import Edge
from eqsat.ops.purity import TOUCHES_OUTSIDE
from eqsat.running.flow import Flow, Value
from eqsat.running.randomness import is_random
from eqsat.tfapi import GraphDef
from rewrites.ops import PLACEHOLDERS

_INITIALIZING = re.compile(r"Assign(VariableOp)?$|InitializeTable|LookupTableImport")
_WRITING = re.compile(
    r"Assign|(Resource)?(Sparse)?Apply|ResourceScatter|Scatter(?!Nd$)|.*CountUpTo|Rng|Stateful.*V2"
    r"|InitializeTable|LookupTable(Insert|Import|Remove)|Queue(En|De)queue|IteratorGetNext"
    r"|.*StridedSliceAssign"
)


def changes_state(ops: Iterable[str]) -> bool:
    return any(_WRITING.match(op) or is_random(op) for op in ops)


def only_initializes(graph: GraphDef, name: str) -> bool:
    """Whether the op sets variables or tables, from nothing but what the graph holds."""
    flow = Flow(graph, [name])
    writers = {site: node for site, node in flow.nodes.items() if _WRITING.match(node.op)}
    targets = {flow.operands(site)[0].node for site in writers}
    sources = [v.node for site in writers if not site.scope for v in flow.operands(site)[1:]]
    reread = {site.node for site in Flow(graph, sources).nodes}
    return (
        bool(writers)
        and all(_INITIALIZING.match(node.op) for node in writers.values())
        and not flow.ops & PLACEHOLDERS
        and not targets & reread
    )


def find_initializers(graph: GraphDef, live: Collection[Value]) -> dict[str, str]:
    """For each variable or table among the live nodes, the first idle op that sets it."""
    found: dict[str, str] = {}
    for node in graph.node:
        if _INITIALIZING.match(node.op) and Value("", node.name) not in live:
            target = Edge.parse(node.input[0]).node
            if Value("", target) in live:
                found.setdefault(target, node.name)
    ops = {op for op in Flow(graph, found.values()).ops if not op.startswith("InitializeTable")}
    return {} if ops & (PLACEHOLDERS | TOUCHES_OUTSIDE) else found
