"""Loops and branches at any depth as parts of one flat graph, and reading what happens in them."""

from eqsat.functions.inline import Inliner
from eqsat.functions.loops.choices import close_branches, gates_of, open_branches
from eqsat.functions.loops.closing import close_loop
from eqsat.functions.loops.opening import Opener, opens_loops
from eqsat.functions.loops.scan import scopes_of
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.edits import Nodes, after, data_inputs, edited, insert, needed
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.options import Options
from eqsat.precision.forms.view import INT, Draft
from rewrites.language import DType
from rewrites.language.scans import CHOICE, FINAL, LOOP, STATE, STEP

_LIST = DType("variant")


def laid_open(nodes: Nodes, interface: Interface, inliner: Inliner, options: Options) -> Nodes:
    opener = Opener(interface, {}, CallShapes(inliner.library), inliner)
    nodes = needed(nodes, interface.names)
    while opens_loops(options) and not interface.is_compiled:
        before, nodes = nodes, open_branches(opener.open_loops(nodes), interface, inliner)
        if nodes is before:
            break
    return nodes


def closed(nodes: Nodes, interface: Interface, shapes: CallShapes) -> Nodes:
    """The innermost first. No loop is unrolled."""
    while True:
        nodes = needed(nodes, interface.names)
        if not (steps := [name for name, node in nodes.items() if node.op == STEP]):
            return nodes
        scopes = scopes_of(nodes)
        step = max(steps, key=lambda name: len(scopes[name]))
        every = (gates_of(node, nodes) for node in nodes.values() if node.op == CHOICE)
        if gates := next((gates for gates in every if step in gates), None):
            nodes = close_branches(nodes, gates, shapes.library)
        else:
            nodes = close_loop(nodes, step, interface, shapes, may_unroll=False)[0]


def gathered(draft: Draft, x: Edge, dtype: DType, beside: str) -> Edge:
    """One vector of all the values that a tensor has in a request, whenever that node runs."""
    flat, nothing = draft.constant([-1], INT), draft.constant([], dtype)
    x = draft.op("Reshape", x, flat, T=dtype)
    for step in reversed(draft.view.scopes[beside]):
        nodes = draft.view.nodes
        knot = next(n for n, _ in draft.view.readers[Edge(step, 0)] if nodes[n].op == LOOP)
        choices = (nodes[n] for n, _ in draft.view.readers[Edge(knot, 0)] if nodes[n].op == CHOICE)
        if choice := next(choices, None):
            gates = gates_of(choice, nodes)
            values = [x if gate == step else nothing for gate in gates]
            choice = edited(choice, [*data_inputs(choice)[: 1 + len(gates)], *values])
            choice.attr["T"].type = draft.nodes[nothing.node].attr["dtype"].type
            x = insert(draft.nodes, choice)
            continue
        types = {"element_dtype": dtype}
        empty = draft.op("EmptyTensorList", flat, draft.constant(-1, INT), shape_type=INT, **types)
        state = draft.op(STATE, empty, Edge(step, 0), T=_LIST, slot=-1)
        longer = draft.op("TensorListPushBack", state, x, **types)
        own = draft.op(LOOP, Edge(step, 0), state, longer, *after([knot]), T=[_LIST] * 2)
        whole, no_sizes = draft.op(FINAL, state, own, T=_LIST), draft.constant([], "int64")
        x = draft.op("TensorListConcatV2", whole, flat, no_sizes, shape_type=INT, **types)
    return x
