"""A scan as a While."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from eqsat.functions.arguments import BOUND, COPIED_BYTES
from eqsat.functions.bodies import Body, returning
from eqsat.functions.library import Library, State
from eqsat.functions.loops.in_place import writing_last
from eqsat.functions.loops.scan import Scan, Writer
from eqsat.graphs.edits import (
    after,
    control_inputs,
    data_inputs,
    edges_of,
    edited,
    fresh_name,
    make_node,
    type_list,
)
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.specialize import placeholder
from eqsat.ops.attrs import encode
from eqsat.ops.definitions import attr_of, input_dtypes
from eqsat.ops.facts import Facts
from eqsat.ops.purity import is_pure
from eqsat.tfapi import AttrValue, NodeDef, tf
from rewrites.language.scans import FINAL, ITEM, STACK, STATE

INT32, VARIANT, BOOL = (dtype.as_datatype_enum for dtype in (tf.int32, tf.variant, tf.bool))

_CARRIED_AS = {tf.as_dtype(f"q{name}"): tf.as_dtype(name) for name in ("int8", "uint8", "int32")}
"""NextIteration has no kernel for these."""


class Carried(NamedTuple):
    dtype: int
    start: Edge
    following: Edge


def rolled(
    scan: Scan,
    facts: Mapping[Edge, Facts],
    checks: Sequence[str],
    outside: Writer,
    interface: Interface,
    library: Library,
) -> tuple[list[Edge], list[Edge]]:
    """What each of the scan's ends comes to, and the edge that waits for the loop."""
    impure = {name for name, node in scan.inner.items() if not is_pure(node.op)}
    scopes = {name.partition("/")[0] for name in outside.nodes}
    inside = Writer({}, fresh_name("round", scopes))
    for name, node in scan.inner.items():
        kept = (e for e in edges_of(node) if e.port != CONTROL or e.node in impure)
        inside.nodes[name] = edited(node, kept)
    inside.nodes.update(writing_last(inside.nodes, {*scan.followings}))
    step = Edge(scan.step.name, 0)
    inside.nodes[step.node] = scan.step
    advanced = inside.add("AddV2", [step, inside.constant(1)], T=tf.int32)
    # The counter and its bound come first, as in any exported loop: tf2onnx counts on that.
    carried = {step.node: Carried(INT32, outside.constant(0), advanced)}
    count = outside.constant(-1) if scan.goes_on else scan.count
    limit = _carry(count, INT32, carried, inside)
    for name, node in scan.inner.items():
        if node.op == STATE:
            carried[name] = Carried(
                node.attr["T"].type, data_inputs(node)[0], scan.followings[name]
            )
            inside.nodes[name] = NodeDef(name=name)
        elif node.op == ITEM:
            types = {"Tparams": node.attr["T"], "Tindices": tf.int32, "Taxis": tf.int32}
            inputs = [*data_inputs(node), inside.constant(0)]
            inside.nodes[name] = make_node(name, "GatherV2", inputs, node.device, **types)
    shapes = {}
    for end in scan.ends:
        if end.op != FINAL:
            sizes = _sizes(facts[data_inputs(end)[0]])
            shapes[end.name] = outside.constant(-1 if sizes is None else sizes)
            carried[end.name] = _list(end, scan, shapes[end.name], inside, outside)
    _capture({count: limit}, carried, inside, outside, interface.opaque)
    body = _function(carried, inside, [(v.following, v.dtype) for v in carried.values()], checks)
    functions = {"cond": _condition(carried, step, limit, scan.goes_on), "body": body}
    is_stateless = all(library.state(node) == State.PURE for node in scan.inner.values())
    # Without these, TensorFlow takes each output to have the shape of its start.
    held = (Edge(name, 0) if name in scan.inner else v.start for name, v in carried.items())
    declared = [_sizes(facts.get(edge, Facts())) for edge in held]
    declared[: 1 + BOUND] = [], []
    loop = outside.add(
        "StatelessWhile" if is_stateless else "While",
        [*(variable.start for variable in carried.values()), *scan.waits],
        T=type_list(variable.dtype for variable in carried.values()),
        output_shapes=encode(declared, "list(shape)"),
        parallel_iterations=max(attr_of(scan.step, "parallel").i, 1),
        _lower_using_switch_merge=True,
        **{k: AttrValue(func={"name": library.add(f, f"scan_{k}")}) for k, f in functions.items()},
    )
    final = {name: Edge(loop.node, port) for port, name in enumerate(carried)}
    results = []
    for end in scan.ends:
        if end.op == FINAL:
            results.append(final[data_inputs(end)[0].node])
            continue
        dtype = end.attr["T"]
        rows = outside.add(
            "TensorListStack", [final[end.name], shapes[end.name]], element_dtype=dtype
        )
        results.append(rows if end.op == STACK else _last(rows, dtype, outside))
    return results, after([loop.node])


def _sizes(facts: Facts) -> list[int] | None:
    shape = facts.shape
    return None if shape is None else [dim if isinstance(dim, int) else -1 for dim in shape]


def _last(rows: Edge, dtype: AttrValue, outside: Writer) -> Edge:
    """There is only one row, but under tf2onnx one for each round."""
    inputs = [rows, *(outside.constant([at]) for at in (-1, 0, 1))]
    return outside.add("StridedSlice", inputs, T=dtype, Index=tf.int32, shrink_axis_mask=1)


def _list(end: NodeDef, scan: Scan, shape: Edge, inside: Writer, outside: Writer) -> Carried:
    """It has an element for each round, or one that each round overwrites."""
    dtype, is_all = end.attr["T"], end.op == STACK
    length = scan.count if is_all else outside.constant(1)
    index = Edge(scan.step.name, 0) if is_all else inside.constant(0)
    inside.nodes[end.name] = NodeDef(name=end.name)
    written = [Edge(end.name, 0), index, data_inputs(end)[0]]
    return Carried(
        VARIANT,
        outside.add("TensorListReserve", [shape, length], element_dtype=dtype, shape_type=tf.int32),
        inside.add("TensorListSetItem", written, element_dtype=dtype),
    )


def _carry(edge: Edge, dtype: int, carried: dict[str, Carried], inside: Writer) -> Edge:
    """A variable that keeps the value of a tensor from outside."""
    own = inside.insert(NodeDef(name="captured"))
    carried[own.node] = Carried(dtype, edge, own)
    return own


def _capture(
    captured: dict[Edge, Edge],
    carried: dict[str, Carried],
    inside: Writer,
    outside: Writer,
    fed: Container[str],
) -> None:
    """Carry along whatever else the body reads from outside, or copy it if it is a small Const."""

    def own(edge: Edge, dtype: int) -> Edge:
        if edge.node in inside.nodes:
            return edge
        if edge not in captured:
            source = outside.nodes[edge.node]
            is_const = source.op == "Const" and not (source.input or edge.node in fed)
            if is_const and node_bytes(source) <= COPIED_BYTES:
                captured[edge] = inside.insert(edited(source, name="constant"))
            elif plain := _CARRIED_AS.get(kind := tf.DType(dtype)):
                bits = outside.add("Bitcast", [edge], T=kind, type=plain)
                bits = _carry(bits, plain.as_datatype_enum, carried, inside)
                captured[edge] = inside.add("Bitcast", [bits], T=plain, type=kind)
            else:
                captured[edge] = _carry(edge, dtype, carried, inside)
        return captured[edge]

    for name, node in list(inside.nodes.items()):
        if name not in carried:
            reads = map(own, data_inputs(node), input_dtypes(node) or ())
            inside.nodes[name] = edited(node, [*reads, *control_inputs(node)])
    for name, variable in list(carried.items()):
        carried[name] = variable._replace(following=own(variable.following, variable.dtype))


def _condition(carried: dict[str, Carried], step: Edge, limit: Edge, goes_on: str | None) -> Body:
    writer = Writer({}, "condition")
    holds = Edge(goes_on, 0) if goes_on else writer.add("Less", [step, limit], T=tf.int32)
    return _function(carried, writer, [(holds, BOOL)])


def _function(
    carried: dict[str, Carried],
    writer: Writer,
    results: list[tuple[Edge, int]],
    effects: Sequence[str] = (),
) -> Body:
    arguments = {name: placeholder(name, variable.dtype) for name, variable in carried.items()}
    named = [(f"{writer.scope}/result", edge, dtype) for edge, dtype in results]
    body = returning(writer.nodes | arguments, arguments, named, effects)
    return body.holding(body.nodes)
