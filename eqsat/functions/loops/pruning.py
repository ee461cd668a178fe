"""Dropping what the runtime prunes once it has lowered loops and branches.

A check that feeds only an ignored input never runs. The rules would keep it, and make it run.
"""

from collections import defaultdict
from collections.abc import Collection

from eqsat.functions import arguments
from eqsat.functions.bodies import Body
from eqsat.functions.callers import bodies_of, retargeted
from eqsat.functions.inline import Inliner
from eqsat.functions.loops.reading import is_harmless
from eqsat.functions.staying import is_lowered, runs_effects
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
        if is_flow and (found := _trimmed(node, read[name], inliner)):
            changed[name], moved = found
            moves |= moved
        for edge in edges_of(changed.get(name, node)):
            read[edge.node].add(edge.port)
    live = {name: changed.get(name, node) for name, node in ordered.items() if name in read}
    return rewired(live, moves) if changed else nodes


def _trimmed(
    node: NodeDef, read: set[int], inliner: Inliner
) -> tuple[NodeDef, dict[Edge, Edge]] | None:
    """The node as far as these outputs need it, and where they went. None if it needs all."""
    library = inliner.library
    bodies, functions = bodies_of(node, library), callees_of(node, ())
    if not (bodies and is_lowered(node) and all(map(is_harmless, library.nodes_within([node])))):
        return None
    bodies = [*map(inliner.flat, functions, bodies)]
    have_effects = [runs_effects(node, function, library) for function in functions]
    is_loop, every = node.op in WHILES, range(len(bodies[-1].results))
    counters = every[: arguments.BOUND + 1] if is_loop else ()
    ports = {*read, *counters}
    while True:  # A variable that a loop needs for another is needed too.
        wanted: list[Collection[int]] = [{0}, ports] if is_loop else [ports] * len(bodies)
        done = [_giving(*own, inliner) for own in zip(bodies, wanted, have_effects, strict=True)]
        used = {at for body, _ in done for at in arguments.used_arguments(body)}
        if not is_loop or used <= ports:
            break
        ports |= used
    idle = {*range(len(bodies[0].arguments))} - (ports if is_loop else used)
    if not (idle or len(ports) < len(every) or any(has_changed for _, has_changed in done)):
        return None
    shorter, moves = arguments.without_arguments(node, idle)
    if not is_loop:
        shorter, moves = arguments.with_outputs(shorter, sorted(ports))
    bodies = [arguments.not_taking(body, idle) for body, _ in done]
    return retargeted(shorter, bodies, library), moves


def _giving(
    body: Body, ports: Collection[int], has_effects: bool, inliner: Inliner
) -> tuple[Body, bool]:
    """The function of these results, and whether a loop or a branch in it has changed."""
    body = arguments.without_results(body, {*range(len(body.results))} - {*ports})
    ending = {} if has_effects else {body.done: edited(body.nodes[body.done], [])}
    nodes = pruned(before := body.nodes | ending, body.interface, inliner)
    return body.holding(nodes), nodes is not before
