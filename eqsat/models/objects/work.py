"""What a trace computes, freed of the functions that only hand its arguments on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from eqsat.functions.bodies import Body, returning
from eqsat.functions.library import Library
from eqsat.functions.marks import is_for_another_tool
from eqsat.functions.staying import reasons_to_stay
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import Nodes, data_inputs, edited, fresh_name, needed
from eqsat.graphs.interface import Origin
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import declared_shape, placeholder
from eqsat.models.assembly import Flat
from eqsat.models.objects.likeness import likeness
from eqsat.models.objects.traces import Trace, Traces
from eqsat.models.signatures import SignatureGraph, cut_signature
from eqsat.options import Options
from eqsat.tfapi import NodeDef, TensorShapeProto, tf
from rewrites.ops import CALLS, PLACEHOLDERS


@dataclass(frozen=True)
class Work:
    trace: Trace
    cut: SignatureGraph
    """The trace's own call, in the main graph."""
    body: Body
    """One call, with the variables, hash tables and constants that it reads."""
    sources: tuple[Edge, ...]
    """The input of the trace's call behind each argument of the body."""
    ports: tuple[int, ...]
    """The result of the body behind each of the trace's."""
    shapes: Mapping[Edge, TensorShapeProto]
    """Of the caller's arguments, apart from those that are pinned."""
    key: bytes
    """Equal for work that differs at most in the shapes and the order of its arguments."""
    key_after_casts: bytes
    written: set[tuple[bytes, bytes]]
    """The keys of the variables that it may write."""

    @property
    def flat(self) -> Flat:
        part = Origin("method" if self.trace.is_method else "signature", self.trace.signature.key)
        interface = replace(
            self.body.interface, origin=part, repeating=self.cut.interface.repeating
        )
        fed = {edge.tensor for edge in interface.feeds}
        examples = {name: value for name, value in self.cut.examples.items() if name in fed}
        done = self.body.done if self.body.results else ""
        return Flat(self.body.nodes, interface, examples, done=done)

    def covers(self, other: "Work") -> bool:
        """Whether what this is optimized to can do the other's work too."""
        return self.key in (other.key, other.key_after_casts) and all(
            theirs.is_subtype_of(own) for own, theirs in zip(self._dims, other._dims, strict=True)
        )

    @property
    def _dims(self) -> list[tf.TensorShape]:
        return [tf.TensorShape(self.shapes.get(edge)) for edge in self.sources]


def work_of(trace: Trace, traces: Traces, options: Options) -> Work:
    library, producer = traces.library, traces.model.graph.versions.producer
    # Fetched too, an input stays in the cut although it is pinned or the call has no results.
    fetched = {info.name: info for info in trace.signature.inputs.values()}
    signature = replace(trace.signature, outputs={**trace.signature.outputs, **fetched})
    cut = cut_signature(traces.nodes, signature, options, producer)
    present = traces.nodes | cut.nodes
    fed = [edge for edge in trace.arguments if present[edge.node].op in PLACEHOLDERS]
    shapes = {edge: declared_shape(present[edge.node], producer) for edge in fed}
    call, ports = _unwrapped(trace.call, library)
    captures = trace.captures

    nodes: Nodes = {}
    arguments: dict[Edge, str] = {}
    tables: dict[Edge, Edge] = {}
    for edge, dtype in zip(data_inputs(call), call.attr["Tin"].list.type, strict=True):
        kind = traces.objects.nodes[captures[edge]].WhichOneof("kind") if edge in captures else None
        if edge in shapes:
            arguments[edge] = edge.node
            nodes[edge.node] = placeholder(edge.node, dtype, shapes[edge])
        elif kind in (None, "constant", "variable"):
            nodes |= needed(present, [edge.node])
        elif table := traces.table(edge):
            tables.setdefault(edge, Edge(fresh_name(edge.node, nodes), 0))
            nodes[tables[edge].node] = edited(table, (), tables[edge].node)
        elif edge not in arguments:
            arguments[edge] = name = fresh_name("captured", present.keys() | nodes.keys())
            nodes[name] = placeholder(name, dtype)
    inputs = [
        Edge(arguments[e], 0) if e in arguments else tables.get(e, e) for e in data_inputs(call)
    ]
    names = tuple(arguments.values())
    shapeless = {name: placeholder(name, nodes[name].attr["dtype"].type) for name in names}
    plain = calling(edited(call, inputs, fresh_name("call", nodes)), nodes | shapeless, names)
    like = likeness(plain, traces.inliner)
    body = calling(edited(call, inputs, trace.call.name), nodes, like.arguments)
    sources = tuple(sorted(arguments, key=lambda edge: like.arguments.index(arguments[edge])))
    written = traces.tracer.written_variables(body.nodes, body.interface.fetches)
    return Work(trace, cut, body, sources, ports, shapes, like.key, like.key_after_casts, written)


def calling(
    call: NodeDef, inputs: Nodes, arguments: tuple[str, ...], ports: tuple[int, ...] | None = None
) -> Body:
    """The function that makes this call, and returns these of its results, or all."""
    dtypes = call.attr["Tout"].list.type
    chosen = range(len(dtypes)) if ports is None else ports
    results = [(f"result_{port}", Edge(call.name, port), dtypes[port]) for port in chosen]
    return returning(inputs | {call.name: call}, arguments, results, [call.name])


def _unwrapped(call: NodeDef, library: Library) -> tuple[NodeDef, tuple[int, ...]]:
    """The innermost call that does the same on this one's inputs, and where its results are."""
    unchanged = call, tuple(range(len(call.attr["Tout"].list.type)))
    body = library.body(call.attr["f"].func.name)
    if body is None or reasons_to_stay(call, body) or is_for_another_tool(call, library):
        return unchanged
    plumbing = ("Placeholder", "Identity", "NoOp")
    inner = [node for node in body.nodes.values() if node.op not in plumbing]
    if len(inner) != 1 or inner[0].op not in CALLS or inner[0].device or call.device:
        return unchanged
    given = dict(zip(body.interface.feeds, data_inputs(call), strict=True))
    inputs = [origin(body.nodes, edge) for edge in data_inputs(inner[0])]
    results = [origin(body.nodes, Edge(name, 0)) for name in body.results]
    wanted = {Edge(inner[0].name, port) for port in range(len(inner[0].attr["Tout"].list.type))}
    if set(results) != wanted or not given.keys() >= set(inputs):
        return unchanged
    innermost, ports = _unwrapped(edited(inner[0], (given[edge] for edge in inputs)), library)
    return innermost, tuple(ports[edge.port] for edge in results)
