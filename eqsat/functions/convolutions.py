"""Whether the convolutions in a compiled function can do without XLA."""

from collections.abc import Container, Iterable, Sequence
from math import inf

from eqsat.functions.bodies import Body
from eqsat.functions.callers import bodies_of
from eqsat.functions.compiled import AROUND_CONVOLUTIONS
from eqsat.functions.library import Library
from eqsat.functions.marks import is_for_another_tool
from eqsat.functions.shapes import CallShapes, Sketch
from eqsat.functions.staying import XLA, is_clustered, is_marked
from eqsat.graphs.edits import data_inputs, needed
from eqsat.ops.attrs import dtype_named
from eqsat.ops.constants import Constant
from eqsat.ops.definitions import attr_of
from eqsat.tfapi import NodeDef
from rewrites.ops import CALLS, names

_MAY_GROUP = ("Conv2D", "Conv3D")
_ON_SIZES = names("AddV2 Sub Mul Neg FloorMod Pack Unpack ConcatV2 Slice StridedSlice")


def is_compiled_convolution(node: NodeDef, library: Library) -> bool:
    """Keras compiles a lone convolution if it has groups, or its channels first."""
    bodies = bodies_of(node, library) if node.op in CALLS and not is_clustered(node) else []
    is_lone = any(is_marked(node, b, XLA) and only_convolves(b, _MAY_GROUP) for b in bodies)
    return is_lone and not is_for_another_tool(node, library)


def only_convolves(body: Body, ops: Container[str]) -> bool:
    others = [node for node in body.nodes.values() if node.op not in AROUND_CONVOLUTIONS]
    others = [node for node in others if not _computes_sizes(node)]
    return bool(others) and all(node.op in ops for node in others)


def ignores_padding(body: Body) -> bool:
    """XLA multiplies the padding and oneDNN skips it, which shows if a weight is not finite."""
    padded = [n for n in _convolutions(body) if attr_of(n, "padding").s != b"VALID"]
    sources = needed(body.nodes, [data_inputs(node)[1].node for node in padded])
    return all(_is_finite(node) for node in sources.values() if not data_inputs(node))


def runs_plainly(body: Body, given: Sequence[Sketch], shapes: CallShapes) -> bool:
    """Whether a CPU has kernels for its convolutions, with oneDNN and without, that round alike."""
    volumes = [node for node in _convolutions(body) if node.op == "Conv3D"]
    if any(set(attr_of(node, "dilations").list.i) != {1} for node in volumes):
        return False
    return not may_have_groups(volumes, body, given, shapes) and all(
        attr_of(node, "data_format").s.endswith(b"C")
        and dtype_named(attr_of(node, "T").type) in ("float32", "float64")
        for node in _convolutions(body)
    )


def may_have_groups(
    convolutions: Sequence[NodeDef], body: Body, given: Sequence[Sketch], shapes: CallShapes
) -> bool:
    """Whether one of these nodes of the body is not proven to lack groups."""
    edges = [edge for node in convolutions for edge in data_inputs(node)]
    found = shapes.tensors(body.nodes, edges, zip(body.interface.feeds, given, strict=True))
    for node, (x, _), (kernel, _) in zip(convolutions, found[::2], found[1::2], strict=True):
        layout = attr_of(node, "data_format").s
        axis, rank = layout.index(b"C") - len(layout), len(layout)
        if not (x and kernel and len(x) >= len(kernel) == rank and x[axis] == (kernel[-2] or -1)):
            return True
    return False


def _computes_sizes(node: NodeDef) -> bool:
    """A dilated convolution of an image of any size works out its padding."""
    is_on_sizes = dtype_named(attr_of(node, "T").type) == "int32"
    return node.op == "Shape" or (node.op in _ON_SIZES and is_on_sizes)


def _convolutions(body: Body) -> Iterable[NodeDef]:
    return (node for node in body.nodes.values() if node.op in _MAY_GROUP)


def _is_finite(node: NodeDef) -> bool:
    constant = Constant.of_proto(node.attr["value"].tensor) if node.op == "Const" else None
    return constant is not None and constant.magnitude < inf
