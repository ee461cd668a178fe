"""A tf.function as a graph with named inputs and outputs."""

from typing import Any

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.functions.freeze import Freezer
from eqsat.functions.handles import Tracer
from eqsat.functions.library import Library
from eqsat.graphs.edits import Nodes, insert, make_node, nodes_of
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant, variable
from eqsat.graphs.variables import variable_key
from eqsat.ops.attrs import sizes_of
from eqsat.running.composites import composites_in
from eqsat.running.flow import Flow, Value
from eqsat.running.session import Entry, Subject
from eqsat.running.subjects import MAIN
from eqsat.tfapi import GraphDef, NodeDef, tf
from eqsat.tfapi.ops import kernels_of


def is_function(value: object) -> bool:
    return isinstance(
        value, tf.types.experimental.PolymorphicFunction | tf.types.experimental.ConcreteFunction
    )


def function_subject(function: Any) -> Subject:
    """The function with copies of what it captures, so that its own variables never change."""
    concrete = _traced(function)
    captured = {inner.op.name: outer for outer, inner in concrete.graph.captures}
    feeds = {t.op.name: Edge.parse(t.name) for t in concrete.inputs if t.op.name not in captured}
    edges = (Edge.parse(tensor.name) for tensor in concrete.outputs)
    fetches = dict(zip(_output_keys(concrete), edges, strict=True))
    if not fetches:
        raise InputError(f"the function {concrete.graph.name!r} returns no tensor")
    graph = concrete.graph.as_graph_def()
    nodes, values = nodes_of(graph), {}
    tables: list[str] = []
    variables = {id(each.handle): each for each in concrete.variables}
    for name, outer in captured.items():
        if id(outer) in variables:
            values[name] = _constant(name, variables[id(outer)])
            tensor = values[name].attr["value"].tensor
            nodes[name] = variable(name, tensor.dtype, sizes_of(tensor) or ())
        elif outer.dtype.is_numpy_compatible:
            nodes[name] = _constant(name, outer)
        elif content := _table_content(graph, name, outer):
            tables.append(_add_table(nodes, name, *content))
        else:
            raise InputError(
                f"the function {concrete.graph.name!r} captures a resource that is neither a "
                "variable nor a table; export it as a SavedModel and check that"
            )
    library = Library(graph)
    tracer = Tracer(library)
    written = tracer.written_variables(nodes, fetches.values())
    changing = [values.pop(name) for name in list(values) if variable_key(nodes[name]) in written]
    nodes = Freezer(tracer).freeze(nodes, values)
    setup = (*tables, *(_add_initializer(nodes, value) for value in changing))
    model = Model(library.graph(nodes))
    arguments = [Value("", *edge) for edge in feeds.values()]
    declared = tuple(composites_in(concrete.structured_input_signature, arguments))
    entries = {MAIN: Entry(feeds, fetches)}
    return Subject(model, model.graph, entries, setup=setup, declared=declared)


def _traced(function: Any) -> Any:
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return function
    if function.input_signature is None:
        raise InputError(
            f"the tf.function {getattr(function, '__name__', '')!r} has no input_signature; "
            "give it one, or pass the result of its get_concrete_function"
        )
    return function.get_concrete_function()


def _output_keys(concrete: Any) -> list[str]:
    """The keys that the outputs would have in a SavedModel's signature."""
    outputs = concrete.structured_outputs
    if isinstance(outputs, dict) and len(outputs) == len(concrete.outputs):
        return [str(key) for key in sorted(outputs)]
    return [f"output_{index}" for index in range(len(concrete.outputs))]


def _constant(name: str, value: Any) -> NodeDef:
    return constant(name, tf.make_tensor_proto(value.numpy(), value.dtype))


def _table_content(graph: GraphDef, name: str, handle: Any) -> tuple[Any, Any] | None:
    """The keys and the values of a captured table. Only the ops that use it tell their types."""
    flow = Flow(graph, (node.name for node in graph.node))
    for site, node in flow.nodes.items():
        is_typed = node.op.startswith("LookupTable") and "Tout" in node.attr
        if is_typed and Value("", name) in flow.behind(flow.operands(site)[:1]):
            keys, values = (tf.as_dtype(node.attr[role].type) for role in ("Tin", "Tout"))
            return tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=keys, Tvalues=values)
    return None


def _add_table(nodes: Nodes, name: str, keys: Any, values: Any) -> str:
    """Put a table in the place of this node, and return the op that fills it."""
    if keys.shape.rank == 2:  # A dense table, which also lists its empty buckets.
        if keys.shape[1] > 1:
            raise InputError(
                f"the function captures {name!r}, a table whose keys are vectors; "
                "export it as a SavedModel and check that"
            )
        keys = tf.reshape(keys, [-1])
        values = tf.reshape(values, [-1]) if values.shape[1:] == [1] else values
    attrs = {"key_dtype": keys.dtype, "value_dtype": values.dtype}
    if values.shape.rank > 1:
        attrs["value_shape"] = values.shape[1:]
    op = "MutableHashTableOfTensorsV2" if values.shape.rank > 1 else "MutableHashTableV2"
    if not _has_kernel(op, attrs):  # Some pairs of types exist for constant tables only.
        op = "HashTableV2"
    nodes[name] = make_node(name, op, shared_name=name, **attrs)
    parts = {"keys": keys, "values": values}
    inputs = [Edge(name, 0), *(insert(nodes, _constant(f"{name}/{k}", parts[k])) for k in parts)]
    types = {"Tin": keys.dtype, "Tout": values.dtype}
    fill = make_node(f"{name}/initializer", "LookupTableImportV2", inputs, **types)
    return insert(nodes, fill).node


def _has_kernel(op: str, types: dict[str, tf.DType]) -> bool:
    return any(
        all(types[c.name].as_datatype_enum in c.allowed_values.list.type for c in kernel.constraint)
        for kernel in kernels_of(op)
    )


def _add_initializer(nodes: Nodes, value: NodeDef) -> str:
    name, dtype = value.name, value.attr["dtype"]
    value.name = f"{name}/initial_value"
    inputs = [Edge(name, 0), insert(nodes, value)]
    write = make_node(f"{name}/initializer", "AssignVariableOp", inputs, dtype=dtype)
    return insert(nodes, write).node
