"""One description for a While and for a v1 frame."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.functions.staying import runs_effects
from eqsat.graphs.calls import callees_of
from eqsat.graphs.copies import origins
from eqsat.graphs.edits import (
    Nodes,
    after,
    control_inputs,
    data_inputs,
    edges_of,
    edited,
    fresh_name,
)
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.order import upstream
from eqsat.ops.definitions import attr_of
from eqsat.ops.purity import is_pure
from eqsat.tfapi import NodeDef
from rewrites.language import Declined, require
from rewrites.ops import (
    CALLS,
    CASES,
    DRAWS,
    IFS,
    INDEX_CHECKS,
    NUMERIC_CHECKS,
    VARIABLE_READS,
    WHILES,
    names,
)

LIST_OPS = frozenset(
    {"TensorListGetItem", "TensorListSetItem", "TensorListFromTensor", "TensorListReserve"}
)
_RELAYS = names("Identity NoOp")
_HARMLESS = NUMERIC_CHECKS | DRAWS | VARIABLE_READS | CALLS | IFS | CASES | WHILES
_HARMLESS |= names("Assert Multinomial LookupTableFindV2 LookupTableSizeV2 FakeParam NoOp")
"""They are not pure, but change nothing that another node reads."""


@dataclass(frozen=True)
class Variable:
    dtype: int
    start: Edge
    current: Edge
    """What the body and the condition read. No node has this name."""
    following: Edge
    exits: tuple[Edge, ...]
    awaited: Sequence[str] = ()
    """The checks and impure nodes that run if it is needed."""


@dataclass(frozen=True)
class Loop:
    """A loop that writes to nothing."""

    name: str
    variables: list[Variable]
    condition: Edge
    inner: Nodes
    """Of the body and of the condition, in order. Control edges lead only to impure ones."""
    waits: list[Edge]
    """All that it reads or waits for."""
    parts: set[str]
    """The nodes of the graph that it consists of."""
    parallel: int
    """How many rounds may run at once."""
    awaited: Sequence[str] = ()
    """Those that run in any case."""

    @property
    def scope(self) -> str:
        return re.sub(r"[^\w./-]", "_", self.name, flags=re.ASCII)


def read_frame(nodes: Nodes, frame: bytes, library: Library) -> Loop:
    """The nodes must be in order. Declines if the frame holds another, or a cond."""
    enters = [n for n in nodes.values() if n.op == "Enter" and n.attr["frame_name"].s == frame]
    parts: Nodes = {node.name: node for node in enters}
    for name, node in nodes.items():
        if any(e.node in parts and parts[e.node].op != "Exit" for e in edges_of(node)):
            require(node.op != "Enter", "the loop holds another")
            parts[name] = node
    by_op = defaultdict(list)
    for node in parts.values():
        by_op[node.op].append(node)
    require(len(by_op["LoopCond"]) == 1, "the loop has no single condition")
    condition = by_op.pop("LoopCond")[0]
    aliases = {Edge(n.name, 0): data_inputs(n)[0] for n in enters if attr_of(n, "is_constant").b}
    exits = defaultdict(list)
    for node in by_op.pop("Switch", ()):
        merge, predicate = data_inputs(node)
        require(predicate.node == condition.name, "the loop holds a cond")
        require(nodes[merge.node].op == "Merge", "the loop is not of the usual form")
        aliases[Edge(node.name, 1)] = merge
    for node in by_op.pop("Exit", ()):
        end = data_inputs(node)[0]
        require(not end.port and Edge(end.node, 1) in aliases, "an exit follows no Switch")
        exits[aliases[Edge(end.node, 1)]].append(Edge(node.name, 0))
    variables = []
    for node in by_op.pop("Merge", ()):
        ends = {nodes[edge.node].op: nodes[edge.node] for edge in data_inputs(node)}
        is_usual = ends.keys() == {"Enter", "NextIteration"} and len(data_inputs(node)) == 2
        require(is_usual, "the loop holds a cond")
        start, following = (data_inputs(ends[op])[0] for op in ("Enter", "NextIteration"))
        current = Edge(node.name, 0)
        variables.append(
            Variable(node.attr["T"].type, start, current, following, tuple(exits[current]))
        )
    plain = by_op.keys() - {"Enter", "NextIteration"}
    inner = {name: node for name, node in parts.items() if node.op in plain}
    waits = [edge for node in enters for edge in edges_of(node)]
    name = frame.decode(errors="replace")
    _check_test(upstream(inner.values(), condition.input))
    parallel = attr_of(enters[0], "parallel_iterations").i
    loop = Loop(name, variables, data_inputs(condition)[0], inner, waits, set(parts), parallel)
    return _simplified(loop, aliases, library)


def claimed(wanted: str, taken: set[str]) -> str:
    """A name that was not taken, and now is."""
    taken.add(name := fresh_name(wanted, taken))
    return name


def read_while(nodes: Nodes, node: NodeDef, inliner: Inliner) -> Loop:
    starts, taken, library = data_inputs(node), set(nodes), inliner.library
    currents = [Edge(claimed(f"{node.name}/variable", taken), 0) for _ in starts]
    inner: Nodes = {}
    results: list[list[Edge]] = []
    for function in callees_of(node, ()):
        if not (body := library.body(function)):
            raise Declined("a function of the loop has to stay as it is")
        body = inliner.flat(function, body)
        named = {name: edge.node for name, edge in zip(body.arguments, currents, strict=True)}
        made = {n: claimed(f"{node.name}/{n}", taken) for n in body.nodes if n not in named}
        named |= made
        for old, new in made.items():
            reads = (Edge(named[e.node], e.port) for e in edges_of(body.nodes[old]))
            inner[new] = edited(body.nodes[old], reads, new)
            inner[new].device = inner[new].device or node.device
        _check_test([] if results else inner.values())
        results.append([Edge(named[name], 0) for name in body.results])
        done = named[body.done]
    (condition, *_), followings = results
    rows = zip(node.attr["T"].list.type, starts, currents, followings, strict=True)
    variables = [Variable(*row, (Edge(node.name, port),)) for port, row in enumerate(rows)]
    waits = starts + control_inputs(node)
    parallel = attr_of(node, "parallel_iterations").i
    ends = [done] * runs_effects(node, function, library)
    loop = Loop(node.name, variables, condition, inner, waits, {node.name}, parallel, ends)
    return _simplified(loop, {}, library)


def is_harmless(node: NodeDef) -> bool:
    return is_pure(node.op) or node.op in _HARMLESS


def _check_test(nodes: Iterable[NodeDef]) -> None:
    """Of the condition, which runs once more than the body."""
    require(all(is_pure(n.op) or n.op in _RELAYS for n in nodes), "its condition is not pure")


def _simplified(loop: Loop, aliases: dict[Edge, Edge], library: Library) -> Loop:
    """Without copies, and with the body reading from outside what never changes."""
    aliases |= {copy: aliases.get(x, x) for copy, x in origins(loop.inner).items()}
    inner = {name: node for name, node in loop.inner.items() if node.op not in _RELAYS}
    for node in (*inner.values(), *library.nodes_within(inner.values())):
        require(is_harmless(node), f"the loop holds a {node.op}")
    waits = _awaited(loop.inner)
    fixed = {
        v.current: v.start
        for v in loop.variables
        if aliases.get(v.following, v.following) == v.current
    }

    def source_of(edge: Edge) -> Edge:
        edge = aliases.get(edge, edge)
        return fixed.get(edge, edge)

    for name, node in inner.items():
        inner[name] = edited(node, [*map(source_of, data_inputs(node)), *after(waits[name])])
    variables = []
    for v in loop.variables:
        own = _checks_behind([v.following.node], loop.inner)
        variables.append(replace(v, following=source_of(v.following), awaited=own))
    condition = source_of(loop.condition)
    reads = [condition, *(v.following for v in variables)]
    reads += [edge for node in inner.values() for edge in data_inputs(node)]
    wiring = {edge for edge in reads if edge.node in loop.parts and edge.node not in inner}
    require(wiring <= {v.current for v in variables}, "the loop is not of the usual form")
    awaited = [*loop.awaited, *(v.following.node for v in loop.variables if v.current in fixed)]
    held = _checks_behind(awaited, loop.inner)
    return replace(loop, variables=variables, condition=condition, inner=inner, awaited=held)


def _checks_behind(roots: Iterable[str], nodes: Nodes) -> list[str]:
    ops = dict(sorted((node.name, node.op) for node in upstream(nodes.values(), roots)))
    return [n for n, op in ops.items() if op in INDEX_CHECKS or not (is_pure(op) or op in _RELAYS)]


def _awaited(nodes: Nodes) -> dict[str, list[str]]:
    """The impure nodes that each waits for, also by way of copies and constants."""
    found: dict[str, list[str]] = {}
    for name, node in nodes.items():
        found[name] = []
        for edge in (edge for edge in edges_of(node) if edge.node in found):
            if (op := nodes[edge.node].op) in _RELAYS or op == "Const":
                found[name] += found[edge.node]
            elif edge.port == CONTROL and not is_pure(op):
                found[name].append(edge.node)
        found[name] = list(dict.fromkeys(found[name]))
    return {name: [] if nodes[name].op == "Const" else found[name] for name in found}
