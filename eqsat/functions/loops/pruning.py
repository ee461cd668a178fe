"""Dropping what the runtime prunes once it has lowered loops and branches.

A check that feeds only an ignored input never runs. The rules would keep it, and make it run.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from eqsat.functions import arguments
from eqsat.functions.bodies import Body
from eqsat.functions.callers import bodies_of, declared_shapes, retargeted
from eqsat.functions.inline import Inliner
from eqsat.functions.loops.reading import is_harmless, is_lowered, runs_effects
from eqsat.graphs.calls import callees_of
from eqsat.graphs.edits import Nodes, edges_of, edited, needed, rewired
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.tfapi import NodeDef
from rewrites.ops import CASES, IFS, NEXT_ITERATIONS, WHILES

_FLOW = WHILES | IFS | CASES


def pruned(nodes: Nodes, interface: Interface, inliner: Inliner) -> Nodes:
    """Returns its argument if no loop or branch has an input or a result to spare."""
    ops = {node.op for node in nodes.values()}
    if ops.isdisjoint(_FLOW) or not ops.isdisjoint(NEXT_ITERATIONS):
        return nodes
    ordered = needed(nodes, interface.names)
    changed, moves = dict[str, NodeDef](), dict[Edge, Edge]()
    read = defaultdict(set, {name: {CONTROL} for name in interface.names})
    for name, node in reversed(ordered.items()):
        if name not in read:
            continue
        is_flow = node.op in _FLOW and CONTROL not in read[name]
        if is_flow and (found := _less(node, read[name], inliner)):
            changed[name], kept = found
            moves |= {Edge(name, old): Edge(name, new) for new, old in enumerate(kept)}
        for edge in edges_of(changed.get(name, node)):
            read[edge.node].add(edge.port)
    live = {name: changed.get(name, node) for name, node in ordered.items() if name in read}
    return rewired(live, moves) if changed else nodes


def _less(node: NodeDef, read: set[int], inliner: Inliner) -> tuple[NodeDef, list[int]] | None:
    """The node as far as these outputs need it, and the outputs that it still has."""
    library = inliner.library
    bodies, functions = bodies_of(node, library), callees_of(node, ())
    if not (bodies and is_lowered(node) and all(map(is_harmless, library.nodes_within([node])))):
        return None
    bodies = [*map(inliner.flat, functions, bodies)]
    effects = [runs_effects(node, function, library) for function in functions]
    is_loop, every = node.op in WHILES, range(len(bodies[-1].results))
    ports = {*read, *every[: arguments.BOUND + 1 if is_loop else 0]}
    while True:
        wanted: list[Collection[int]] = [{0}, ports] if is_loop else [ports] * len(bodies)
        done = [_for(*own, inliner) for own in zip(bodies, wanted, effects, strict=True)]
        used = {at for body, _ in done for at in _used(body)}
        if not is_loop or used <= ports:
            break
        ports |= used
    idle = {*range(len(bodies[0].arguments))} - (ports if is_loop else used)
    if not (idle or len(ports) < len(every) or any(inner for _, inner in done)):
        return None
    shorter, kept = arguments.without_arguments(node, idle)[0], sorted(ports)
    if not is_loop and (shapes := declared_shapes(node)):
        del declared_shapes(shorter)[:]
        declared_shapes(shorter).extend(shapes[at] for at in kept if at < len(shapes))
    return retargeted(shorter, [_without(body, idle) for body, _ in done], library), kept


def _for(
    body: Body, ports: Collection[int], has_effects: bool, inliner: Inliner
) -> tuple[Body, bool]:
    """The function of these results, and whether a loop or a branch in it has changed."""
    body = arguments.without_results(body, {*range(len(body.results))} - {*ports})
    ending = {} if has_effects else {body.done: edited(body.nodes[body.done], [])}
    nodes = pruned(before := body.nodes | ending, body.interface, inliner)
    return body.holding(nodes), nodes is not before


def _used(body: Body) -> Sequence[int]:
    live = needed(body.nodes, [*body.results, body.done])
    return [at for at, name in enumerate(body.arguments) if name in live]


def _without(body: Body, positions: Collection[int]) -> Body:
    names = tuple(name for at, name in enumerate(body.arguments) if at not in positions)
    return replace(body, arguments=names).holding(body.nodes)
