"""What may be done to a function that XLA compiles."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.functions.bodies import Body
from eqsat.functions.library import Library
from eqsat.functions.staying import XLA, has_mark, is_for_xla
from eqsat.tfapi import NodeDef, all_nodes

AROUND_CONVOLUTIONS = frozenset(
    {
        *("Placeholder", "Const", "Identity", "NoOp", "ReadVariableOp", "BiasAdd", "Pad"),
        *("Reshape", "ExpandDims", "Squeeze", "Transpose", "SpaceToBatchND", "BatchToSpaceND"),
    }
)
_COMPILABLE = AROUND_CONVOLUTIONS | {
    *("AddV2", "AddN", "Sub", "Mul", "RealDiv", "Neg", "Square", "SquaredDifference", "Rsqrt"),
    *("Erf", "Log1p", "Expm1", "LogSoftmax", "Relu", "Relu6", "Cast", "Sum", "Mean", "Shape"),
    *("MatMul", "BatchMatMulV2", "Conv2D", "DepthwiseConv2dNative", "GatherV2", "Fill", "Tile"),
    *("ConcatV2", "Pack", "Unpack", "Split", "SplitV", "Slice", "StridedSlice", "BroadcastTo"),
    *("PartitionedCall", "StatefulPartitionedCall"),
}


def compiled_functions(library: Library) -> set[str]:
    """Those of the model that XLA compiles for some caller, at any depth."""
    marked = [name for name, function in library.functions.items() if has_mark(function.attr, XLA)]
    return library.used_by(filter(is_for_xla, all_nodes(library.source)), marked)


def still_compiles(before: Sequence[Body], after: Sequence[Body], library: Library) -> bool:
    """XLA lacks many of TensorFlow's kernels, so a rewrite may only bring in common ones."""

    def ops(bodies: Sequence[Body]) -> set[str]:
        nodes = [node for body in bodies for node in body.nodes.values()]
        return {node.op for node in (*nodes, *library.nodes_within(nodes))}

    return ops(after) - library.functions.keys() <= _COMPILABLE | ops(before)


def uncompiled(node: NodeDef, body: Body) -> Body:
    """Take the marks off a call, in place, and off its function."""
    node.attr.pop(XLA, None)
    return replace(body, attrs={k: v for k, v in body.attrs.items() if k not in (XLA, "_noinline")})
