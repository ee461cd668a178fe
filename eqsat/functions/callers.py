"""Keeping a call, an If, a Case or a While in step with the functions that it runs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from eqsat.functions.bodies import Body
from eqsat.functions.library import IMPLEMENTS, Library
from eqsat.graphs.calls import BATCH_FUNCTION, CallSite, batched_inputs, call_of
from eqsat.graphs.edits import edited, make_node, type_list
from eqsat.graphs.names import Edge
from eqsat.tfapi import AttrValue, FunctionDef, NodeDef, tf
from rewrites.ops import CALLS, CASES, IFS, WHILES

_STALE = ("_output_shapes", "_read_only_resource_inputs", "_num_original_outputs")


def opened(node: NodeDef, library: Library) -> tuple[CallSite, list[Body]] | None:
    """The functions that the node runs, if all of them may be specialized for it."""
    call = call_of(node, library.functions)
    if call is None:
        return None
    bodies = [body for name in call.functions if (body := library.body(name))]
    # The members of a group must stay interchangeable.
    if len(bodies) < len(call.functions) or any(IMPLEMENTS in body.attrs for body in bodies):
        return None
    return call, bodies


def retargeted(node: NodeDef, call: CallSite, bodies: Sequence[Body], library: Library) -> NodeDef:
    """A copy of the node that runs these bodies, and has their dtypes."""
    if node.op in WHILES:
        bodies = [_with_scalars(body, node) for body in bodies]
    names = [library.add(body, like) for body, like in zip(bodies, call.functions, strict=True)]
    last = bodies[-1]
    arguments = type_list(last.nodes[name].attr["dtype"].type for name in last.arguments)
    results = type_list(last.nodes[name].attr["T"].type for name in last.results)
    node = edited(node)
    node.ClearField("experimental_type")
    for key in _STALE:
        node.attr.pop(key, None)
    if node.op in WHILES:
        node.attr["cond"].func.name, node.attr["body"].func.name = names
        node.attr["T"].CopyFrom(arguments)
        return node
    if node.op == BATCH_FUNCTION:
        node.attr["f"].func.name = names[0]
        node.attr["Tcaptured"].CopyFrom(type_list(arguments.list.type[batched_inputs(node) :]))
        return node
    if node.op in IFS:
        node.attr["then_branch"].func.name, node.attr["else_branch"].func.name = names
    elif node.op in CASES:
        for branch, name in zip(node.attr["branches"].list.func, names, strict=True):
            branch.name = name
    elif node.op in CALLS:
        node.attr["f"].func.name = names[0]
    else:
        node.op = names[0]
        return node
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
