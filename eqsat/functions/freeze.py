"""Turning variables that are only read into constants, also where functions read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from eqsat.functions.bodies import Body
from eqsat.functions.callers import bodies_of, declared_shapes, retargeted
from eqsat.functions.handles import RESOURCE, Tracer
from eqsat.graphs.calls import callees_of, first_argument
from eqsat.graphs.edits import (
    Nodes,
    after,
    control_inputs,
    data_inputs,
    edges_of,
    edited,
    identity,
    insert,
    make_node,
    needed,
)
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant, placeholder
from eqsat.ops.definitions import attr_of
from eqsat.tfapi import NodeDef, TensorShapeProto, tf
from rewrites.ops import ENTERS, FORWARDS, VARIABLE_READS


@dataclass(frozen=True)
class Freezer:
    tracer: Tracer
    _bodies: dict[object, Body] = field(default_factory=dict)

    def freeze(self, nodes: Nodes, values: Mapping[str, NodeDef]) -> Nodes:
        """Put each Const in the place of the variable whose name it has. None may be written."""
        values = {name: value for name, value in values.items() if name in nodes}
        return self._by_value(needed(nodes, nodes), values) if values else nodes

    def _by_value(self, nodes: Nodes, sources: Mapping[str, NodeDef]) -> Nodes:
        """The graph in which the handles that these nodes gave have become values."""
        roots = {Edge(name, 0): node.attr["dtype"].type for name, node in sources.items()}
        library, dtypes = self.tracer.library, self.tracer.trace(nodes, roots)[0]
        has_loops = any(node.op in ENTERS for node in nodes.values())
        result = nodes | dict(sources)
        for name, node in nodes.items():
            held = {i: dtypes[edge] for i, edge in enumerate(data_inputs(node)) if edge in dtypes}
            if not held:
                continue
            if node.op in VARIABLE_READS:
                result[name] = _read(node, held[0], result, has_loops)
            elif node.op in FORWARDS and Edge(name, 0) in dtypes:
                result[name] = forward = edited(node)
                forward.op = node.op.removeprefix("Ref")
                forward.attr["T"].type = held[0]
                forward.attr.pop("_output_shapes", None)
            elif bodies := bodies_of(node, library):
                given = {index - first_argument(node): dtype for index, dtype in held.items()}
                functions = zip(callees_of(node, library.functions), bodies, strict=True)
                bodies = [self._body(function, body, given) for function, body in functions]
                node = edited(node)
                for port, shape in enumerate(declared_shapes(node)):
                    if Edge(name, port) in dtypes:  # The handle was a scalar.
                        shape.CopyFrom(TensorShapeProto(unknown_rank=True))
                result[name] = retargeted(node, bodies, library)
        return result

    def _body(self, function: str, body: Body, given: Mapping[int, int]) -> Body:
        key = (function, *sorted(given.items()))
        if key not in self._bodies:
            sources = {
                name: placeholder(name, given[index])
                for index, name in enumerate(body.arguments)
                if index in given and body.nodes[name].attr["dtype"].type == RESOURCE
            }
            self._bodies[key] = body.holding(self._by_value(body.nodes, sources))
        return self._bodies[key]


def _read(node: NodeDef, dtype: int, nodes: Nodes, has_loops: bool) -> NodeDef:
    """The op that does to a value what this one does to a variable. It may add to `nodes`."""
    name, inputs, device = node.name, edges_of(node), node.device
    waits = [*after([inputs[0].node]), *control_inputs(node)]
    value_type = tf.DType(dtype)
    if node.op == "ReadVariableOp":
        return identity(name, inputs, dtype, device)
    if node.op == "VariableShape":
        out_type = attr_of(node, "out_type")
        return make_node(name, "Shape", inputs, device, T=value_type, out_type=out_type)
    if node.op == "DisableCopyOnRead":
        return make_node(name, "NoOp", waits, device)
    if node.op.endswith(("Initialized", "InitializedOp")):
        # A control edge from a Switch would not say which of its branches this lies in.
        anchor = insert(nodes, identity(f"{name}/value", inputs, dtype, device))
        return constant(name, tf.make_tensor_proto(True), device, after([anchor.node]))
    types = {"Tparams": value_type, "Tindices": node.attr["Tindices"]}
    if node.op == "ResourceGatherNd":
        return make_node(name, "GatherNd", inputs, device, **types)
    batch_dims = attr_of(node, "batch_dims").i
    axis = constant(f"{name}/axis", tf.make_tensor_proto(batch_dims), device)
    inputs.append(insert(nodes, edited(axis, waits[:1]) if has_loops else axis))
    types |= {"Taxis": axis.attr["dtype"], "batch_dims": batch_dims}
    return make_node(name, "GatherV2", inputs, device, **types)
