"""What a caller hands to the functions that it runs: constants move in, the rest stays needed."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import replace

from eqsat.functions.bodies import Body
from eqsat.functions.branches import constant_behind
from eqsat.functions.callers import declared_shapes
from eqsat.graphs.calls import batched_inputs, first_argument
from eqsat.graphs.copies import origins
from eqsat.graphs.edits import data_inputs, edges_of, edited, identity, insert, needed, rewired
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.index import Index
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.specialize import constant
from eqsat.tfapi import NodeDef
from rewrites.ops import WHILES

COPIED_BYTES = 4096
"""A larger constant only moves if no copy of it is left behind."""

BOUND = 1
"""tf2onnx takes a loop's first two variables for the counter and its bound, without looking."""


def constant_arguments(
    node: NodeDef, bodies: Sequence[Body], graph: Index, *, copies: bool = False
) -> dict[int, NodeDef]:
    """The arguments that are constant, on every round if the node is a loop, by position.

    With `copies`, also the large ones that others read too.
    """
    edges, readers = data_inputs(node)[first_argument(node) :], graph.readers
    positions: Collection[int] = range(batched_inputs(node), len(edges))
    if node.op in WHILES:
        # An output that is read stays the loop's: it waits for the checks and effects in there.
        passed = _passed_through(bodies[1])
        positions = [at for at in passed if not readers[Edge(node.name, at)]]
        bodies = [bodies[0], without_results(bodies[1], positions)]
    used = [*map(used_arguments, bodies)]
    constants = {}
    for at in positions:
        source = constant_behind(edges[at], graph.nodes, graph.opaque, plain=True)
        if source is None:
            continue
        users = sum(at in own for own in used)
        is_sole = users <= 1 and len(readers[Edge(source.name, 0)]) == len(readers[edges[at]]) == 1
        if copies or is_sole or not users or node_bytes(source) <= COPIED_BYTES:
            constants[at] = source
    return constants


def used_arguments(body: Body) -> set[int]:
    live = needed(body.nodes, [*body.results, body.done])
    return {at for at, name in enumerate(body.arguments) if name in live}


def _passed_through(body: Body) -> list[int]:
    """The variables that a loop's body returns as they came."""
    sources, pairs = origins(body.nodes), zip(body.arguments, body.results, strict=True)
    return [at for at, (x, y) in enumerate(pairs) if sources[Edge(y, 0)] == Edge(x, 0)]


def with_constants(body: Body, constants: Mapping[int, NodeDef]) -> Body:
    """The function that holds these constants, and no longer takes them.

    An Identity stands for each argument, since some kernels round differently beside a Const.
    """
    inner = {body.arguments[at]: source for at, source in constants.items()}
    nodes = dict(body.nodes)
    for name, source in inner.items():
        value = edited(source, name=f"{name}/value")
        value.device = ""
        value.attr.pop("_class", None)
        nodes[name] = identity(name, [insert(nodes, value)], source.attr["dtype"].type)
    return not_taking(replace(body, nodes=nodes), constants)


def not_taking(body: Body, positions: Container[int]) -> Body:
    arguments = tuple(name for at, name in enumerate(body.arguments) if at not in positions)
    return replace(body, arguments=arguments).holding(body.nodes)


def with_bound(condition: Body, bound: NodeDef) -> Body:
    """It holds the constant, but still takes it. The runtime prunes a variable that none reads."""
    nodes = dict(condition.nodes)
    value = insert(nodes, constant("bound", bound.attr["value"].tensor))
    return condition.holding(rewired(nodes, {Edge(condition.arguments[BOUND], 0): value}))


def still_waiting(body: Body, original: Body) -> Body:
    """The body in which each result waits for the arguments that it was once computed from.

    The runtime prunes an argument that nothing reads, and with it the caller's checks on the way.
    """
    before, after, nodes = _sources(original), _sources(body), dict(body.nodes)
    for name in body.results:
        lost = before[name] & ~after[name]
        for argument in (x for at, x in enumerate(body.arguments) if lost >> at & 1):
            dtype = nodes[argument].attr["dtype"].type
            copy = insert(nodes, identity(f"{argument}/awaited", [Edge(argument, 0)], dtype)).node
            nodes[name] = edited(nodes[name], [*edges_of(nodes[name]), Edge(copy, CONTROL)])
    return body.holding(nodes)


def _sources(body: Body) -> dict[str, int]:
    """For each node, a bit for each argument that it needs."""
    found = defaultdict(int, {name: 1 << at for at, name in enumerate(body.arguments)})
    for name, node in body.nodes.items():
        for edge in edges_of(node):
            found[name] |= found[edge.node]
    return found


def without_results(body: Body, positions: Container[int]) -> Body:
    results = tuple(name for at, name in enumerate(body.results) if at not in positions)
    return replace(body, results=results)


def without_arguments(node: NodeDef, positions: Container[int]) -> tuple[NodeDef, dict[Edge, Edge]]:
    """The node without these inputs, and where the outputs of a loop, which mirror them, went."""
    edges = enumerate(edges_of(node), -first_argument(node))
    result = edited(node, (edge for at, edge in edges if at not in positions))
    if node.op not in WHILES:
        return result, {}
    ports = range(len(data_inputs(node)))
    kept = [port for port in ports if port not in positions]
    return with_outputs(result, kept)


def with_outputs(node: NodeDef, ports: Sequence[int]) -> tuple[NodeDef, dict[Edge, Edge]]:
    """The loop or branch that declares only these, and where they went."""
    result = edited(node)
    if shapes := declared_shapes(node):
        del declared_shapes(result)[:]
        declared_shapes(result).extend(shapes[port] for port in ports if port < len(shapes))
    return result, {Edge(node.name, old): Edge(node.name, new) for new, old in enumerate(ports)}
