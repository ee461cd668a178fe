"""Keeping a call, an If, a Case or a While in step with the functions that it runs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from eqsat.functions.bodies import Body
from eqsat.functions.library import IMPLEMENTS, Library
from eqsat.graphs.calls import BATCH_FUNCTION, batched_inputs, callees_of, function_attrs
from eqsat.graphs.edits import edited, make_node, type_list
from eqsat.graphs.names import Edge
from eqsat.tfapi import AttrValue, FunctionDef, NodeDef, tf
from rewrites.ops import WHILES

_STALE = ("_output_shapes", "_read_only_resource_inputs", "_num_original_outputs")


def bodies_of(node: NodeDef, library: Library) -> list[Body]:
    """Of the functions that the node runs, if all of them may be specialized for it."""
    if not (names := callees_of(node, library.functions)):
        return []
    # The members of a group must stay interchangeable.
    bodies = [body for body in map(library.body, names) if body and IMPLEMENTS not in body.attrs]
    return bodies if len(bodies) == len(names) else []


def retargeted(node: NodeDef, bodies: Sequence[Body], library: Library) -> NodeDef:
    """A copy of the node that runs these bodies, and has their dtypes."""
    if node.op in WHILES:
        bodies = [_with_scalars(body, node) for body in bodies]
    names = list(map(library.add, bodies, callees_of(node, library.functions)))
    last = bodies[-1]
    arguments = type_list(last.nodes[name].attr["dtype"].type for name in last.arguments)
    results = type_list(last.nodes[name].attr["T"].type for name in last.results)
    node = edited(node)
    node.ClearField("experimental_type")
    for key in _STALE:
        node.attr.pop(key, None)
    if not (functions := function_attrs(node)):
        node.op = names[0]
        return node
    for function, name in zip(functions, names, strict=True):
        function.name = name
    if node.op in WHILES:
        node.attr["T"].CopyFrom(arguments)
    elif node.op == BATCH_FUNCTION:
        node.attr["Tcaptured"].CopyFrom(type_list(arguments.list.type[batched_inputs(node) :]))
    else:
        node.attr["Tin"].CopyFrom(arguments)
        node.attr["Tout"].CopyFrom(results)
    return node


def call_to(function: FunctionDef, name: str, inputs: Iterable[Edge]) -> NodeDef:
    """A call as `tf.function` writes it."""
    signature, config = function.signature, tf.compat.v1.ConfigProto(allow_soft_placement=True)
    return make_node(
        name,
        "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall",
        inputs,
        f=AttrValue(func={"name": signature.name}),
        Tin=type_list(argument.type for argument in signature.input_arg),
        Tout=type_list(result.type for result in signature.output_arg),
        config_proto=AttrValue(s=config.SerializeToString()),
    )


def _with_scalars(body: Body, loop: NodeDef) -> Body:
    """Tell which arguments are scalars: ONNX Runtime refuses a counter of unknown shape."""
    shapes = [{"unknown_rank": s.unknown_rank or bool(s.dim)} for s in declared_shapes(loop)]
    if len(shapes) != len(body.arguments):
        return body
    return replace(body, attrs={**body.attrs, "_input_shapes": AttrValue(list={"shape": shapes})})


def declared_shapes(node: NodeDef) -> list:
    """The `output_shapes` of an If, Case or While, to change in place; it may be left empty."""
    return node.attr["output_shapes"].list.shape if "output_shapes" in node.attr else []
